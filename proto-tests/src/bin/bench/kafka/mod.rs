//! Workloads for any Kafka broker that is a cluster of one. Each runs at several sizes, and checks what it reads back.

pub mod clients;
mod groups;
mod partitions;
mod records;
mod rest;
mod stream;
mod subject;
mod transactions;
mod trial;
mod waiting;

use std::panic::{self, AssertUnwindSafe};

use clap::Args;
use clap::builder::PossibleValuesParser;
use proto_tests::batch::Compression::{self, Gzip, Lz4, Snappy, Zstd};

use self::subject::Subject;
use self::trial::{Figures, Trial};

struct Workload {
    name: &'static str,
    sizes: &'static [usize],
    run: fn(&mut Trial, usize),
    /// For Penstock.
    flags: &'static [&'static str],
    suits_any_broker: bool,
}

const fn workload(name: &'static str, sizes: &'static [usize], run: fn(&mut Trial, usize)) -> Workload {
    Workload { name, sizes, run, flags: &[], suits_any_broker: true }
}

impl Workload {
    const fn needing(self, flags: &'static [&'static str]) -> Self {
        Self { flags, suits_any_broker: false, ..self }
    }

    /// Another broker has to be started with these settings by whoever names it.
    const fn with_eager_cleaning(self) -> Self {
        Self { flags: &["--set", "log.cleaner.backoff.ms=200;log.retention.check.interval.ms=200"], ..self }
    }
}

const BATCH_BYTES: &[usize] = &[1600, 16_000, 160_000];

const WORKLOADS: &[Workload] = &[
    // The size is the number of records.
    workload("rdkafka", &[50_000, 500_000], clients::rdkafka),
    workload("confluent-kafka", &[20_000, 200_000], clients::confluent_kafka),
    // Bytes in a record.
    workload("records", &[10, 100, 1000, 10_000, 100_000, 1_000_000], records::sized),
    workload("tls", &[100, 1_000_000], records::sized).needing(&["--kafka-protocol", "SSL"]),
    // Megabytes in the partition.
    workload("volume", &[50, 500], records::volume),
    // Bytes in a batch, before compression.
    workload("uncompressed", BATCH_BYTES, |trial, size| records::batched(trial, size, Compression::None)),
    workload("gzip", BATCH_BYTES, |trial, size| records::batched(trial, size, Gzip)),
    workload("snappy", BATCH_BYTES, |trial, size| records::batched(trial, size, Snappy)),
    workload("lz4", BATCH_BYTES, |trial, size| records::batched(trial, size, Lz4)),
    workload("zstd", BATCH_BYTES, |trial, size| records::batched(trial, size, Zstd)),
    // Producers.
    workload("idempotent", &[1, 100, 1000], records::idempotent),
    workload("writers", &[1, 10, 100], records::writers),
    workload("fsync", &[1, 10, 100], records::writers).needing(&["--fsync"]),
    workload("throttled", &[1, 10, 100], rest::throttled).needing(&["--tier", "standard"]),
    // Transactions.
    workload("transactions", &[500, 5000], |trial, count| transactions::run(trial, count, 1)),
    workload("aborts", &[500, 5000], |trial, count| transactions::run(trial, count, 10)),
    // Partitions.
    workload("partitions", &[1, 10, 100, 1000, 10_000], partitions::run),
    workload("idle", &[100], rest::idle),
    // Consumers.
    workload("waiting", &[1, 50, 500, 5000], waiting::crowd),
    workload("classic-group", &[2, 20, 200, 2000], groups::classic),
    workload("consumer-group", &[2, 20, 200, 2000], groups::consumer),
    // Records that a tailing reader gets, each beside one request of another client.
    workload("tail-beside-old-reads", &[1000], waiting::beside_old_reads),
    workload("tail-beside-writes", &[1500], |trial, count| waiting::beside_writes(trial, count, &[])),
    workload("tail-beside-compaction", &[1500], |trial, count| {
        waiting::beside_writes(trial, count, &[("cleanup.policy", "compact")]);
    })
    .with_eager_cleaning(),
    workload("tail-beside-retention", &[1500], |trial, count| {
        waiting::beside_writes(trial, count, &[("retention.ms", "100")]);
    })
    .with_eager_cleaning(),
];

#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    subject: subject::Options,
    /// The workloads to run; by default all.
    #[arg(long, value_delimiter = ',', value_name = "NAME,...")]
    #[arg(value_parser = PossibleValuesParser::new(WORKLOADS.iter().map(|workload| workload.name)))]
    only: Vec<String>,
    /// Sizes to run at, in place of each workload's own.
    #[arg(long, value_delimiter = ',', value_name = "N,...", requires = "only")]
    #[arg(value_parser = clap::builder::RangedU64ValueParser::<usize>::new().range(1..))]
    sizes: Vec<usize>,
    /// Do a hundredth of the work at the first size: a check of the workloads, and no measurement.
    #[arg(long)]
    quick: bool,
}

/// Returns whether no workload failed.
pub fn run(options: &Options) -> bool {
    // Thousands of connections, on both sides: a broker that we start inherits the limit.
    proto_tests::process::raise_file_limit();

    let is_chosen = |name: &str| options.only.is_empty() || options.only.iter().any(|chosen| chosen == name);
    let chosen = WORKLOADS.iter().filter(|workload| is_chosen(workload.name));
    chosen.filter(|workload| !run_sizes(workload, options)).count() == 0
}

/// Stops at the first size that fails.
fn run_sizes(workload: &Workload, options: &Options) -> bool {
    let sizes = if options.sizes.is_empty() { workload.sizes } else { &options.sizes };
    let mut figures = Figures::of(workload.name, sizes[0]);
    if !workload.suits_any_broker && !options.subject.is_penstock() {
        figures.remark(&format!("skipped: needs Penstock with {}", workload.flags.join(" ")));
        return true;
    }
    sizes.iter().take(if options.quick { 1 } else { sizes.len() }).all(|&size| {
        figures.size = size;
        let outcome = panic::catch_unwind(AssertUnwindSafe(|| {
            let subject = Subject::start(&options.subject, workload.flags);
            let mut trial = Trial::new(subject, &mut figures, options.quick);
            (workload.run)(&mut trial, size);
            trial.finish();
        }));
        let Err(panic) = outcome else { return true };
        let cause = panic.downcast_ref::<String>().map(String::as_str).or_else(|| panic.downcast_ref().copied());
        figures.remark(&format!("failed: {}", cause.unwrap_or_default().replace('\n', " ")));
        false
    })
}
