//! What one partition remembers of idempotent and transactional producers: enough to recognise a
//! retry, refuse a gap or a stale epoch, and tell committed records from aborted ones.

use std::collections::{BTreeSet, HashMap};

use arrayvec::ArrayVec;
use serde::{Deserialize, Serialize};

use crate::limits::PARTITION_PRODUCERS;
use crate::record::{Batch, Header, Outcome, Producer};

/// An idempotent client has at most this many requests in flight, so no older batch is retried.
const REMEMBERED_BATCHES: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ProducerError {
    #[error("The producer's epoch is {given}, but this partition has seen {current}.")]
    StaleEpoch { given: i16, current: i16 },
    #[error("The batch has sequence number {given}, but {expected} is next.")]
    OutOfOrder { given: i32, expected: i32 },
    #[error("The producer has an open transaction here, and the batch is not part of it.")]
    OutsideTransaction,
}

/// Where a batch is in the log.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Placed {
    pub base_offset: i64,
    pub max_timestamp: i64,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Sent {
    sequences: (i32, i32),
    placed: Placed,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ProducerState {
    pub epoch: i16,
    pub last_timestamp: i64,
    pub transaction_start: Option<i64>,
    pub has_marker: bool,
    last_arrival_ms: i64,
    recent: ArrayVec<Sent, REMEMBERED_BATCHES>,
}

impl ProducerState {
    pub fn last_sequence(&self) -> Option<i32> {
        self.recent.last().map(|sent| sent.sequences.1)
    }

    /// The place of the batch that `header` repeats, or `None` for the batch that is due next.
    fn check(&self, header: &Header) -> Result<Option<Placed>, ProducerError> {
        let (given, current) = (header.producer.epoch, self.epoch);
        if given < current {
            return Err(ProducerError::StaleEpoch { given, current });
        }
        // Markers and commits are the broker's own writes, which it neither numbers nor retries.
        if header.base_sequence < 0 {
            return Ok(None);
        }
        let recent = if given == current { &self.recent[..] } else { &[] };
        if let Some(original) = recent.iter().find(|sent| sent.sequences == sequences(header)) {
            return Ok(Some(original.placed));
        }
        let expected = recent.last().map_or(0, |sent| advance(sent.sequences.1, 1));
        if header.base_sequence != expected {
            return Err(ProducerError::OutOfOrder { given: header.base_sequence, expected });
        }
        if self.transaction_start.is_some() && !header.is_transactional {
            return Err(ProducerError::OutsideTransaction);
        }
        Ok(None)
    }

    fn apply(&mut self, header: &Header) {
        if header.producer.epoch != self.epoch {
            self.epoch = header.producer.epoch;
            self.recent.clear();
        }
        self.last_timestamp = header.max_timestamp;
        if header.is_control {
            (self.transaction_start, self.has_marker) = (None, true);
        } else if header.is_transactional {
            self.transaction_start.get_or_insert(header.base_offset);
        }
        if header.base_sequence >= 0 {
            if self.recent.is_full() {
                self.recent.remove(0);
            }
            let placed = Placed { base_offset: header.base_offset, max_timestamp: header.max_timestamp };
            self.recent.push(Sent { sequences: sequences(header), placed });
        }
    }
}

fn sequences(header: &Header) -> (i32, i32) {
    (header.base_sequence, advance(header.base_sequence, header.last_offset_delta))
}

/// Sequence numbers start again from 0 after `i32::MAX`.
fn advance(sequence: i32, by: i32) -> i32 {
    sequence.wrapping_add(by) & i32::MAX
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Aborted {
    pub producer_id: i64,
    pub first_offset: i64,
    pub marker_offset: i64,
    /// No transaction that ends later starts below this.
    stable_offset: i64,
}

impl Aborted {
    pub fn covers(&self, batch: &Header) -> bool {
        let is_inside = (self.first_offset..self.marker_offset).contains(&batch.base_offset);
        is_inside && batch.is_transactional && batch.producer.id == self.producer_id
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Producers {
    by_id: HashMap<i64, ProducerState>,
    /// The first offset of each open transaction.
    open: BTreeSet<i64>,
    /// In the order of their markers.
    aborted: Vec<Aborted>,
    /// That of the last marker.
    coordinator_epoch: Option<i32>,
}

/// Producers as they will be once the batches admitted so far are written.
#[derive(Default)]
pub struct Draft(Vec<(i64, ProducerState)>);

impl Producers {
    /// Decides on a batch whose offset is assigned: `None` to write it, or where it already is.
    pub fn admit(&self, draft: &mut Draft, header: &Header) -> Result<Option<Placed>, ProducerError> {
        let Producer { id, .. } = header.producer;
        if !header.producer.is_some() {
            return Ok(None);
        }
        let drafted = draft.0.iter().rev().find(|(drafted, _)| *drafted == id).map(|(_, state)| state);
        // An unknown producer may start anywhere: its earlier batches may have left by retention.
        let known = drafted.or_else(|| self.by_id.get(&id));
        if let Some(original) = known.map(|state| state.check(header)).transpose()?.flatten() {
            return Ok(Some(original));
        }
        let mut state = known.cloned().unwrap_or_default();
        state.apply(header);
        draft.0.push((id, state));
        Ok(None)
    }

    /// Takes note of a batch that is in the log at `base_offset`.
    pub fn apply(&mut self, batch: &Batch, base_offset: i64, arrival_ms: i64) {
        if !batch.header.producer.is_some() {
            return;
        }
        if self.by_id.len() >= PARTITION_PRODUCERS + self.open.len() {
            self.forget_older_half();
        }
        let header = Header { base_offset, ..batch.header };
        self.coordinator_epoch = batch.coordinator_epoch().or(self.coordinator_epoch);
        let state = self.by_id.entry(header.producer.id).or_default();
        let was_open = state.transaction_start;
        state.apply(&header);
        state.last_arrival_ms = arrival_ms;
        match (was_open, state.transaction_start) {
            (None, Some(first_offset)) => drop(self.open.insert(first_offset)),
            (Some(first_offset), None) => {
                self.open.remove(&first_offset);
                if batch.outcome() == Some(Outcome::Abort) {
                    let stable_offset = self.first_open_offset().unwrap_or(header.next_offset());
                    let producer_id = header.producer.id;
                    self.aborted.push(Aborted { producer_id, first_offset, marker_offset: base_offset, stable_offset });
                }
            }
            _ => {}
        }
    }

    pub fn coordinator_epoch(&self) -> Option<i32> {
        self.coordinator_epoch
    }

    pub fn first_open_offset(&self) -> Option<i64> {
        self.open.first().copied()
    }

    /// The aborted transactions that overlap the offsets `from..until`.
    pub fn aborted(&self, from: i64, until: i64) -> Vec<Aborted> {
        let mut found = Vec::new();
        for aborted in &self.aborted[self.aborted.partition_point(|aborted| aborted.marker_offset < from)..] {
            if aborted.first_offset < until {
                found.push(*aborted);
            }
            if aborted.stable_offset >= until {
                break;
            }
        }
        found
    }

    /// For when the records of the transactions that were aborted below `offset` are gone.
    pub fn forget_aborted_below(&mut self, offset: i64) {
        self.aborted.retain(|aborted| aborted.marker_offset >= offset);
    }

    /// Forgets the producers that have no open transaction and have written nothing since `since_ms`.
    pub fn expire(&mut self, since_ms: i64) {
        self.by_id.retain(|_, state| state.transaction_start.is_some() || state.last_arrival_ms > since_ms);
    }

    fn forget_older_half(&mut self) {
        let idle = self.by_id.iter().filter(|(_, state)| state.transaction_start.is_none());
        let mut by_age: Vec<_> = idle.map(|(&id, state)| (state.last_arrival_ms, id)).collect();
        by_age.sort_unstable();
        by_age[..by_age.len() / 2].iter().for_each(|(_, id)| drop(self.by_id.remove(id)));
    }

    pub fn get(&self, id: i64) -> Option<&ProducerState> {
        self.by_id.get(&id)
    }

    pub fn iter(&self) -> impl Iterator<Item = (i64, &ProducerState)> {
        self.by_id.iter().map(|(id, state)| (*id, state))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::tests::batch_like;

    #[derive(Default)]
    struct Partition {
        producers: Producers,
        end: i64,
    }

    impl Partition {
        fn write(&mut self, batch: &Batch) -> Result<i64, ProducerError> {
            let header = Header { base_offset: self.end, ..batch.header };
            if let Some(original) = self.producers.admit(&mut Draft::default(), &header)? {
                return Ok(original.base_offset);
            }
            self.producers.apply(batch, self.end, 0);
            self.end = header.next_offset();
            Ok(header.base_offset)
        }

        fn send(
            &mut self,
            id: i64,
            epoch: i16,
            base_sequence: i32,
            is_transactional: bool,
        ) -> Result<i64, ProducerError> {
            let header =
                Header { producer: Producer { id, epoch }, base_sequence, is_transactional, ..Header::plain(0) };
            self.write(&batch_like(header, &[("k", Some("a")), ("k", Some("b"))]).batch)
        }

        fn end(&mut self, id: i64, outcome: Outcome) {
            self.write(&outcome.marker(Producer { id, epoch: 0 }, 0, 0).batch).unwrap();
        }
    }

    #[test]
    fn sequence_numbers_wrap_around() {
        let mut partition = Partition::default();
        assert_eq!(partition.send(1, 0, i32::MAX, false), Ok(0));
        assert_eq!(partition.send(1, 0, 0, false), Err(ProducerError::OutOfOrder { given: 0, expected: 1 }));
        assert_eq!(partition.send(1, 0, 1, false), Ok(2));
        assert_eq!(partition.send(1, 0, i32::MAX, false), Ok(0));
    }

    #[test]
    fn a_new_epoch_starts_at_sequence_zero_and_fences_the_old() {
        let mut partition = Partition::default();
        partition.send(1, 0, 0, false).unwrap();
        assert_eq!(partition.send(1, 1, 2, false), Err(ProducerError::OutOfOrder { given: 2, expected: 0 }));
        assert_eq!(partition.send(1, 1, 0, false), Ok(2));
        assert_eq!(partition.send(1, 0, 2, false), Err(ProducerError::StaleEpoch { given: 0, current: 1 }));
    }

    #[test]
    fn a_long_transaction_is_listed_although_short_ones_end_before_it() {
        let mut partition = Partition::default();
        partition.send(1, 0, 0, true).unwrap();
        for sequence in [0, 2] {
            partition.send(2, 0, sequence, true).unwrap();
            partition.end(2, Outcome::Abort);
        }
        assert_eq!(partition.producers.first_open_offset(), Some(0));
        partition.end(1, Outcome::Abort);
        let starts =
            |from, until| partition.producers.aborted(from, until).iter().map(|a| a.first_offset).collect::<Vec<_>>();
        assert_eq!((starts(0, 2), starts(5, 6), starts(9, 10)), (vec![0], vec![5, 0], vec![]));
    }

    #[test]
    fn only_producers_without_an_open_transaction_expire() {
        let mut partition = Partition::default();
        partition.send(1, 0, 0, true).unwrap();
        partition.send(2, 0, 0, false).unwrap();
        partition.producers.expire(0);
        assert_eq!(partition.producers.iter().map(|(id, _)| id).collect::<Vec<_>>(), [1]);
    }
}
