//! A topic of many partitions, addressed all in one request and each in a request of its own.

use std::ops::Range;

use bytes::Bytes;
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::{FetchRequest, FetchResponse, MetadataRequest, ProduceRequest, ProduceResponse};
use proto_tests::wire::{Connection, Member, Prepared, Topic, assert_ok, fetch_request, only, produce_request};

use super::records::VALUE_BYTES;
use super::stream::{IN_FLIGHT, assert_same, exchange, numbered_batch};
use super::trial::{Coordinator, Trial};

pub fn run(trial: &mut Trial, partitions: usize) {
    let topic = trial.step("create", partitions, "partition", |trial| trial.topic(partitions));
    let (mut kafka, all) = (trial.connect(), 0..topic.partitions);
    let rounds = trial.scaled(20_000 / partitions.max(10));
    let count = rounds * partitions;
    let written: Vec<_> =
        (0..partitions.min(97)).map(|number| numbered_batch(number, 1, VALUE_BYTES).encode()).collect();
    let batch = |partition: i32| &written[partition as usize % written.len()];
    let shapes = [("one", vec![all.clone()], 1), ("many", all.clone().map(|at| at..at + 1).collect(), IN_FLIGHT)];

    // These come first, so that they do not pay for flushing the records.
    let named = MetadataRequestTopic::default().with_name(Some(topic.name()));
    let request = [kafka.prepare(&MetadataRequest::default().with_topics(Some(vec![named])))];
    let answers = trial.step("metadata", count, "partition", |_| exchange(&mut kafka, &request, rounds, 1));
    answers.decoded().for_each(|answer| assert_eq!(only(answer.topics).partitions.len(), partitions));

    let member = Member::new(&trial.id(Coordinator::Group, 0));
    trial.step("commit", count, "partition", |_| {
        (1..=rounds).for_each(|offset| kafka.commit_each(&member, &topic, all.clone(), offset as i64).expect("commit"));
    });
    assert_eq!(kafka.committed(&member.group, &topic, all.end - 1), Some(rounds as i64));

    let first = [kafka.prepare(&produce_each(&topic, all.clone(), batch))];
    let answers = trial.step("first_produce", partitions, "partition", |_| exchange(&mut kafka, &first, 1, 1));
    assert!(answers.decoded().flat_map(offsets).eq(all.clone().map(|_| 0)));

    for (shape, ranges, in_flight) in &shapes {
        let requests: Vec<_> =
            ranges.iter().map(|range| kafka.prepare(&fetch_each(&topic, range.clone(), 0))).collect();
        let answers = trial.step(&format!("fetch_in_{shape}"), count, "partition", |_| {
            exchange(&mut kafka, &requests, rounds * ranges.len(), *in_flight)
        });
        let read =
            answers.decoded().flat_map(records).inspect(|(partition, read)| assert_same(read, batch(*partition)));
        assert_eq!(read.count(), count);
    }
    let mut end = 1;
    for (shape, ranges, in_flight) in &shapes {
        let request = |range: &Range<i32>| kafka.prepare(&produce_each(&topic, range.clone(), batch));
        let requests: Vec<_> = ranges.iter().map(request).collect();
        let answers = trial.step(&format!("produce_in_{shape}"), count, "partition", |_| {
            exchange(&mut kafka, &requests, rounds * ranges.len(), *in_flight)
        });
        assert!(answers.decoded().flat_map(offsets).eq((0..count).map(|at| end + (at / partitions) as i64)));
        end += rounds as i64;
    }
    follow_in_session(trial, &mut kafka, &topic, end, batch(0));
}

/// A consumer of all partitions, as Java's is, while only the first gets records.
fn follow_in_session(trial: &mut Trial, kafka: &mut Connection, topic: &Topic, end: i64, batch: &Bytes) {
    let session = kafka.call(&fetch_each(topic, 0..topic.partitions, end).with_session_epoch(0)).session_id;
    if session == 0 {
        return trial.skip("the broker gave no fetch session");
    }
    let (rounds, mut producer) = (trial.scaled(200_000 / topic.partitions.max(1000) as usize), trial.connect());
    let write = [producer.prepare(&produce_request(topic, 0, batch.clone()))];
    let read = |round| {
        let request = fetch_request(topic, 0, end + round as i64).with_max_wait_ms(10_000);
        kafka.prepare(&request.with_session_id(session).with_session_epoch(round as i32 + 1))
    };
    let reads: Vec<_> = (0..rounds).map(read).collect();
    let answers: Vec<_> = trial.step("session", rounds, "record", |_| {
        let follow = |read: &Prepared<_>| {
            kafka.send_bytes(&read.frame);
            exchange(&mut producer, &write, 1, 1);
            kafka.receive_frame()
        };
        reads.iter().map(follow).collect()
    });
    for (read, answer) in reads.iter().zip(answers) {
        assert_same(&only(records(read.answer(answer))).1, batch);
    }
}

fn produce_each<'a>(topic: &Topic, partitions: Range<i32>, batch: impl Fn(i32) -> &'a Bytes) -> ProduceRequest {
    let mut request = produce_request(topic, 0, Bytes::new());
    let listed = &mut request.topic_data[0].partition_data;
    *listed = partitions.map(|at| listed[0].clone().with_index(at).with_records(Some(batch(at).clone()))).collect();
    request
}

fn fetch_each(topic: &Topic, partitions: Range<i32>, offset: i64) -> FetchRequest {
    let mut request = fetch_request(topic, 0, offset);
    let listed = &mut request.topics[0].partitions;
    *listed = partitions.map(|at| listed[0].clone().with_partition(at)).collect();
    request
}

fn offsets(answer: ProduceResponse) -> impl Iterator<Item = i64> {
    let partitions = answer.responses.into_iter().flat_map(|topic| topic.partition_responses);
    partitions.inspect(|partition| assert_ok(partition.error_code)).map(|partition| partition.base_offset)
}

/// Those partitions that have any.
fn records(answer: FetchResponse) -> impl Iterator<Item = (i32, Bytes)> {
    assert_ok(answer.error_code);
    let partitions = answer.responses.into_iter().flat_map(|topic| topic.partitions);
    let partitions = partitions.inspect(|partition| assert_ok(partition.error_code));
    partitions.filter_map(|data| Some((data.partition_index, data.records.filter(|records| !records.is_empty())?)))
}
