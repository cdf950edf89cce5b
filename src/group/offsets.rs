//! A group's committed offsets, and those that wait for a transaction to end.

use std::collections::{BTreeMap, HashMap};

use crate::record::{Outcome, Producer};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Commit {
    pub offset: i64,
    pub leader_epoch: i32,
    pub metadata: String,
    pub committed_ms: i64,
    /// Old clients choose their own retention.
    pub expires_ms: Option<i64>,
    /// Where its record is in `__consumer_offsets`. The later record wins, however late a transaction ends.
    pub log_offset: i64,
}

type ByTopic = BTreeMap<String, BTreeMap<i32, Commit>>;

#[derive(Default)]
pub struct Offsets {
    committed: ByTopic,
    /// By producer id.
    pending: HashMap<i64, ByTopic>,
}

impl Offsets {
    pub fn get(&self, topic: &str, partition: i32) -> Option<&Commit> {
        self.committed.get(topic)?.get(&partition)
    }

    pub fn by_topic(&self) -> &ByTopic {
        &self.committed
    }

    /// An open transaction may yet change this offset.
    pub fn is_pending(&self, topic: &str, partition: i32) -> bool {
        self.pending.values().any(|topics| topics.get(topic).is_some_and(|commits| commits.contains_key(&partition)))
    }

    pub fn is_empty(&self) -> bool {
        self.committed.is_empty() && self.pending.is_empty()
    }

    /// The partitions of all commits, pending ones too.
    pub(super) fn keys(&self) -> impl Iterator<Item = (&str, i32)> {
        let topics = self.committed.iter().chain(self.pending.values().flatten());
        topics.flat_map(|(topic, commits)| commits.keys().map(move |&partition| (topic.as_str(), partition)))
    }

    pub(super) fn insert(&mut self, producer: Producer, topic: &str, partition: i32, commit: Commit) {
        let topics =
            if producer.is_some() { self.pending.entry(producer.id).or_default() } else { &mut self.committed };
        match topics.get_mut(topic) {
            Some(commits) => drop(commits.insert(partition, commit)),
            None => drop(topics.insert(topic.to_owned(), BTreeMap::from([(partition, commit)]))),
        }
    }

    pub(super) fn remove(&mut self, topic: &str, partition: i32) {
        for topics in self.pending.values_mut().chain([&mut self.committed]) {
            if topics.get_mut(topic).is_some_and(|commits| commits.remove(&partition).is_some() && commits.is_empty()) {
                topics.remove(topic);
            }
        }
    }

    pub(super) fn end_transaction(&mut self, producer_id: i64, outcome: Outcome) {
        let pending = self.pending.remove(&producer_id).filter(|_| outcome == Outcome::Commit);
        for (topic, commits) in pending.into_iter().flatten() {
            for (partition, commit) in commits {
                if self.get(&topic, partition).is_none_or(|current| current.log_offset < commit.log_offset) {
                    self.insert(Producer::NONE, &topic, partition, commit);
                }
            }
        }
    }
}
