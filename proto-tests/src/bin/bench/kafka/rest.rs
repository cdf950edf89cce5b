//! What a broker spends while it has nothing to do, or nothing that it may do.

use std::thread;
use std::time::Duration;

use proto_tests::wire::{Member, fetch_request, produced};

use super::records::{VALUE_BYTES, prepare_writes};
use super::stream::{Reader, exchange, numbered_batch};
use super::trial::{Coordinator, Trial};

/// Longer than Penstock waits before it flushes.
const SETTLING_MS: usize = 7000;
const IDLE_SECONDS: usize = 3;

/// Each partition has a record and a waiting consumer, and there is a group.
pub fn idle(trial: &mut Trial, partitions: usize) {
    let topic = trial.topic(partitions);
    trial.connect().form_group(Member::new(&trial.id(Coordinator::Group, 0)));
    let wait_at_end = |partition| {
        let mut kafka = trial.connect();
        assert_eq!(kafka.produce(&topic, partition, numbered_batch(0, 1, VALUE_BYTES)), Ok(0));
        let _unanswered = kafka.send(&fetch_request(&topic, partition, 1).with_max_wait_ms(60_000));
        kafka
    };
    let mut consumers: Vec<_> = (0..topic.partitions).map(wait_at_end).collect();
    let sleep = |trial: &mut Trial, ms| thread::sleep(Duration::from_millis(trial.scaled(ms) as u64));
    sleep(trial, SETTLING_MS);
    trial.step("wait", IDLE_SECONDS, "second", |trial| sleep(trial, IDLE_SECONDS * 1000));
    assert!(consumers[0].is_silent(), "the broker did not let a consumer wait");
}

/// Producers go flat out with three seconds' allowance of one throughput unit.
pub fn throttled(trial: &mut Trial, producers: usize) {
    let (topic, each) = (trial.topic(1), trial.scaled(3000 / producers));
    let mut connections: Vec<_> = (0..producers).map(|_| trial.connect()).collect();
    let written = [numbered_batch(0, 1, VALUE_BYTES).encode()];
    let requests = &prepare_writes(&mut connections[0], &topic, &written);

    let answers: Vec<_> = trial.step("produce", each * producers, "request", |_| {
        thread::scope(|scope| {
            let threads = connections.iter_mut().map(|kafka| scope.spawn(move || exchange(kafka, requests, each, 1)));
            threads.collect::<Vec<_>>().into_iter().map(|thread| thread.join().expect("a producer")).collect()
        })
    });
    answers.into_iter().flat_map(|all| all.decoded()).for_each(|answer| _ = produced(answer).expect("produce"));
    Reader { topic: &topic, written: &written, batch_records: 1 }.read_all(&mut connections[0], each * producers);
}
