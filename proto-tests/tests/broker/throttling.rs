//! Throughput units on a paused clock, where every delay is exact.

use std::time::Duration;

use kafka_protocol::messages::ApiVersionsRequest;
use kafka_protocol::protocol::Request;
use proto_tests::allowance::{BYTES_IN, BYTES_OUT, Direction, EVENTS_IN, EVENTS_OUT, Limit};
use proto_tests::http::Http;
use proto_tests::wait::until;
use proto_tests::wire::{
    Connection, LATEST, ResponseError, Topic, fetch_request, fetched, produce_request, produced, text,
};
use proto_tests::{Batch, Broker, batch};

const SECONDS_OF_LOAD: usize = 4;

struct Scene {
    kafka: Connection,
    topic: Topic,
    http: Http,
    /// How far the clock has been moved to let held requests through.
    waited: Duration,
    /// The broker's total of holds at the last look.
    held_seconds: f64,
    broker: Broker,
}

impl Scene {
    /// The namespace has been idle for long, which must have earned it one second's burst and no more.
    fn new(limit: Limit, units: usize) -> Self {
        let (broker, topic) = limit.broker(units, SECONDS_OF_LOAD);
        let http = broker.http();
        http.pause_clock();
        http.advance_clock(Duration::from_secs(10));
        Self { kafka: broker.connect(), topic, http, waited: Duration::ZERO, held_seconds: 0.0, broker }
    }

    /// One unit, whose incoming events for this second have all been used.
    fn with_no_events_to_spare() -> Self {
        let mut scene = Self::new(EVENTS_IN, 1);
        let response = scene.kafka.call(&produce_request(&scene.topic, 0, Batch::filled(1000, 1)));
        assert_eq!((response.throttle_time_ms, produced(response)), (0, Ok(0)));
        scene
    }

    fn total(&self, counter: &str) -> f64 {
        self.http.metrics().total(counter)
    }

    fn await_held_requests(&self, count: u32) {
        until("the broker to hold the requests", || {
            self.total("penstock_throttled_requests_total") == f64::from(count)
        });
    }

    /// Moves the clock just as far as the broker says it has held requests, until this one is answered.
    fn call_through_hold<R: Request>(&mut self, request: &R) -> R::Response {
        let pending = self.kafka.send(request);
        until("an answer", || {
            let held_seconds = self.total("penstock_throttle_seconds_total");
            let hold = Duration::from_millis(((held_seconds - self.held_seconds) * 1000.0).ceil() as u64);
            self.http.advance_clock(hold);
            self.held_seconds = held_seconds;
            self.waited += hold;
            !self.kafka.is_silent()
        });
        self.kafka.receive(pending)
    }

    /// Moves some records, and returns how many with the delay that the client was told.
    fn transfer(&mut self, limit: Limit, offset: usize) -> (usize, i32) {
        match limit.direction {
            Direction::In => {
                let batch = limit.batch();
                let (count, request) = (batch.count(), produce_request(&self.topic, 0, batch));
                let response = self.call_through_hold(&request);
                assert_eq!(produced(response.clone()), Ok(offset as i64));
                (count, response.throttle_time_ms)
            }
            Direction::Out => {
                let request = fetch_request(&self.topic, 0, offset as i64).with_max_wait_ms(500);
                let response = self.call_through_hold(&request);
                let records = batch::records(&fetched(response.clone()).unwrap().records);
                assert_eq!(records.first().map(|record| record.offset), Some(offset as i64));
                (records.len(), response.throttle_time_ms)
            }
        }
    }
}

