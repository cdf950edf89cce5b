//! What the clients have been told, and whether what the broker has agrees with it.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use super::clients::{COMPACTED, HUB, IDEMPOTENT, RETAINED};

/// A topic's name and a partition.
pub type Place = (String, i32);

#[derive(Clone, Default)]
pub struct History {
    /// In the order in which they were sent.
    pub records: Vec<Sent>,
    pub transactions: Vec<Transaction>,
    /// By group, and by the name of a topic that comes and goes. A width of 0 is no topic.
    pub commits: BTreeMap<String, Register<Option<i64>>>,
    pub widths: BTreeMap<String, Register<i32>>,
}

#[derive(Clone, Debug)]
pub struct Sent {
    pub place: Place,
    pub writer: String,
    /// Unique.
    pub value: String,
    pub key: String,
    /// If the acknowledgement told it.
    pub offset: Option<i64>,
    pub transaction: Option<usize>,
    pub fate: Fate,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fate {
    Stored,
    /// No answer came. The next check settles it for good.
    Unknown,
    Aborted,
}

#[derive(Clone)]
pub struct Transaction {
    pub records: Vec<usize>,
    /// A group and its offset.
    pub commit: (String, i64),
}

/// The last value that was acknowledged, and a later one that was not.
#[derive(Clone, Debug, Default)]
pub struct Register<T> {
    pub acknowledged: T,
    pub attempted: T,
}

#[derive(Clone, Default)]
pub struct Observed {
    pub partitions: BTreeMap<Place, Partition>,
    pub commits: BTreeMap<String, Option<i64>>,
    pub widths: BTreeMap<String, i32>,
}

#[derive(Clone, Default)]
pub struct Partition {
    pub start: i64,
    /// Offsets and values, as a `read_committed` consumer gets them.
    pub records: Vec<(i64, String)>,
}

impl<T: Copy + PartialEq> Register<T> {
    pub fn settle(&mut self, value: T) -> bool {
        let is_possible = [self.acknowledged, self.attempted].contains(&value);
        (self.acknowledged, self.attempted) = (value, value);
        is_possible
    }
}

impl History {
    pub fn end_transaction(&mut self, at: usize, fate: Fate) {
        let Transaction { records, commit: (group, offset) } = &self.transactions[at];
        records.iter().for_each(|&record| self.records[record].fate = fate);
        let commit = self.commits.entry(group.clone()).or_default();
        match fate {
            Fate::Stored => (commit.acknowledged, commit.attempted) = (Some(*offset), Some(*offset)),
            Fate::Unknown => commit.attempted = Some(*offset),
            Fate::Aborted => commit.attempted = commit.acknowledged,
        }
    }

    pub fn has_some_of_everything(&self) -> bool {
        let stored = |topic: &str| {
            self.records.iter().filter(|sent| sent.place == (topic.to_owned(), 0) && sent.fate == Fate::Stored).count()
        };
        [IDEMPOTENT, HUB, COMPACTED, RETAINED].into_iter().all(|topic| stored(topic) > 1)
            && self.records.iter().any(|sent| sent.fate == Fate::Aborted && sent.transaction.is_some())
            && self.commits.values().any(|commit| commit.acknowledged.is_some())
            && !self.widths.is_empty()
    }

    /// The faults, each starting with its kind. Settles what was unknown.
    pub fn check(&mut self, observed: &Observed) -> Vec<String> {
        let mut faults = Vec::new();
        let visible: HashSet<_> =
            observed.partitions.values().flat_map(|it| &it.records).map(|(_, value)| value).collect();
        let unknown = self.records.iter().filter(|sent| sent.fate == Fate::Unknown);
        for at in unknown.filter_map(|sent| sent.transaction).collect::<BTreeSet<_>>() {
            // One record decides. If the others or the commit differ, they show as lost or aborted.
            let is_committed = visible.contains(&self.records[self.transactions[at].records[0]].value);
            self.end_transaction(at, if is_committed { Fate::Stored } else { Fate::Aborted });
        }
        for sent in self.records.iter_mut().filter(|sent| sent.fate == Fate::Unknown) {
            sent.fate = if visible.contains(&sent.value) { Fate::Stored } else { Fate::Aborted };
        }
        self.check_present(observed, &mut faults);
        self.check_missing(observed, &visible, &mut faults);
        for (group, register) in &mut self.commits {
            let (before, found) = (register.clone(), observed.commits[group]);
            faults.extend((!register.settle(found)).then(|| format!("commit of {group}: {found:?} after {before:?}")));
        }
        for (topic, register) in &mut self.widths {
            let (before, found) = (register.clone(), observed.widths[topic]);
            faults.extend((!register.settle(found)).then(|| format!("topic {topic}: {found} wide after {before:?}")));
        }
        faults
    }

    fn check_present(&mut self, observed: &Observed, faults: &mut Vec<String>) {
        let by_value: HashMap<_, _> =
            self.records.iter().enumerate().map(|(at, sent)| (sent.value.clone(), at)).collect();
        let mut seen = HashSet::new();
        for (place, partition) in &observed.partitions {
            let mut last_of_writer = HashMap::new();
            for (offset, value) in &partition.records {
                let found = by_value.get(value).map(|&at| (at, &mut self.records[at]));
                let fault = match found {
                    None => "invented",
                    Some((at, _)) if !seen.insert(at) => "repeated",
                    Some((_, sent)) if sent.fate == Fate::Aborted => "aborted",
                    Some((at, sent)) if last_of_writer.get(&sent.writer).is_some_and(|&last| last > at) => "reordered",
                    Some((_, sent)) if sent.place != *place || sent.offset.is_some_and(|told| told != *offset) => {
                        "moved"
                    }
                    Some((at, sent)) => {
                        sent.offset = Some(*offset);
                        last_of_writer.insert(sent.writer.clone(), at);
                        continue;
                    }
                };
                faults.push(format!("{fault}: {value:?} at offset {offset} of {place:?}"));
            }
        }
    }

    fn check_missing(&self, observed: &Observed, visible: &HashSet<&String>, faults: &mut Vec<String>) {
        let mut later_keys = HashSet::new();
        for sent in self.records.iter().rev().filter(|sent| sent.fate == Fate::Stored) {
            let is_superseded = sent.place.0 == COMPACTED && !later_keys.insert(&sent.key);
            let is_expired = sent.place.0 == RETAINED && sent.offset < Some(observed.partitions[&sent.place].start);
            if !(visible.contains(&sent.value) || is_superseded || is_expired) {
                faults.push(format!("lost: {sent:?}"));
            }
        }
    }
}
