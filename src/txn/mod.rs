//! The coordinator's side of one transactional id: its producer's epoch, and the transaction that is open.
//!
//! Every change is stored before it takes effect. Ending a transaction is three steps: store the
//! decision, write a marker to each partition, store that it is done. After a restart or a failed
//! write, [`Transaction::tick`] takes it up from the decision; a marker written twice does no harm.

mod end;

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::limits::STRING_BYTES;
use crate::record::{NotStored, Outcome, Producer};

/// The epoch after this one is kept for fencing, so a producer that reaches it is given a new id.
const LAST_EPOCH: i16 = i16::MAX - 1;

/// What a transaction needs from the broker around it.
pub trait Host {
    fn now_ms(&self) -> i64;
    fn store(&mut self, transaction: &Transaction) -> Result<(), NotStored>;
    fn new_producer_id(&mut self) -> Result<i64, NotStored>;
    fn write_marker(
        &mut self,
        topic: &str,
        partition: i32,
        producer: Producer,
        outcome: Outcome,
    ) -> Result<(), NotStored>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TxnError {
    #[error("The transactional id must have 1 to {STRING_BYTES} bytes.")]
    InvalidId,
    #[error("The time-out must be positive and at most transaction.max.timeout.ms.")]
    InvalidTimeout,
    #[error("The producer id does not belong to this transactional id.")]
    WrongProducer,
    #[error("A newer producer has this transactional id, or the transaction timed out.")]
    Fenced,
    #[error("The previous transaction is still being ended.")]
    Busy,
    #[error("No transaction is open, or it has ended the other way.")]
    WrongState,
    #[error("The partition was not added to the transaction.")]
    NotAdded,
    #[error(transparent)]
    NotStored(#[from] NotStored),
}

pub fn check_id(id: &str) -> Result<(), TxnError> {
    if (1..=STRING_BYTES).contains(&id.len()) { Ok(()) } else { Err(TxnError::InvalidId) }
}

/// The two generations of the transaction protocol.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Flow {
    /// The client adds each partition before it writes there, and keeps its epoch.
    #[default]
    Classic,
    /// A write adds its own partition, and each transaction has its own epoch (KIP-890).
    EpochPerTransaction,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    /// Adding a partition leads to `Ongoing`.
    #[default]
    Empty,
    /// The client's EndTxn, a successor or the time-out leads to `Ending`.
    Ongoing,
    /// Decided. Once every partition has a marker from `marker`: `Ended`.
    Ending { outcome: Outcome, marker: Producer },
    /// As `Empty`, but a repeated EndTxn is recognised.
    Ended(Outcome),
}

impl State {
    /// Kafka's names for its states, two of which never last long enough to be seen here.
    pub const NAMES: [&str; 8] = [
        "Empty",
        "Ongoing",
        "PrepareCommit",
        "PrepareAbort",
        "CompleteCommit",
        "CompleteAbort",
        "Dead",
        "PrepareEpochFence",
    ];

    pub fn name(self) -> &'static str {
        Self::NAMES[match self {
            Self::Empty => 0,
            Self::Ongoing => 1,
            Self::Ending { outcome: Outcome::Commit, .. } => 2,
            Self::Ending { outcome: Outcome::Abort, .. } => 3,
            Self::Ended(Outcome::Commit) => 4,
            Self::Ended(Outcome::Abort) => 5,
        }]
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Transaction {
    pub producer: Producer,
    /// Who asked for the present epoch. It may not have heard the answer, and may ask again.
    previous: Option<Producer>,
    pub state: State,
    flow: Flow,
    pub timeout_ms: i32,
    pub started_ms: Option<i64>,
    pub updated_ms: i64,
    pub partitions: BTreeMap<String, BTreeSet<i32>>,
}

impl Default for Transaction {
    fn default() -> Self {
        Self {
            producer: Producer::NONE,
            previous: None,
            state: State::Empty,
            flow: Flow::Classic,
            timeout_ms: 0,
            started_ms: None,
            updated_ms: 0,
            partitions: BTreeMap::new(),
        }
    }
}

impl Transaction {
    pub fn exists(&self) -> bool {
        self.producer.is_some()
    }

