//! The series that are read from a namespace at each scrape. Those named `kafka_*` are kafka_exporter's,
//! so that its dashboards and alerts work unchanged.

use prometheus::proto::MetricType;

pub struct Series<const LABELS: usize> {
    pub(super) name: &'static str,
    pub(super) help: &'static str,
    pub(super) kind: MetricType,
    pub(super) labels: [&'static str; LABELS],
}

const fn gauge<const N: usize>(name: &'static str, labels: [&'static str; N], help: &'static str) -> Series<N> {
    Series { name, help, kind: MetricType::GAUGE, labels }
}

const fn counter<const N: usize>(name: &'static str, labels: [&'static str; N], help: &'static str) -> Series<N> {
    Series { name, help, kind: MetricType::COUNTER, labels }
}

/// For kafka_exporter's gauges whose names end in `_sum`, which `promtool` allows only without a type.
const fn untyped<const N: usize>(name: &'static str, labels: [&'static str; N], help: &'static str) -> Series<N> {
    Series { name, help, kind: MetricType::UNTYPED, labels }
}

const GROUP: [&str; 1] = ["consumergroup"];
const TOPIC: [&str; 1] = ["topic"];
const PARTITION: [&str; 2] = ["topic", "partition"];
const GROUP_TOPIC: [&str; 2] = ["consumergroup", "topic"];
const GROUP_PARTITION: [&str; 3] = ["consumergroup", "topic", "partition"];

/// Declares series, and lists them for the test that holds `docs/metrics.md` to them.
macro_rules! register {
    ($(pub const $name:ident: $kind:ty = $series:expr;)*) => {
        $(pub const $name: $kind = $series;)*

        #[cfg(test)]
        pub(super) const ALL: &[(&str, MetricType, &[&str])] = &[$(($name.name, $name.kind, &$name.labels)),*];
    };
}

