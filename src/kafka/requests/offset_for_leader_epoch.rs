//! OffsetForLeaderEpoch v2-4. Every record is of the first epoch, so that epoch ends where the log does.
//! Earlier epochs are from before a reset. They end at offset 0, which sends their readers back to the start.

use kafka_protocol::messages::offset_for_leader_epoch_response::{EpochEndOffset, OffsetForLeaderTopicResult};
use kafka_protocol::messages::{OffsetForLeaderEpochRequest, OffsetForLeaderEpochResponse};

use super::checks::check_leader_epoch;
use crate::auth::Operation;
use crate::kafka::context::Context;
use crate::kafka::failure::ErrorFields;
use crate::log::Log;

pub fn handle(cx: &Context<'_>, request: OffsetForLeaderEpochRequest) -> OffsetForLeaderEpochResponse {
    let topics = request.topics.into_iter().map(|asked| {
        let topic = cx.topic(Operation::Describe, &asked.topic);
        let partitions = asked.partitions.iter().map(|asked| {
            let topic = check_leader_epoch(&topic, asked.partition, asked.current_leader_epoch);
            let answer = EpochEndOffset::default().with_partition(asked.partition).with_error_code(topic.code());
            let end = topic.ok().and_then(|topic| match asked.leader_epoch {
                epoch if epoch == topic.first_epoch() => topic.inspect(asked.partition, Log::end_offset),
                epoch => (0..topic.first_epoch()).contains(&epoch).then_some(0),
            });
            match end {
                Some(end) => answer.with_leader_epoch(asked.leader_epoch).with_end_offset(end),
                None => answer,
            }
        });
        OffsetForLeaderTopicResult::default().with_partitions(partitions.collect()).with_topic(asked.topic)
    });
    OffsetForLeaderEpochResponse::default().with_topics(topics.collect())
}
