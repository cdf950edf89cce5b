//! What a run's clients have been told, and the checks of a restarted namespace against that.
//!
//! Everything is numbered in the order in which it happened. A kill may lose nothing that was accepted, and a power cut
//! nothing that was durable. After each check the history is what has survived.

use std::collections::{BTreeMap, HashMap, HashSet};

use uuid::Uuid;

use super::super::reading::consume;
use super::*;

pub const PLAIN: &str = "plain";
/// No key comes twice, so compaction only drops what was aborted.
pub const COMPACTED: &str = "compacted";
pub const KEYED: &str = "keyed";
pub const RETAINED: &str = "retained";
pub const TRANSACTIONAL: [(&str, i32); 3] = [(PLAIN, 0), (PLAIN, 1), (COMPACTED, 0)];

#[derive(Default)]
pub struct History {
    last_number: i64,
    durable_to: i64,
    pub topics: HashMap<Uuid, TopicLife>,
    /// By value. Until a sync, the disk may have kept Penstock from taking these back.
    pub refused: HashMap<String, i64>,
    /// The offset is the number. Each with whether it was accepted.
    pub commits: Vec<(i64, bool)>,
    pub transactions: Vec<Txn>,
}

pub struct TopicLife {
    name: String,
    pub widths: Vec<(i64, i32)>,
    /// With whether it was accepted, as in `starts`.
    pub deleted: Option<(i64, bool)>,
    /// Where DeleteRecords has moved the start of the first partition.
    pub starts: Vec<(i64, i64, bool)>,
    records: HashMap<i32, Vec<Sent>>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Sent {
    pub number: i64,
    pub offset: i64,
    pub key: String,
    pub value: String,
    pub is_transactional: bool,
}

pub struct Txn {
    pub group: String,
    pub values: Vec<String>,
    pub position: Option<i64>,
    pub fate: Fate,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fate {
    Aborted,
    Unknown,
    Committed(i64),
}

impl TopicLife {
    pub fn new(name: &str, number: i64) -> Self {
        Self {
            name: name.to_owned(),
            widths: vec![(number, 2)],
            deleted: None,
            starts: Vec::new(),
            records: HashMap::new(),
        }
    }
}

impl History {
    pub fn next_number(&mut self) -> i64 {
        self.last_number += 1;
        self.last_number
    }

    pub fn all_is_durable(&mut self) {
        self.durable_to = self.last_number;
        self.refused.clear();
    }

    pub fn stored(&mut self, topic: &Topic, partition: i32, sent: Sent) {
        let records = self.topics.get_mut(&topic.id).unwrap().records.entry(partition).or_default();
        assert!(records.last().is_none_or(|last| last.offset < sent.offset), "a new batch was taken for a retry");
        records.push(sent);
    }

    pub fn has(&self, name: &str, partition: i32, sent: &Sent) -> bool {
        let lives = self.topics.values().filter(|life| life.name == name);
        lives.filter_map(|life| life.records.get(&partition)).any(|records| records.contains(sent))
    }

    fn safe_to(&self, is_power_cut: bool) -> i64 {
        if is_power_cut { self.durable_to } else { self.last_number }
    }

    pub fn check_topics(&mut self, namespace: &Namespace, is_power_cut: bool) {
        let safe_to = self.safe_to(is_power_cut);
        self.topics.retain(|&id, life| {
            let Some(topic) = namespace.topic_by_id(id) else {
                assert!(life.deleted.is_some() || life.widths[0].0 > safe_to, "lost the topic {}", life.name);
                return false;
            };
            let is_gone = life.deleted.take().is_some_and(|(number, is_accepted)| is_accepted && number <= safe_to);
            assert!(!is_gone, "the topic {} is back", life.name);
            let width = topic.partition_count();
            assert!(life.widths.iter().all(|&(number, wide)| wide <= width || number > safe_to), "lost a partition");
            life.widths.retain(|&(_, wide)| wide <= width);
            life.records.retain(|&partition, _| partition < width);
            true
        });
        // Their creation was under way.
        for topic in namespace.user_topics() {
            self.topics.entry(topic.id).or_insert_with(|| TopicLife::new(topic.name(), self.last_number));
        }
    }