    pub fn is_open(&self) -> bool {
        matches!(self.state, State::Ongoing | State::Ending { .. })
    }

    /// Gives a new epoch to a new producer, or to `asking`, which wants to recover from an error (KIP-360).
    /// Whatever was open is aborted.
    pub fn init(
        &mut self,
        host: &mut dyn Host,
        timeout_ms: i32,
        asking: Option<Producer>,
    ) -> Result<Producer, TxnError> {
        self.finish(host).or(Err(TxnError::Busy))?;
        let is_retry = asking.is_some() && asking == self.previous;
        if self.exists() && !is_retry && asking.is_some_and(|asking| asking != self.producer) {
            return Err(TxnError::Fenced);
        }
        let was_ongoing = self.state == State::Ongoing;
        if was_ongoing {
            self.abort_and_fence(host, asking)?;
            self.finish(host).or(Err(TxnError::Busy))?;
        }
        let producer = if is_retry && !was_ongoing { self.producer } else { self.successor(host)? };
        self.change_to(host, Self { producer, previous: asking, timeout_ms, ..Self::default() })?;
        Ok(producer)
    }

    /// Opens a transaction if none is open, and makes these partitions part of it.
    pub fn add(
        &mut self,
        host: &mut dyn Host,
        producer: Producer,
        flow: Flow,
        partitions: &[(&str, i32)],
    ) -> Result<(), TxnError> {
        self.check(producer)?;
        if self.state == State::Ongoing && partitions.iter().all(|&(topic, partition)| self.includes(topic, partition))
        {
            return Ok(());
        }
        let started_ms = self.started_ms.filter(|_| self.state == State::Ongoing).unwrap_or(host.now_ms());
        let mut next =
            Self { state: State::Ongoing, flow, previous: None, started_ms: Some(started_ms), ..self.clone() };
        for &(topic, partition) in partitions {
            next.partitions.entry(topic.to_owned()).or_default().insert(partition);
        }
        Ok(self.change_to(host, next)?)
    }

    /// Whether `producer` may write to a partition as part of the open transaction.
    pub fn verify(&self, producer: Producer, topic: &str, partition: i32) -> Result<(), TxnError> {
        self.check(producer)?;
        if self.includes(topic, partition) { Ok(()) } else { Err(TxnError::NotAdded) }
    }

    pub fn includes(&self, topic: &str, partition: i32) -> bool {
        self.partitions.get(topic).is_some_and(|partitions| partitions.contains(&partition))
    }

    fn check(&self, producer: Producer) -> Result<(), TxnError> {
        if !self.exists() || producer.id != self.producer.id {
            Err(TxnError::WrongProducer)
        } else if producer.epoch != self.producer.epoch {
            Err(TxnError::Fenced)
        } else if matches!(self.state, State::Ending { .. }) {
            Err(TxnError::Busy)
        } else {
            Ok(())
        }
    }

    fn successor(&self, host: &mut dyn Host) -> Result<Producer, NotStored> {
        if self.exists() && self.producer.epoch < LAST_EPOCH {
            Ok(self.next_epoch())
        } else {
            Ok(Producer { id: host.new_producer_id()?, epoch: 0 })
        }
    }

    fn next_epoch(&self) -> Producer {
        Producer { epoch: self.producer.epoch.saturating_add(1), ..self.producer }
    }

    fn change_to(&mut self, host: &mut dyn Host, next: Self) -> Result<(), NotStored> {
        let next = Self { updated_ms: host.now_ms(), ..next };
        host.store(&next)?;
        *self = next;
        Ok(())
    }
}

#[cfg(test)]
mod tests;
