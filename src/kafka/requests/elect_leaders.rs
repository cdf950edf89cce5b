//! ElectLeaders v0-2. Every replica that runs is in sync, so an unclean election never finds anything to do.

use itertools::Itertools;
use kafka_protocol::ResponseError::*;
use kafka_protocol::messages::elect_leaders_response::{PartitionResult, ReplicaElectionResult};
use kafka_protocol::messages::{ElectLeadersRequest, ElectLeadersResponse, TopicName};

use super::checks::{partition_of, topic_to_administer};
use crate::auth::{Operation, Resource};
use crate::cluster::{Layout, Slot};
use crate::kafka::context::{Context, text};
use crate::kafka::failure::{ErrorFields, Failure};

const PREFERRED: i8 = 0;

pub fn handle(cx: &Context<'_>, request: ElectLeadersRequest) -> ElectLeadersResponse {
    let allowed = cx.authorize(Operation::Alter, Resource::Cluster);
    let elect = |name, partitions: Vec<i32>| elect(cx, name, &partitions, request.election_type == PREFERRED);
    let results = match request.topic_partitions {
        Some(asked) => asked.into_iter().map(|asked| elect(asked.topic, asked.partitions)).collect(),
        None if allowed.is_err() => Vec::new(),
        // Asked about all partitions, Kafka names only those that needed an election.
        None => {
            let topics = cx.namespace.user_topics().into_iter();
            let results = topics.map(|topic| elect(text(topic.name()), (0..topic.partition_count()).collect()));
            let needed =
                results.update(|it| it.partition_result.retain(|it| it.error_code != ElectionNotNeeded.code()));
            needed.filter(|result| !result.partition_result.is_empty()).collect()
        }
    };
    let code = if cx.version >= 1 { allowed.code() } else { 0 };
    ElectLeadersResponse::default().with_error_code(code).with_replica_election_results(results)
}

fn elect(cx: &Context<'_>, name: TopicName, partitions: &[i32], wants_preferred: bool) -> ReplicaElectionResult {
    let topic = topic_to_administer(cx, &name);
    let check = |&index: &i32| {
        let now = cx.namespace.leadership(partition_of(cx, &topic, index)?, index);
        Err(Failure::from(match wants_preferred {
            false if now.leader.is_none() => EligibleLeadersNotAvailable,
            true if !cx.namespace.cluster().is_running(now.replicas[0]) => PreferredLeaderNotAvailable,
            true if !now.is_preferred() => return Ok(index),
            _ => ElectionNotNeeded,
        }))
    };
    let checked = partitions.iter().map(check).collect_vec();
    let prefer = |layout: &mut Layout, slot: Slot<'_>| layout.lead_from(slot, layout.leadership(slot).replicas[0]);
    let due = checked.iter().flatten().copied().collect_vec();
    let stored = cx.namespace.change_layout(&name, &due, prefer).map_err(Failure::from);
    let results = partitions.iter().zip(checked).map(|(&index, checked)| {
        let code = checked.and(stored.clone()).code();
        PartitionResult::default().with_partition_id(index).with_error_code(code).with_error_message(None)
    });
    ReplicaElectionResult::default().with_partition_result(results.collect()).with_topic(name)
}
