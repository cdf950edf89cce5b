//! The edges of Fetch and ListOffsets, several of which other look-alikes have got wrong.

use std::time::Duration;

use kafka_protocol::messages::fetch_request::{FetchPartition, ForgottenTopic};
use kafka_protocol::messages::{ApiKey, FetchRequest, FetchResponse};
use proto_tests::wire::{Connection, ResponseError, Topic, fetch_request, fetched, outcome};
use proto_tests::{Batch, Broker, batch};

fn fetch_of(topic: &Topic, offsets: impl IntoIterator<Item = (i32, i64)>) -> FetchRequest {
    let mut request = fetch_request(topic, 0, 0);
    let partition = |(index, offset)| {
        FetchPartition::default().with_partition(index).with_fetch_offset(offset).with_partition_max_bytes(1 << 20)
    };
    request.topics[0].partitions = offsets.into_iter().map(partition).collect();
    request
}

/// Each partition in the answer, with the size of its records.
fn sizes(response: &FetchResponse) -> Vec<(i32, usize)> {
    let partitions = response.responses.iter().flat_map(|topic| &topic.partitions);
    partitions.map(|partition| (partition.partition_index, partition.records.as_ref().unwrap().len())).collect()
}

fn topic_with(kafka: &mut Connection, partitions: i32, batch: &Batch) -> Topic {
    let topic = kafka.create_topic("t", partitions);
    for partition in 0..partitions {
        kafka.produce(&topic, partition, batch.clone()).unwrap();
    }
    topic
}

#[test]
fn a_fetch_in_the_middle_of_a_batch_returns_that_batch() {
    let broker = Broker::start();
    let mut kafka = broker.connect();
    let topic = topic_with(&mut kafka, 1, &Batch::of(["a", "b"]));
    kafka.produce(&topic, 0, Batch::of(["c", "d", "e"])).unwrap();
    assert_eq!(batch::values(&kafka.fetch(&topic, 0, 3).unwrap().records), ["c", "d", "e"]);
}

#[test]
fn a_fetch_over_many_partitions_keeps_to_its_total_but_for_the_first_batch() {
    let broker = Broker::start();
    let mut kafka = broker.connect();
    let batch = Batch::filled(1, 1000);
    let (topic, size) = (topic_with(&mut kafka, 64, &batch), batch.encode().len());
    for (max_bytes, batches) in [(10, 1), (5 * size + 100, 5), (64 * size, 64)] {
        let response = kafka.call(&fetch_of(&topic, (0..64).map(|index| (index, 0))).with_max_bytes(max_bytes as i32));
        assert_eq!(
            sizes(&response),
            Vec::from_iter((0..64).map(|index| (index, if index < batches { size } else { 0 })))
        );
    }
}

#[test]
fn large_and_small_partitions_share_an_answer_at_every_version() {
    let broker = Broker::start();
    let mut kafka = broker.connect();
    // More large ones than are sent straight from their files.
    let value = |partition: i32| partition.to_string().repeat(if partition % 7 == 3 { 1 } else { 40_000 });
    let topics = ["one", "two"].map(|name| kafka.create_topic(name, 45));
    for (topic, partition) in topics.iter().flat_map(|topic| (0..45).map(move |partition| (topic, partition))) {
        kafka.produce(topic, partition, Batch::of([value(partition)])).unwrap();
    }
    let both = topics.iter().flat_map(|topic| fetch_of(topic, (0..45).map(|index| (index, 0))).topics);
    let request = FetchRequest::default().with_topics(both.collect());
    for version in kafka.advertised()[&(ApiKey::Fetch as i16)].clone() {
        let partitions = kafka.call_at(version, &request).responses.into_iter().flat_map(|topic| topic.partitions);
        let values = partitions.flat_map(|partition| batch::values(&partition.records));
        assert!(values.eq((0..45).chain(0..45).map(value)), "v{version}");
    }
}

#[test]
fn a_fetch_waits_until_its_minimum_has_arrived() {
    let broker = Broker::start();
    let (mut producer, mut consumer) = (broker.connect(), broker.connect());
    let topic = topic_with(&mut producer, 1, &Batch::filled(1, 600));
    let waiting = consumer.send(&fetch_request(&topic, 0, 0).with_min_bytes(1000).with_max_wait_ms(600_000));
    assert!(consumer.is_silent());
    producer.produce(&topic, 0, Batch::filled(1, 600)).unwrap();
    assert_eq!(batch::values(&fetched(consumer.receive(waiting)).unwrap().records).len(), 2);
}

