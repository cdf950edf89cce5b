//! Real clients, each in a process of its own.
//!
//! A client takes `ROLE BROKER TOPIC GROUP COUNT`. As `produce` it writes that many numbered records. As `consume` it
//! reads that many in a group, and checks their numbers. It prints a line once it has succeeded.

use std::env;
use std::io::{BufRead, BufReader};
use std::net::SocketAddr;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use clap::{Args, ValueEnum};
use proto_tests::clients::{Sender, config};
use proto_tests::process::Process;
use proto_tests::wait::PATIENCE;
use rdkafka::Message;
use rdkafka::consumer::{BaseConsumer, Consumer};

use super::trial::{Coordinator, Trial};

const PYTHON: &str = "python3";
const SCRIPT: &str = include_str!("../../../../python/bench_client.py");
const STARTS: usize = 3;

pub fn rdkafka(trial: &mut Trial, records: usize) {
    let program = env::current_exe().expect("this program's path");
    measure(trial, records, &[&program.to_string_lossy(), "client"]);
}

pub fn confluent_kafka(trial: &mut Trial, records: usize) {
    match Command::new(PYTHON).args(["-c", "import confluent_kafka"]).output() {
        Ok(output) if output.status.success() => measure(trial, records, &[PYTHON, "-c", SCRIPT]),
        _ => trial.skip("needs a python3 with confluent-kafka on the PATH"),
    }
}

fn measure(trial: &mut Trial, records: usize, client: &[&str]) {
    let (topic, records, broker) = (trial.topic(1), trial.scaled(records), trial.subject.address.to_string());
    let start = |role: &str, group: &str, count: usize| {
        let mut command = Command::new(client[0]);
        command.args(&client[1..]).args([role, &broker, &topic.name(), group, &count.to_string()]);
        let mut process = Process(command.stdout(Stdio::piped()).spawn().expect("run the client"));
        let line = BufReader::new(process.0.stdout.take().expect("a pipe")).lines().next();
        assert!(line.is_some(), "the client could not {role}");
        process
    };

    trial.step("produce", records, "record", |_| start("produce", "none", records));
    let groups: Vec<_> = (0..=trial.scaled(STARTS)).map(|number| trial.id(Coordinator::Group, number)).collect();
    trial.step("consume", records, "record", |_| start("consume", &groups[0], records));
    let first_record = |group: &String| {
        let (began, _process) = (Instant::now(), start("consume", group, 1));
        began.elapsed()
    };
    trial.latencies("first_record", groups[1..].iter().map(first_record).collect());
}

#[derive(Clone, Copy, ValueEnum)]
enum Role {
    Produce,
    Consume,
}

#[derive(Args)]
pub struct Options {
    role: Role,
    broker: SocketAddr,
    topic: String,
    group: String,
    count: usize,
}

/// The client of the `rdkafka` workload.
pub fn run(Options { role, broker, topic, group, count }: &Options) -> bool {
    let values = (0..*count).map(|number| format!("{number:100}"));
    match role {
        Role::Produce => {
            let sender = Sender::new(*broker, &[]);
            values.for_each(|value| sender.send(topic, None, value.as_bytes()));
            sender.flush();
            println!("done");
        }
        Role::Consume => {
            // By default librdkafka rests for a second whenever its queue is full.
            let config = config(*broker, &[("group.id", group), ("fetch.queue.backoff.ms", "10")]);
            let consumer: BaseConsumer = config.create().expect("create a consumer");
            consumer.subscribe(&[topic]).expect("subscribe");
            for value in values {
                // A rebalance ends a poll too.
                let polled = (0..PATIENCE.as_secs()).find_map(|_| consumer.poll(Duration::from_secs(1)));
                let message = polled.expect("a record in time").expect("a record");
                assert_eq!(message.payload(), Some(value.as_bytes()));
            }
            println!("done");
        }
    }
    true
}
