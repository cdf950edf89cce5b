//! DescribeTopicPartitions v0: topics in order of name, a page of partitions at a time (KIP-966).

use std::collections::BTreeSet;
use std::ops::Range;

use kafka_protocol::ResponseError::InvalidRequest;
use kafka_protocol::messages::describe_topic_partitions_response::*;
use kafka_protocol::messages::{DescribeTopicPartitionsRequest, DescribeTopicPartitionsResponse};

use super::checks::{topic_to_describe, visible_topics};
use crate::auth::{Operation, Resource};
use crate::kafka::context::{Context, text};
use crate::kafka::failure::require;
use crate::namespace::Topic;

pub fn handle(cx: &Context<'_>, request: DescribeTopicPartitionsRequest) -> DescribeTopicPartitionsResponse {
    let mut names: BTreeSet<_> = request.topics.iter().map(|topic| topic.name.to_string()).collect();
    let (first_name, first_index) =
        request.cursor.as_ref().map_or(("", 0), |cursor| (&cursor.topic_name, cursor.partition_index));
    let is_valid = first_index >= 0 && (request.cursor.is_none() || names.is_empty() || names.contains(first_name));
    if names.is_empty() {
        names.extend(visible_topics(cx).map(|topic| topic.name().to_owned()));
    }
    let mut room = request.response_partition_limit.clamp(1, cx.namespace.config().max_described_partitions as i32);
    let mut response = DescribeTopicPartitionsResponse::default();
    for name in names.iter().filter(|name| !is_valid || name.as_str() >= first_name) {
        let cursor = |index| Some(Cursor::default().with_topic_name(text(name)).with_partition_index(index));
        if room == 0 {
            return response.with_next_cursor(cursor(0));
        }
        let checked = require(is_valid, InvalidRequest, "The cursor is not within the topics.");
        let topic = match checked.and_then(|()| topic_to_describe(cx, Operation::Describe, name)) {
            Ok(topic) => topic,
            Err(failure) => {
                let failed = DescribeTopicPartitionsResponseTopic::default().with_error_code(failure.error.code());
                response.topics.push(failed.with_name(Some(text(name))));
                continue;
            }
        };
        let start = if name == first_name { first_index.min(topic.partition_count()) } else { 0 };
        let end = topic.partition_count().min(start.saturating_add(room));
        room -= end - start;
        response.topics.push(describe(cx, &topic, start..end));
        if end < topic.partition_count() {
            return response.with_next_cursor(cursor(end));
        }
    }
    response
}

fn describe(cx: &Context<'_>, topic: &Topic, partitions: Range<i32>) -> DescribeTopicPartitionsResponseTopic {
    let partition = |index| {
        let leadership = cx.namespace.leadership(topic, index);
        // The Java client cannot read null for the two lists of eligible leaders.
        DescribeTopicPartitionsResponsePartition::default()
            .with_partition_index(index)
            .with_leader_id(cx.id_of(leadership.leader))
            .with_leader_epoch(leadership.epoch)
            .with_isr_nodes(cx.ids_of(leadership.in_sync()))
            .with_offline_replicas(cx.ids_of(leadership.offline()))
            .with_replica_nodes(cx.ids_of(leadership.replicas))
            .with_eligible_leader_replicas(Some(Vec::new()))
            .with_last_known_elr(Some(Vec::new()))
    };
    DescribeTopicPartitionsResponseTopic::default()
        .with_name(Some(text(topic.name())))
        .with_topic_id(topic.id)
        .with_is_internal(topic.is_internal)
        .with_partitions(partitions.map(partition).collect())
        .with_topic_authorized_operations(cx.authorized_operations(true, Resource::Topic(topic.name())))
}