#[test]
fn deleting_a_topic_releases_those_who_wait_on_it() {
    let broker = Broker::start();
    let (mut admin, mut consumer) = (broker.connect(), broker.connect());
    let topic = admin.create_topic("t", 1);
    let waiting = consumer.send_at(12, &fetch_request(&topic, 0, 0).with_max_wait_ms(600_000));
    assert!(consumer.is_silent());
    admin.delete_topic("t").unwrap();
    assert_eq!(fetched(consumer.receive(waiting)).unwrap_err(), ResponseError::UnknownTopicOrPartition);
}

#[test]
fn the_last_record_is_found_by_its_exact_timestamp() {
    let broker = Broker::start();
    let mut kafka = broker.connect();
    let topic = topic_with(&mut kafka, 1, &Batch::of(["a", "b", "c"]).timestamps_from(1000));
    assert_eq!([1002, 1003].map(|timestamp| kafka.offset_at(&topic, 0, timestamp)), [2, -1]);
}

#[test]
fn a_session_tells_only_of_what_has_changed() {
    let broker = Broker::start();
    let mut kafka = broker.connect();
    let topic = kafka.create_topic("t", 3);
    let opened = kafka.call(&fetch_of(&topic, [(0, 0), (1, 0), (2, 0)]).with_session_epoch(0));
    assert_eq!(sizes(&opened), [(0, 0), (1, 0), (2, 0)]);
    let next = |epoch, changed: &[(i32, i64)]| {
        fetch_of(&topic, changed.iter().copied()).with_session_id(opened.session_id).with_session_epoch(epoch)
    };
    assert_eq!(sizes(&kafka.call(&next(1, &[]))), []);

    let batch = Batch::of(["a"]);
    for partition in [1, 2] {
        kafka.produce(&topic, partition, batch.clone()).unwrap();
    }
    let forgotten = ForgottenTopic::default().with_topic_id(topic.id).with_partitions(vec![2]);
    let response = kafka.call(&next(2, &[]).with_forgotten_topics_data(vec![forgotten]));
    assert_eq!(sizes(&response), [(1, batch.encode().len())]);
    assert_eq!(sizes(&kafka.call(&next(3, &[(1, 1)]))), []);

    assert_eq!(outcome(kafka.call(&next(3, &[])).error_code), Err(ResponseError::InvalidFetchSessionEpoch));
    assert_eq!(kafka.call(&next(-1, &[])).session_id, 0);
    assert_eq!(outcome(kafka.call(&next(4, &[])).error_code), Err(ResponseError::FetchSessionIdNotFound));
}

#[test]
fn the_partitions_of_a_session_take_turns_when_answers_are_full() {
    let broker = Broker::start();
    let mut kafka = broker.connect();
    let topic = topic_with(&mut kafka, 3, &Batch::of(["a"]));
    let mut request = fetch_of(&topic, [(0, 0), (1, 0), (2, 0)]).with_max_bytes(1);
    let served = [0, 1, 2, 3].map(|epoch| {
        request.session_epoch = epoch;
        let response = kafka.call(&request);
        (request.session_id, request.topics) = (response.session_id, Vec::new());
        sizes(&response).into_iter().find(|(_, size)| *size > 0).unwrap().0
    });
    assert_eq!(served, [0, 1, 2, 0]);
}

#[test]
fn a_zstd_topic_is_not_served_to_a_client_too_old_to_read_it() {
    let broker = Broker::start();
    let mut kafka = broker.connect();
    let topic = kafka.create_topic_with("t", 1, &[("compression.type", "zstd")]).unwrap();
    let errors = [9, 10].map(|version| fetched(kafka.call_at(version, &fetch_request(&topic, 0, 0))).err());
    assert_eq!(errors, [Some(ResponseError::UnsupportedCompressionType), None]);
}

/// A session on 100 empty partitions that has been told so, and its request for a later epoch.
fn wide_session(kafka: &mut Connection, topic: &Topic) -> impl Fn(i32, &[(i32, i64)]) -> FetchRequest + use<> {
    let opened = kafka.call(&fetch_of(topic, (0..100).map(|index| (index, 0))).with_session_epoch(0));
    assert_eq!(sizes(&opened).len(), 100);
    let topic = topic.clone();
    move |epoch, changed| {
        let request = fetch_of(&topic, changed.iter().copied()).with_min_bytes(1).with_max_wait_ms(600_000);
        request.with_session_id(opened.session_id).with_session_epoch(epoch)
    }
}