register! {
    pub const INCOMING_EVENTS: Series<1> = counter("penstock_incoming_events_total", TOPIC, "Events stored.");
    pub const INCOMING_BYTES: Series<1> =
        counter("penstock_incoming_bytes_total", TOPIC, "Bytes of keys, values and headers stored, uncompressed.");
    pub const OUTGOING_EVENTS: Series<1> = counter("penstock_outgoing_events_total", TOPIC, "Events read.");
    pub const OUTGOING_BYTES: Series<1> =
        counter("penstock_outgoing_bytes_total", TOPIC, "Bytes of keys, values and headers read, uncompressed.");
    pub const STORED_BYTES: Series<1> = gauge("penstock_stored_bytes", TOPIC, "Size of the topic's batches on disk.");
    pub const REBALANCES: Series<2> =
        counter("penstock_rebalances_total", ["consumergroup", "cause"], "Rebalances started.");

    pub const TIER: Series<1> = gauge("penstock_tier_info", ["tier"], "Always 1.");
    pub const UNITS: Series<0> = gauge("penstock_units", [], "Throughput, processing, capacity or messaging units.");
    pub const AUTO_INFLATE: Series<0> =
        gauge("penstock_auto_inflate_max_units", [], "Units that auto-inflate may reach, while it is on.");
    pub const UNIT_CHANGES: Series<0> = counter("penstock_unit_changes_total", [], "Changes of units.");
    // Not `unit_hours`, since `promtool` wants any time in seconds.
    pub const UNIT_HOURS: Series<0> =
        counter("penstock_unithours_total", [], "Billable unit-hours: each hour that has begun, at its peak.");
    pub const LIMIT: Series<1> =
        gauge("penstock_limit", ["limit"], "What the limit allows with the present units; for a rate, each second.");
    pub const LIMIT_USE: Series<1> = gauge("penstock_limit_use_ratio", ["limit"], "Use of the limit now, from 0 to 1.");
    pub const LIMIT_BUSY: Series<1> = counter(
        "penstock_limit_busy_seconds_total",
        ["limit"],
        "Use of a rate limit summed over time; its rate is the average use, from 0 to 1.",
    );
    pub const CREDITS: Series<0> = gauge("penstock_credits", [], "Service Bus credits left in this period.");
    pub const CPU: Series<0> = gauge("penstock_cpu_use_ratio", [], "Modelled use of the CPU, from 0 to 1.");
    pub const MEMORY: Series<0> = gauge("penstock_memory_use_ratio", [], "Modelled use of memory, from 0 to 1.");

    pub const AUTOSCALE_ENABLED: Series<0> =
        gauge("penstock_autoscale_enabled", [], "1 if the namespace's autoscale setting is enabled.");
    pub const AUTOSCALE_MINIMUM: Series<1> =
        gauge("penstock_autoscale_minimum_units", ["profile"], "The minimum of the profile in force.");
    pub const AUTOSCALE_MAXIMUM: Series<1> =
        gauge("penstock_autoscale_maximum_units", ["profile"], "The maximum of the profile in force.");
    pub const AUTOSCALE_VALUE: Series<2> =
        gauge("penstock_autoscale_rule_value", ["position", "rule"], "What a rule in force compares with its threshold.");
    pub const AUTOSCALE_DECISIONS: Series<1> =
        counter("penstock_autoscale_decisions_total", ["outcome"], "Entries added to the run history.");
    pub const AUTOSCALE_DECISION_TIME: Series<5> = gauge(
        "penstock_autoscale_decision_timestamp_seconds",
        ["id", "outcome", "from", "to", "reason"],
        "When each of the ten latest decisions was made.",
    );
    pub const AUTOSCALE_NOTIFICATIONS: Series<1> =
        counter("penstock_autoscale_notifications_total", ["status"], "Webhook calls and mails, by how they ended.");

    pub const AMQP_RECEIVERS: Series<2> =
        gauge("penstock_amqp_receivers", GROUP_TOPIC, "AMQP receivers of an Event Hubs consumer group.");
    pub const AMQP_OWNERS: Series<2> =
        gauge("penstock_amqp_owners", GROUP_TOPIC, "Partitions that a receiver with an epoch owns.");
    pub const AMQP_OWNER_EPOCH: Series<3> =
        gauge("penstock_amqp_owner_epoch", GROUP_PARTITION, "Epoch of the receiver that owns the partition.");
    pub const AMQP_STEALS: Series<2> =
        counter("penstock_amqp_steals_total", GROUP_TOPIC, "Receivers disconnected by one with an epoch.");
    pub const SERVER_BUSY: Series<1> =
        counter("penstock_server_busy_total", TOPIC, "AMQP and HTTP requests answered with server busy.");

    pub const BROKERS: Series<0> = gauge("kafka_brokers", [], "Brokers that clients see.");
    pub const BROKER_INFO: Series<2> = gauge("kafka_broker_info", ["id", "address"], "Always 1.");
    pub const PARTITIONS: Series<1> = gauge("kafka_topic_partitions", TOPIC, "Partitions of the topic.");
    pub const END_OFFSET: Series<2> =
        gauge("kafka_topic_partition_current_offset", PARTITION, "Offset that the next record gets.");
    pub const START_OFFSET: Series<2> =
        gauge("kafka_topic_partition_oldest_offset", PARTITION, "First offset that can be read.");
    pub const LEADER: Series<2> = gauge("kafka_topic_partition_leader", PARTITION, "Id of the leading broker.");
    pub const REPLICAS: Series<2> = gauge("kafka_topic_partition_replicas", PARTITION, "Replicas that clients see.");
    pub const IN_SYNC: Series<2> =
        gauge("kafka_topic_partition_in_sync_replica", PARTITION, "In-sync replicas that clients see.");
    pub const IS_PREFERRED: Series<2> =
        gauge("kafka_topic_partition_leader_is_preferred", PARTITION, "1 if the first replica leads.");
    pub const UNDER_REPLICATED: Series<2> =
        gauge("kafka_topic_partition_under_replicated_partition", PARTITION, "1 if a replica is out of sync.");
    pub const MEMBERS: Series<1> = gauge("kafka_consumergroup_members", GROUP, "Members of the group.");
    pub const COMMITTED: Series<3> =
        gauge("kafka_consumergroup_current_offset", GROUP_PARTITION, "Committed offset, or -1.");
    pub const LAG: Series<3> = gauge(
        "kafka_consumergroup_lag",
        GROUP_PARTITION,
        "Offsets from the commit to the end, or -1 without a commit.",
    );
    pub const COMMITTED_SUM: Series<2> =
        untyped("kafka_consumergroup_current_offset_sum", GROUP_TOPIC, "Sum of the committed offsets.");
    pub const LAG_SUM: Series<2> =
        untyped("kafka_consumergroup_lag_sum", GROUP_TOPIC, "Lag over the partitions that have a commit.");

    pub const GROUP_INFO: Series<3> =
        gauge("penstock_consumergroup_info", ["consumergroup", "protocol", "state"], "Always 1.");
    pub const IDLE_MEMBERS: Series<1> =
        gauge("penstock_consumergroup_idle_members", GROUP, "Members of a stable group that own no partition.");
    pub const MEMBER_PARTITIONS: Series<3> = gauge(
        "penstock_consumergroup_member_partitions",
        ["consumergroup", "member", "client_id"],
        "Partitions that the member owns.",
    );
    pub const OWNER: Series<5> = gauge(
        "penstock_consumergroup_partition_owner",
        ["consumergroup", "topic", "partition", "member", "client_id"],
        "1 for the member that owns the partition.",
    );
    pub const REBALANCING: Series<1> =
        counter("penstock_consumergroup_rebalancing_seconds_total", GROUP, "Length of the rebalances that have ended.");
    pub const LAST_REBALANCE: Series<1> =
        gauge("penstock_consumergroup_last_rebalance_seconds", GROUP, "Length of the last rebalance that ended.");
    pub const UNREPORTED: Series<0> = gauge("penstock_unreported_groups", [], "Groups too many to have metrics.");
    pub const SUMMARIZED: Series<0> =
        gauge("penstock_summarized_groups", [], "Groups that have no metrics by partition or member.");
}
