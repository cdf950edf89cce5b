//! CreatePartitions v0-3.

use itertools::Itertools;
use kafka_protocol::ResponseError::*;
use kafka_protocol::messages::create_partitions_request::CreatePartitionsTopic;
use kafka_protocol::messages::create_partitions_response::CreatePartitionsTopicResult;
use kafka_protocol::messages::{CreatePartitionsRequest, CreatePartitionsResponse};

use super::checks::{as_many_replicas, repeated};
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
    let topic = cx.topic(Operation::Alter, &asked.name)?;
    let added = topic.partition_count()..asked.count;
    let mut placed = Vec::new();
    if let Some(assignments) = asked.assignments.as_ref().filter(|_| !added.is_empty()) {
        let rule = "There must be one assignment for each new partition.";
        require(assignments.len() == added.len(), InvalidReplicaAssignment, rule)?;
        let factor = cx.namespace.leadership(&topic, 0).replicas.len();
        placed = assignments.iter().map(|it| as_many_replicas(cx, &it.broker_ids, factor)).try_collect()?;
    }
    Ok(cx.namespace.grow_topic(&asked.name, asked.count, placed, validate_only)?)
}
