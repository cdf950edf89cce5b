//! Transactions of one batch each, and a reader that sees only those that were committed.

use std::collections::HashSet;

use bytes::Bytes;
use kafka_protocol::messages::{ApiKey, EndTxnRequest, ProduceRequest};
use proto_tests::wait::until;
use proto_tests::wire::{Isolation, ResponseError, assert_ok, fetch_request, fetched, produce_request, produced};

use super::records::VALUE_BYTES;
use super::stream::{assert_same, batches, exchange, numbered_batch};
use super::trial::{Coordinator, Trial};

/// With later versions the epoch changes at every end, and batches could not be made beforehand.
const LAST_PRODUCE: i16 = 11;
const LAST_END: i16 = 4;

/// Small, so that the broker has to look its aborted transactions up many times.
const FETCH_BYTES: i32 = 4096;

/// One transaction in `commit_every` is committed, and the others are aborted.
pub fn run(trial: &mut Trial, count: usize, commit_every: usize) {
    let (mut kafka, topic, count) = (trial.connect(), trial.topic(1), trial.scaled(count));
    kafka.pin(ApiKey::Produce, kafka.version::<ProduceRequest>().min(LAST_PRODUCE));
    kafka.pin(ApiKey::EndTxn, kafka.version::<EndTxnRequest>().min(LAST_END));
    let txn = kafka.init_transactions(&trial.id(Coordinator::Transaction, 0));
    let batch = |number| numbered_batch(number, 1, VALUE_BYTES).transactional(txn.producer, number as i32).encode();
    let written: Vec<_> = (0..count).map(batch).collect();
    let write = |batch: &Bytes| produce_request(&topic, 0, batch.clone()).with_transactional_id(Some(txn.id()));
    let writes: Vec<_> = written.iter().map(|batch| [kafka.prepare(&write(batch))]).collect();
    let ends = [false, true].map(|committed| [kafka.prepare(&txn.end_request(committed))]);

    let answers: Vec<_> = trial.step("transact", count, "txn", |_| {
        let transact = |(write, number): (_, usize)| {
            // Kafka goes on ending a transaction after it has answered.
            until("the last transaction to end", || match kafka.add_partition(&txn, &topic, 0) {
                Err(ResponseError::ConcurrentTransactions) => false,
                added => added.map(|()| true).expect("add the partition"),
            });
            let end = &ends[usize::from(number.is_multiple_of(commit_every))];
            (exchange(&mut kafka, write, 1, 1), exchange(&mut kafka, end, 1, 1))
        };
        writes.iter().map(|write| &write[..]).zip(0..).map(transact).collect()
    });
    let mut offsets = Vec::new();
    for (write, end) in answers {
        offsets.extend(write.decoded().map(|answer| produced(answer).expect("produce")));
        end.decoded().for_each(|answer| assert_ok(answer.error_code));
    }

    let (mut aborted, mut read) = (HashSet::new(), Vec::new());
    trial.step("read_committed", count, "txn", |_| {
        let mut next = 0;
        while next <= offsets[count - 1] {
            let request = fetch_request(&topic, 0, next).with_isolation_level(Isolation::ReadCommitted as i8);
            let mut request = request.with_max_wait_ms(10_000);
            request.topics[0].partitions[0].partition_max_bytes = FETCH_BYTES;
            let data = fetched(kafka.call(&request)).expect("fetch");
            aborted.extend(data.aborted_transactions.into_iter().flatten().map(|txn| txn.first_offset));
            // Batches and markers have one record each.
            read.extend(batches(data.records));
            assert!(read.len() as i64 > next, "offset {next} is missing");
            next = read.len() as i64;
        }
    });
    for (number, offset) in offsets.into_iter().enumerate() {
        assert_same(&read[offset as usize], &written[number]);
        assert_eq!(aborted.contains(&offset), !number.is_multiple_of(commit_every), "whether {offset} is aborted");
    }
}
