//! The bounds that are Penstock's own. Those that Kafka lets users set are in `config`.

use std::time::Duration;

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;

/// The most that one batch may decompress to. A larger one gets `MESSAGE_TOO_LARGE`.
pub const DECOMPRESSED_BATCH_BYTES: usize = 64 * MIB;

/// Partitions in one namespace. A request for more gets `POLICY_VIOLATION`.
pub const PARTITIONS: usize = 200_000;

/// How much a connection reads ahead of the request that it is working on.
pub const READ_AHEAD_BYTES: usize = 256 * KIB;

/// Unsent bytes at which a connection stops taking requests, until its client reads.
pub const UNSENT_BYTES: usize = MIB;

/// Unsent or held responses at which a connection stops taking requests.
pub const UNSENT_RESPONSES: usize = 4096;

/// Partitions that one Fetch response sends straight from their files. Each holds a file open, so
/// the others are copied.
pub const FILE_RANGES_PER_FETCH: usize = 64;

/// Log files held open at once, if the process may open twice as many. Others are reopened on demand.
pub const OPEN_FILES: usize = 8192;

/// Memory for the keys of one round of compaction. A log with more keys takes several rounds.
pub const COMPACTION_KEY_BYTES: usize = 32 * MIB;

/// How long an acknowledged write may wait in the page cache before it is flushed to the disk.
pub const FLUSH_INTERVAL: Duration = Duration::from_secs(5);

/// The longest single step of a namespace's clock; it keeps all arithmetic on time far from overflow.
pub const CLOCK_STEP: Duration = Duration::from_secs(10 * 366 * 24 * 3600);

/// The longest regular expression that a client may send. A longer one gets `INVALID_REGULAR_EXPRESSION`.
pub const PATTERN_BYTES: usize = 32 * KIB;

/// The longest value of a metric's label; every topic name fits. A longer one is cut, and ends in a hash of the whole.
pub const LABEL_BYTES: usize = 256;

/// ACLs in one namespace. A request for more gets `POLICY_VIOLATION`.
pub const ACLS: usize = 100_000;

/// Stored SCRAM credentials in one namespace. A request for more gets `POLICY_VIOLATION`.
pub const SCRAM_CREDENTIALS: usize = 100_000;

/// The most units that a namespace can have, once its tier's limit is lifted.
pub const UNITS: u32 = 1000;

/// The largest number in a `--limit`; times the units, it stays far from overflow.
pub const LIMIT_VALUE: u64 = 1 << 42;

/// Changes of units that a namespace remembers. Older ones remain only in the log.
pub const UNIT_STEPS: usize = 1000;

/// Groups of one namespace that have metrics, those with members first. `penstock_unreported_groups` counts the rest.
pub const REPORTED_GROUPS: usize = 1000;

/// Commits, members and owned partitions, over all groups of a namespace, that have metrics of their own. A group
/// that does not fit has only its totals, and `penstock_summarized_groups` counts it.
pub const REPORTED_GROUP_DETAILS: usize = 100_000;

/// Namespaces in one process. A request for more gets status 409.
pub const NAMESPACES: usize = 1000;