fn assert_a_greedy_client_is_held_to(limit: Limit) {
    for units in [1, 2] {
        let mut scene = Scene::new(limit, units);
        let (mut moved, mut told_ms) = (0, 0);
        while moved < SECONDS_OF_LOAD * units * limit.events_per_second {
            let (count, throttle_time_ms) = scene.transfer(limit, moved);
            moved += count;
            told_ms += throttle_time_ms;
        }
        let expected_ms = (SECONDS_OF_LOAD as i32 - 1) * 1000;
        // Within 2%, since each delay is rounded to a millisecond.
        for ms in [scene.waited.as_millis() as i32, told_ms] {
            assert!(ms.abs_diff(expected_ms) <= 60, "{units} units: held {:?}, told {told_ms} ms", scene.waited);
        }
    }
}

#[test]
fn incoming_events_are_limited() {
    assert_a_greedy_client_is_held_to(EVENTS_IN);
}

#[test]
fn incoming_bytes_are_limited() {
    assert_a_greedy_client_is_held_to(BYTES_IN);
}

#[test]
fn outgoing_events_are_limited() {
    assert_a_greedy_client_is_held_to(EVENTS_OUT);
}

#[test]
fn outgoing_bytes_are_limited() {
    assert_a_greedy_client_is_held_to(BYTES_OUT);
}

#[test]
fn a_write_over_the_budget_is_stored_then_held_until_its_debt_is_paid() {
    let mut scene = Scene::with_no_events_to_spare();
    let held = scene.kafka.send(&produce_request(&scene.topic, 0, Batch::filled(500, 1)));
    scene.await_held_requests(1);
    let mut other = scene.broker.connect();
    until("the held batch to be stored", || other.offset_at(&scene.topic, 0, LATEST) == 1500);

    scene.http.advance_clock(Duration::from_millis(499));
    assert!(scene.kafka.is_silent());
    scene.http.advance_clock(Duration::from_millis(1));
    let response = scene.kafka.receive(held);
    assert_eq!((response.throttle_time_ms, produced(response)), (500, Ok(1000)));
    until("the log to name the setting that lifts the limit", || scene.broker.log().contains("--units"));
}

#[test]
fn a_client_that_pauses_by_itself_is_held_in_full_but_told_only_what_the_burst_covers() {
    let mut scene = Scene::with_no_events_to_spare();
    let java = ApiVersionsRequest::default().with_client_software_name(text("apache-kafka-java"));
    scene.kafka.call(&java.with_client_software_version(text("4.0.0")));
    let response = scene.call_through_hold(&produce_request(&scene.topic, 0, Batch::filled(3000, 1)));
    assert_eq!((scene.waited, response.throttle_time_ms), (Duration::from_secs(3), 500));
}

#[test]
fn keys_and_headers_count_towards_the_byte_limit() {
    let mut scene = Scene::new(BYTES_IN, 1);
    let kibibyte = "x".repeat(1024);
    let half_a_mebibyte = Batch::filled(128, 1024).key(&kibibyte).header(&kibibyte, &kibibyte);
    let request = produce_request(&scene.topic, 0, half_a_mebibyte);
    assert_eq!([(); 3].map(|()| scene.call_through_hold(&request).throttle_time_ms), [0, 0, 500]);
}

#[test]
fn all_topics_and_connections_share_one_budget_but_reading_has_its_own() {
    let mut scene = Scene::with_no_events_to_spare();
    let mut other = scene.broker.connect();
    // Creating a topic counts as one event.
    let refunds = other.create_topic("refunds", 1);
    let held = other.send(&produce_request(&refunds, 0, Batch::filled(249, 1)));
    scene.await_held_requests(1);

    assert_eq!(scene.kafka.values(&scene.topic, 0).len(), 1000);
    scene.http.advance_clock(Duration::from_millis(250));
    assert_eq!(other.receive(held).throttle_time_ms, 250);
}

