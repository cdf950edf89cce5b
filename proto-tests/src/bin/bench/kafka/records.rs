//! Filling one partition and reading it back.

use std::iter;

use bytes::Bytes;
use kafka_protocol::messages::ProduceRequest;
use proto_tests::batch::Compression;
use proto_tests::wire::{Connection, Prepared, Topic, produce_request, produced};

use super::stream::{IN_FLIGHT, Reader, exchange, exchange_each, numbered_batch};
use super::trial::Trial;

pub const VALUE_BYTES: usize = 100;
/// The Java producer's default.
const BATCH_BYTES: usize = 16_000;
const DISTINCT_BATCHES: usize = 8;
const MB: usize = 1_000_000;

pub fn sized(trial: &mut Trial, value_bytes: usize) {
    fill_and_read(trial, 100, value_bytes, BATCH_BYTES, Compression::None);
}

pub fn volume(trial: &mut Trial, megabytes: usize) {
    fill_and_read(trial, megabytes, VALUE_BYTES, BATCH_BYTES, Compression::None);
}

pub fn batched(trial: &mut Trial, batch_bytes: usize, codec: Compression) {
    fill_and_read(trial, 25, VALUE_BYTES, batch_bytes, codec);
}

/// Megabytes are those of the values, before compression.
fn fill_and_read(trial: &mut Trial, megabytes: usize, value_bytes: usize, batch_bytes: usize, codec: Compression) {
    let (megabytes, batch_records) = (trial.scaled(megabytes), batch_bytes.div_ceil(value_bytes));
    let count = (megabytes * MB).div_ceil(batch_records * value_bytes);
    let (mut kafka, topic) = (trial.connect(), trial.topic(1));
    let batch = |number| numbered_batch(number, batch_records, value_bytes).compressed(codec).encode();
    let written: Vec<_> = (0..DISTINCT_BATCHES).map(batch).collect();
    let requests = prepare_writes(&mut kafka, &topic, &written);
    let reader = Reader { topic: &topic, written: &written, batch_records };

    let answers = trial.step("produce", megabytes, "mb", |_| exchange(&mut kafka, &requests, count, IN_FLIGHT));
    answers.decoded().zip(0..).for_each(|(answer, number)| assert_eq!(produced(answer), Ok(reader.offset(number))));
    trial.step("fetch", megabytes, "mb", |_| reader.read_all(&mut kafka, count));
}

/// The producers take turns, with one record in each batch.
pub fn idempotent(trial: &mut Trial, producers: usize) {
    let (mut kafka, topic, count) = (trial.connect(), trial.topic(1), trial.scaled(10_000));
    let ids: Vec<_> =
        trial.step("init", producers, "producer", |_| (0..producers).map(|_| kafka.init_idempotence()).collect());
    let batch = |number| {
        numbered_batch(number, 1, VALUE_BYTES).idempotent(ids[number % producers], (number / producers) as i32).encode()
    };
    let written: Vec<_> = (0..count).map(batch).collect();
    let requests = prepare_writes(&mut kafka, &topic, &written);

    let answers = trial.step("produce", count, "request", |_| exchange(&mut kafka, &requests, count, IN_FLIGHT));
    answers.decoded().zip(0..).for_each(|(answer, offset)| assert_eq!(produced(answer), Ok(offset)));
    Reader { topic: &topic, written: &written, batch_records: 1 }.read_all(&mut kafka, count);
}

/// Each has a connection of its own, and waits for the answer to one record before it sends the next.
pub fn writers(trial: &mut Trial, writers: usize) {
    let (topic, rounds) = (trial.topic(1), trial.scaled(200));
    let mut connections: Vec<_> = (0..writers).map(|_| trial.connect()).collect();
    let written = [numbered_batch(0, 1, VALUE_BYTES).encode()];
    let request = &prepare_writes(&mut connections[0], &topic, &written)[0];

    let answers: Vec<_> = trial.step("produce", rounds * writers, "request", |_| {
        (0..rounds).map(|_| exchange_each(&mut connections, iter::repeat(request))).collect()
    });
    answers.into_iter().flat_map(|round| round.decoded()).for_each(|answer| _ = produced(answer).expect("produce"));
    Reader { topic: &topic, written: &written, batch_records: 1 }.read_all(&mut connections[0], rounds * writers);
}

pub fn prepare_writes(kafka: &mut Connection, topic: &Topic, batches: &[Bytes]) -> Vec<Prepared<ProduceRequest>> {
    batches.iter().map(|batch| kafka.prepare(&produce_request(topic, 0, batch.clone()))).collect()
}
