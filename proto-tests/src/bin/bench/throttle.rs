//! The sustained rate of a client that asks for more than its allowance, as the client itself sees it.

use std::time::{Duration, Instant};

use clap::{Args, value_parser};
use proto_tests::allowance::{BYTES_IN, BYTES_OUT, Direction, EVENTS_IN, EVENTS_OUT, Limit};
use proto_tests::clients::{self, Sender};

const TOLERANCE_PERCENT: f64 = 2.0;

/// Leaves out connecting, and the one second's burst that an idle namespace allows.
const WARM_UP: Duration = Duration::from_secs(3);

/// Seconds of records beyond those measured, so that a reader never runs dry.
const SPARE_SECONDS: usize = 10;

#[derive(Args)]
pub struct Options {
    /// Throughput units.
    #[arg(long, default_value_t = 1, value_parser = value_parser!(u8).range(1..=40))]
    units: u8,
    /// How long to measure each limit.
    #[arg(long, default_value_t = 20, value_parser = value_parser!(u16).range(1..))]
    seconds: u16,
}

pub fn run(options: &Options) -> bool {
    println!("{:<12}{:>18}{:>18}{:>11}{:>9}", "limit", "allowed events/s", "measured events/s", "MiB/s", "error");
    let errors = [EVENTS_IN, BYTES_IN, EVENTS_OUT, BYTES_OUT].map(|limit| {
        let allowed = limit.events_per_second * usize::from(options.units);
        let measured = measure(limit, allowed, options);
        let mebibytes = measured * limit.value_size as f64 / f64::from(1 << 20);
        let error = (measured / allowed as f64 - 1.0) * 100.0;
        println!("{:<12}{allowed:>18}{measured:>18.1}{mebibytes:>11.3}{error:>+8.2}%", limit.name);
        error
    });
    errors.iter().all(|error| error.abs() <= TOLERANCE_PERCENT)
}

fn measure(limit: Limit, allowed: usize, options: &Options) -> f64 {
    let (broker, topic) = limit.broker(options.units.into(), usize::from(options.seconds) + SPARE_SECONDS);
    let (address, topic) = (broker.kafka_address(), topic.name());
    let window = Duration::from_secs(options.seconds.into());
    match limit.direction {
        Direction::In => {
            // An unbounded queue would run up holds so long that the broker refuses them. With a full queue, each
            // record that gets in stands for one that has been acknowledged.
            let sender = Sender::new(address, &[("queue.buffering.max.messages", &(allowed / 4).to_string())]);
            let value = vec![b'x'; limit.value_size];
            let rate = calls_per_second(window, || sender.send(&topic, None, &value));
            sender.flush();
            rate
        }
        Direction::Out => {
            let reader = clients::reader(address, &topic, 1, &[]);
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
