//! Churn for a long time: whatever comes and goes must leave no memory, descriptor or series behind.
//!
//! Each round uses new names, and moves the clock a minute so that what is abandoned expires.

use std::thread;
use std::time::{Duration, Instant};

use proto_tests::amqp::{self, Amqp};
use proto_tests::wire::{Connection, LATEST, Member, Topic, fetch_request};
use proto_tests::{Batch, Broker, Launch, process};
use serde_json::json;

const SAMPLES: u32 = 30;
const SETTINGS: &str = "offsets.retention.minutes=10;producer.id.expiration.ms=600000;\
                        transactional.id.expiration.ms=600000;log.retention.ms=600000;log.roll.ms=120000";

#[derive(clap::Args)]
pub struct Options {
    #[arg(long, default_value_t = 20 * 60)]
    seconds: u64,
    /// Rounds of churn a second, at most
    #[arg(long, default_value_t = 5)]
    rate: u32,
}

struct Gauge {
    name: &'static str,
    read: fn(&Broker) -> u64,
    /// The growth that is noise.
    slack: u64,
}

const GAUGES: [Gauge; 3] = [
    Gauge { name: "heap KiB", read: |broker| process::heap_kib(broker.pid()).expect("Linux's count"), slack: 256 },
    Gauge { name: "descriptors", read: |broker| broker.descriptors().len() as u64, slack: 4 },
    Gauge { name: "series", read: series, slack: 10 },
];

fn series(broker: &Broker) -> u64 {
    broker.http().get("/metrics").success().lines().filter(|line| !line.starts_with('#')).count() as u64
}

pub fn run(&Options { seconds, rate }: &Options) -> bool {
    let broker = Launch::new(&[&amqp::FLAG[..], &["--set", SETTINGS]].concat()).start();
    let lasting = broker.connect().create_topic("lasting", 2);
    let (start, mut rounds, mut samples) = (Instant::now(), 0, Vec::new());
    println!("{:>8}{:>8}{}", "seconds", "rounds", GAUGES.map(|gauge| format!("{:>13}", gauge.name)).concat());
    for sample in 1..=SAMPLES {
        while start.elapsed() < Duration::from_secs(seconds) * sample / SAMPLES {
            let next = Instant::now() + Duration::from_secs(1) / rate;
            churn(&broker, &lasting, rounds);
            rounds += 1;
            thread::sleep(next.saturating_duration_since(Instant::now()));
        }
        settle(&broker);
        let values = GAUGES.map(|gauge| (gauge.read)(&broker));
        println!("{:>8}{rounds:>8}{}", start.elapsed().as_secs(), values.map(|value| format!("{value:>13}")).concat());
        samples.push(values);
    }
    let mut is_flat = true;
    for (column, Gauge { name, slack, .. }) in GAUGES.iter().enumerate() {
        let medians: Vec<_> = samples.chunks(samples.len() / 3).map(|third| median(third, column)).collect();
        // The first third is for warming up.
        let grows = medians[2] > medians[1] + slack;
        println!("{name}: the medians of the thirds are {medians:?}: {}", if grows { "GROWING" } else { "flat" });
        is_flat &= !grows;
    }
    is_flat
}

/// Lets all that was abandoned expire, so that a sample does not depend on when the last chore ran.
fn settle(broker: &Broker) {
    for _ in 0..4 {
        broker.http().advance_clock(Duration::from_secs(15 * 60));
        thread::sleep(Duration::from_millis(250));
    }
}

fn median(samples: &[[u64; GAUGES.len()]], column: usize) -> u64 {
    let mut values: Vec<_> = samples.iter().map(|sample| sample[column]).collect();
    values.sort_unstable();
    values[values.len() / 2]
}

fn churn(broker: &Broker, lasting: &Topic, round: u64) {
    let (name, mut kafka, http) = (format!("round-{round}"), broker.connect(), broker.http());
    let passing = kafka.create_topic(&name, 3);
    for (topic, label) in [(lasting, "lasting"), (&passing, "passing")] {
        use_topic(&mut kafka, topic, &format!("{name}-{label}"), round.is_multiple_of(2));
        use_hub(broker, &topic.name());
    }
    // A client that leaves in the middle of a long poll, and one that leaves in the middle of a large request.
    let _ = broker.connect().send(&fetch_request(&passing, 2, 0).with_max_wait_ms(i32::MAX));
    broker.connect().send_bytes(&[&1_000_000_u32.to_be_bytes()[..], &[0; 50_000]].concat());
    kafka.delete_topic(&name).expect("delete the topic");
    if round.is_multiple_of(4) {
        let made = http.post("/api/v1/namespaces", &json!({ "name": name, "tier": "standard", "topic": ["hub"] }));
        assert_eq!(made.status, 201, "{}", made.body);
        let mut guest = Connection::open(http.namespace_address(&name));
        let hub = guest.topic("hub").expect("the namespace's topic");
        guest.produce(&hub, 0, Batch::of(["a"])).expect("produce");
        guest.form_group(Member::new(&name));
        assert_eq!(http.delete(&format!("/api/v1/namespaces/{name}")).status, 204);
    }
    http.advance_clock(Duration::from_secs(60));
}

/// Unless it `is_tidy`, it leaves its transaction open and its members in their groups.
fn use_topic(kafka: &mut Connection, topic: &Topic, name: &str, is_tidy: bool) {
    let (producer, batch) = (kafka.init_idempotence(), Batch::filled(10, 100));
    kafka.produce(topic, 0, batch.clone().idempotent(producer, 0)).expect("produce");
    let mut transaction = kafka.init_transactions(name);
    kafka.produce_in(&transaction, topic, 1, 0, batch).expect("produce in a transaction");
    kafka.commit_in(&transaction, &format!("{name}-of-transaction"), topic, 0, 1).expect("commit in a transaction");

    let member = kafka.form_group(Member::new(&format!("{name}-classic")));
    kafka.commit(&member, topic, 0, 1).expect("commit");
    let mut consumer = kafka.subscribe(&format!("{name}-consumer"), name, &topic.name());
    let last = kafka.offset_at(topic, 0, LATEST) - 1;
    kafka.call(&fetch_request(topic, 0, last).with_session_epoch(0));
    if is_tidy {
        kafka.commit_transaction(&mut transaction).expect("end the transaction");
        kafka.leave(&member).expect("leave");
        consumer.member.generation = -1;
        kafka.beat(&mut consumer).expect("leave");
    }
}

fn use_hub(broker: &Broker, hub: &str) {
    let mut client = Amqp::to(broker);
    let source = format!("{hub}/ConsumerGroups/$Default/Partitions/0");
    let receiver = client.receiver(&source, Some("offset > '@latest'"), None).expect("attach a receiver");
    let sender = client.sender(&format!("{hub}/Partitions/0")).expect("attach a sender");
    client.grant(receiver, 10);
    client.send(sender, 0, &amqp::event(b"over AMQP")).expect("send");
    client.next_message();
    assert_eq!(broker.http().post_bytes(&format!("/{hub}/messages"), "text/plain", b"over HTTP").status, 201);
}
