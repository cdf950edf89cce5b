//! CreatePartitions v0-3.

use itertools::Itertools;
use kafka_protocol::ResponseError::*;
use kafka_protocol::messages::create_partitions_request::CreatePartitionsTopic;
use kafka_protocol::messages::create_partitions_response::CreatePartitionsTopicResult;
use kafka_protocol::messages::{CreatePartitionsRequest, CreatePartitionsResponse};

use super::checks::{check_replicas, repeated};
use crate::auth::Operation;
use crate::kafka::context::Context;
use crate::kafka::failure::{ErrorFields, Failure, require};

pub fn handle(cx: &Context<'_>, request: CreatePartitionsRequest) -> CreatePartitionsResponse {
    let repeated = repeated(request.topics.iter().map(|topic| &topic.name));
    let results = request.topics.iter().unique_by(|topic| &topic.name).map(|topic| {
        let once = require(!repeated.contains(&topic.name), InvalidRequest, "The topic is named twice.");
        let grown = once.and_then(|()| grow(cx, topic, request.validate_only));
        CreatePartitionsTopicResult::default()
            .with_name(topic.name.clone())
            .with_error_code(grown.code())
            .with_error_message(grown.message())
    });
    CreatePartitionsResponse::default().with_results(results.collect())
}

fn grow(cx: &Context<'_>, asked: &CreatePartitionsTopic, validate_only: bool) -> Result<(), Failure> {
    let added = asked.count.saturating_sub(cx.topic(Operation::Alter, &asked.name)?.partition_count());
    if let Some(assignments) = asked.assignments.as_ref().filter(|_| added > 0) {
        require(
            assignments.len() == added as usize,
            InvalidReplicaAssignment,
            "There must be one assignment for each new partition.",
        )?;
        assignments.iter().try_for_each(|assignment| check_replicas(cx, &assignment.broker_ids))?;
    }
    Ok(cx.namespace.grow_topic(&asked.name, asked.count, validate_only)?)
}