    pub async fn check_records(&mut self, namespace: &Namespace, is_power_cut: bool) {
        let safe_to = self.safe_to(is_power_cut);
        for (&id, life) in &mut self.topics {
            let (topic, name) = (namespace.topic_by_id(id).unwrap(), life.name.as_str());
            for partition in 0..topic.partition_count() {
                let start = topic.inspect(partition, |log| log.start_offset()).unwrap();
                let (read, end) = consume(namespace, (name, partition), start, Isolation::Uncommitted).await;
                let (end, records) = (end.unwrap(), life.records.entry(partition).or_default());
                // The start may have written markers in the place of what was lost.
                let is_lost = |sent: &&Sent| {
                    sent.offset >= end
                        || (sent.offset >= start && sent.number > safe_to && !read.contains_key(&sent.offset))
                };
                let lost = records.split_off(records.len() - records.iter().rev().take_while(is_lost).count());
                assert!(lost.iter().all(|sent| sent.number > safe_to), "{name}-{partition} has lost {:?}", lost[0]);
                for (&offset, (key, value)) in read.range(records.last().map_or(0, |last| last.offset + 1)..) {
                    let number = *self.refused.get(value).unwrap_or_else(|| panic!("{name}-{partition} has {value}"));
                    records.push(Sent {
                        number,
                        offset,
                        key: key.clone(),
                        value: value.clone(),
                        is_transactional: true,
                    });
                }

                let starts = if partition == 0 { &life.starts[..] } else { &[] };
                let furthest = starts.iter().map(|&(_, to, _)| to).max().unwrap_or(0);
                assert!(name == RETAINED || start <= furthest, "{name}-{partition} starts at {start}");
                assert!(
                    starts.iter().all(|&(number, to, is_accepted)| to <= start || number > safe_to || !is_accepted)
                );
                if partition == 0 {
                    life.starts = vec![(self.last_number, start, false)];
                }

                let by_offset: BTreeMap<_, _> = records.iter().map(|sent| (sent.offset, sent)).collect();
                for (offset, (key, value)) in &read {
                    let sent = by_offset.get(offset).map(|sent| (&sent.key, &sent.value));
                    assert_eq!(sent, Some((key, value)), "{name}-{partition} at {offset}");
                }
                let latest: HashMap<_, _> = records.iter().map(|sent| (&sent.key, sent.offset)).collect();
                for sent in by_offset.range(start..).map(|(_, sent)| sent) {
                    let may_go = (name == COMPACTED && sent.is_transactional) || latest[&sent.key] > sent.offset;
                    assert!(may_go || read.contains_key(&sent.offset), "{name}-{partition} has a hole at {sent:?}");
                }
            }
        }
    }

    pub fn check_commits(&mut self, namespace: &Namespace, is_power_cut: bool) {
        let (found, safe_to) = (position(namespace, "plain"), self.safe_to(is_power_cut));
        let least = self.commits.iter().rfind(|&&(number, is_accepted)| is_accepted && number <= safe_to);
        assert!(found >= least.map(|&(number, _)| number), "the commit went back from {least:?} to {found:?}");
        self.commits.retain(|&(number, _)| Some(number) <= found);
        assert_eq!(self.commits.last().map(|&(number, _)| number), found);
    }

    /// Every transactional id must have been given a new producer.
    pub async fn check_transactions(&mut self, namespace: &Namespace, is_power_cut: bool) {
        let (mut visible, safe_to) = (HashSet::new(), self.safe_to(is_power_cut));
        for place in TRANSACTIONAL {
            let (read, stable) = consume(namespace, place, 0, Isolation::Committed).await;
            let end = namespace.topic(place.0).unwrap().inspect(place.1, |log| log.end_offset());
            assert_eq!(stable.ok(), end, "a transaction hangs in {place:?}");
            visible.extend(read.into_values().map(|(_, value)| value));
        }
        let mut positions = HashMap::new();
        for txn in &mut self.transactions {
            let seen = txn.values.iter().filter(|value| visible.contains(*value)).count();
            assert!(seen == 0 || seen == txn.values.len(), "{seen} of a transaction's {} records", txn.values.len());
            let found = position(namespace, &txn.group);
            let is_there = match (txn.fate, txn.values.is_empty()) {
                (_, false) => seen > 0,
                (Fate::Committed(number), true) if number <= safe_to => true,
                (_, true) => txn.position.is_some() && txn.position == found,
            };
            txn.fate = match txn.fate {
                Fate::Aborted if is_there => panic!("an aborted transaction can be read"),
                Fate::Committed(number) if number <= safe_to && !is_there => panic!("lost a committed transaction"),
                Fate::Unknown if is_there => Fate::Committed(self.last_number),
                fate if is_there => fate,
                _ => Fate::Aborted,
            };
            let expected = positions.entry(txn.group.clone()).or_insert(None);
            *expected = txn.position.filter(|_| is_there).or(*expected);
        }
        for (group, expected) in positions {
            assert_eq!(position(namespace, &group), expected, "a transaction's commit and its records disagree");
        }
    }
}

fn position(namespace: &Namespace, group: &str) -> Option<i64> {
    namespace.inspect_group(group, |group| group.offsets().get(PLAIN, 0).map(|commit| commit.offset))?
}
