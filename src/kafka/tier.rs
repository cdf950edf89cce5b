//! What a tier changes about Kafka's requests: which are advertised, and which are paced.
//!
//! What is not advertised is still served. A client on a shared listener learns the versions before its login has
//! chosen a namespace, and librdkafka does not ask again.

use kafka_protocol::messages::*;
use kafka_protocol::protocol::VersionRange;

use super::apis::Api;
use super::context::Context;
use crate::auth::{Operation, Resource};
use crate::capacity::Limit;
use crate::namespace::Hold;

/// The versions of a request that this namespace tells its clients of.
pub fn advertised(cx: &Context<'_>, api: &Api) -> Option<VersionRange> {
    use ApiKey::*;
    let (all, plan) = (api.advertised(), &cx.namespace.plan);
    let newest = match api.key {
        AddPartitionsToTxn | AddOffsetsToTxn | EndTxn | TxnOffsetCommit if !plan.allows(Limit::Transactions) => None,
        _ if plan.allows(Limit::AllRequests) => Some(all.max),
        // Event Hubs has no topic ids, and none of the versions that came with them or after.
        Produce => Some(7),
        Fetch => Some(12),
        Metadata => Some(9),
        ListOffsets | OffsetCommit | OffsetFetch => Some(8),
        FindCoordinator | EndTxn | TxnOffsetCommit => Some(4),
        ApiVersions | AddPartitionsToTxn => Some(3),
        DescribeGroups | DeleteTopics => Some(5),
        CreateTopics => Some(6),
        ListGroups => Some(4),
        JoinGroup
        | Heartbeat
        | LeaveGroup
        | SyncGroup
        | SaslHandshake
        | SaslAuthenticate
        | DeleteRecords
        | InitProducerId
        | OffsetForLeaderEpoch
        | AddOffsetsToTxn
        | DescribeConfigs
        | AlterConfigs
        | IncrementalAlterConfigs
        | CreatePartitions
        | DeleteGroups
        | OffsetDelete => Some(all.max),
        _ => None,
    };
    newest.map(|max| VersionRange { max, ..all })
}

/// A request that is charged on arrival, and whose answer may have to wait for it.
pub trait Paced {
    fn pace(&self, cx: &Context<'_>) -> Option<Hold>;
}

impl Paced for OffsetCommitRequest {
    fn pace(&self, cx: &Context<'_>) -> Option<Hold> {
        let may_commit = |_: &_| cx.may(Operation::Read, Resource::Group(&self.group_id));
        let topics = self.topics.iter().filter(may_commit).filter_map(|asked| {
            let topic = cx.namespace.topic(&asked.name).or_else(|| cx.namespace.topic_by_id(asked.topic_id))?;
            let indexes = asked.partitions.iter().map(|partition| partition.partition_index);
            Some(indexes.filter_map(move |index| topic.has_partition(index).then_some((topic.id, index))))
        });
        cx.namespace.pace_commit(&self.group_id, topics.flatten())
    }
}

macro_rules! management {
    ($($request:ty: $($entities:ident)+;)*) => {$(
        impl Paced for $request {
            fn pace(&self, cx: &Context<'_>) -> Option<Hold> {
                cx.namespace.pace_management([$(self.$entities.len()),+].into_iter().sum())
            }
        }
    )*};
}

management! {
    CreateTopicsRequest: topics;
    CreatePartitionsRequest: topics;
    DeleteTopicsRequest: topics topic_names;
    DescribeConfigsRequest: resources;
    AlterConfigsRequest: resources;
    IncrementalAlterConfigsRequest: resources;
}
