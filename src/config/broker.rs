//! The broker's Kafka settings, as the code uses them.

use std::ops::RangeInclusive;
use std::time::Duration;

use super::value::items;
use super::{GroupConfig, Layers, Overrides, Scope, TopicConfig};
use crate::clock::{FOREVER, millis};
use crate::limits::GROUP_MEMBERS;

#[derive(Clone, Debug)]
pub struct BrokerConfig {
    pub layers: Layers,
    pub node_id: i32,
    pub auto_create_topics: bool,
    pub delete_topics: bool,
    pub default_partitions: i32,
    pub default_replication_factor: i32,
    pub max_connections: usize,
    pub max_idle: Duration,
    pub max_request_bytes: usize,
    pub sasl_mechanisms: Vec<String>,
    pub max_login_bytes: usize,
    pub login_timeout: Duration,
    pub failed_login_delay: Duration,
    pub session_lifetime: Option<Duration>,
    pub allow_without_acl: bool,
    pub max_fetch_bytes: usize,
    pub max_fetch_sessions: usize,
    pub max_described_partitions: usize,
    pub initial_rebalance_delay: Duration,
    pub session_timeouts: RangeInclusive<Duration>,
    pub max_group_size: usize,
    pub max_consumer_group_size: usize,
    /// For the topics and groups without settings of their own.
    topics: TopicConfig,
    groups: GroupConfig,
    pub max_commit_metadata_bytes: usize,
    pub offsets_retention_ms: i64,
    pub offsets_retention_check_interval: Duration,
    pub retention_check_interval: Duration,
    pub compaction_interval: Duration,
    pub producer_expiry_ms: i64,
    pub max_transaction_timeout_ms: i32,
    pub transactional_id_expiry_ms: i64,
}

impl BrokerConfig {
    pub fn new(layers: Layers) -> Self {
        let view = layers.view(Scope::Broker, None);
        Self {
            node_id: view.get("node.id"),
            auto_create_topics: view.get("auto.create.topics.enable"),
            delete_topics: view.get("delete.topic.enable"),
            default_partitions: view.get("num.partitions"),
            default_replication_factor: view.get("default.replication.factor"),
            max_connections: view.get("max.connections"),
            max_idle: view.optional("connections.max.idle.ms").map_or(FOREVER, millis).min(FOREVER),
            max_request_bytes: view.get("socket.request.max.bytes"),
            sasl_mechanisms: items(view.text("sasl.enabled.mechanisms")).map(str::to_owned).collect(),
            max_login_bytes: view.get("sasl.server.max.receive.size"),
            login_timeout: view.duration("socket.connection.setup.timeout.ms"),
            failed_login_delay: view.duration("connection.failed.authentication.delay.ms"),
            session_lifetime: Some(view.duration("connections.max.reauth.ms").min(FOREVER))
                .filter(|span| !span.is_zero()),
            allow_without_acl: view.get("allow.everyone.if.no.acl.found"),
            max_fetch_bytes: view.get("fetch.max.bytes"),
            max_fetch_sessions: view.get("max.incremental.fetch.session.cache.slots"),
            max_described_partitions: view.get("max.request.partition.size.limit"),
            initial_rebalance_delay: view.duration("group.initial.rebalance.delay.ms"),
            session_timeouts: view.duration("group.min.session.timeout.ms")
                ..=view.duration("group.max.session.timeout.ms"),
            max_group_size: GROUP_MEMBERS.min(view.get("group.max.size")),
            max_consumer_group_size: GROUP_MEMBERS.min(view.get("group.consumer.max.size")),
            max_commit_metadata_bytes: view.get("offset.metadata.max.bytes"),
            topics: TopicConfig::new(&layers, &Overrides::new()),
            groups: GroupConfig::new(&layers, &Overrides::new()),
            offsets_retention_ms: view.get::<i64>("offsets.retention.minutes") * 60_000,
            offsets_retention_check_interval: view.duration("offsets.retention.check.interval.ms"),
            retention_check_interval: view.duration("log.retention.check.interval.ms"),
            compaction_interval: view.duration("log.cleaner.backoff.ms"),
            producer_expiry_ms: view.get("producer.id.expiration.ms"),
            max_transaction_timeout_ms: view.get("transaction.max.timeout.ms"),
            transactional_id_expiry_ms: view.get("transactional.id.expiration.ms"),
            layers,
        }
    }

    pub fn of_topic(&self, own: &Overrides) -> TopicConfig {
        if own.is_empty() { self.topics.clone() } else { TopicConfig::new(&self.layers, own) }
    }

    pub fn of_group(&self, own: &Overrides) -> GroupConfig {
        if own.is_empty() { self.groups } else { GroupConfig::new(&self.layers, own) }
    }
}

impl Default for BrokerConfig {
    fn default() -> Self {
        Self::new(Layers::default())
    }
}
