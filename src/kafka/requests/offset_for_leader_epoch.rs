//! OffsetForLeaderEpoch v2-4. Every record is of the first epoch, so that epoch ends where the log does.

use kafka_protocol::messages::offset_for_leader_epoch_response::{EpochEndOffset, OffsetForLeaderTopicResult};
use kafka_protocol::messages::{OffsetForLeaderEpochRequest, OffsetForLeaderEpochResponse};

use super::checks::check_leader_epoch;
use crate::auth::Operation;
use crate::kafka::context::Context;
use crate::kafka::failure::ErrorFields;
use crate::log::Log;
use crate::record::Header;

pub fn handle(cx: &Context<'_>, request: OffsetForLeaderEpochRequest) -> OffsetForLeaderEpochResponse {
    let topics = request.topics.into_iter().map(|asked| {
        let topic = cx.topic(Operation::Describe, &asked.topic);
        let partitions = asked.partitions.iter().map(|asked| {
            let topic = check_leader_epoch(&topic, asked.partition, asked.current_leader_epoch);
            let answer = EpochEndOffset::default().with_partition(asked.partition).with_error_code(topic.code());
            let topic = topic.ok().filter(|_| asked.leader_epoch == Header::LEADER_EPOCH);
            match topic.and_then(|topic| topic.inspect(asked.partition, Log::end_offset)) {
                Some(end) => answer.with_leader_epoch(Header::LEADER_EPOCH).with_end_offset(end),
                None => answer,
            }
        });
        OffsetForLeaderTopicResult::default().with_partitions(partitions.collect()).with_topic(asked.topic)
    });
    OffsetForLeaderEpochResponse::default().with_topics(topics.collect())
}
