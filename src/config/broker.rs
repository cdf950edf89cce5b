//! The broker's Kafka settings: the layers that they come from, and their values as the code uses them.

use std::ops::RangeInclusive;
use std::str::FromStr;
use std::time::Duration;

use super::value::items;
use super::{ConfigError, Key, Overrides, Scope};
use crate::clock::{FOREVER, millis};
use crate::limits::GROUP_MEMBERS;

/// Where a value comes from; the first that has one wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// The topic or group itself.
    Own,
    Node,
    Cluster,
    Start,
    Default,
}

#[derive(Clone, Debug, Default)]
pub struct Layers {
    /// Set by a client for this broker.
    pub node: Overrides,
    /// Set by a client for all brokers.
    pub cluster: Overrides,
    /// Given with `--set`.
    pub start: Overrides,
}

impl Layers {
    /// Every value that `key` has, the effective one first, each with the name that it goes by there.
    /// `own` holds the overrides of the topic or group, and is `None` for a broker setting.
    pub fn values<'a>(
        &'a self,
        key: Key,
        own: Option<&'a Overrides>,
    ) -> impl Iterator<Item = (Source, &'static str, &'a str)> {
        let broker_name = if own.is_some() { key.inherits } else { Some(key.name) };
        let find = |source, layer: Option<&'a Overrides>, name: Option<&'static str>| {
            Some((source, name?, layer?.get(name?)?.as_str()))
        };
        [
            find(Source::Own, own, Some(key.name)),
            find(Source::Node, Some(&self.node), broker_name),
            find(Source::Cluster, Some(&self.cluster), broker_name),
            find(Source::Start, Some(&self.start), broker_name),
            Some((Source::Default, broker_name.unwrap_or(key.name), key.default)),
        ]
        .into_iter()
        .flatten()
    }

    pub(super) fn view<'a>(&'a self, scope: Scope, own: Option<&'a Overrides>) -> View<'a> {
        View { layers: self, scope, own }
    }
}

/// The effective values of one topic, group or broker.
pub(super) struct View<'a> {
    layers: &'a Layers,
    scope: Scope,
    own: Option<&'a Overrides>,
}

impl View<'_> {
    pub fn text(&self, name: &str) -> &str {
        let key = self.scope.key(name).expect("the code reads only known settings");
        self.layers.values(key, self.own).next().map_or(key.default, |(_, _, value)| value)
    }

    pub fn get<T: FromStr>(&self, name: &str) -> T {
        self.text(name).parse().ok().expect("values are checked when they are set")
    }

    pub fn duration(&self, name: &str) -> Duration {
        millis(self.get::<i64>(name))
    }

    /// A number that is switched off by making it negative.
    pub fn optional(&self, name: &str) -> Option<i64> {
        Some(self.get(name)).filter(|&number: &i64| number >= 0)
    }
}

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
}

impl Default for BrokerConfig {
    fn default() -> Self {
        Self::new(Layers::default())
    }
}

/// The settings of a group on the `consumer` protocol.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct GroupConfig {
    pub heartbeat_interval: Duration,
    pub session_timeout: Duration,
}

impl GroupConfig {
    const HEARTBEAT: &str = "consumer.heartbeat.interval.ms";
    const SESSION: &str = "consumer.session.timeout.ms";

    pub fn new(layers: &Layers, own: &Overrides) -> Self {
        let view = layers.view(Scope::Group, Some(own));
        Self { heartbeat_interval: view.duration(Self::HEARTBEAT), session_timeout: view.duration(Self::SESSION) }
    }

    /// Holds what a group sets for itself to the broker's bounds.
    pub fn check(layers: &Layers, own: &Overrides) -> Result<(), ConfigError> {
        let (group, broker) = (layers.view(Scope::Group, Some(own)), layers.view(Scope::Broker, None));
        let bounds = [
            (Self::HEARTBEAT, "group.consumer.min.heartbeat.interval.ms", "group.consumer.max.heartbeat.interval.ms"),
            (Self::SESSION, "group.consumer.min.session.timeout.ms", "group.consumer.max.session.timeout.ms"),
        ];
        for (name, min, max) in bounds.into_iter().filter(|(name, ..)| own.contains_key(*name)) {
            if group.duration(name) < broker.duration(min) {
                return Err(ConfigError::OutOfOrder { lower: min, upper: name });
            }
            if group.duration(name) > broker.duration(max) {
                return Err(ConfigError::OutOfOrder { lower: name, upper: max });
            }
        }
        if group.duration(Self::HEARTBEAT) >= group.duration(Self::SESSION) {
            return Err(ConfigError::OutOfOrder { lower: Self::HEARTBEAT, upper: Self::SESSION });
        }
        Ok(())
    }
}
