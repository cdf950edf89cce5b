//! The counts that a namespace holds, each filled to its bound. A debug broker takes minutes for this, so run
//! `PENSTOCK_BIN=target/release/penstock cargo test -p proto-tests --test broker bounds:: -- --ignored`.

use kafka_protocol::messages::InitProducerIdRequest;
use proto_tests::wire::ResponseError::*;
use proto_tests::wire::{Member, ResponseError, fetch_request, outcome, text};
use proto_tests::{Batch, Broker};

/// How many attempts succeed, and what the next one gets.
fn fill(mut attempt: impl FnMut(usize) -> Result<(), ResponseError>) -> Option<(usize, ResponseError)> {
    (0..=100_000).find_map(|number| Some((number, attempt(number).err()?)))
}

#[test]
#[ignore = "needs a release broker"]
fn groups_are_refused_past_their_bound_and_the_others_go_on() {
    let broker = Broker::start();
    let mut kafka = broker.connect();
    let topic = kafka.create_topic("orders", 1);
    let mut commit = |number: usize| kafka.commit(&Member::new(&number.to_string()), &topic, 0, 0);
    assert_eq!(fill(&mut commit), Some((100_000, PolicyViolation)));
    assert_eq!(commit(0), Ok(()));
}

#[test]
#[ignore = "needs a release broker"]
fn transactional_ids_are_refused_past_their_bound_and_the_others_go_on() {
    let broker = Broker::start();
    let mut kafka = broker.connect();
    let mut init = |number: usize| {
        let request = InitProducerIdRequest::default().with_transaction_timeout_ms(1000);
        outcome(kafka.call(&request.with_transactional_id(Some(text(&number.to_string())))).error_code)
    };
    assert_eq!(fill(&mut init), Some((100_000, PolicyViolation)));
    assert_eq!(init(0), Ok(()));
}

#[test]
#[ignore = "needs a release broker"]
fn a_group_hands_out_only_so_many_member_ids() {
    let broker = Broker::start();
    let mut kafka = broker.connect();
    let ask = |_| match outcome(kafka.call(&Member::new("g").join_request()).error_code) {
        Err(MemberIdRequired) => Ok(()),
        other => other,
    };
    assert_eq!(fill(ask), Some((20_000, GroupMaxSizeReached)));
}

#[test]
#[ignore = "needs a release broker"]
fn a_partition_forgets_its_oldest_producers_and_keeps_the_newest() {
    let broker = Broker::start();
    let mut kafka = broker.connect();
    let topic = kafka.create_topic("orders", 1);
    let producers: Vec<_> = (0..=100_000).map(|_| kafka.init_idempotence()).collect();
    let mut write = |number: usize| kafka.produce(&topic, 0, Batch::of(["a"]).idempotent(producers[number], 0));
    assert_eq!(fill(|number| write(number).map(drop)), None);
    assert_eq!([write(99_999), write(0)], [Ok(99_999), Ok(100_001)]);
}

#[test]
#[ignore = "needs a release broker"]
fn a_fetch_gets_no_session_once_sessions_hold_too_many_partitions() {
    let broker = Broker::start();
    let mut kafka = broker.connect();
    let topic = kafka.create_topic("orders", 50_000);
    let mut request = fetch_request(&topic, 0, 0).with_session_epoch(0);
    let first = request.topics[0].partitions[0].clone();
    request.topics[0].partitions = (0..50_000).map(|index| first.clone().with_partition(index)).collect();
    assert_eq!([(); 6].map(|()| kafka.call(&request).session_id != 0), [true, true, true, true, true, false]);
}
