//! The requests that Penstock serves. This one table drives both dispatch and ApiVersions.

use std::pin::Pin;

use bytes::Bytes;
use kafka_protocol::messages::*;
use kafka_protocol::protocol::{Message, VersionRange};

use super::connection::Close;
use super::context::Context;
use super::reply::{Reply, throttle_ms};
use super::requests::*;
use super::tier::Paced;

type Answer = Result<Reply, Close>;
type Parked<'a> = Pin<Box<dyn Future<Output = Answer> + Send + 'a>>;

pub enum Serve {
    /// Answered without waiting.
    Now(fn(&Context<'_>, Bytes) -> Answer),
    /// May park; the connection's later requests wait behind it.
    Later(for<'a> fn(&'a Context<'a>, Bytes) -> Parked<'a>),
    /// Handled together with the Produce requests that arrived with it.
    Produce,
}

pub struct Api {
    pub key: ApiKey,
    /// Every version that `kafka-protocol` has.
    pub versions: VersionRange,
    pub serve: Serve,
}

const fn api<R: Message>(key: ApiKey, serve: Serve) -> Api {
    Api { key, versions: R::VERSIONS, serve }
}

macro_rules! now {
    ($request:ident) => {
        Serve::Now(|cx, body| {
            Reply::new(cx, &$request::handle(cx, cx.decode(body)?).with_throttle_time_ms(throttle_ms(cx, None)))
        })
    };
    ($request:ident, no_throttle_time) => {
        Serve::Now(|cx, body| Reply::new(cx, &$request::handle(cx, cx.decode(body)?)))
    };
}

macro_rules! paced {
    ($request:ident) => {
        Serve::Now(|cx, body| {
            let request = cx.decode(body)?;
            let hold = Paced::pace(&request, cx);
            let response = $request::handle(cx, request).with_throttle_time_ms(throttle_ms(cx, hold));
            Ok(Reply { hold, ..Reply::new(cx, &response)? })
        })
    };
}

macro_rules! later {
    ($request:ident) => {
        Serve::Later(|cx, body| Box::pin(async move { $request::handle(cx, cx.decode(body)?).await }))
    };
}

/// In the order of their keys.
pub static APIS: &[Api] = &[
    api::<ProduceRequest>(ApiKey::Produce, Serve::Produce),
    api::<FetchRequest>(ApiKey::Fetch, later!(fetch)),
    api::<ListOffsetsRequest>(ApiKey::ListOffsets, now!(list_offsets)),
    api::<MetadataRequest>(ApiKey::Metadata, now!(metadata)),
    api::<OffsetCommitRequest>(ApiKey::OffsetCommit, paced!(offset_commit)),
    api::<OffsetFetchRequest>(ApiKey::OffsetFetch, now!(offset_fetch)),
    api::<FindCoordinatorRequest>(ApiKey::FindCoordinator, now!(find_coordinator)),
    api::<JoinGroupRequest>(ApiKey::JoinGroup, later!(join_group)),
    api::<HeartbeatRequest>(ApiKey::Heartbeat, now!(heartbeat)),
    api::<LeaveGroupRequest>(ApiKey::LeaveGroup, now!(leave_group)),
    api::<SyncGroupRequest>(ApiKey::SyncGroup, later!(sync_group)),
    api::<DescribeGroupsRequest>(ApiKey::DescribeGroups, now!(describe_groups)),
    api::<ListGroupsRequest>(ApiKey::ListGroups, now!(list_groups)),
    api::<SaslHandshakeRequest>(ApiKey::SaslHandshake, now!(sasl_handshake, no_throttle_time)),
    api::<ApiVersionsRequest>(ApiKey::ApiVersions, now!(api_versions)),
    api::<CreateTopicsRequest>(ApiKey::CreateTopics, paced!(create_topics)),
    api::<DeleteTopicsRequest>(ApiKey::DeleteTopics, paced!(delete_topics)),
    api::<DeleteRecordsRequest>(ApiKey::DeleteRecords, now!(delete_records)),
    api::<InitProducerIdRequest>(ApiKey::InitProducerId, now!(init_producer_id)),
    api::<OffsetForLeaderEpochRequest>(ApiKey::OffsetForLeaderEpoch, now!(offset_for_leader_epoch)),
    api::<AddPartitionsToTxnRequest>(ApiKey::AddPartitionsToTxn, now!(add_partitions_to_txn)),
    api::<AddOffsetsToTxnRequest>(ApiKey::AddOffsetsToTxn, now!(add_offsets_to_txn)),
    api::<EndTxnRequest>(ApiKey::EndTxn, now!(end_txn)),
    api::<WriteTxnMarkersRequest>(ApiKey::WriteTxnMarkers, now!(write_txn_markers, no_throttle_time)),
    api::<TxnOffsetCommitRequest>(ApiKey::TxnOffsetCommit, now!(txn_offset_commit)),
    api::<DescribeAclsRequest>(ApiKey::DescribeAcls, now!(describe_acls)),
    api::<CreateAclsRequest>(ApiKey::CreateAcls, now!(create_acls)),
    api::<DeleteAclsRequest>(ApiKey::DeleteAcls, now!(delete_acls)),
    api::<DescribeConfigsRequest>(ApiKey::DescribeConfigs, paced!(describe_configs)),
    api::<AlterConfigsRequest>(ApiKey::AlterConfigs, paced!(alter_configs)),
    api::<DescribeLogDirsRequest>(ApiKey::DescribeLogDirs, now!(describe_log_dirs)),
    api::<SaslAuthenticateRequest>(ApiKey::SaslAuthenticate, now!(sasl_authenticate, no_throttle_time)),
    api::<CreatePartitionsRequest>(ApiKey::CreatePartitions, paced!(create_partitions)),
    api::<DeleteGroupsRequest>(ApiKey::DeleteGroups, now!(delete_groups)),
    api::<ElectLeadersRequest>(ApiKey::ElectLeaders, now!(elect_leaders)),
    api::<IncrementalAlterConfigsRequest>(ApiKey::IncrementalAlterConfigs, paced!(incremental_alter_configs)),
    api::<AlterPartitionReassignmentsRequest>(ApiKey::AlterPartitionReassignments, now!(alter_partition_reassignments)),
    api::<ListPartitionReassignmentsRequest>(ApiKey::ListPartitionReassignments, now!(list_partition_reassignments)),
    api::<OffsetDeleteRequest>(ApiKey::OffsetDelete, now!(offset_delete)),
    api::<DescribeClientQuotasRequest>(ApiKey::DescribeClientQuotas, now!(describe_client_quotas)),
    api::<DescribeUserScramCredentialsRequest>(
        ApiKey::DescribeUserScramCredentials,
        now!(describe_user_scram_credentials),
    ),
    api::<AlterUserScramCredentialsRequest>(ApiKey::AlterUserScramCredentials, now!(alter_user_scram_credentials)),
    api::<DescribeClusterRequest>(ApiKey::DescribeCluster, now!(describe_cluster)),
    api::<DescribeProducersRequest>(ApiKey::DescribeProducers, now!(describe_producers)),
    api::<DescribeTransactionsRequest>(ApiKey::DescribeTransactions, now!(describe_transactions)),
    api::<ListTransactionsRequest>(ApiKey::ListTransactions, now!(list_transactions)),
    api::<ConsumerGroupHeartbeatRequest>(ApiKey::ConsumerGroupHeartbeat, now!(consumer_group_heartbeat)),
    api::<ConsumerGroupDescribeRequest>(ApiKey::ConsumerGroupDescribe, now!(consumer_group_describe)),
    api::<ListConfigResourcesRequest>(ApiKey::ListConfigResources, now!(list_config_resources)),
    api::<DescribeTopicPartitionsRequest>(ApiKey::DescribeTopicPartitions, now!(describe_topic_partitions)),
];

impl Api {
    pub fn find(key: i16) -> Option<&'static Self> {
        APIS.binary_search_by_key(&key, |api| api.key as i16).ok().map(|at| &APIS[at])
    }

    pub fn serves(&self, version: i16) -> bool {
        (self.versions.min..=self.versions.max).contains(&version)
    }

    /// As served, except that librdkafka before 2.11.1 does not compress unless Produce v0 is on offer (KAFKA-18659).
    pub fn advertised(&self) -> VersionRange {
        if self.key == ApiKey::Produce { VersionRange { min: 0, ..self.versions } } else { self.versions }
    }
}
