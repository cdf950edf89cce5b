//! Consumers that wait at the end of a partition: the time from a produce until they have its record.

use std::thread;
use std::time::{Duration, Instant};

use bytes::Bytes;
use kafka_protocol::messages::{FetchRequest, ProduceRequest};
use proto_tests::wait::until;
use proto_tests::wire::{Connection, EARLIEST, Prepared, Topic, fetch_request, fetched, produce_request, produced};

use super::records::{VALUE_BYTES, prepare_writes};
use super::stream::{IN_FLIGHT, Reader, batches, exchange, numbered_batch};
use super::trial::Trial;

/// Lets the broker park the fetches before the record comes.
const PAUSE: Duration = Duration::from_micros(500);

const BULK_RECORDS: usize = 500;

/// A producer of single records, and the consumers that wait for each.
struct Tail {
    topic: Topic,
    producer: Connection,
    consumers: Vec<Connection>,
    written: [Bytes; 1],
    write: Prepared<ProduceRequest>,
    reads: Vec<Prepared<FetchRequest>>,
    answers: Vec<Bytes>,
    latencies: Vec<Duration>,
}

impl Tail {
    fn new(trial: &mut Trial, consumers: Vec<Connection>, rounds: usize) -> Self {
        let (mut producer, topic, batch) =
            (trial.connect(), trial.topic(1), numbered_batch(0, 1, VALUE_BYTES).encode());
        let write = producer.prepare(&produce_request(&topic, 0, batch.clone()));
        let read = |offset| producer.prepare(&fetch_request(&topic, 0, offset).with_max_wait_ms(30_000));
        let reads = (0..rounds as i64).map(read).collect();
        Self { topic, producer, consumers, written: [batch], write, reads, answers: Vec::new(), latencies: Vec::new() }
    }

    /// Calls `just_before` between the consumers' requests and the producer's.
    fn round(&mut self, just_before: impl FnOnce()) {
        let read = &self.reads[self.latencies.len()];
        self.consumers.iter_mut().for_each(|consumer| consumer.send_bytes(&read.frame));
        thread::sleep(PAUSE);
        just_before();
        let start = Instant::now();
        self.producer.send_bytes(&self.write.frame);
        self.answers.extend(self.consumers.iter_mut().map(Connection::receive_frame));
        self.latencies.push(start.elapsed());
        self.producer.receive_frame();
    }

    fn finish(self, trial: &mut Trial) {
        let reader = Reader { topic: &self.topic, written: &self.written, batch_records: 1 };
        for (at, answer) in self.answers.into_iter().enumerate() {
            let round = at / self.consumers.len();
            reader.check(round, fetched(self.reads[round].answer(answer)).expect("fetch").records);
        }
        trial.latencies("deliver", self.latencies);
    }
}

/// The latency is that of the last consumer.
pub fn crowd(trial: &mut Trial, consumers: usize) {
    let rounds = trial.scaled(25_000 / consumers.max(25));
    let connections =
        trial.step("connect", consumers, "consumer", |trial| (0..consumers).map(|_| trial.connect()).collect());
    let mut tail = Tail::new(trial, connections, rounds);
    trial.step("deliver", rounds * consumers, "delivery", |_| (0..rounds).for_each(|_| tail.round(|| ())));
    tail.finish(trial);
}

/// Another client reads 100 MB from their start, a megabyte at a time, over and over.
pub fn beside_old_reads(trial: &mut Trial, rounds: usize) {
    let (mut kafka, topic, rounds) = (trial.connect(), trial.topic(1), trial.scaled(rounds));
    let (written, count) = ([numbered_batch(0, BULK_RECORDS, VALUE_BYTES).encode()], trial.scaled(2000));
    let requests = prepare_writes(&mut kafka, &topic, &written);
    exchange(&mut kafka, &requests, count, IN_FLIGHT);

    let reader = Reader { topic: &topic, written: &written, batch_records: BULK_RECORDS };
    let (mut tail, mut next) = (Tail::new(trial, vec![trial.connect()], rounds), 0);
    trial.step("deliver", rounds, "round", |_| {
        for _ in 0..rounds {
            let read = kafka.prepare(&fetch_request(&topic, 0, reader.offset(next)));
            tail.round(|| kafka.send_bytes(&read.frame));
            next = reader.check(next, fetched(read.answer(kafka.receive_frame())).expect("fetch").records) % count;
        }
    });
    tail.finish(trial);
}

/// Another client writes keyed records to a topic with these settings for cleaning, which must take effect.
pub fn beside_writes(trial: &mut Trial, rounds: usize, cleaning: &[(&str, &str)]) {
    let topic = trial.topic_with(1, &[cleaning, &[("segment.bytes", "1048576")]].concat());
    // Enough to close a segment after the keys have come round, however quick the trial.
    let (mut kafka, rounds, distinct) = (trial.connect(), trial.scaled(rounds).max(50), trial.scaled(64));
    let batch = |number| {
        let batch = numbered_batch(number, BULK_RECORDS, VALUE_BYTES);
        batch.edit(|record| record.key = Some(format!("key-{number}-{}", record.offset).into())).encode()
    };
    let written: Vec<_> = (0..distinct).map(batch).collect();
    let requests = prepare_writes(&mut kafka, &topic, &written);

    let mut tail = Tail::new(trial, vec![trial.connect()], rounds);
    trial.step("deliver", rounds, "round", |_| {
        for write in requests.iter().cycle().take(rounds) {
            tail.round(|| kafka.send_bytes(&write.frame));
            produced(write.answer(kafka.receive_frame())).expect("produce");
        }
    });
    if cleaning.is_empty() {
        Reader { topic: &topic, written: &written, batch_records: BULK_RECORDS }.read_all(&mut kafka, rounds);
    } else {
        until("the broker to clean the topic", || has_lost_first_batch(&mut kafka, &topic, &written[0]));
    }
    tail.finish(trial);
}

fn has_lost_first_batch(kafka: &mut Connection, topic: &Topic, first: &Bytes) -> bool {
    let is_first = |batch: Bytes| batch.len() == first.len() && batch.starts_with(&0_i64.to_be_bytes());
    kafka.offset_at(topic, 0, EARLIEST) > 0
        || kafka.fetch(topic, 0, 0).is_ok_and(|data| !batches(data.records).any(is_first))
}
