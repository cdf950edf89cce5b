//! Requests that overlap on one connection, and fetches that wait.

use proto_tests::wire::{LATEST, fetch_request, fetched, produce_request, produced};
use proto_tests::{Batch, Broker, batch};

#[test]
fn pipelined_writes_are_stored_and_answered_in_order() {
    let broker = Broker::start();
    let mut kafka = broker.connect();
    let topic = kafka.create_topic("orders", 1);
    let values: Vec<String> = (0..200).map(|number| number.to_string()).collect();
    let pending: Vec<_> =
        values.iter().map(|value| kafka.send(&produce_request(&topic, 0, Batch::of([value])))).collect();
    for (pending, offset) in pending.into_iter().zip(0..) {
        assert_eq!(produced(kafka.receive(pending)), Ok(offset));
    }
    assert_eq!(kafka.values(&topic, 0), values);
}

#[test]
fn a_write_wakes_a_parked_fetch_and_what_waited_behind_it() {
    let broker = Broker::start();
    let mut kafka = broker.connect();
    let topic = kafka.create_topic("orders", 2);
    broker.http().pause_clock();
    let parked = kafka.send(&fetch_request(&topic, 0, 0).with_max_wait_ms(500));
    let behind = kafka.send(&produce_request(&topic, 1, Batch::of(["behind"])));
    assert!(kafka.is_silent());

    broker.connect().produce(&topic, 0, Batch::of(["a"])).unwrap();
    assert_eq!(batch::values(&fetched(kafka.receive(parked)).unwrap().records), ["a"]);
    assert_eq!(produced(kafka.receive(behind)), Ok(0));
}

#[test]
fn a_write_without_acknowledgement_gets_no_answer() {
    let broker = Broker::start();
    let mut kafka = broker.connect();
    let topic = kafka.create_topic("orders", 1);
    let _unanswered = kafka.send(&produce_request(&topic, 0, Batch::of(["a"])).with_acks(0));
    assert_eq!(kafka.offset_at(&topic, 0, LATEST), 1);
}
