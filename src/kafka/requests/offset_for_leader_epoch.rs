//! OffsetForLeaderEpoch v2-4. A change of leader loses no record. An epoch from before a reset ends where the log
//! starts, which sends its readers back there.

use kafka_protocol::messages::offset_for_leader_epoch_response::{EpochEndOffset, OffsetForLeaderTopicResult};
use kafka_protocol::messages::{OffsetForLeaderEpochRequest, OffsetForLeaderEpochResponse};

use super::checks::led_here;
use crate::auth::Operation;
use crate::kafka::context::Context;
use crate::kafka::failure::ErrorFields;
use crate::log::Log;

pub fn handle(cx: &Context<'_>, request: OffsetForLeaderEpochRequest) -> OffsetForLeaderEpochResponse {
    let topics = request.topics.into_iter().map(|asked| {
        let topic = cx.topic(Operation::Describe, &asked.topic);
        let partitions = asked.partitions.iter().map(|asked| {
            let end = led_here(cx, &topic, asked.partition, asked.current_leader_epoch).and_then(|topic| {
                let is_known = |log: &Log| (0..=log.leader_epoch).contains(&asked.leader_epoch);
                let end = |log: &Log| is_known(log).then(|| log.end_of_epoch(asked.leader_epoch)).transpose();
                Ok(cx.namespace.read_log(topic, asked.partition, end)?)
            });
            let answer = EpochEndOffset::default().with_partition(asked.partition).with_error_code(end.code());
            match end {
                Ok(Some(end)) => answer.with_leader_epoch(asked.leader_epoch).with_end_offset(end),
                _ => answer,
            }
        });
        OffsetForLeaderTopicResult::default().with_partitions(partitions.collect()).with_topic(asked.topic)
    });
    OffsetForLeaderEpochResponse::default().with_topics(topics.collect())
}
