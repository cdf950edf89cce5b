//! ListPartitionReassignments v0, which `kafka-topics --describe` sends. No partition is ever moving.

use kafka_protocol::messages::{ListPartitionReassignmentsRequest, ListPartitionReassignmentsResponse};

use crate::auth::{Operation, Resource};
use crate::kafka::context::Context;
use crate::kafka::failure::ErrorFields;

pub fn handle(cx: &Context<'_>, _: ListPartitionReassignmentsRequest) -> ListPartitionReassignmentsResponse {
    let allowed = cx.authorize(Operation::Describe, Resource::Cluster);
    ListPartitionReassignmentsResponse::default().with_error_code(allowed.code()).with_error_message(None)
}
