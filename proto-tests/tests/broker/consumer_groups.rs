//! Real consumers share keyed records while members come and go.

use std::collections::BTreeMap;
use std::time::Duration;

use proto_tests::Broker;
use proto_tests::clients::{Sender, Settings};
use proto_tests::group::{Event, Group};
use proto_tests::wait::until;
use proto_tests::wire::{Connection, LATEST, Member, Topic};

const TOPIC: &str = "orders";
const GROUP: &str = "billing";
const KEYS: usize = 40;
const RECORDS_PER_KEY_AND_ROUND: usize = 10;

/// One member has a far shorter session than the rest, so that moving the clock expires it alone.
const SHORT_SESSION: Settings = &[("session.timeout.ms", "120000")];
const PAST_THE_SHORT_SESSION: Duration = Duration::from_secs(121);

/// Each key's records are numbered from 0, and are sent in rounds.
struct Scene {
    group: Group,
    sender: Sender,
    kafka: Connection,
    topic: Topic,
    sent_per_key: usize,
    events_checked: usize,
    broker: Broker,
}

impl Scene {
    fn new(assignor: &str, partitions: i32) -> Self {
        let broker = Broker::start();
        let mut kafka = broker.connect();
        let topic = kafka.create_topic(TOPIC, partitions);
        // Without a commit, librdkafka looks up where to start. If the partition is revoked before that answer comes,
        // it goes on to read the partition all the same (seen in 2.16).
        for partition in 0..partitions {
            kafka.commit(&Member::new(GROUP), &topic, partition, 0).unwrap();
        }
        let settings = [
            ("group.id", GROUP),
            ("partition.assignment.strategy", assignor),
            ("session.timeout.ms", "900000"),
            ("max.poll.interval.ms", "900000"),
            ("heartbeat.interval.ms", "100"),
            ("auto.commit.interval.ms", "100"),
        ];
        let group = Group::new(env!("CARGO_BIN_EXE_member"), broker.kafka_address(), TOPIC, &settings);
        let sender = Sender::new(broker.kafka_address(), &[("enable.idempotence", "true")]);
        Self { group, sender, kafka, topic, sent_per_key: 0, events_checked: 0, broker }
    }

    /// Sends records before and after `change`, without waiting for them to be consumed in between.
    fn round(&mut self, change: impl FnOnce(&mut Self)) {
        let committed_per_key = self.sent_per_key;
        self.send();
        change(self);
        self.send();
        self.settle();
        self.await_commits();
        // A commit that raced the rebalance makes librdkafka ask for another.
        self.settle();
        self.assert_keys_in_order(committed_per_key);
    }

    fn send(&mut self) {
        for number in self.sent_per_key..self.sent_per_key + RECORDS_PER_KEY_AND_ROUND {
            for key in 0..KEYS {
                self.sender.send(TOPIC, Some(&format!("key-{key}")), number.to_string().as_bytes());
            }
        }
        self.sent_per_key += RECORDS_PER_KEY_AND_ROUND;
        self.sender.flush();
    }

    fn settle(&mut self) {
        until("the broker to have every member in a stable group", || {
            let group = self.kafka.describe_group(GROUP);
            group.group_state.as_str() == "Stable" && group.members.len() == self.group.size()
        });
        self.group.settle(self.topic.partitions as usize);
    }

    fn await_commits(&mut self) {
        for partition in 0..self.topic.partitions {
            let end = self.kafka.offset_at(&self.topic, partition, LATEST);
            until("everything to be committed", || self.kafka.committed(GROUP, &self.topic, partition) == Some(end));
        }
    }

    /// A new owner may repeat what its predecessor had not committed. It may not skip, nor go back any further.
    fn assert_keys_in_order(&mut self, committed_per_key: usize) {
        let events = &self.group.history()[self.events_checked..];
        self.events_checked += events.len();
        let mut next_by_key = BTreeMap::new();
        for (member, event) in events {
            if let Event::Received { key, value, .. } = event {
                let number: usize = value.parse().unwrap();
                let next = next_by_key.entry(key).or_insert(committed_per_key);
                assert!((committed_per_key..=*next).contains(&number), "{member} got {key} #{number}, not #{next}");
                *next = number + 1;
            }
        }
        assert_eq!(Vec::from_iter(next_by_key.into_values()), [self.sent_per_key; KEYS]);
    }

    /// Plays a round, and returns who gained or lost partitions in it.
    fn ownership_changes(&mut self, action: impl FnOnce(&mut Self)) -> Vec<(String, Event)> {
        let start = self.group.history().len();
        self.round(action);
        let is_change = |(_, event): &&(String, Event)| matches!(event, Event::Assigned(_) | Event::Revoked(_));
        self.group.history()[start..].iter().filter(is_change).cloned().collect()
    }
}

fn three_consumers_share_through_every_change(assignor: &str) {
    let static_member: Settings = &[("group.instance.id", "host-1")];
    let mut scene = Scene::new(assignor, 6);
    scene.round(|scene| scene.group.join("static", static_member));
    scene.round(|scene| scene.group.join("leaver", &[]));
    scene.round(|scene| scene.group.join("crasher", SHORT_SESSION));
    scene.round(|scene| scene.group.close("leaver"));
    scene.round(|scene| scene.group.join("newcomer", &[]));

    // Once everyone has committed in the present generation, no echo of the last rebalance is left.
    scene.round(|_| {});
    let owned = scene.group.owned_by("static");
    let changes = scene.ownership_changes(|scene| {
        scene.group.crash("static");
        scene.group.join("static", static_member);
    });
    assert_eq!(changes, [("static".to_owned(), Event::Assigned(owned))], "a static restart disturbs nobody");

    scene.round(|scene| {
        scene.group.crash("crasher");
        // Twice, since a last heartbeat may still be on its way during the first.
        for _ in 0..2 {
            scene.broker.http().advance_clock(PAST_THE_SHORT_SESSION);
            scene.send();
        }
    });
}

#[test]
fn three_eager_consumers_share_through_every_change() {
    three_consumers_share_through_every_change("range");
}

#[test]
fn three_cooperative_consumers_share_through_every_change() {
    three_consumers_share_through_every_change("cooperative-sticky");
}

#[test]
fn a_surplus_member_idles_until_a_partition_is_free() {
    let names = ["first", "second", "third"];
    let mut scene = Scene::new("range", 2);
    scene.round(|scene| names.iter().for_each(|name| scene.group.join(name, &[])));
    scene.round(|_| {});
    let (idle, busy): (Vec<_>, Vec<_>) = names.into_iter().partition(|name| scene.group.owned_by(name).is_empty());
    assert_eq!((idle.len(), busy.len()), (1, 2));

    scene.round(|scene| scene.group.close(busy[0]));
    assert_eq!(scene.group.owned_by(idle[0]).len(), 1);
}
