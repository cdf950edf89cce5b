//! ListOffsets v1-11. Later versions each add a special timestamp, most of them for tiered storage.

use itertools::Itertools;
use kafka_protocol::ResponseError::*;
use kafka_protocol::messages::list_offsets_request::ListOffsetsPartition;
use kafka_protocol::messages::list_offsets_response::{ListOffsetsPartitionResponse, ListOffsetsTopicResponse};
use kafka_protocol::messages::{ListOffsetsRequest, ListOffsetsResponse};

use super::checks::{isolation, led_here, repeated};
use crate::auth::Operation;
use crate::kafka::context::Context;
use crate::kafka::failure::{ErrorFields, Failure, require};
use crate::log::Log;
use crate::namespace::Seek;

pub fn handle(cx: &Context<'_>, request: ListOffsetsRequest) -> ListOffsetsResponse {
    let asked = request
        .topics
        .iter()
        .flat_map(|topic| topic.partitions.iter().map(|asked| (&topic.name, asked.partition_index)));
    let repeated = repeated(asked);
    let topics = request.topics.iter().map(|asked| {
        let topic = cx.topic(Operation::Describe, &asked.name);
        let find = |partition: &ListOffsetsPartition| {
            let index = partition.partition_index;
            require(!repeated.contains(&(&asked.name, index)), InvalidRequest, "The partition is named twice.")?;
            let topic = led_here(cx, &topic, index, partition.current_leader_epoch)?;
            let Some(seek) = seek(partition.timestamp, cx.version)? else { return Ok(None) };
            let find = |seek| cx.namespace.seek(topic, index, seek, isolation(request.isolation_level));
            let found = match find(seek)? {
                None if cx.answers_as_event_hubs() => find(Seek::End)?,
                found => found,
            };
            let Some(found) = found else { return Ok(None) };
            let has_epochs = cx.version >= 4 && !cx.answers_as_event_hubs();
            let epoch = |log: &Log| if has_epochs { log.epoch_at(found.offset) } else { Ok(-1) };
            Ok(Some((found, cx.namespace.read_log(topic, index, epoch)?)))
        };
        let partitions = asked.partitions.iter().map(|partition| {
            let found = find(partition);
            let answer = ListOffsetsPartitionResponse::default().with_partition_index(partition.partition_index);
            let Ok(Some((found, leader_epoch))) = found else { return answer.with_error_code(found.code()) };
            answer.with_offset(found.offset).with_timestamp(found.timestamp).with_leader_epoch(leader_epoch)
        });
        ListOffsetsTopicResponse::default().with_name(asked.name.clone()).with_partitions(partitions.collect_vec())
    });
    ListOffsetsResponse::default().with_topics(topics.collect())
}

/// `None` asks about remote storage, where there is nothing.
fn seek(timestamp: i64, version: i16) -> Result<Option<Seek>, Failure> {
    match (timestamp, version) {
        (0.., _) => Ok(Some(Seek::Time(timestamp))),
        (-1, _) => Ok(Some(Seek::End)),
        (-2, _) | (-4, 8..) => Ok(Some(Seek::Start)),
        (-3, 7..) => Ok(Some(Seek::MaxTime)),
        (-5, 9..) | (-6, 11..) => Ok(None),
        _ => Err(UnsupportedVersion.into()),
    }
}
