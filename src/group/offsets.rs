//! A group's committed offsets, and those that wait for a transaction to end.

use std::collections::{BTreeMap, HashMap};

use super::{Commits, records};
use crate::record::{Change, NotStored, Outcome, Producer};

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

type ByTopic = BTreeMap<String, Commits>;

#[derive(Default)]
pub struct Offsets {
    committed: ByTopic,
    /// By producer id.
    pending: HashMap<i64, ByTopic>,
}

impl Offsets {
    pub fn get(&self, topic: &str, partition: i32) -> Option<Commit> {
        self.committed.get(topic)?.get(partition)
    }

    pub fn by_topic(&self) -> &ByTopic {
        &self.committed
    }

    /// An open transaction may yet change this offset.
    pub fn is_pending(&self, topic: &str, partition: i32) -> bool {
        self.pending.values().any(|topics| topics.get(topic).is_some_and(|commits| commits.get(partition).is_some()))
    }

    pub fn is_empty(&self) -> bool {
        self.committed.is_empty() && self.pending.is_empty()
    }

    /// The topics of all commits, pending ones too.
    pub fn topics(&self) -> impl Iterator<Item = &str> {
        self.committed.keys().chain(self.pending.values().flat_map(ByTopic::keys)).map(String::as_str)
    }

    /// The commits that are not pending, as the records of a snapshot.
    pub fn blocks(&self, group_id: &str) -> Result<Vec<Change>, NotStored> {
        let blocks =
            self.committed.iter().flat_map(|(topic, commits)| commits.write_blocks().map(move |block| (topic, block)));
        blocks.map(|(topic, block)| records::block(group_id, topic, block?)).collect()
    }

    pub(super) fn add_block(&mut self, topic: String, block: Commits) {
        self.committed.entry(topic).or_default().append(block);
    }

    /// The partitions of all commits, pending ones too.
    pub(super) fn keys(&self) -> impl Iterator<Item = (&str, i32)> {
        let topics = self.committed.iter().chain(self.pending.values().flatten());
        topics.flat_map(|(topic, commits)| commits.offsets().map(move |(partition, _)| (topic.as_str(), partition)))
    }

    pub(super) fn insert(&mut self, producer: Producer, topic: &str, partition: i32, commit: Commit) {
        let topics =
            if producer.is_some() { self.pending.entry(producer.id).or_default() } else { &mut self.committed };
        match topics.get_mut(topic) {
            Some(commits) => commits.insert(partition, commit),
            None => topics.entry(topic.to_owned()).or_default().insert(partition, commit),
        }
    }

    pub(super) fn remove(&mut self, topic: &str, partition: i32) {
        for topics in self.pending.values_mut().chain([&mut self.committed]) {
            let Some(commits) = topics.get_mut(topic) else { continue };
            commits.remove(partition);
            if commits.is_empty() {
                topics.remove(topic);
            }
        }
    }

    pub(super) fn end_transaction(&mut self, producer_id: i64, outcome: Outcome) {
        let pending = self.pending.remove(&producer_id).filter(|_| outcome == Outcome::Commit);
        for (topic, commits) in pending.into_iter().flatten() {
            for (partition, commit) in commits.iter() {
                if self.get(&topic, partition).is_none_or(|current| current.log_offset < commit.log_offset) {
                    self.insert(Producer::NONE, &topic, partition, commit);
                }
            }
        }
    }
}
