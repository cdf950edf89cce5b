//! What it costs the broker to take a large group on the `consumer` protocol from nothing to a stable assignment.

use std::mem;
use std::time::Duration;

use clap::{Args, value_parser};
use kafka_protocol::messages::ConsumerGroupHeartbeatRequest;
use proto_tests::Broker;
use proto_tests::wire::{Connection, Consumer, text};

const GOAL: Duration = Duration::from_millis(50);
const TOPIC: &str = "orders";

/// Heartbeats in flight at once. More could fill the socket's buffers with nobody reading.
const PIPELINE: usize = 100;

#[derive(Args)]
pub struct Options {
    #[arg(long, default_value_t = 1000, value_parser = value_parser!(u16).range(1..))]
    members: u16,
    #[arg(long, default_value_t = 10_000, value_parser = value_parser!(i32).range(1..))]
    partitions: i32,
}

pub fn run(options: &Options) -> bool {
    let broker = Broker::start();
    broker.http().pause_clock();
    let mut kafka = broker.connect();
    kafka.create_topic(TOPIC, options.partitions);
    println!("Milliseconds of broker CPU; the goal for the first three together is {}.", GOAL.as_millis());
    println!(
        "{:<10}{:>9}{:>12}{:>13}{:>9}{:>15}",
        "assignor", "joins", "assignment", "reconciling", "total", "steady round"
    );
    let totals = ["uniform", "range"].map(|assignor| {
        let [joins, assignment, reconciling, steady] = measure(&broker, &mut kafka, assignor, options);
        let total = joins + assignment + reconciling;
        let [a, b, c, d, e] = [joins, assignment, reconciling, total, steady].map(|cpu| cpu.as_secs_f64() * 1000.0);
        println!("{assignor:<10}{a:>9.2}{b:>12.2}{c:>13.2}{d:>9.2}{e:>15.2}");
        total
    });
    totals.iter().all(|&total| total < GOAL)
}

/// The CPU of every member's join, of the heartbeat that assigns, of the heartbeats until every member has
/// acknowledged its share, and of one more heartbeat from each.
fn measure(broker: &Broker, kafka: &mut Connection, assignor: &str, options: &Options) -> [Duration; 4] {
    let mut members: Vec<_> =
        (0..options.members).map(|n| Consumer::new(assignor, &format!("member-{n:015}"))).collect();
    let mut last = broker.cpu_time();
    let mut lap = || {
        let now = broker.cpu_time();
        now.saturating_sub(mem::replace(&mut last, now))
    };

    round(kafka, &mut members, |member| member.join_request(TOPIC).with_server_assignor(Some(text(assignor))));
    let joins = lap();
    round(kafka, &mut members[..1], Consumer::request);
    let assignment = lap();
    while round(kafka, &mut members, Consumer::request) {}
    let reconciling = lap();
    round(kafka, &mut members, Consumer::request);
    let steady = lap();

    assert_eq!(kafka.describe_consumer_group(assignor).group_state.as_str(), "Stable");
    let mut owned: Vec<_> = members.iter().flat_map(Consumer::partitions).collect();
    owned.sort_unstable();
    assert!(owned.into_iter().eq(0..options.partitions), "each partition has one owner");
    [joins, assignment, reconciling, steady]
}

/// Returns whether any member was given an assignment.
pub fn round(
    kafka: &mut Connection,
    members: &mut [Consumer],
    request: impl Fn(&Consumer) -> ConsumerGroupHeartbeatRequest,
) -> bool {
    let mut has_news = false;
    for batch in members.chunks_mut(PIPELINE) {
        let sent: Vec<_> = batch.iter().map(|member| kafka.send(&request(member))).collect();
        for (member, pending) in batch.iter_mut().zip(sent) {
            has_news |= member.accept(kafka.receive(pending)).expect("a valid heartbeat");
        }
    }
    has_news
}
