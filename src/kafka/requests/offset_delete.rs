//! OffsetDelete v0.

use kafka_protocol::messages::offset_delete_response::{OffsetDeleteResponsePartition, OffsetDeleteResponseTopic};
use kafka_protocol::messages::{OffsetDeleteRequest, OffsetDeleteResponse};

use super::checks::{check_named, partition_of};
use crate::auth::Operation;
use crate::kafka::context::Context;
use crate::kafka::failure::{ErrorFields, Failure};

pub fn handle(cx: &Context<'_>, request: OffsetDeleteRequest) -> OffsetDeleteResponse {
    let topics = delete(cx, &request);
    OffsetDeleteResponse::default().with_error_code(topics.code()).with_topics(topics.unwrap_or_default())
}

fn delete(cx: &Context<'_>, request: &OffsetDeleteRequest) -> Result<Vec<OffsetDeleteResponseTopic>, Failure> {
    cx.authorize_group(Operation::Delete, &request.group_id)?;
    check_named(&request.group_id)?;
    let (mut topics, mut valid) = (Vec::new(), Vec::new());
    let looked_up: Vec<_> = request.topics.iter().map(|asked| cx.topic(Operation::Read, &asked.name)).collect();
    for (asked, topic) in request.topics.iter().zip(&looked_up) {
        let partitions = asked.partitions.iter().map(|partition| {
            let index = partition.partition_index;
            let found = partition_of(cx, topic, index).map(|topic| valid.push((topic.name(), index)));
            OffsetDeleteResponsePartition::default().with_partition_index(index).with_error_code(found.code())
        });
        topics.push(
            OffsetDeleteResponseTopic::default().with_name(asked.name.clone()).with_partitions(partitions.collect()),
        );
    }
    let results = cx.namespace.with_group(&request.group_id, |group, at| group.delete_offsets(at, &valid))?;
    let undecided =
        topics.iter_mut().flat_map(|topic| &mut topic.partitions).filter(|partition| partition.error_code == 0);
    for (partition, result) in undecided.zip(results) {
        partition.error_code = result.map_err(Failure::from).code();
    }
    Ok(topics)
}
