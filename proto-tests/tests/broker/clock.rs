//! Timeouts follow the namespace's clock.

use std::time::Duration;

use proto_tests::wait::until;
use proto_tests::wire::{Member, ResponseError, SESSION_TIMEOUT, fetch_request, fetched};
use proto_tests::{Broker, batch};
use serde_json::json;

const MOMENT: Duration = Duration::from_millis(1);

#[test]
fn a_long_poll_ends_when_the_clock_says_so() {
    let broker = Broker::start();
    let (mut kafka, http) = (broker.connect(), broker.http());
    let topic = kafka.create_topic("orders", 1);
    http.pause_clock();
    let parked = kafka.send(&fetch_request(&topic, 0, 0).with_max_wait_ms(1));
    assert!(kafka.is_silent());
    http.resume_clock();
    assert_eq!(batch::records(&fetched(kafka.receive(parked)).unwrap().records), []);

    let hour = Duration::from_secs(3600);
    let parked = kafka.send(&fetch_request(&topic, 0, 0).with_max_wait_ms(hour.as_millis() as i32));
    // The hour starts when the broker reads the request, which nothing tells us.
    until("the long poll to end", || {
        http.advance_clock(hour);
        !kafka.is_silent()
    });
    assert_eq!(batch::records(&fetched(kafka.receive(parked)).unwrap().records), []);
}

#[test]
fn a_session_lasts_from_the_latest_heartbeat() {
    let broker = Broker::start();
    let (mut kafka, http) = (broker.connect(), broker.http());
    http.pause_clock();
    let member = kafka.form_group(Member::new("billing"));
    for _ in 0..3 {
        http.advance_clock(SESSION_TIMEOUT - MOMENT);
        assert_eq!(kafka.heartbeat(&member), Ok(()));
    }
    http.advance_clock(SESSION_TIMEOUT + MOMENT);
    until("the session to expire", || kafka.describe_group("billing").members.is_empty());
    assert_eq!(kafka.heartbeat(&member), Err(ResponseError::UnknownMemberId));
}

#[test]
fn the_clock_only_moves_forward() {
    let broker = Broker::start();
    for body in [json!({ "ms": -1 }), json!({ "ms": "soon" }), json!({})] {
        let reply = broker.http().post("/api/v1/clock/advance", &body);
        assert!((400..500).contains(&reply.status), "{body} got {reply:?}");
    }
}