#[test]
fn pipelined_writes_are_charged_on_arrival_and_refused_once_the_hold_is_too_long() {
    let mut scene = Scene::with_no_events_to_spare();
    // A timeout under 20 s counts as 20 s, which the third write would exceed. The fourth shows it was not charged.
    let pending = [9000, 9000, 9000, 1000].map(|count| {
        scene.kafka.send(&produce_request(&scene.topic, 0, Batch::filled(count, 1)).with_timeout_ms(1000))
    });
    scene.await_held_requests(3);
    assert_eq!(scene.total("penstock_refused_requests_total"), 1.0);

    scene.http.advance_clock(Duration::from_secs(19));
    let [first, second, third, fourth] = pending.map(|pending| scene.kafka.receive(pending));
    assert_eq!([&first, &second, &fourth].map(|response| response.throttle_time_ms), [9000, 18_000, 19_000]);
    let offsets = [first, second, third, fourth].map(produced);
    assert_eq!(offsets, [Ok(1000), Ok(10_000), Err(ResponseError::PolicyViolation), Ok(19_000)]);
}

#[test]
fn a_longer_timeout_allows_a_longer_hold() {
    let mut scene = Scene::with_no_events_to_spare();
    let mut other = scene.broker.connect();
    let _held = other.send(&produce_request(&scene.topic, 0, Batch::filled(1000, 1)));
    scene.await_held_requests(1);

    let request = produce_request(&scene.topic, 0, Batch::filled(24_000, 1));
    let refused = scene.kafka.call(&request.clone().with_timeout_ms(24_000));
    assert_eq!(produced(refused), Err(ResponseError::PolicyViolation));
    let admitted = scene.call_through_hold(&request.with_timeout_ms(26_000));
    assert_eq!((admitted.throttle_time_ms, produced(admitted)), (25_000, Ok(2000)));
}

#[test]
fn a_batch_heavier_than_any_hold_passes_if_nothing_is_owed_and_leaves_its_debt() {
    let mut scene = Scene::new(EVENTS_IN, 1);
    let request = |count| produce_request(&scene.topic, 0, Batch::filled(count, 1)).with_timeout_ms(20_000);
    let (heavy, light) = (request(60_000), request(1));
    assert_eq!(produced(scene.call_through_hold(&heavy)), Ok(0));
    assert_eq!(produced(scene.kafka.call(&light)), Err(ResponseError::PolicyViolation));
}

#[test]
fn a_bad_batch_is_not_charged() {
    let mut scene = Scene::new(EVENTS_IN, 1);
    let batch = Batch::filled(1000, 1);
    let broken = batch.broken(batch::Flaw::WrongChecksum);
    assert_eq!(scene.kafka.produce(&scene.topic, 0, broken), Err(ResponseError::CorruptMessage));
    assert_eq!(scene.call_through_hold(&produce_request(&scene.topic, 0, batch)).throttle_time_ms, 0);
}

#[test]
fn a_batch_that_is_repeated_or_out_of_sequence_is_not_charged() {
    let mut scene = Scene::new(EVENTS_IN, 1);
    let producer = scene.kafka.init_idempotence();
    let mut send = |count, sequence| {
        let batch = Batch::filled(count, 1).idempotent(producer, sequence);
        let response = scene.call_through_hold(&produce_request(&scene.topic, 0, batch));
        (response.throttle_time_ms, produced(response))
    };
    for _ in 0..3 {
        assert_eq!(send(400, 0), (0, Ok(0)));
        assert_eq!(send(400, 900), (0, Err(ResponseError::OutOfOrderSequenceNumber)));
    }
    assert_eq!(send(600, 400), (0, Ok(400)));
    assert_eq!(send(100, 1000), (100, Ok(1000)));
}

#[test]
fn without_a_tier_nothing_is_held() {
    let broker = Broker::start();
    let mut kafka = broker.connect();
    let topic = kafka.create_topic("orders", 1);
    broker.http().pause_clock();
    for offset in (0..50_000).step_by(10_000) {
        assert_eq!(kafka.call(&produce_request(&topic, 0, Batch::filled(10_000, 80))).throttle_time_ms, 0);
        assert_eq!(kafka.call(&fetch_request(&topic, 0, offset)).throttle_time_ms, 0);
    }
}
