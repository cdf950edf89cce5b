//! Kafka's settings that Penstock knows, with Kafka's defaults.

use super::Kind::{self, Bool, False, Int, List, Long, OneOf, Ratio, Text};
use crate::limits::STRING_BYTES;

const NEVER: &str = "9223372036854775807";
const WEEK: &str = "604800000";
const DAY: &str = "86400000";
const INT_MAX: &str = "2147483647";
const MAX: i32 = i32::MAX;
const ANY: i64 = i64::MIN;

/// What a setting belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    Topic,
    Group,
    Broker,
}

#[derive(Clone, Copy, Debug)]
pub struct Key {
    pub name: &'static str,
    pub kind: Kind,
    pub default: &'static str,
    /// The broker setting that gives this one its default, in all topics or groups.
    pub inherits: Option<&'static str>,
    /// It can be set at the start only.
    pub is_read_only: bool,
}

const fn key(name: &'static str, kind: Kind, default: &'static str) -> Key {
    Key { name, kind, default, inherits: None, is_read_only: false }
}

impl Key {
    const fn inherits(self, broker_setting: &'static str) -> Self {
        Self { inherits: Some(broker_setting), ..self }
    }

    const fn read_only(self) -> Self {
        Self { is_read_only: true, ..self }
    }
}

const MECHANISMS: &[&str] = &["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"];
const CODECS: &[&str] = &["uncompressed", "zstd", "lz4", "snappy", "gzip", "producer"];

#[rustfmt::skip]
const TOPIC: &[Key] = &[
    key("cleanup.policy", List(&["compact", "delete"]), "delete").inherits("log.cleanup.policy"),
    key("compression.type", OneOf(CODECS), "producer").inherits("compression.type"),
    key("delete.retention.ms", Long(0), DAY).inherits("log.cleaner.delete.retention.ms"),
    key("max.compaction.lag.ms", Long(1), NEVER).inherits("log.cleaner.max.compaction.lag.ms"),
    key("max.message.bytes", Int(0, MAX), "1048588").inherits("message.max.bytes"),
    key("message.timestamp.after.max.ms", Long(0), NEVER).inherits("log.message.timestamp.after.max.ms"),
    key("message.timestamp.before.max.ms", Long(0), NEVER).inherits("log.message.timestamp.before.max.ms"),
    key("message.timestamp.type", OneOf(&["CreateTime", "LogAppendTime"]), "CreateTime").inherits("log.message.timestamp.type"),
    key("min.cleanable.dirty.ratio", Ratio, "0.5").inherits("log.cleaner.min.cleanable.ratio"),
    key("min.compaction.lag.ms", Long(0), "0").inherits("log.cleaner.min.compaction.lag.ms"),
    key("min.insync.replicas", Int(1, MAX), "1").inherits("min.insync.replicas"),
    key("retention.bytes", Long(ANY), "-1").inherits("log.retention.bytes"),
    key("retention.ms", Long(-1), WEEK).inherits("log.retention.ms"),
    key("segment.bytes", Int(14, MAX), "1073741824").inherits("log.segment.bytes"),
    key("segment.ms", Long(1), WEEK).inherits("log.roll.ms"),
    // Applications set these, but they tune parts of Kafka that Penstock does not have.
    key("compression.gzip.level", Int(-1, 9), "-1").inherits("compression.gzip.level"),
    key("compression.lz4.level", Int(1, 17), "9").inherits("compression.lz4.level"),
    key("compression.zstd.level", Int(-131072, 22), "3").inherits("compression.zstd.level"),
    key("file.delete.delay.ms", Long(0), "60000").inherits("log.segment.delete.delay.ms"),
    key("flush.messages", Long(1), NEVER).inherits("log.flush.interval.messages"),
    key("flush.ms", Long(0), NEVER).inherits("log.flush.interval.ms"),
    key("follower.replication.throttled.replicas", List(&[]), ""),
    key("index.interval.bytes", Int(0, MAX), "4096").inherits("log.index.interval.bytes"),
    key("leader.replication.throttled.replicas", List(&[]), ""),
    key("local.retention.bytes", Long(-2), "-2").inherits("log.local.retention.bytes"),
    key("local.retention.ms", Long(-2), "-2").inherits("log.local.retention.ms"),
    key("message.downconversion.enable", Bool, "true"),
    key("message.format.version", Text, "3.0-IV1"),
    key("message.timestamp.difference.max.ms", Long(0), NEVER),
    key("preallocate", Bool, "false").inherits("log.preallocate"),
    key("remote.log.copy.disable", Bool, "false"),
    key("remote.log.delete.on.disable", Bool, "false"),
    key("remote.storage.enable", False, "false"),
    key("segment.index.bytes", Int(4, MAX), "10485760").inherits("log.index.size.max.bytes"),
    key("segment.jitter.ms", Long(0), "0").inherits("log.roll.jitter.ms"),
    key("unclean.leader.election.enable", Bool, "false").inherits("unclean.leader.election.enable"),
];

