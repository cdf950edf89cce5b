//! Seeded runs in which clients come, go and crash, answers are lost, topics change, the disk fails and the broker
//! restarts. At every step no partition has two owners and no commit is lost, and left alone the group settles.

mod client;

use std::collections::HashMap;
use std::thread;

use fastrand::Rng;
use itertools::Itertools;

use super::fixture::*;
use crate::group::consumer::{Holding, Partition, Partitions, Profile};
use crate::record::Producer;
use client::{Client, Kind};

const SEEDS: u64 = 40;
const STORMS: usize = 3;
const STEPS_PER_STORM: usize = 250;
const MAX_CLIENTS: usize = 6;
const SECONDS_TO_SETTLE: usize = 300;

#[test]
fn classic_groups_hold_their_invariants() {
    (0..SEEDS).for_each(|seed| World::new(seed, &[Kind::Eager, Kind::Cooperative]).run());
}

#[test]
fn consumer_groups_hold_their_invariants() {
    (0..SEEDS).for_each(|seed| World::new(seed, &[Kind::Consumer]).run());
}

#[test]
fn mixed_groups_hold_their_invariants() {
    (0..SEEDS).for_each(|seed| World::new(seed, &[Kind::Eager, Kind::Cooperative, Kind::Consumer]).run());
}

struct World {
    seed: u64,
    random: Rng,
    kinds: &'static [Kind],
    f: Fixture,
    clients: Vec<Client>,
    /// Numbers clients, topics and commits.
    serial: i64,
    /// The version of the topics that the last classic leader assigned.
    assigned_version: u64,
    committed: Option<i64>,
}

impl Drop for World {
    fn drop(&mut self) {
        if thread::panicking() {
            eprintln!("seed {}, {:?}\n{:#?}\n{:?}", self.seed, self.f.state(), self.clients, self.f.group.owners());
        }
    }
}

impl World {
    fn new(seed: u64, kinds: &'static [Kind]) -> Self {
        let (random, f) = (Rng::with_seed(seed), Fixture::new(5));
        Self { seed, random, kinds, f, clients: Vec::new(), serial: 0, assigned_version: 0, committed: None }
    }

    fn run(&mut self) {
        for _ in 0..STORMS {
            for _ in 0..STEPS_PER_STORM {
                self.f.broker.is_failing = self.random.u8(..20) == 0;
                self.serial += 1;
                self.step();
                self.check();
            }
            self.f.broker.is_failing = false;
            self.settle();
        }
    }

    fn step(&mut self) {
        let someone = self.random.choice(0..self.clients.len());
        match (self.random.u8(..100), someone) {
            (0..5, _) | (_, None) if self.clients.len() < MAX_CLIENTS => {
                let instance_id = self.random.bool().then(|| format!("instance-{}", self.serial));
                let topics = self.some_topics();
                self.start(instance_id, topics);
            }
            (5..10, Some(at)) => {
                let client = self.clients.remove(at);
                if self.random.bool() {
                    client.close(&mut self.f);
                }
                if client.instance_id.is_some() && self.random.bool() {
                    self.start(client.instance_id, client.topics);
                }
            }
            (10..12, Some(at)) => {
                let topics = self.some_topics();
                self.clients[at].subscribe(topics);
            }
            (12..15, _) => self.change_topics(),
            (15..17, _) => self.restart(),
            (17..25, _) => self.f.pass(SECOND * self.random.u32(..15)),
            (25..30, Some(at)) => {
                if self.f.commit(self.clients[at].caller(), Producer::NONE, TOPIC, self.serial).is_ok() {
                    self.committed = Some(self.serial);
                }
            }
            (roll, Some(at)) => self.clients[at].act(&mut self.f, &mut self.assigned_version, roll >= 95),
            (_, None) => unreachable!("an empty group gets a client"),
        }
    }

    fn start(&mut self, instance_id: Option<String>, topics: Vec<String>) {
        // A restarted member does not know that it owes a second round, so cooperative groups can lose
        // partitions over static members, in Kafka too.
        let kinds = self.kinds.iter().filter(|&&kind| kind != Kind::Cooperative || instance_id.is_none()).collect_vec();
        let kind = *kinds[self.random.usize(..kinds.len())];
        self.clients.push(Client::new(format!("client-{}", self.serial), kind, instance_id, topics, &mut self.random));
    }

    fn some_topics(&mut self) -> Vec<String> {
        self.f.broker.topics.keys().filter(|_| self.random.u8(..4) > 0).cloned().collect()
    }

    fn change_topics(&mut self) {
        let existing = self.random.choice(&self.f.broker.topics).map(|(name, topic)| (name.clone(), topic.partitions));
        match (self.random.u8(..3), existing) {
            (0, Some((name, _))) => self.f.delete_topic(&name),
            (1, Some((name, partitions))) => self.f.set_topic(&name, partitions + 2),
            _ => self.f.set_topic(&format!("topic-{}", self.serial), self.random.i32(1..6)),
        }
    }

    fn restart(&mut self) {
        let before = self.consumer_state();
        if self.random.bool() {
            self.f.compact();
        }
        self.f.restart();
        // A move to the classic protocol that had failed is made up for at the start.
        if self.f.state().0 == "consumer" || before.iter().any(|(_, profile, ..)| profile.classic.is_none()) {
            assert_eq!(self.consumer_state(), before, "the log holds what the memory did");
        }
    }

    fn consumer_state(&self) -> Vec<(String, Profile, Partitions, Holding, [i32; 2])> {
        let members = self.f.group.consumer().into_iter().flat_map(|group| {
            let epochs = [group.epoch(), group.assignment_epoch()];
            group
                .members()
                .map(move |(id, it)| (id.to_owned(), it.profile.clone(), it.target.clone(), it.holding.clone(), epochs))
        });
        members.sorted_by(|a, b| a.0.cmp(&b.0)).collect()
    }

    fn check(&mut self) {
        assert_eq!(self.f.committed(TOPIC), self.committed, "the last acknowledged commit");
        let mut owners = HashMap::new();
        for client in &mut self.clients {
            client.stop_if_fenced(&self.f);
            for partition in client.owned.iter() {
                assert_eq!(owners.insert(partition, client.name.clone()), None, "{} owns {partition:?}", client.name);
            }
        }
    }

    fn settle(&mut self) {
        for _ in 0..SECONDS_TO_SETTLE {
            for at in 0..self.clients.len() {
                self.clients[at].act(&mut self.f, &mut self.assigned_version, false);
                self.check();
            }
            if self.is_settled() {
                return;
            }
            self.f.pass(SECOND);
        }
        panic!("the group does not settle");
    }

    fn is_settled(&self) -> bool {
        let readable = |client: &Client| -> Partitions {
            let topics = client.topics.iter().filter_map(|name| self.f.broker.topics.get(name));
            topics.flat_map(|topic| (0..topic.partitions).map(|index| Partition::new(topic.id, index))).collect()
        };
        let owned: Partitions = self.clients.iter().flat_map(|client| client.owned.iter()).collect();
        matches!(self.f.state().1, "Stable" | "Empty")
            && self.f.group.summary().members == self.clients.len()
            && self.clients.iter().all(|client| client.owned.without(&readable(client)).is_empty())
            && self.clients.iter().all(|client| readable(client).without(&owned).is_empty())
    }
}
