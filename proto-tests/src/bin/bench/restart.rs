//! What a start costs when there is much data: its time and memory, and what the broker then spends while idle.

use std::thread;
use std::time::{Duration, Instant};

use proto_tests::wire::{Connection, LATEST, Member, Topic, produce_request, produced};
use proto_tests::{Batch, Broker, process};

const PARTITIONS: i32 = 16;
const IN_FLIGHT: usize = 8;
/// The time for the first flush after a start, and for what follows it.
const SETTLING: Duration = Duration::from_secs(8);
const IDLE: Duration = Duration::from_secs(3);

const AFTER_STOP: Duration = Duration::from_millis(100);
const AFTER_KILL: Duration = Duration::from_secs(1);
const MEMORY_MIB: f64 = 50.0;

#[derive(clap::Args)]
pub struct Options {
    /// How much to store, in the temporary directory.
    #[arg(long, default_value_t = 10)]
    gigabytes: u64,
    #[arg(long, default_value_t = 1_000_000)]
    commits: usize,
}

pub fn run(options: &Options) -> bool {
    println!(
        "{} GB in {PARTITIONS} partitions and {} commits, killed at once after the last",
        options.gigabytes, options.commits
    );
    println!(
        "{:>8}{:>12}{:>7}{:>10}{:>11}{:>10}{:>10}",
        "groups", "partitions", "after", "ready", "ready MiB", "peak MiB", "idle CPU"
    );
    let shapes = [(10, 10), (options.commits.div_ceil(1000), 1000), (options.commits.div_ceil(100), 100)];
    shapes.map(|(groups, width)| measure(options, groups, width)).iter().all(|&is_met| is_met)
}

fn measure(options: &Options, groups: usize, width: i32) -> bool {
    let mut broker = Broker::start();
    let mut kafka = broker.connect();
    let (data, committed_on) = (kafka.create_topic("data", PARTITIONS), kafka.create_topic("committed", width));
    let records = fill(&mut kafka, &data, options.gigabytes * 1_000_000_000);
    let (requests, group) = (options.commits / width as usize, |request| format!("group-{}", request % groups));
    for request in 0..requests {
        kafka.commit_each(&Member::new(&group(request)), &committed_on, 0..width, request as i64).expect("commit");
    }

    let ends = [("kill", Broker::kill as fn(&mut Broker), AFTER_KILL), ("stop", Broker::stop, AFTER_STOP)];
    let are_met = ends.map(|(after, end, goal)| {
        end(&mut broker);
        let start = Instant::now();
        broker.restart();
        let mut kafka = broker.connect();
        let last = kafka.committed(&group(requests - 1), &committed_on, width - 1);
        let (ready, resident) = (start.elapsed(), peak_mib(&broker));
        let stored: i64 = (0..PARTITIONS).map(|partition| kafka.offset_at(&data, partition, LATEST)).sum();
        assert_eq!((last, stored), (Some(requests as i64 - 1), records));

        thread::sleep(SETTLING);
        let idle = idle_cpu(&broker).as_secs_f64() / IDLE.as_secs_f64() * 100.0;
        let peak = peak_mib(&broker);
        println!("{groups:>8}{width:>12}{after:>7}{ready:>10.0?}{resident:>11.1}{peak:>10.1}{idle:>9.3}%");
        ready < goal && peak < MEMORY_MIB
    });
    are_met.iter().all(|&is_met| is_met)
}

/// Writes batches of 16 KiB, and returns how many records they have.
fn fill(kafka: &mut Connection, topic: &Topic, bytes: u64) -> i64 {
    let batch = Batch::filled(16, 1000);
    let requests: Vec<_> =
        (0..PARTITIONS).map(|index| kafka.prepare(&produce_request(topic, index, batch.clone()))).collect();
    let rounds = (bytes as usize).div_ceil(batch.encode().len() * IN_FLIGHT);
    for together in requests.chunks(IN_FLIGHT).cycle().take(rounds) {
        together.iter().for_each(|request| kafka.send_bytes(&request.frame));
        together.iter().for_each(|request| _ = produced(request.answer(kafka.receive_frame())).expect("produce"));
    }
    (rounds * IN_FLIGHT * batch.count()) as i64
}

fn idle_cpu(broker: &Broker) -> Duration {
    let span = || {
        let before = broker.cpu_time();
        thread::sleep(IDLE);
        // A thread that has ended takes its time with it.
        broker.cpu_time().checked_sub(before)
    };
    std::iter::repeat_with(span).flatten().next().unwrap_or_default()
}

fn peak_mib(broker: &Broker) -> f64 {
    process::peak_memory_kib(broker.pid()).unwrap_or_default() as f64 / 1024.0
}
