//! DescribeLogDirs v1-5. The volume's size is not reported.

use std::sync::Arc;

use kafka_protocol::messages::describe_log_dirs_response::{
    DescribeLogDirsPartition, DescribeLogDirsResult, DescribeLogDirsTopic,
};
use kafka_protocol::messages::{DescribeLogDirsRequest, DescribeLogDirsResponse};

use crate::auth::{Operation, Resource};
use crate::kafka::context::{Context, text};
use crate::log::Log;
use crate::namespace::Topic;

pub fn handle(cx: &Context<'_>, request: DescribeLogDirsRequest) -> DescribeLogDirsResponse {
    if let Err(failure) = cx.authorize(Operation::Describe, Resource::Cluster) {
        return DescribeLogDirsResponse::default().with_error_code(failure.error.code());
    }
    let asked: Vec<(Arc<Topic>, Vec<i32>)> = match request.topics {
        Some(topics) => {
            topics.into_iter().filter_map(|asked| Some((cx.namespace.topic(&asked.topic)?, asked.partitions))).collect()
        }
        None => cx
            .namespace
            .topics()
            .into_iter()
            .map(|topic| (topic.clone(), (0..topic.partition_count()).collect()))
            .collect(),
    };
    let topics = asked.into_iter().map(|(topic, indexes)| {
        let is_here = |&index: &i32| {
            topic.has_partition(index) && cx.namespace.leadership(&topic, index).replicas.iter().any(|&it| cx.is_at(it))
        };
        let partitions = indexes.into_iter().filter(is_here).filter_map(|index| {
            let size = topic.inspect(index, Log::size)?;
            Some(DescribeLogDirsPartition::default().with_partition_index(index).with_partition_size(size as i64))
        });
        DescribeLogDirsTopic::default().with_name(text(topic.name())).with_partitions(partitions.collect())
    });
    let topics = topics.filter(|topic| !topic.partitions.is_empty());
    let dir = DescribeLogDirsResult::default().with_log_dir(text(&cx.namespace.logs_dir().to_string_lossy()));
    DescribeLogDirsResponse::default().with_results(vec![dir.with_topics(topics.collect())])
}
