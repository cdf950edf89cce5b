//! Describing groups, waiting for them, acting on them, and their timelines.

use std::thread;

use proto_tests::wire::Member;

use super::*;

/// The events from `start` on, each as its kind with its cause, reason or moves.
fn story(broker: &Broker, start: usize) -> Vec<String> {
    let tell = |event: &Value| {
        let detail = ["cause", "reason", "moved", "client_id"].into_iter().find_map(|field| event.get(field)).unwrap();
        format!("{} {detail}", event["event"]).replace('"', "")
    };
    get(broker, "/groups/billing/timeline").as_array().unwrap()[start..].iter().map(tell).collect()
}

#[test]
fn real_consumers_are_described_rebalanced_and_expired_on_both_protocols() {
    for protocol in ["classic", "consumer"] {
        let broker = Broker::with(&[&QUICK_HEARTBEATS[..], &["--topic", "orders:4"]].concat());
        let first = subscriber(&broker, protocol, &[("client.id", "first")]);
        poll_until(&[&first], |_| is_stable_with(&broker, 1));
        let second = subscriber(&broker, protocol, &[("client.id", "second")]);
        let settle = || poll_until(&[&first, &second], |_| is_stable_with(&broker, 2));
        settle();
        let joins = ["joined first", "rebalance_started join", "rebalance_ended 4"];
        assert_eq!(
            story(&broker, 0),
            [joins, ["joined second", "rebalance_started join", "rebalance_ended 2"]].concat()
        );

        let group = get(&broker, "/groups/billing");
        let member = |name| group["members"].as_array().unwrap().iter().find(|it| it["client_id"] == name).unwrap();
        let (from, to) = (member("first"), member("second"));
        let moved =
            json!({ "topic": "orders", "partitions": to["assignment"]["orders"], "from": from["id"], "to": to["id"] });
        assert_eq!(get(&broker, "/groups/billing/timeline")[5]["moves"], json!([moved]));
        let summary = json!({ "id": "billing", "protocol": protocol, "state": "Stable", "members": 2, "lag": 0 });
        assert_eq!(get(&broker, "/groups"), json!([summary]));

        post(&broker, "/groups/billing/rebalance");
        settle();
        assert_eq!(story(&broker, 6), ["rebalance_started forced", "rebalance_ended 0"]);
        assert!(get(&broker, "/groups/billing")["generation"].as_i64() > group["generation"].as_i64());

        post(&broker, "/groups/billing/members/second/expire");
        settle();
        assert_eq!(story(&broker, 8)[..2], ["left forced", "rebalance_started expiry"]);
        seed(&broker, "orders", &["a", "b", "c", "d"]);
        poll_until(&[&first, &second], |got| got.len() == 4);
    }
}

#[test]
fn the_timeline_tells_why_a_member_left() {
    let broker = Broker::start();
    let mut kafka = broker.connect();
    let member = kafka.form_group(Member::new("billing"));
    kafka.leave(&member).unwrap();
    kafka.form_group(Member::new("billing").with_instance_id("one"));
    kafka.form_group(Member::new("billing").with_instance_id("one"));
    broker.http().advance_clock(proto_tests::wire::SESSION_TIMEOUT);
    let mut departures = story(&broker, 0);
    departures.retain(|event| event.starts_with("left"));
    assert_eq!(departures, ["left leave", "left replaced", "left session_timeout"]);
}

#[test]
fn a_timeline_keeps_its_latest_events_and_moves() {
    let broker = Broker::with(&["--topic", "orders:25000", "--topic", "small"]);
    let mut kafka = broker.connect();
    kafka.subscribe("billing", "m", "orders");
    let timeline = get(&broker, "/groups/billing/timeline");
    let ended = timeline.as_array().unwrap().last().unwrap();
    assert_eq!((&ended["moved"], ended["moves"][0]["partitions"].as_array().unwrap().len()), (&json!(25_000), 20_000));

    let (mut member, http) = (kafka.subscribe("busy", "m", "small"), broker.http());
    for _ in 0..1001 {
        http.post("/api/v1/groups/busy/rebalance", &json!({})).success();
        kafka.beat(&mut member).unwrap();
    }
    let timeline = get(&broker, "/groups/busy/timeline");
    assert_eq!(
        (timeline.as_array().unwrap().len(), &timeline[1999]["generation"]),
        (2000, &json!(member.member.generation))
    );
}

#[test]
fn waits_are_woken_by_a_join_and_by_a_commit_in_a_transaction() {
    let broker = Broker::with(&["--topic", "orders:2"]);
    let mut kafka = broker.connect();
    let orders = kafka.topic("orders").unwrap();
    seed(&broker, "orders", &["a", "b", "c"]);
    let wait_for = |goal: &'static str| {
        let http = broker.http();
        thread::spawn(move || parsed(http.get(&format!("/api/v1/groups/billing/wait?{goal}&timeout_ms=3600000"))))
    };
    let (stable, caught_up) = (wait_for("members=1"), wait_for("lag=0"));
    let consumer = kafka.subscribe("billing", "m", "orders");
    assert_eq!(stable.join().unwrap()["members"][0]["assignment"], json!({ "orders": [0, 1] }));

    kafka.commit(&consumer.member, &orders, 0, 2).unwrap();
    let mut transaction = kafka.init_transactions("t");
    kafka.commit_in(&transaction, "billing", &orders, 1, 1).unwrap();
    let timed_out = broker.http().get("/api/v1/groups/billing/wait?lag=0&timeout_ms=20");
    let partitions = &timed_out.json()["found"]["partitions"];
    assert_eq!(
        (timed_out.status, each(partitions, "committed"), each(partitions, "lag")),
        (408, json!([2, null]), json!([0, 1]))
    );
    assert!(!caught_up.is_finished());
    kafka.commit_transaction(&mut transaction).unwrap();
    assert_eq!(caught_up.join().unwrap()["lag"], 0);
}

#[test]
fn a_group_that_reads_nothing_yet_has_not_caught_up() {
    let broker = Broker::start();
    broker.connect().subscribe("billing", "m", "missing");
    assert_eq!(broker.http().get("/api/v1/groups/billing/wait?lag=0&timeout_ms=0").status, 408);
}
