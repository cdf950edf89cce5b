//! What it costs the broker to keep ten thousand connections.

use std::time::Instant;

use proto_tests::amqp::{self, Amqp};
use proto_tests::wire::{fetch_request, fetched};
use proto_tests::{Batch, Broker, process};

const CONNECTIONS: usize = 10_000;
const GOAL_KIB: f64 = 32.0;

pub fn run() -> bool {
    process::raise_file_limit();
    println!("{CONNECTIONS} connections of each kind, and the heap that each takes");
    [kafka(), hubs()].into_iter().all(|kib| kib <= GOAL_KIB)
}

/// Returns a function that prints and returns what each connection has added since.
fn meter(broker: &Broker) -> impl Fn(&str) -> f64 {
    let heap_kib = || process::heap_kib(broker.pid()).expect("Linux's count") as f64;
    let before = heap_kib();
    move |state| {
        let each = (heap_kib() - before) / CONNECTIONS as f64;
        println!("{state:<36}{each:>6.1} KiB");
        each
    }
}

fn kafka() -> f64 {
    let broker = Broker::start();
    let topic = broker.connect().create_topic("orders", 1);
    let cost = meter(&broker);
    let mut clients: Vec<_> = (0..CONNECTIONS).map(|_| broker.connect()).collect();
    cost("Kafka, idle");

    let request = fetch_request(&topic, 0, 0).with_max_wait_ms(i32::MAX);
    let polls: Vec<_> = clients.iter_mut().map(|client| client.send(&request)).collect();
    // A connection that is made after all those requests is served after them.
    let mut producer = broker.connect();
    let parked = cost("Kafka, in a long poll");

    let (start, cpu) = (Instant::now(), broker.cpu_time());
    producer.produce(&topic, 0, Batch::of(["news"])).expect("produce");
    for (client, poll) in clients.iter_mut().zip(polls) {
        assert_eq!(fetched(client.receive(poll)).expect("a record").high_watermark, 1);
    }
    println!(
        "one record reaches them all in {:.0?}, with {:.0?} of the broker's CPU",
        start.elapsed(),
        broker.cpu_time() - cpu
    );
    parked
}

fn hubs() -> f64 {
    let broker = Broker::with(&[&amqp::FLAG[..], &["--topic", "orders"]].concat());
    let (cost, mut clients) = (meter(&broker), Vec::new());
    for _ in 0..CONNECTIONS {
        let mut client = Amqp::to(&broker);
        client.sender("orders").expect("attach");
        clients.push(client);
    }
    cost("AMQP, with a session and a sender")
}
