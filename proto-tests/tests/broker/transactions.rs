//! Transactions as librdkafka uses them, and in the flow of Kafka 4.

use std::time::Duration;

use kafka_protocol::messages::{ApiKey, InitProducerIdRequest};
use proto_tests::wait::PATIENCE;
use proto_tests::wire::{
    Isolation, ResponseError, TRANSACTION_TIMEOUT_MS, Transaction, only, outcome, produce_request, produced, text,
};
use proto_tests::{Batch, Broker, clients};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::producer::{BaseRecord, DefaultProducerContext, Producer, ThreadedProducer};
use rdkafka::{Message, Offset, TopicPartitionList};

type Transactional = ThreadedProducer<DefaultProducerContext>;

fn producer(broker: &Broker) -> Transactional {
    let producer: Transactional =
        clients::config(broker.kafka_address(), &[("transactional.id", "orders")]).create().unwrap();
    producer.init_transactions(PATIENCE).unwrap();
    producer
}

fn begin_with(producer: &Transactional, value: &str) {
    producer.begin_transaction().unwrap();
    producer.send(BaseRecord::<str, str>::to("t").payload(value)).unwrap();
    producer.flush(PATIENCE).unwrap();
}

fn read(broker: &Broker, isolation: &str, count: usize) -> Vec<String> {
    let reader = clients::reader(broker.kafka_address(), "t", 1, &[("isolation.level", isolation)]);
    let messages = clients::receive(&reader, count);
    messages.iter().map(|message| String::from_utf8_lossy(message.payload().unwrap()).into_owned()).collect()
}

#[test]
fn librdkafka_commits_records_and_offsets_together_or_not_at_all() {
    let broker = Broker::with(&["--topic", "t"]);
    let (producer, mut kafka) = (producer(&broker), broker.connect());
    let topic = kafka.topic("t").unwrap();
    let consumer: BaseConsumer = clients::config(broker.kafka_address(), &[("group.id", "g")]).create().unwrap();
    for (value, offset, commits, position) in [("one", 1, true, 1), ("aborted", 2, false, 1), ("two", 3, true, 3)] {
        begin_with(&producer, value);
        let mut offsets = TopicPartitionList::new();
        offsets.add_partition_offset("t", 0, Offset::Offset(offset)).unwrap();
        producer.send_offsets_to_transaction(&offsets, &consumer.group_metadata().unwrap(), PATIENCE).unwrap();
        if commits { producer.commit_transaction(PATIENCE) } else { producer.abort_transaction(PATIENCE) }.unwrap();
        assert_eq!(kafka.committed("g", &topic, 0), Some(position));
    }
    assert_eq!(read(&broker, "read_committed", 2), ["one", "two"]);
    assert_eq!(read(&broker, "read_uncommitted", 3), ["one", "aborted", "two"]);
}

#[test]
fn a_librdkafka_zombie_is_fenced_and_its_records_are_aborted() {
    let broker = Broker::with(&["--topic", "t"]);
    let zombie = producer(&broker);
    begin_with(&zombie, "zombie");
    let successor = producer(&broker);
    begin_with(&successor, "successor");
    successor.commit_transaction(PATIENCE).unwrap();
    let Err(KafkaError::Transaction(error)) = zombie.commit_transaction(PATIENCE) else {
        panic!("the zombie committed")
    };
    assert_eq!(error.code(), RDKafkaErrorCode::Fenced);
    assert_eq!(read(&broker, "read_committed", 1), ["successor"]);
}

#[test]
fn a_repeated_commit_succeeds_in_either_flow() {
    let broker = Broker::start();
    for version in [4, 5] {
        let mut kafka = broker.connect();
        kafka.pin(ApiKey::EndTxn, version);
        let (topic, txn) = (kafka.create_topic(&format!("v{version}"), 1), kafka.init_transactions("id"));
        kafka.produce_in(&txn, &topic, 0, 0, Batch::of(["a"])).unwrap();
        let ends = [true, true, false].map(|commits| {
            if commits { kafka.commit_transaction(&mut txn.clone()) } else { kafka.abort_transaction(&mut txn.clone()) }
        });
        assert_eq!(ends, [Ok(()), Ok(()), Err(ResponseError::InvalidTxnState)]);
        assert_eq!(kafka.fetch(&topic, 0, 0).unwrap().high_watermark, 2);
    }
}

#[test]
fn only_from_produce_v12_does_a_write_add_its_own_partition() {
    let broker = Broker::start();
    let mut kafka = broker.connect();
    let (topic, mut txn) = (kafka.create_topic("t", 1), kafka.init_transactions("id"));
    let write = |txn: &Transaction, sequence| {
        produce_request(&topic, 0, Batch::of(["a"]).transactional(txn.producer, sequence))
            .with_transactional_id(Some(txn.id()))
    };
    let results = [10, 11, 12].map(|version| produced(kafka.call_at(version, &write(&txn, 0))));
    assert_eq!(results, [Err(ResponseError::InvalidTxnState), Err(ResponseError::TransactionAbortable), Ok(0)]);

    let late = write(&txn, 1);
    kafka.commit_transaction(&mut txn).unwrap();
    assert_eq!(produced(kafka.call(&late)), Err(ResponseError::InvalidProducerEpoch));
    assert_eq!(produced(kafka.call(&write(&txn, 0))), Ok(2));
}

#[test]
fn a_transaction_that_runs_out_of_time_is_aborted_even_across_a_restart() {
    let mut broker = Broker::start();
    let mut kafka = broker.connect();
    let (topic, mut txn) = (kafka.create_topic("t", 1), kafka.init_transactions("id"));
    kafka.produce_in(&txn, &topic, 0, 0, Batch::of(["a"])).unwrap();
    kafka.commit_in(&txn, "g", &topic, 0, 1).unwrap();
    broker.kill();
    broker.restart();
    broker.http().advance_clock(Duration::from_millis(TRANSACTION_TIMEOUT_MS as u64));

    let mut kafka = broker.connect();
    let read = kafka.fetch_with(&topic, 0, 0, Isolation::ReadCommitted).unwrap();
    assert_eq!((read.last_stable_offset, only(read.aborted_transactions.unwrap()).first_offset), (2, 0));
    assert_eq!(kafka.committed("g", &topic, 0), None);
    assert_eq!(kafka.commit_transaction(&mut txn), Err(ResponseError::ProducerFenced));
}

#[test]
fn a_transaction_needs_an_id_that_can_be_listed_and_a_group_with_a_name() {
    let broker = Broker::start();
    let mut kafka = broker.connect();
    let init = InitProducerIdRequest::default().with_transaction_timeout_ms(TRANSACTION_TIMEOUT_MS);
    let too_long = init.with_transactional_id(Some(text(&"a".repeat(32_768))));
    assert_eq!(outcome(kafka.call(&too_long).error_code), Err(ResponseError::InvalidRequest));

    let (topic, txn) = (kafka.create_topic("t", 1), kafka.init_transactions(&"a".repeat(32_767)));
    assert_eq!(kafka.commit_in(&txn, "", &topic, 0, 1), Err(ResponseError::InvalidGroupId));
}