const GROUP: &[Key] = &[
    key("consumer.heartbeat.interval.ms", Int(1, MAX), "5000").inherits("group.consumer.heartbeat.interval.ms"),
    key("consumer.session.timeout.ms", Int(1, MAX), "45000").inherits("group.consumer.session.timeout.ms"),
];

/// Besides these, the broker has every setting that a topic or group setting inherits.
const BROKER: &[Key] = &[
    key("allow.everyone.if.no.acl.found", Bool, "false").read_only(),
    key("auto.create.topics.enable", Bool, "true").read_only(),
    key("connection.failed.authentication.delay.ms", Int(0, MAX), "100").read_only(),
    key("connections.max.idle.ms", Long(ANY), "600000").read_only(),
    key("connections.max.reauth.ms", Long(0), "0").read_only(),
    key("default.replication.factor", Int(1, MAX), "1").read_only(),
    key("delete.topic.enable", Bool, "true").read_only(),
    key("fetch.max.bytes", Int(1024, MAX), "57671680").read_only(),
    key("group.consumer.max.heartbeat.interval.ms", Int(1, MAX), "15000").read_only(),
    key("group.consumer.max.session.timeout.ms", Int(1, MAX), "60000").read_only(),
    key("group.consumer.max.size", Int(1, MAX), INT_MAX).read_only(),
    key("group.consumer.min.heartbeat.interval.ms", Int(1, MAX), "5000").read_only(),
    key("group.consumer.min.session.timeout.ms", Int(1, MAX), "45000").read_only(),
    key("group.initial.rebalance.delay.ms", Int(0, MAX), "0").read_only(),
    key("group.max.session.timeout.ms", Int(0, MAX), "1800000").read_only(),
    key("group.max.size", Int(1, MAX), INT_MAX).read_only(),
    key("group.min.session.timeout.ms", Int(0, MAX), "6000").read_only(),
    key("log.cleaner.backoff.ms", Long(0), "15000"),
    key("log.retention.check.interval.ms", Long(1), "300000").read_only(),
    key("max.connections", Int(0, MAX), INT_MAX),
    key("max.incremental.fetch.session.cache.slots", Int(0, MAX), "1000").read_only(),
    key("max.request.partition.size.limit", Int(1, MAX), "2000").read_only(),
    key("node.id", Int(0, MAX), "1").read_only(),
    key("num.partitions", Int(1, MAX), "1").read_only(),
    key("offset.metadata.max.bytes", Int(0, STRING_BYTES as i32), "4096").read_only(),
    key("offsets.retention.check.interval.ms", Long(1), "600000").read_only(),
    key("offsets.retention.minutes", Int(1, MAX), "10080").read_only(),
    key("producer.id.expiration.ms", Int(1, MAX), DAY),
    key("sasl.enabled.mechanisms", List(MECHANISMS), "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512").read_only(),
    key("sasl.server.max.receive.size", Int(1, MAX), "524288").read_only(),
    key("socket.connection.setup.timeout.ms", Long(1), "10000").read_only(),
    key("socket.request.max.bytes", Int(1, MAX), "104857600").read_only(),
    key("transaction.max.timeout.ms", Int(1, MAX), "900000").read_only(),
    key("transactional.id.expiration.ms", Int(1, MAX), WEEK).read_only(),
    // Tools read or set these, but they tune parts of Kafka that Penstock does not have.
    key("background.threads", Int(1, MAX), "10"),
    key("log.cleaner.threads", Int(0, MAX), "1"),
    key("num.io.threads", Int(1, MAX), "8"),
    key("num.network.threads", Int(1, MAX), "3"),
    key("num.replica.fetchers", Int(1, MAX), "1"),
    key("offsets.topic.replication.factor", Int(1, MAX), "1").read_only(),
    key("sasl.kerberos.min.time.before.relogin", Long(ANY), "60000"),
    key("transaction.state.log.min.isr", Int(1, MAX), "1").read_only(),
    key("transaction.state.log.replication.factor", Int(1, MAX), "1").read_only(),
];

impl Scope {
    pub fn keys(self) -> impl Iterator<Item = Key> {
        let (own, heirs): (_, [&[Key]; 2]) = match self {
            Self::Topic => (TOPIC, [&[], &[]]),
            Self::Group => (GROUP, [&[], &[]]),
            Self::Broker => (BROKER, [TOPIC, GROUP]),
        };
        let inherited =
            heirs.into_iter().flatten().filter_map(|heir| Some(key(heir.inherits?, heir.kind, heir.default)));
        own.iter().copied().chain(inherited)
    }

    pub fn key(self, name: &str) -> Option<Key> {
        self.keys().find(|key| key.name == name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_default_is_a_valid_value() {
        for key in [Scope::Topic, Scope::Group, Scope::Broker].into_iter().flat_map(Scope::keys) {
            assert_eq!(key.kind.normalize(key.default).as_deref(), Some(key.default), "{}", key.name);
        }
    }
}
