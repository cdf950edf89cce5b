//! Benchmarks against the real binary: `cargo run --release -p proto-tests --bin bench -- --help`.

mod assignment;
mod connections;
mod container;
mod control;
mod hubs;
mod kafka;
mod restart;
mod scrape;
mod simulate;
mod soak;
mod throttle;

use std::process::ExitCode;

use clap::Parser;

/// Measures Penstock from outside. Exits with 1 if a figure misses its goal or a workload fails.
#[derive(Parser)]
enum Benchmark {
    /// Workloads for any Kafka broker, each at several sizes.
    Kafka(kafka::Options),
    #[command(hide = true)]
    Client(kafka::clients::Options),
    /// The broker's CPU for AMQP sends and receives and for HTTP sends.
    Hubs(hubs::Options),
    /// The broker's CPU for assigning 10,000 partitions to 1,000 members on the `consumer` protocol.
    Assignment(assignment::Options),
    /// The memory of 10,000 connections.
    Connections,
    /// Churn for twenty minutes, in which memory, descriptors and series must not grow.
    Soak(soak::Options),
    /// The time from `docker run` to the first record.
    Container(container::Options),
    /// The time of an embedded start, a new namespace, a reset, and seeding and reading records.
    Control,
    /// The time and memory of a start with 10 GB and a million commits, after a kill and after a clean stop.
    Restart(restart::Options),
    /// The time that `/metrics` takes with 10,000 partitions and 100 groups, and that of requests meanwhile.
    Scrape,
    /// The time and memory that `penstock simulate` takes for a day, a week and a month at one-second steps.
    Simulate,
    /// How closely librdkafka clients going flat out are held to their allowance, and how fairly they share it.
    Throttle(throttle::Options),
}

fn main() -> ExitCode {
    let goals_met = match Benchmark::parse() {
        Benchmark::Kafka(options) => kafka::run(&options),
        Benchmark::Client(options) => kafka::clients::run(&options),
        Benchmark::Hubs(options) => hubs::run(&options),
        Benchmark::Assignment(options) => assignment::run(&options),
        Benchmark::Connections => connections::run(),
        Benchmark::Soak(options) => soak::run(&options),
        Benchmark::Container(options) => container::run(&options),
        Benchmark::Control => control::run(),
        Benchmark::Restart(options) => restart::run(&options),
        Benchmark::Scrape => scrape::run(),
        Benchmark::Simulate => simulate::run(),
        Benchmark::Throttle(options) => throttle::run(&options),
    };
    if goals_met { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
