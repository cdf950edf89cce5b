//! What was acknowledged is still there after a restart, however the broker ended.

use std::fs;
use std::path::PathBuf;

use proto_tests::clients::{self, Sender};
use proto_tests::wire::{ASSIGNMENT, Isolation, LATEST, Member, ResponseError, SESSION_TIMEOUT, Topic, only};
use proto_tests::{Batch, Broker, batch, wait};
use rdkafka::Message;

/// Runs each scenario once with a crash and once with a clean stop. It is given the way to restart its broker.
macro_rules! across_restarts {
    ($($scenario:ident),* $(,)?) => {
        mod after_a_crash {
            $(#[test] fn $scenario() { super::$scenario(|broker| { broker.kill(); broker.restart() }) })*
        }
        mod after_a_clean_stop {
            $(#[test] fn $scenario() { super::$scenario(|broker| { broker.stop(); broker.restart() }) })*
        }
    };
}

across_restarts!(
    topics_keep_their_ids_and_settings,
    a_deleted_topic_stays_deleted,
    records_keep_their_offsets_and_times,
    commits_remain,
    a_group_keeps_its_members,
    a_retried_batch_is_still_recognised,
    a_transaction_stays_open_until_its_producer_ends_it,
    a_real_producer_carries_on_without_loss_or_repeats,
    an_ephemeral_broker_keeps_nothing,
);

type Restart = fn(&mut Broker);

fn topics_keep_their_ids_and_settings(restart: Restart) {
    let mut broker = Broker::start();
    let topic = broker.connect().create_topic_with("orders", 3, &[("max.message.bytes", "500")]).unwrap();
    restart(&mut broker);
    let mut kafka = broker.connect();
    assert_eq!(kafka.produce(&topic, 0, Batch::filled(1, 500)), Err(ResponseError::MessageTooLarge));
    assert_eq!(kafka.topic("orders"), Ok(topic));
}

fn a_deleted_topic_stays_deleted(restart: Restart) {
    let mut broker = Broker::start();
    let mut kafka = broker.connect();
    for name in ["gone", "reborn"] {
        let topic = kafka.create_topic(name, 1);
        kafka.produce(&topic, 0, Batch::of(["old"])).unwrap();
        kafka.delete_topic(name).unwrap();
    }
    let reborn = kafka.create_topic("reborn", 1);
    kafka.produce(&reborn, 0, Batch::of(["new"])).unwrap();

    restart(&mut broker);
    let mut kafka = broker.connect();
    assert_eq!(kafka.topic("gone"), Err(ResponseError::UnknownTopicOrPartition));
    assert_eq!(kafka.values(&reborn, 0), ["new"]);
}

fn records_keep_their_offsets_and_times(restart: Restart) {
    let mut broker = Broker::start();
    let topic = broker.connect().create_topic("orders", 2);
    let start = batch::now_ms();
    // Twice, so that the second recovery starts from what the first one left.
    for (offset, values) in [(0, ["a", "b"]), (2, ["c", "d"])] {
        assert_eq!(broker.connect().produce(&topic, 1, Batch::of(values).timestamps_from(start + offset)), Ok(offset));
        restart(&mut broker);
    }
    let mut kafka = broker.connect();
    assert_eq!(kafka.values(&topic, 1), ["a", "b", "c", "d"]);
    assert_eq!([start + 1, start + 3, LATEST].map(|time| kafka.offset_at(&topic, 1, time)), [1, 3, 4]);
    assert_eq!(kafka.offset_at(&topic, 0, LATEST), 0);
}

fn commits_remain(restart: Restart) {
    let mut broker = Broker::start();
    let mut kafka = broker.connect();
    let topic = kafka.create_topic("orders", 2);
    for offset in [7, 42, 9] {
        kafka.commit(&Member::new("billing"), &topic, 1, offset).unwrap();
    }
    restart(&mut broker);
    assert_eq!([0, 1].map(|partition| broker.connect().committed("billing", &topic, partition)), [None, Some(9)]);
}

fn a_group_keeps_its_members(restart: Restart) {
    let mut broker = Broker::start();
    let [returning, absent] = ["billing", "audit"].map(|group| broker.connect().form_group(Member::new(group)));
    restart(&mut broker);
    let mut kafka = broker.connect();
    assert_eq!(kafka.heartbeat(&returning), Ok(()));
    assert_eq!(kafka.sync(&returning, &[]), Ok(ASSIGNMENT));

    assert_eq!(only(kafka.describe_group("audit").members).member_id.as_str(), absent.id);
    broker.http().advance_clock(SESSION_TIMEOUT);
    wait::until("the recovered session to expire", || kafka.describe_group("audit").members.is_empty());
}

fn a_retried_batch_is_still_recognised(restart: Restart) {
    let mut broker = Broker::start();
    let mut kafka = broker.connect();
    let topic = kafka.create_topic("orders", 1);
    let producer = kafka.init_idempotence();
    let batch = |sequence: i32| Batch::of([sequence.to_string()]).idempotent(producer, sequence);
    for sequence in 0..2 {
        kafka.produce(&topic, 0, batch(sequence)).unwrap();
    }

    restart(&mut broker);
    let mut kafka = broker.connect();
    let results = [0, 1, 3, 2].map(|sequence| kafka.produce(&topic, 0, batch(sequence)));
    assert_eq!(results, [Ok(0), Ok(1), Err(ResponseError::OutOfOrderSequenceNumber), Ok(2)]);
    assert_eq!(kafka.values(&topic, 0), ["0", "1", "2"]);
    assert_ne!(kafka.init_idempotence().id, producer.id, "a producer id is never given out twice");
}

fn a_transaction_stays_open_until_its_producer_ends_it(restart: Restart) {
    let mut broker = Broker::start();
    let mut kafka = broker.connect();
    let topic = kafka.create_topic("orders", 1);
    let [mut aborted, mut open] = ["refund", "checkout"].map(|id| kafka.init_transactions(id));
    kafka.produce_in(&aborted, &topic, 0, 0, Batch::of(["aborted"])).unwrap();
    kafka.abort_transaction(&mut aborted).unwrap();
    wait::until("the abort marker", || kafka.offset_at(&topic, 0, LATEST) == 2);
    kafka.produce_in(&open, &topic, 0, 0, Batch::of(["open"])).unwrap();
    kafka.commit_in(&open, "billing", &topic, 0, 42).unwrap();

    restart(&mut broker);
    let mut kafka = broker.connect();
    assert_eq!(kafka.fetch_with(&topic, 0, 0, Isolation::ReadCommitted).unwrap().last_stable_offset, 2);
    assert_eq!(kafka.committed("billing", &topic, 0), None);

    kafka.commit_transaction(&mut open).unwrap();
    wait::until("the offset to take effect", || kafka.committed("billing", &topic, 0) == Some(42));
    let reader = clients::reader(broker.kafka_address(), "orders", 1, &[("isolation.level", "read_committed")]);
    assert_eq!(only(clients::receive(&reader, 1)).payload(), Some(&b"open"[..]));
}

fn a_real_producer_carries_on_without_loss_or_repeats(restart: Restart) {
    let mut broker = Broker::start();
    let topic = broker.connect().create_topic("orders", 1);
    let settings = [("enable.idempotence", "true"), ("linger.ms", "0"), ("batch.num.messages", "5")];
    let sender = Sender::new(broker.kafka_address(), &settings);
    let sent: Vec<String> = (0..3000).map(|number| number.to_string()).collect();
    for (round, values) in sent.chunks(1000).enumerate() {
        values.iter().for_each(|value| sender.send("orders", None, value.as_bytes()));
        let mut kafka = broker.connect();
        wait::until("the round to be under way", || kafka.offset_at(&topic, 0, LATEST) > 1000 * round as i64);
        restart(&mut broker);
    }
    sender.flush();

    assert_eq!(broker.connect().offset_at(&topic, 0, LATEST), sent.len() as i64);
    let received = clients::receive(&clients::reader(broker.kafka_address(), "orders", 1, &[]), sent.len());
    assert!(received.iter().map(Message::payload).eq(sent.iter().map(|value| Some(value.as_bytes()))));
}

fn an_ephemeral_broker_keeps_nothing(restart: Restart) {
    let mut broker = Broker::with(&["--ephemeral"]);
    let topic = broker.connect().create_topic("orders", 1);
    assert_eq!(broker.connect().produce(&topic, 0, Batch::of(["a"])), Ok(0));
    restart(&mut broker);
    assert_eq!(broker.connect().topic("orders"), Err(ResponseError::UnknownTopicOrPartition));
    assert!(!broker.data_dir().exists());
}

/// The one segment of a topic's first partition.
fn segment(broker: &Broker, topic: &Topic) -> PathBuf {
    let partition = broker.data_dir().join(format!("namespaces/default/logs/{}-0", topic.id));
    let files = fs::read_dir(partition).unwrap().map(|entry| entry.unwrap().path());
    only(files.filter(|path| path.extension().is_some_and(|extension| extension == "log")))
}

/// Leaves `tail` after the last acknowledged batch, as a write that a crash cut off would.
fn assert_tail_is_cut(tail: &[u8]) {
    let mut broker = Broker::start();
    let topic = broker.connect().create_topic("orders", 1);
    broker.connect().produce(&topic, 0, Batch::of(["a", "b"])).unwrap();
    broker.kill();
    let segment = segment(&broker, &topic);
    fs::write(&segment, [&fs::read(&segment).unwrap(), tail].concat()).unwrap();

    broker.restart();
    assert_eq!(broker.connect().produce(&topic, 0, Batch::of(["c"])), Ok(2));
    // A tail that had only been skipped would now hide the new batch.
    broker.kill();
    broker.restart();
    assert_eq!(broker.connect().values(&topic, 0), ["a", "b", "c"]);
}

#[test]
fn a_torn_tail_is_cut_off() {
    let next = Batch::filled(3, 100).edit(|record| record.offset += 2);
    let whole = next.encode();
    assert_tail_is_cut(&whole[..5]);
    assert_tail_is_cut(&whole[..whole.len() - 1]);
    assert_tail_is_cut(&next.broken(batch::Flaw::WrongChecksum));
    assert_tail_is_cut(&[0; 4096]);
}
