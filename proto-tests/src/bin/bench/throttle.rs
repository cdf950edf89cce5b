//! The sustained rate of a client that asks for more than its allowance, as the client itself sees it.

use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use clap::{Args, value_parser};
use proto_tests::Broker;
use proto_tests::allowance::{BYTES_IN, BYTES_OUT, Direction, EVENTS_IN, EVENTS_OUT, Limit, PREMIUM_IN, PREMIUM_OUT};
use proto_tests::clients::{self, Sender};
use serde_json::json;

const TOLERANCE_PERCENT: f64 = 2.0;
const SHARE_TOLERANCE_PERCENT: f64 = 10.0;
const PRODUCERS: usize = 8;
/// Of the standard tier, for equal shares and for a neighbour's flood.
const SHARED_UNITS: usize = 5;

/// Leaves out connecting, and the one second's burst that an idle namespace allows.
const WARM_UP: Duration = Duration::from_secs(3);

/// Seconds of records beyond those measured, so that a reader never runs dry.
const SPARE_SECONDS: usize = 6;

#[derive(Args)]
pub struct Options {
    /// How long to measure each row.
    #[arg(long, default_value_t = 15, value_parser = value_parser!(u16).range(1..))]
    seconds: u16,
    /// Leave out the rows with more units than this.
    #[arg(long, default_value_t = 40)]
    max_units: usize,
}

pub fn run(options: &Options) -> bool {
    let window = Duration::from_secs(options.seconds.into());
    let standard = |units| [EVENTS_IN, BYTES_IN, EVENTS_OUT, BYTES_OUT].map(|limit| (limit, units));
    let premium = |units| [PREMIUM_IN, PREMIUM_OUT].map(|limit| (limit, units));
    // The rows of one round are light enough to share two cores.
    let (light, heavy) = ([standard(1), standard(5)].concat(), standard(40));
    let rounds = [&light[..], &heavy[..2], &heavy[2..], &[premium(1), premium(4)].concat()];

    println!(
        "{:<10}{:>6}  {:<22}{:>12}{:>12}{:>9}{:>9}",
        "tier", "units", "events/s", "allowed", "measured", "MiB/s", "error"
    );
    let mut goals_met = true;
    for round in rounds {
        let rows: Vec<_> = round.iter().filter(|(_, units)| *units <= options.max_units).collect();
        // All topics are filled before any row is measured.
        let brokers =
            rows.iter().map(|(limit, units)| limit.broker(*units, usize::from(options.seconds) + SPARE_SECONDS).0);
        let brokers: Vec<_> = brokers.collect();
        let rates =
            together(rows.len(), |at| measure(brokers[at].kafka_address(), rows[at].0, allowance(*rows[at]), window));
        for (&row, rate) in rows.into_iter().zip(rates) {
            goals_met &= report(row, row.0.name, allowance(row) as f64, rate) <= TOLERANCE_PERCENT;
        }
    }
    goals_met & shares_are_equal(window) & neighbours_are_apart(window)
}

fn shares_are_equal(window: Duration) -> bool {
    let (row, (broker, _)) = ((EVENTS_IN, SHARED_UNITS), EVENTS_IN.broker(SHARED_UNITS, 0));
    let share = allowance(row) / PRODUCERS;
    let mut rates = together(PRODUCERS, |_| measure(broker.kafka_address(), EVENTS_IN, share, window));
    rates.sort_by(f64::total_cmp);
    let errors = [("slowest of 8 producers", rates[0]), ("fastest of 8 producers", rates[PRODUCERS - 1])]
        .map(|(name, rate)| report(row, name, share as f64, rate));
    errors.iter().all(|&error| error <= SHARE_TOLERANCE_PERCENT)
}

/// The neighbour is the default namespace, which has no limit to hold its producer back.
fn neighbours_are_apart(window: Duration) -> bool {
    let (row, broker, is_done) = ((EVENTS_IN, SHARED_UNITS), Broker::start(), AtomicBool::new(false));
    broker.http().post("/api/v1/namespaces", &json!({ "name": "quiet", "tier": "standard", "units": SHARED_UNITS }));
    let rate = || measure(broker.http().namespace_address("quiet"), EVENTS_IN, allowance(row), window);
    let alone = rate();
    let flooded = thread::scope(|scope| {
        scope.spawn(|| {
            let sender = Sender::new(broker.kafka_address(), &[]);
            while !is_done.load(Ordering::Relaxed) {
                sender.send("flood", None, b"0123456789");
            }
        });
        let flooded = rate();
        is_done.store(true, Ordering::Relaxed);
        flooded
    });
    report(row, "beside a flood", alone, flooded) <= TOLERANCE_PERCENT
}

fn allowance((limit, units): (Limit, usize)) -> usize {
    limit.events_per_second * units
}

/// Prints a row, and returns the size of its error in percent.
fn report((limit, units): (Limit, usize), name: &str, allowed: f64, measured: f64) -> f64 {
    let (mebibytes, error) =
        (measured * limit.value_size as f64 / f64::from(1 << 20), (measured / allowed - 1.0) * 100.0);
    println!("{:<10}{units:>6}  {name:<22}{allowed:>12.0}{measured:>12.1}{mebibytes:>9.2}{error:>+8.2}%", limit.tier);
    error.abs()
}

fn together(count: usize, measure: impl Fn(usize) -> f64 + Sync) -> Vec<f64> {
    thread::scope(|scope| {
        let measure = &measure;
        let threads: Vec<_> = (0..count).map(|at| scope.spawn(move || measure(at))).collect();
        threads.into_iter().map(|thread| thread.join().expect("a measurement")).collect()
    })
}

fn measure(broker: SocketAddr, limit: Limit, allowed: usize, window: Duration) -> f64 {
    match limit.direction {
        Direction::In => {
            // An unbounded queue would run up holds so long that the broker refuses them. With a full queue, each
            // record that gets in stands for one that has been acknowledged.
            let sender = Sender::new(broker, &[("queue.buffering.max.messages", &(allowed / 4).to_string())]);
            let value = vec![b'x'; limit.value_size];
            let rate = calls_per_second(window, || sender.send("orders", None, &value));
            sender.flush();
            rate
        }
        Direction::Out => {
            let reader = clients::reader(broker, "orders", 1, &[("fetch.queue.backoff.ms", "10")]);
            calls_per_second(window, || drop(clients::receive(&reader, 1)))
        }
    }
}

/// Records move in bursts. Both ends of the window fall just after a call that had to wait, at the start of a burst,
/// so that no burst is counted without its wait.
fn calls_per_second(window: Duration, mut move_one_record: impl FnMut()) -> f64 {
    let mut run_for = |duration| {
        let start = Instant::now();
        let mut calls = 0_u32;
        while start.elapsed() < duration {
            move_one_record();
            calls += 1;
        }
        f64::from(calls) / start.elapsed().as_secs_f64()
    };
    run_for(WARM_UP);
    run_for(window)
}
