//! DescribeProducers v0.

use itertools::Itertools;
use kafka_protocol::messages::describe_producers_response::{PartitionResponse, ProducerState, TopicResponse};
use kafka_protocol::messages::{DescribeProducersRequest, DescribeProducersResponse};

use super::checks::led_here;
use crate::auth::Operation;
use crate::config::check_topic_name;
use crate::kafka::context::Context;
use crate::kafka::failure::{ErrorFields, Failure};
use crate::log::Log;
use crate::namespace::TopicError;

pub fn handle(cx: &Context<'_>, request: DescribeProducersRequest) -> DescribeProducersResponse {
    let topics = request.topics.into_iter().take_while(|_| cx.check_cost().is_ok()).map(|asked| {
        let is_valid = check_topic_name(&asked.name).map_err(|error| Failure::from(TopicError::from(error)));
        let topic = is_valid.and_then(|()| cx.topic(Operation::Read, &asked.name));
        let partitions = asked.partition_indexes.iter().map(|&index| {
            let found =
                led_here(cx, &topic, index, -1).map(|topic| topic.inspect(index, producers).unwrap_or_default());
            let answer = PartitionResponse::default().with_partition_index(index).with_error_code(found.code());
            answer.with_error_message(found.message()).with_active_producers(found.unwrap_or_default())
        });
        let partitions =
            partitions.take_while(|partition| cx.affords_part(partition, partition.active_producers.len()));
        TopicResponse::default().with_partitions(partitions.collect()).with_name(asked.name)
    });
    DescribeProducersResponse::default().with_topics(topics.collect())
}

fn producers(log: &Log) -> Vec<ProducerState> {
    let described = log.producers().iter().sorted_by_key(|(id, _)| *id).map(|(id, state)| {
        ProducerState::default()
            .with_producer_id(id.into())
            .with_producer_epoch(state.epoch.into())
            .with_last_sequence(state.last_sequence().unwrap_or(-1))
            .with_last_timestamp(state.last_timestamp)
            .with_coordinator_epoch(if state.has_marker { 0 } else { -1 })
            .with_current_txn_start_offset(state.transaction_start.unwrap_or(-1))
    });
    described.collect()
}
