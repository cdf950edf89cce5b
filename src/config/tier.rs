//! Azure's tiers, and the one table of what each allows. `docs/capacity.md` says which figures are our model.

use std::fmt;
use std::str::FromStr;

use clap::ValueEnum;
use itertools::Itertools;
use serde_with::{DeserializeFromStr, SerializeDisplay};

use super::limit::Allowance::{self, Is, PerUnit, Unlimited};
use super::limit::Measure::{self, Codecs, Count, Rate, Span, Switch};
use crate::record::Codec;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum, SerializeDisplay, DeserializeFromStr)]
pub enum Tier {
    #[default]
    Unlimited,
    Basic,
    Standard,
    Premium,
    Dedicated,
    ServicebusStandard,
    ServicebusPremium,
}

impl Tier {
    pub fn is_event_hubs(self) -> bool {
        matches!(self, Self::Basic | Self::Standard | Self::Premium | Self::Dedicated)
    }

    pub fn unit_name(self) -> &'static str {
        match self {
            Self::Basic | Self::Standard => "throughput units",
            Self::Premium => "processing units",
            Self::Dedicated => "capacity units",
            Self::ServicebusPremium => "messaging units",
            Self::Unlimited | Self::ServicebusStandard => "units",
        }
    }

    /// The only counts of units that Azure sells, where it does not sell every count up to [`Limit::Units`].
    pub fn unit_steps(self) -> Option<&'static [u32]> {
        match self {
            Self::Premium => Some(&[1, 2, 4, 6, 8, 10, 12, 16]),
            Self::ServicebusPremium => Some(&[1, 2, 4, 8, 16]),
            _ => None,
        }
    }

    /// The defaults that the tier gives to Kafka's own broker settings.
    pub(super) fn broker_settings(self) -> impl Iterator<Item = (&'static str, &'static str)> {
        let is_dedicated = self == Self::Dedicated;
        let event_hubs = [
            ("connections.max.idle.ms", "240000"),
            ("group.max.session.timeout.ms", "300000"),
            ("log.message.timestamp.type", "LogAppendTime"),
            ("log.retention.ms", if self == Self::Basic { "86400000" } else { "604800000" }),
            // A request that is too large loses its connection, and no batch gets MESSAGE_TOO_LARGE.
            ("message.max.bytes", "2147483647"),
            ("node.id", "0"),
            ("offset.metadata.max.bytes", "1024"),
            ("offsets.retention.minutes", "2147483647"),
            ("socket.request.max.bytes", if is_dedicated { "20971520" } else { "1046528" }),
        ];
        event_hubs.into_iter().filter(move |_| self.is_event_hubs())
    }
}

impl fmt::Display for Tier {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(self.to_possible_value().expect("no tier is hidden").get_name())
    }
}

impl FromStr for Tier {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        ValueEnum::from_str(text.trim(), true)
            .map_err(|_| format!("unknown tier {text:?}; the tiers are {}", Self::value_variants().iter().join(", ")))
    }
}

const KIB: u64 = 1 << 10;
const MIB: u64 = 1 << 20;
const GIB: u64 = 1 << 30;
const SECOND: u64 = 1000;
const DAY: u64 = 86_400 * SECOND;
const ANY: Allowance = Unlimited;
const YES: Allowance = Unlimited;
const NO: Allowance = Is(0);
const PLAIN: Allowance = Is(1 << Codec::None as u64);
const GZIP: Allowance = Is(1 << Codec::None as u64 | 1 << Codec::Gzip as u64);
const TIERS: usize = 7;

