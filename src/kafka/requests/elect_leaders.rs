//! ElectLeaders v0-2. Every partition is led by its preferred replica already.

use kafka_protocol::ResponseError::ElectionNotNeeded;
use kafka_protocol::messages::elect_leaders_response::{PartitionResult, ReplicaElectionResult};
use kafka_protocol::messages::{ElectLeadersRequest, ElectLeadersResponse};

use super::checks::{partition_of, topic_to_administer};
use crate::auth::{Operation, Resource};
use crate::kafka::context::Context;
use crate::kafka::failure::ErrorFields;

pub fn handle(cx: &Context<'_>, request: ElectLeadersRequest) -> ElectLeadersResponse {
    // Asked about all partitions, Kafka names only those that needed an election.
    let results = request.topic_partitions.into_iter().flatten().map(|asked| {
        let topic = topic_to_administer(cx, &asked.topic);
        let partitions = asked.partitions.iter().map(|&index| {
            let code = partition_of(&topic, index).and(Err::<(), _>(ElectionNotNeeded.into())).code();
            PartitionResult::default().with_partition_id(index).with_error_code(code).with_error_message(None)
        });
        ReplicaElectionResult::default().with_partition_result(partitions.collect()).with_topic(asked.topic)
    });
    let code = if cx.version >= 1 { cx.authorize(Operation::Alter, Resource::Cluster).code() } else { 0 };
    ElectLeadersResponse::default().with_error_code(code).with_replica_election_results(results.collect())
}
