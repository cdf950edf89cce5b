//! AlterPartitionReassignments v0-1. The only valid assignment is the one that each partition has.

use kafka_protocol::ResponseError::NoReassignmentInProgress;
use kafka_protocol::messages::alter_partition_reassignments_response::{
    ReassignablePartitionResponse, ReassignableTopicResponse,
};
use kafka_protocol::messages::{AlterPartitionReassignmentsRequest, AlterPartitionReassignmentsResponse};

use super::checks::{check_replicas, partition_of, topic_to_administer};
use crate::auth::{Operation, Resource};
use crate::kafka::context::Context;
use crate::kafka::failure::ErrorFields;

pub fn handle(cx: &Context<'_>, request: AlterPartitionReassignmentsRequest) -> AlterPartitionReassignmentsResponse {
    let topics = request.topics.into_iter().map(|asked| {
        let topic = topic_to_administer(cx, &asked.name);
        let partitions = asked.partitions.iter().map(|asked| {
            // No replicas is how a reassignment is cancelled.
            let result = partition_of(&topic, asked.partition_index)
                .and_then(|_| check_replicas(cx, asked.replicas.as_ref().ok_or(NoReassignmentInProgress)?));
            let answer = ReassignablePartitionResponse::default().with_partition_index(asked.partition_index);
            answer.with_error_code(result.code()).with_error_message(result.message())
        });
        ReassignableTopicResponse::default().with_partitions(partitions.collect()).with_name(asked.name)
    });
    AlterPartitionReassignmentsResponse::default()
        .with_error_code(cx.authorize(Operation::Alter, Resource::Cluster).code())
        .with_error_message(None)
        .with_allow_replication_factor_change(request.allow_replication_factor_change)
        .with_responses(topics.collect())
}
