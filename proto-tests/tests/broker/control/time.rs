//! What has happened by the time that a step of the clock is answered. Nothing here waits after the step.

use proto_tests::Launch;
use proto_tests::clients::Sender;
use proto_tests::wait::PATIENCE;
use rdkafka::producer::{BaseRecord, DefaultProducerContext, Producer, ThreadedProducer};

use super::*;

const SECOND: Duration = Duration::from_secs(1);
const HOUR_MS: u64 = 3_600_000;

#[test]
fn a_session_of_45_seconds_has_expired() {
    for protocol in ["classic", "consumer"] {
        // At the default intervals, no heartbeat is likely to come between the steps.
        let broker = Broker::with(&["--topic", "orders"]);
        let settings = [("group.id", "billing"), ("group.protocol", protocol)];
        broker.http().pause_clock();
        let consumer = clients::Subscriber::new(&clients::config(broker.kafka_address(), &settings), "orders");
        poll_until(&[&consumer], |_| is_stable_with(&broker, 1));

        broker.http().advance_clock(45 * SECOND);
        let timeline = get(&broker, "/groups/billing/timeline");
        assert_eq!(timeline[3]["reason"], "session_timeout", "{protocol}");
        assert_eq!(timeline[3]["unix_ms"].as_i64().unwrap() - timeline[2]["unix_ms"].as_i64().unwrap(), 45_000);
        broker.http().resume_clock();
    }
}

#[test]
fn a_transaction_has_timed_out() {
    let broker = Broker::with(&["--topic", "orders", "--threads", "2"]);
    let producer: ThreadedProducer<DefaultProducerContext> =
        clients::config(broker.kafka_address(), &[("transactional.id", "t")]).create().unwrap();
    producer.init_transactions(PATIENCE).unwrap();
    producer.begin_transaction().unwrap();
    producer.send(BaseRecord::<str, str>::to("orders").payload("open")).unwrap();
    producer.flush(PATIENCE).unwrap();
    seed(&broker, "orders", &["behind it"]);
    assert_eq!(get(&broker, "/topics/orders")["records"], 0);

    broker.http().advance_clock(60 * SECOND);
    assert_eq!(each(&get(&broker, "/topics/orders/records")["records"], "value"), json!(["behind it"]));
    assert!(producer.commit_transaction(PATIENCE).is_err());
}

#[test]
fn retention_and_compaction_have_had_their_round() {
    let broker = Broker::start();
    let mut kafka = broker.connect();
    kafka.create_topic_with("brief", 1, &[("retention.ms", "100000")]).unwrap();
    let compacted = [("cleanup.policy", "compact"), ("segment.ms", "1000"), ("min.cleanable.dirty.ratio", "0")];
    kafka.create_topic_with("latest", 1, &compacted).unwrap();
    let sender = Sender::new(broker.kafka_address(), &[]);
    for topic in ["brief", "latest"] {
        ["old", "new"].iter().for_each(|value| sender.send(topic, Some("k"), value.as_bytes()));
    }
    sender.flush();
    broker.http().advance_clock(2 * SECOND);
    seed_keyed(&broker, "latest");
    assert_eq!(get(&broker, "/topics/brief")["records"], 2);

    broker.http().advance_clock(100 * SECOND);
    assert_eq!(get(&broker, "/topics/brief")["partitions"][0]["start_offset"], 2);
    assert_eq!(each(&get(&broker, "/topics/latest/records")["records"], "value"), json!(["new", "next segment"]));
}

fn seed_keyed(broker: &Broker, topic: &str) {
    try_seed(broker, &format!("/topics/{topic}/records"), r#"{"key": "other", "value": "next segment"}"#).success();
}

#[test]
fn an_autoscale_schedule_has_been_followed() {
    let profiles = include_str!("../../../../docs/autoscale/profiles.json");
    let broker = Launch::new(&["--tier", "premium", "--autoscale", "p.json"]).file("p.json", profiles).start();
    broker.http().pause_clock();
    // Weeks since 1970 start on a Thursday.
    let now = get(&broker, "/clock")["unix_ms"].as_u64().unwrap();
    let thursday_noon = now.next_multiple_of(7 * 24 * HOUR_MS) + 12 * HOUR_MS;
    for (step_ms, units) in [(thursday_noon - now, 8), (12 * HOUR_MS, 1), (12 * HOUR_MS, 8)] {
        broker.http().advance_clock(Duration::from_millis(step_ms));
        assert_eq!(get(&broker, "/capacity")["units"], units);
    }
}
