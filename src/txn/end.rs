//! How a transaction ends: by its producer's word, by a successor, or by running out of time.

use super::{Flow, Host, State, Transaction, TxnError};
use crate::record::{NotStored, Outcome, Producer};

/// How soon an abort or a marker that could not be written is tried again.
const RETRY_MS: i64 = 1000;

impl Transaction {
    /// Returns who the producer is from now on.
    pub fn end(
        &mut self,
        host: &mut dyn Host,
        producer: Producer,
        flow: Flow,
        outcome: Outcome,
    ) -> Result<Producer, TxnError> {
        let bumps = flow == Flow::EpochPerTransaction;
        self.finish(host).or(Err(TxnError::Busy))?;
        let is_retry = matches!(self.state, State::Ended(_))
            && if bumps { self.previous == Some(producer) } else { self.producer == producer };
        if is_retry {
            // The first answer may have been held back because the disk has not got the decision.
            host.store(self)?;
            return if self.state == State::Ended(outcome) { Ok(self.producer) } else { Err(TxnError::WrongState) };
        }
        self.check(producer)?;
        // With implicit adding, a client that aborts cannot know whether any of its writes arrived.
        if self.state != State::Ongoing && !(bumps && outcome == Outcome::Abort) {
            return Err(TxnError::WrongState);
        }
        let next = if bumps {
            let state = State::Ending { outcome, marker: self.next_epoch() };
            Self { state, producer: self.successor(host)?, previous: Some(producer), ..self.clone() }
        } else {
            Self { state: State::Ending { outcome, marker: producer }, ..self.clone() }
        };
        self.change_to(host, next)?;
        // The stored decision is the answer; a tick writes whatever markers fail now.
        let _ = self.finish(host);
        Ok(self.producer)
    }

    /// When [`Transaction::tick`] next has something to do, by the wall clock.
    pub fn deadline_ms(&self, now_ms: i64) -> Option<i64> {
        match self.state {
            State::Ongoing if now_ms < self.times_out_ms() => Some(self.times_out_ms()),
            State::Ongoing | State::Ending { .. } => Some(now_ms + RETRY_MS),
            State::Empty | State::Ended(_) => None,
        }
    }

    pub fn tick(&mut self, host: &mut dyn Host) -> Result<(), NotStored> {
        if self.state == State::Ongoing && host.now_ms() >= self.times_out_ms() {
            // A classic producer is fenced for good. A newer one may abort in turn, and so learn its next epoch.
            self.abort_and_fence(host, (self.flow == Flow::EpochPerTransaction).then_some(self.producer))?;
        }
        self.finish(host)
    }

    fn times_out_ms(&self) -> i64 {
        self.started_ms.unwrap_or_default() + i64::from(self.timeout_ms)
    }

    /// Decides to abort under a new epoch, which only `heir` may claim.
    pub(super) fn abort_and_fence(&mut self, host: &mut dyn Host, heir: Option<Producer>) -> Result<(), NotStored> {
        let state = State::Ending { outcome: Outcome::Abort, marker: self.next_epoch() };
        let next = Self { state, producer: self.successor(host)?, previous: heir, ..self.clone() };
        self.change_to(host, next)
    }

    /// Writes the markers of a decided transaction.
    pub(super) fn finish(&mut self, host: &mut dyn Host) -> Result<(), NotStored> {
        let State::Ending { outcome, marker } = self.state else { return Ok(()) };
        while let Some(mut topic) = self.partitions.first_entry() {
            while let Some(&partition) = topic.get().first() {
                host.write_marker(topic.key(), partition, marker, outcome)?;
                topic.get_mut().remove(&partition);
            }
            topic.remove();
        }
        self.change_to(host, Self { state: State::Ended(outcome), ..self.clone() })
    }
}
