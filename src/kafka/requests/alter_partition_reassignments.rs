//! AlterPartitionReassignments v0-1. Nothing is copied, so a reassignment is complete when it is answered.

use std::collections::HashMap;

use kafka_protocol::ResponseError::{InvalidReplicationFactor, NoReassignmentInProgress};
use kafka_protocol::messages::alter_partition_reassignments_request::ReassignablePartition;
use kafka_protocol::messages::alter_partition_reassignments_response::{
    ReassignablePartitionResponse, ReassignableTopicResponse,
};
use kafka_protocol::messages::{AlterPartitionReassignmentsRequest, AlterPartitionReassignmentsResponse};

use super::checks::{partition_of, replicas, topic_to_administer};
use crate::auth::{Operation, Resource};
use crate::kafka::context::Context;
use crate::kafka::failure::{ErrorFields, Failure, require};

pub fn handle(cx: &Context<'_>, request: AlterPartitionReassignmentsRequest) -> AlterPartitionReassignmentsResponse {
    let topics = request.topics.into_iter().map(|asked| {
        let topic = topic_to_administer(cx, &asked.name);
        let check = |asked: &ReassignablePartition| {
            let before =
                cx.namespace.leadership(partition_of(cx, &topic, asked.partition_index)?, asked.partition_index);
            // No replicas is how a reassignment is cancelled.
            let replicas = replicas(cx, asked.replicas.as_ref().ok_or(NoReassignmentInProgress)?)?;
            let is_allowed = request.allow_replication_factor_change || replicas.len() == before.replicas.len();
            require(
                is_allowed,
                InvalidReplicationFactor,
                "The request does not allow the number of replicas to change.",
            )?;
            Ok::<_, Failure>((asked.partition_index, replicas))
        };
        let checked: Vec<_> = asked.partitions.iter().map(check).collect();
        let wanted: HashMap<_, _> = checked.iter().flatten().cloned().collect();
        let stored =
            cx.namespace.change_layout(&asked.name, &Vec::from_iter(wanted.keys().copied()), |layout, slot| {
                layout.reassign(slot, wanted[&slot.partition].clone());
            });
        let stored = stored.map_err(Failure::from);
        let partitions = asked.partitions.iter().zip(checked).map(|(asked, checked)| {
            let result = checked.and(stored.clone());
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
