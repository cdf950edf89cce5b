//! Seeding topics, reading them, and waiting for their records.

use std::thread;

use proto_tests::Batch;
use proto_tests::batch::Compression;
use proto_tests::clients::Sender;
use rdkafka::message::Headers;

use super::*;

const RECORDS: &str = "/topics/orders/records";
const SAMPLE: &str = r#"{"key": "ada", "value": "text é", "timestamp": "2026-01-31T13:00:00+01:00", "partition": 0}
{"key": 7, "value": {"total": 12345678901234567890.10}, "headers": {"trace": "on", "none": null}, "partition": 0}
{"key_base64": "/w==", "value_base64": "AP8=", "headers": [{"key": "a", "value": "1"}, {"key": "a", "value_base64": "/w=="}], "partition": 0}
{"key": "ada", "value": null, "timestamp": 5, "partition": 0}
"#;

#[test]
fn a_consumer_gets_what_was_seeded() {
    let broker = Broker::with(&["--topic", "orders"]);
    assert_eq!(parsed(try_seed(&broker, RECORDS, SAMPLE)), json!({ "records": 4, "partitions": { "0": 4 } }));
    let got = clients::receive(&clients::reader(broker.kafka_address(), "orders", 1, &[("check.crcs", "true")]), 4);
    let expected: [(&[u8], Option<&[u8]>); 4] = [
        (b"ada", Some("text é".as_bytes())),
        (b"7", Some(br#"{"total": 12345678901234567890.10}"#)),
        (b"\xff", Some(b"\0\xff")),
        (b"ada", None),
    ];
    assert_eq!(got.iter().map(|it| (it.key().unwrap(), it.payload())).collect::<Vec<_>>(), expected);
    assert_eq!([0, 3].map(|at| got[at].timestamp().to_millis()), [Some(1_769_860_800_000), Some(5)]);
    let headers = |at: usize| got[at].headers().unwrap().iter().map(|it| (it.key, it.value)).collect::<Vec<_>>();
    assert_eq!(headers(1), [("trace", Some(&b"on"[..])), ("none", None)]);
    assert_eq!(headers(2), [("a", Some(&b"1"[..])), ("a", Some(b"\xff"))]);
}

#[test]
fn what_is_read_can_be_seeded_again_in_every_encoding() {
    let broker = Broker::with(&["--topic", "orders"]);
    try_seed(&broker, RECORDS, format!("{SAMPLE}{}", r#"{"value": "[1] "} {"value": "\"quoted\""} {"value": "null"}"#))
        .success();
    let exact = get(&broker, &format!("{RECORDS}?encoding=base64"));
    assert_eq!(
        get(&broker, &format!("{RECORDS}?encoding=json"))["records"][1]["value"]["total"].as_f64(),
        Some(12345678901234567890.1)
    );
    for encoding in ["text", "json", "base64"] {
        let lines = broker.http().get(&format!("/api/v1{RECORDS}?format=jsonl&encoding={encoding}")).success();
        assert_eq!(lines.lines().count(), 7);
        post(&broker, "/reset");
        try_seed(&broker, RECORDS, lines).success();
        assert_eq!(get(&broker, &format!("{RECORDS}?encoding=base64")), exact, "{encoding}");
    }
}

#[test]
fn a_seed_may_be_saved_as_people_save_it() {
    let broker = Broker::with(&["--topic", "orders"]);
    let plain = "{\"value\": \"é\"}\n{\"value\": \"b\", \"partition\": 0}\n";
    for file in [
        format!("\u{feff}\r\n{}\r\n", plain.replace('\n', "\r\n\r\n")).into_bytes(),
        format!("\u{feff}{plain}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        "[\n {\n  \"Value\": \"é\"\n },\n {\"VALUE\": \"b\", \"partition\": \"0\"}\n]".into(),
    ] {
        post(&broker, "/reset");
        try_seed(&broker, RECORDS, file).success();
        assert_eq!(each(&get(&broker, RECORDS)["records"], "value"), json!(["é", "b"]));
    }
}

#[test]
fn keys_go_where_a_client_puts_them() {
    let broker = Broker::with(&["--topic", "orders:7"]);
    let keys: Vec<_> = (0..40).map(|number| format!("key-{number}")).collect();
    let lines: String = keys.iter().map(|key| json!({ "key": key, "value": "" }).to_string()).collect();
    let places = || {
        let records = get(&broker, RECORDS)["records"].take();
        post(&broker, "/reset");
        (each(&records, "key"), each(&records, "partition"))
    };
    for (query, partitioner) in [("", "murmur2_random"), ("?partitioner=crc32", "consistent_random")] {
        let sender = Sender::new(broker.kafka_address(), &[("partitioner", partitioner)]);
        keys.iter().for_each(|key| sender.send("orders", Some(key), b""));
        sender.flush();
        let by_client = places();
        try_seed(&broker, &format!("{RECORDS}{query}"), &lines).success();
        assert_eq!(places(), by_client);
    }
}

#[test]
fn a_bad_line_is_named_with_its_field_and_nothing_is_stored() {
    let broker = Broker::start();
    let config =
        json!({ "cleanup.policy": "compact", "max.message.bytes": "1000", "message.timestamp.after.max.ms": "1000" });
    let created = broker.http().post("/api/v1/topics", &json!({ "name": "orders", "partitions": 2, "config": config }));
    assert_eq!(created.status, 201);
    let good = "{\"key\": \"k\", \"value\": 1}\n".repeat(200);
    let large = json!({ "key": "k", "value": "x".repeat(1000) }).to_string();
    for (line, cause) in [
        (r#"{"key": "k", "value": 1, "partition": 2}"#, "partition: expected 0 to 1"),
        (r#"{"key": "k", "value": 1, "partition": "first"}"#, "partition: expected a whole number"),
        (r#"{"key": "k", "valeu": 1}"#, r#"unknown field "valeu"; expected key, key_base64, value"#),
        (r#"{"key": "k"}"#, "value: expected value or value_base64"),
        (r#"{"key": "k", "value": 1, "value": 2}"#, "value: it is given twice"),
        (r#"{"key": "k", "value": 1, "value_base64": "AA=="}"#, "value: expected value or value_base64, not both"),
        (r#"{"key_base64": "?", "value": 1}"#, "key_base64: expected"),
        (r#"{"key": "k", "value": 1, "headers": [{"value": 1}]}"#, "headers: each header needs a key"),
        (r#"{"key": "k", "value": 1, "timestamp": "2026-01-31 12:00"}"#, "timestamp: expected"),
        (r#"{"key": "k", "value": 1, "timestamp": 99999999999999}"#, "timestamp: Timestamp"),
        (r#"{"value": 1}"#, "key: A compacted topic"),
        (&large, "value: The batch has"),
        (r#"{"key": "k", "value": 1"#, "expected one JSON object"),
        ("7", "expected an object"),
    ] {
        let reply = try_seed(&broker, RECORDS, format!("{good}\n{line}\n{good}"));
        let error = reply.json()["error"].take();
        assert!(reply.status == 422 && error.as_str().unwrap().starts_with(&format!("line 202: {cause}")), "{reply:?}");
    }
    assert_eq!(get(&broker, "/topics/orders")["records"], 0);
    assert_eq!(parsed(try_seed(&broker, RECORDS, good))["records"], 200);
}

#[test]
fn pages_give_each_record_once() {
    let broker = Broker::with(&["--topic", "orders:3"]);
    let mut kafka = broker.connect();
    let orders = kafka.topic("orders").unwrap();
    kafka.produce(&orders, 0, Batch::of(["a", "b", "c"]).compressed(Compression::Zstd)).unwrap();
    kafka.produce(&orders, 2, Batch::of(["d", "e", "f"])).unwrap();
    let (mut pages, mut next) = (Vec::new(), Some(String::new()));
    while let Some(query) = next {
        let page = get(&broker, &format!("{RECORDS}?limit=2{query}"));
        pages.push(each(&page["records"], "value"));
        next = page["next"].as_str().map(|next| format!("&page={next}"));
    }
    assert_eq!(json!(pages), json!([["a", "b"], ["c", "d"], ["e", "f"]]));
    assert_eq!(each(&get(&broker, &format!("{RECORDS}?partition=2&offset=1"))["records"], "value"), json!(["e", "f"]));
}

#[test]
fn markers_and_aborted_and_open_transactions_count_neither_as_records_nor_as_lag() {
    let broker = Broker::with(&["--topic", "orders"]);
    let mut kafka = broker.connect();
    let orders = kafka.topic("orders").unwrap();
    let [mut kept, mut dropped, open] = ["kept", "dropped", "open"].map(|id| kafka.init_transactions(id));
    kafka.produce_in(&dropped, &orders, 0, 0, Batch::of(["x"])).unwrap();
    kafka.produce_in(&kept, &orders, 0, 0, Batch::of(["a", "b"])).unwrap();
    kafka.produce_in(&dropped, &orders, 0, 1, Batch::of(["y"])).unwrap();
    kafka.commit_transaction(&mut kept).unwrap();
    kafka.abort_transaction(&mut dropped).unwrap();
    kafka.produce_in(&open, &orders, 0, 0, Batch::of(["z"])).unwrap();

    let values = |query| each(&get(&broker, &format!("{RECORDS}{query}"))["records"], "value");
    assert_eq!(
        (values(""), values("?isolation=read_uncommitted")),
        (json!(["a", "b"]), json!(["x", "a", "b", "y", "z"]))
    );
    let timed_out = broker.http().get("/api/v1/topics/orders/wait?records=3&timeout_ms=1");
    assert_eq!((timed_out.status, &timed_out.json()["found"]["records"]), (408, &json!(2)));
    for (committed, lag) in [(0, 2), (2, 1), (3, 0), (99, 0)] {
        kafka.commit(&proto_tests::wire::Member::new("billing"), &orders, 0, committed).unwrap();
        assert_eq!(get(&broker, "/groups/billing")["lag"], lag, "from {committed}");
    }
}

#[test]
fn a_wait_outlasts_a_paused_clock_a_missing_topic_and_a_reset() {
    let broker = Broker::start();
    let (http, waiter) = (broker.http(), broker.http());
    http.pause_clock();
    let timed_out = http.get("/api/v1/topics/orders/wait?records=0&timeout_ms=20");
    assert_eq!((timed_out.status, &timed_out.json()["found"]), (408, &Value::Null));

    // Its time-out is longer than the test's patience, so only being woken ends it.
    let waiting = thread::spawn(move || waiter.get("/api/v1/topics/orders/wait?records=3&timeout_ms=3600000"));
    for _ in 0..2 {
        post(&broker, "/reset");
        broker.connect().create_topic("orders", 2);
        seed(&broker, "orders", &["a", "b"]);
    }
    assert!(!waiting.is_finished());
    seed(&broker, "orders", &["c"]);
    assert_eq!(parsed(waiting.join().unwrap())["records"], 3);
}

#[test]
fn seeding_and_reading_spend_no_capacity() {
    let broker = Broker::with(&["--tier", "standard", "--topic", "orders"]);
    broker.http().pause_clock();
    seed(&broker, "orders", &["x"; 5000]);
    assert_eq!(get(&broker, RECORDS)["records"].as_array().unwrap().len(), 5000);
    let usage = get(&broker, "/capacity")["usage"].take();
    assert_eq!((&usage["ingress_events"], &usage["egress_events"]), (&json!(0.0), &json!(0.0)));
}