#[test]
fn a_wide_session_gets_every_record_whether_it_comes_before_a_fetch_or_during_it() {
    let broker = Broker::start();
    broker.http().pause_clock();
    let (mut producer, mut consumer) = (broker.connect(), broker.connect());
    let (topic, batch) = (producer.create_topic("t", 100), Batch::of(["a"]));
    let (next, mut ends, mut moved) = (wide_session(&mut consumer, &topic), [0; 100], Vec::new());
    for epoch in 1..=60 {
        let partition = epoch * epoch % 100;
        let waiting = (epoch % 2 == 0).then(|| consumer.send(&next(epoch, &moved)));
        assert!(waiting.is_none() || consumer.is_silent());
        producer.produce(&topic, partition, batch.clone()).unwrap();
        let waiting = waiting.unwrap_or_else(|| consumer.send(&next(epoch, &moved)));
        assert_eq!(sizes(&consumer.receive(waiting)), [(partition, batch.encode().len())]);
        ends[partition as usize] += 1;
        moved = vec![(partition, ends[partition as usize])];
    }
    // A consumer that seeks back is served from a partition that has not changed.
    moved.push((1, 0));
    assert_eq!(sizes(&consumer.call(&next(61, &moved))), [(1, ends[1] as usize * batch.encode().len())]);
}

#[test]
fn a_wide_session_waits_no_longer_for_being_woken_and_hears_of_a_deletion() {
    let broker = Broker::start();
    broker.http().pause_clock();
    let (mut admin, mut consumer) = (broker.connect(), broker.connect());
    let topic = admin.create_topic("t", 100);
    let next = wide_session(&mut consumer, &topic);
    let waiting = consumer.send(&next(1, &[]).with_min_bytes(1 << 20));
    assert!(consumer.is_silent());
    broker.http().advance_clock(Duration::from_secs(400));
    admin.produce(&topic, 7, Batch::of(["a"])).unwrap();
    assert!(consumer.is_silent());
    broker.http().advance_clock(Duration::from_secs(200));
    assert_eq!(sizes(&consumer.receive(waiting)).len(), 1);

    let waiting = consumer.send(&next(2, &[(7, 1)]));
    assert!(consumer.is_silent());
    admin.delete_topic("t").unwrap();
    let partitions = consumer.receive(waiting).responses.remove(0).partitions;
    assert_eq!(partitions.iter().filter(|partition| partition.error_code != 0).count(), 100);
}

#[test]
fn an_unknown_partition_ends_a_fetch_at_once_only_if_there_is_no_other() {
    let broker = Broker::start();
    let (mut producer, mut consumer) = (broker.connect(), broker.connect());
    let topic = producer.create_topic("t", 1);
    let fetch = |offsets: &[(i32, i64)]| fetch_of(&topic, offsets.to_vec()).with_min_bytes(1).with_max_wait_ms(600_000);
    assert_eq!(fetched(consumer.call(&fetch(&[(1, 0)]))).unwrap_err(), ResponseError::UnknownTopicOrPartition);

    let waiting = consumer.send(&fetch(&[(0, 0), (1, 0)]));
    assert!(consumer.is_silent());
    producer.produce(&topic, 0, Batch::of(["a"])).unwrap();
    let partitions = consumer.receive(waiting).responses.remove(0).partitions;
    assert_eq!(batch::values(&partitions[0].records), ["a"]);
    assert_eq!(outcome(partitions[1].error_code), Err(ResponseError::UnknownTopicOrPartition));
}

#[test]
fn a_wide_session_hears_of_a_reset_also_where_a_read_past_the_end_would_wait() {
    let broker = Broker::with(&["--tier", "standard", "--topic", "t:32"]);
    broker.http().pause_clock();
    let (mut producer, mut consumer) = (broker.connect(), broker.connect());
    let topic = producer.topic("t").unwrap();
    producer.produce(&topic, 0, Batch::of(["a"])).unwrap();
    let ends = (0..32).map(|index| (index, i64::from(index == 0)));
    let session = consumer.call(&fetch_of(&topic, ends).with_session_epoch(0)).session_id;
    let request = fetch_of(&topic, []).with_session_id(session).with_session_epoch(1);
    let waiting = consumer.send(&request.with_min_bytes(1).with_max_wait_ms(600_000));
    assert!(consumer.is_silent());
    assert_eq!(broker.http().post("/api/v1/reset", &serde_json::json!({})).status / 100, 2);
    let first = consumer.receive(waiting).responses.remove(0).partitions.remove(0);
    assert_eq!((first.partition_index, outcome(first.error_code)), (0, Err(ResponseError::OffsetOutOfRange)));
}
