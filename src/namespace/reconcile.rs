//! Making the logs agree after a power cut, which takes a different length off the end of each.
//!
//! A transaction's decision names the ends of the logs that it rests on, and a marker carries the end of the
//! transaction log. A start cuts each log at the first batch that rests on something lost: first the transaction log,
//! then the partitions. Only later writes can rest on a lost one, so one pass is enough, and since an answer under
//! `--fsync` waits for every earlier write, nothing acknowledged is cut. After a kill nothing is lost, and nothing cut.

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::partition::Partition;
use super::{Namespace, Topic};
use crate::log::Log;
use crate::record::{Outcome, Producer};
use crate::txn::{State, Transaction};

/// A record of the transaction log.
#[derive(Serialize, Deserialize)]
pub(super) struct Entry<T> {
    pub transaction: T,
    /// For a decision: by the name of a log's directory, where that log ended.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    rests_on: BTreeMap<String, i64>,
}

/// By transactional id.
type Entries = HashMap<String, Entry<Transaction>>;

impl Entry<Transaction> {
    /// Whether a producer's transaction that starts at `offset` of a partition is this one.
    fn covers(&self, (topic, index): (&Topic, i32), log: &Log, offset: i64) -> bool {
        match self.transaction.state {
            State::Ongoing => self.transaction.includes(topic.name(), index),
            State::Ending { .. } => self.rests_on.get(log.name()).is_some_and(|&end| offset < end),
            State::Empty | State::Ended(_) => false,
        }
    }

    /// Who has written the transaction's batches.
    fn producer_id(&self) -> i64 {
        if let State::Ending { marker, .. } = self.transaction.state { marker.id } else { self.transaction.producer.id }
    }
}

impl Namespace {
    pub(super) fn entry_for<'a>(&self, transaction: &'a Transaction) -> Entry<&'a Transaction> {
        let mut rests_on = BTreeMap::new();
        if let State::Ending { .. } = transaction.state {
            let end = |log: &Log| (log.name().to_owned(), log.end_offset());
            rests_on.extend(self.catalog.lock().log.0.inspect(0, end));
            for (name, partitions) in &transaction.partitions {
                let topic = self.topic(name);
                rests_on.extend(partitions.iter().filter_map(|&index| topic.as_ref()?.inspect(index, end)));
            }
        }
        Entry { transaction, rests_on }
    }

    /// What a marker has for its coordinator's epoch: the low bits of the transaction log's end.
    pub(super) fn marker_stamp(&self) -> i32 {
        self.transactions.log.0.partitions[0].lock().log.end_offset() as i32
    }

    /// Runs once the topics are known, and before anything is read from their logs or written. Returns the
    /// transactions by id.
    pub(super) fn reconcile(&self) -> io::Result<BTreeMap<String, Transaction>> {
        let topics = self.all_logs();
        let entries = loop {
            match self.read_transactions(&topics)? {
                (entries, None) => break entries,
                (_, Some(offset)) => self.transactions.log.0.partitions[0].lock().log.cut(offset)?,
            }
        };
        let by_producer: HashMap<_, _> = entries.values().map(|entry| (entry.producer_id(), entry)).collect();
        let (stamp, mut last_id) = (self.marker_stamp(), entries.values().map(|it| it.transaction.producer.id).max());
        let mut abandoned = Vec::new();
        for topic in &topics {
            for (index, partition) in (0..).zip(&topic.partitions) {
                let log = &mut partition.lock().log;
                if let Some(offset) = log.first_marker_after(stamp)? {
                    log.cut(offset)?;
                }
                let unknown = |log: &Log| {
                    let open = log.producers().iter().filter_map(|(id, state)| Some((state.transaction_start?, id)));
                    let is_known = |&(offset, id): &(i64, i64)| {
                        by_producer.get(&id).is_some_and(|entry| entry.covers((topic, index), log, offset))
                    };
                    open.filter(|open| !is_known(open)).collect::<Vec<_>>()
                };
                let starts = unknown(log).into_iter().map(|(offset, _)| offset);
                if let Some(offset) = starts.filter(|&offset| offset >= log.recovery_point()).min() {
                    log.cut(offset)?;
                }
                // Only the loss of the whole transaction log leaves any of these.
                let epoch = |id| log.producers().get(id).map_or(0, |state| state.epoch);
                abandoned
                    .extend(unknown(log).into_iter().map(|(_, id)| (topic, index, Producer { id, epoch: epoch(id) })));
                last_id = last_id.max(log.producers().iter().map(|(id, _)| id).max());
            }
        }
        for (topic, index, producer) in abandoned {
            self.write_marker(topic.name(), index, producer, Outcome::Abort).map_err(io::Error::other)?;
        }
        self.catalog.lock().skip_producer_ids(last_id);
        topics.iter().try_for_each(|topic| self.pull_back_starts(topic))?;
        Ok(entries.into_iter().map(|(id, entry)| (id, entry.transaction)).collect())
    }

    /// The latest entry of each id, and the offset of the first that rests on something lost.
    fn read_transactions(&self, topics: &[Arc<Topic>]) -> io::Result<(Entries, Option<i64>)> {
        let own = &self.transactions.log;
        let (recovery_point, is_empty) =
            own.0.inspect(0, |log| (log.recovery_point(), log.size() == 0)).unwrap_or_default();
        let partitions = topics.iter().filter(|_| !is_empty).flat_map(|topic| &topic.partitions);
        let named = |partition: &Arc<Partition>| (partition.lock().log.name().to_owned(), partition.clone());
        let logs: HashMap<_, _> = partitions.map(named).collect();
        // A log that is missing has been deleted, since the catalog is among those that a decision rests on.
        let any = |entry: &Entry<Transaction>, is_so: &dyn Fn(&Log, i64) -> bool| {
            entry.rests_on.iter().any(|(name, &end)| logs.get(name).is_some_and(|it| is_so(&it.lock().log, end)))
        };
        let lacks_batches = |entry: &Entry<Transaction>| any(entry, &|log, end| log.end_offset() < end);
        let lacks_marker = |entry: &Entry<Transaction>| {
            let open_since = |log: &Log| log.producers().get(entry.producer_id())?.transaction_start;
            any(entry, &|log, end| open_since(log).is_some_and(|offset| offset < end))
        };
        let (mut entries, mut first_bad) = (HashMap::new(), None);
        own.replay(0, |_, record| {
            let id = str::from_utf8(record.key?).ok()?;
            let entry = record.value.map(serde_json::from_slice).transpose().ok()?;
            if record.offset >= recovery_point
                && (entry.as_ref().is_some_and(lacks_batches) || entries.get(id).is_some_and(lacks_marker))
            {
                first_bad.get_or_insert(record.offset);
            }
            match entry {
                Some(entry) => entries.insert(id.to_owned(), entry),
                None => entries.remove(id),
            };
            Some(())
        })?;
        Ok((entries, first_bad))
    }

    /// A start that DeleteRecords has moved past what the log now holds would hide the next records.
    fn pull_back_starts(&self, topic: &Topic) -> io::Result<()> {
        let starts = &topic.definition.start_offsets;
        let ends = starts.iter().filter_map(|(&index, &start)| {
            Some((index, topic.inspect(index, Log::end_offset).filter(|&end| end < start)?))
        });
        let ends: Vec<_> = ends.collect();
        if ends.is_empty() {
            return Ok(());
        }
        let changed = self.change_topic(topic.name(), false, |_, definition| {
            definition.start_offsets.extend(ends);
            Ok(())
        });
        changed.map_err(io::Error::other).and_then(|()| self.storage.sync())
    }
}