macro_rules! limits {
    ($($(#[$doc:meta])* $limit:ident $name:literal $measure:ident $by_tier:expr;)*) => {
        /// Something that a tier decides, and that `--limit` can change.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Limit {
            $($(#[$doc])* $limit,)*
        }

        impl Limit {
            pub const ALL: &[Self] = &[$(Self::$limit,)*];
        }

        const TABLE: &[(&str, Measure, [Allowance; TIERS])] = &[$(($name, $measure, $by_tier),)*];
    };
}

limits! {
    // Columns: unlimited, basic, standard, premium, dedicated, servicebus-standard, servicebus-premium.
    Units "units" Count [ANY, Is(40), Is(40), Is(16), Is(10), Is(1), Is(16)];
    AutoInflate "auto_inflate" Switch [YES, NO, YES, NO, NO, NO, NO];
    InflateLag "inflate_lag" Span [Is(0); TIERS];
    InflateStep "inflate_step" Rate [Is(1); TIERS];

    // Each second, for each unit.
    IngressEvents "ingress_events" Rate [ANY, Is(1000), Is(1000), ANY, ANY, ANY, ANY];
    IngressBytes "ingress_bytes" Rate [ANY, Is(MIB), Is(MIB), Is(5 * MIB), ANY, ANY, ANY];
    EgressEvents "egress_events" Rate [ANY, Is(4096), Is(4096), ANY, ANY, ANY, ANY];
    EgressBytes "egress_bytes" Rate [ANY, Is(2 * MIB), Is(2 * MIB), Is(10 * MIB), ANY, ANY, ANY];
    /// Events in and out that keep a unit's CPU busy.
    Cpu "cpu" Rate [ANY, ANY, ANY, ANY, ANY, ANY, Is(4000)];
    /// Bytes in and out that do the same.
    CpuBytes "cpu_bytes" Rate [ANY, ANY, ANY, ANY, ANY, ANY, Is(4 * MIB)];
    /// Bytes that can be trimmed from a full cache.
    Memory "memory" Rate [ANY, ANY, ANY, ANY, ANY, ANY, Is(2 * MIB)];
    MemoryBytes "memory_bytes" Count [ANY, ANY, ANY, PerUnit(GIB), PerUnit(8 * GIB), ANY, PerUnit(GIB)];

    // Each second, whatever the units.
    PartitionIngressBytes "partition_ingress_bytes" Rate [ANY; TIERS];
    PartitionEgressBytes "partition_egress_bytes" Rate [ANY; TIERS];
    /// By one group on one partition.
    Commits "commits" Rate [ANY, Is(4), Is(4), Is(4), Is(4), ANY, ANY];
    Credits "credits" Rate [ANY, ANY, ANY, ANY, ANY, Is(1000), ANY];
    ManagementCredits "management_credits" Rate [Is(10); TIERS];
    /// A batch may cost more than the credits that are left, and nothing is carried over.
    Overdraft "overdraft" Switch [YES; TIERS];

    /// How much of a rate an idle namespace saves up.
    Burst "burst" Span [Is(SECOND); TIERS];
    /// A shorter request time-out counts as this one, and a read is held no longer.
    MinTimeout "min_timeout" Span [Is(20 * SECOND); TIERS];
    /// The longest delay that is reported to a client which then pauses for as long again.
    ClientPause "client_pause" Span [ANY, Is(500), Is(500), Is(500), Is(500), Is(500), Is(500)];

    Topics "topics" Count [ANY, Is(10), Is(10), PerUnit(100), Is(1000), ANY, ANY];
    TopicPartitions "topic_partitions" Count [ANY, Is(32), Is(32), Is(100), Is(1024), ANY, ANY];
    Partitions "partitions" Count [ANY, ANY, ANY, PerUnit(200), PerUnit(2000), ANY, ANY];
    KafkaGroups "kafka_groups" Count [ANY, Is(1000), Is(1000), Is(1000), Is(1000), ANY, ANY];
    GroupIdLength "group_id_length" Count [ANY, Is(256), Is(256), Is(256), Is(256), ANY, ANY];
    /// AMQP consumer groups of one hub.
    ConsumerGroups "consumer_groups" Count [ANY, Is(1), Is(20), Is(100), Is(1000), ANY, ANY];
    Connections "connections" Count [ANY, Is(100), Is(5000), PerUnit(10_000), PerUnit(100_000), ANY, ANY];
    /// Shared access keys with different names.
    Keys "keys" Count [ANY, Is(12), Is(12), Is(12), Is(12), ANY, ANY];
    /// Reads that wait on one topic.
    Receives "receives" Count [ANY, ANY, ANY, ANY, ANY, Is(5000), Is(5000)];
    /// An event or batch over AMQP or HTTP. Over Kafka, `socket.request.max.bytes` decides.
    PublicationBytes "publication_bytes" Count [ANY, Is(256 * KIB), Is(MIB), Is(MIB), Is(20 * MIB), ANY, ANY];
    Retention "retention" Span [ANY, Is(DAY), Is(7 * DAY), Is(90 * DAY), Is(90 * DAY), ANY, ANY];

    Kafka "kafka" Switch [YES, NO, YES, YES, YES, YES, YES];
    Codecs "codecs" Codecs [ANY, PLAIN, PLAIN, GZIP, GZIP, ANY, ANY];
    AddPartitions "add_partitions" Switch [YES, NO, NO, YES, YES, YES, YES];
    Compaction "compaction" Switch [YES, NO, YES, YES, YES, YES, YES];
    Transactions "transactions" Switch [YES, NO, NO, YES, YES, YES, YES];
    /// The requests and versions that Kafka has and Event Hubs has not.
    AllRequests "all_requests" Switch [YES, NO, NO, NO, NO, YES, YES];
    /// Topics are named and configured by Kafka's rules, not by those of Event Hubs.
    KafkaTopics "kafka_topics" Switch [YES, NO, NO, NO, NO, YES, YES];
    /// Replicas, empty groups and offsets past the end are reported as by Kafka, not as by Event Hubs.
    KafkaAnswers "kafka_answers" Switch [YES, NO, NO, NO, NO, YES, YES];
}

impl Limit {
    /// In settings, metrics and the log.
    pub fn name(self) -> &'static str {
        TABLE[self as usize].0
    }

    pub fn measure(self) -> Measure {
        TABLE[self as usize].1
    }

    pub fn on(self, tier: Tier) -> Allowance {
        TABLE[self as usize].2[tier as usize]
    }
}

impl fmt::Display for Limit {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(self.name())
    }
}
