//! One consumer group: who is in it, and the offsets that it has committed.
//!
//! Nothing here waits or reads a clock. Each call is given the time in a [`Context`], stores what it
//! must through the [`Host`] before it answers, and leaves in the context when it next needs a
//! [`Group::tick`]. A request that has to wait for other members leaves a [`Reply`] behind.

mod classic;
mod codec;
mod commits;
mod embedded;
mod error;
mod offsets;
mod records;

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

pub use classic::{Classic, Join, JoinRefusal, Joined, Phase, Protocol, Sync, Synced};
pub use commits::NewCommit;
pub use embedded::Named;
pub use error::GroupError;
pub use offsets::{Commit, Offsets};
pub use records::Stored;

use crate::clock::Now;
use crate::config::BrokerConfig;
use crate::record::{Change, NotStored, Producer};

/// The protocol type of consumers, whose subscriptions the broker can read. Connect, for one, has another.
pub const CONSUMER: &str = "consumer";

pub type Reply<T> = tokio::sync::oneshot::Sender<T>;

/// What a group needs from the broker around it.
pub trait Host {
    /// Appends one batch to `__consumer_offsets`, in the transaction of `producer` if there is one.
    /// Returns the offset of its first record.
    fn store(&mut self, changes: &[Change], producer: Producer) -> Result<i64, NotStored>;

    fn observe(&mut self, event: Event<'_>);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event<'a> {
    RebalanceStarted { cause: Cause, member_id: &'a str },
    RebalanceEnded { took: Duration },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    Join,
    /// A member joined again, with another subscription or because it leads.
    Rejoin,
    Leave,
    Expiry,
    StorageError,
}

impl Cause {
    pub fn name(self) -> &'static str {
        match self {
            Self::Join => "join",
            Self::Rejoin => "rejoin",
            Self::Leave => "leave",
            Self::Expiry => "expiry",
            Self::StorageError => "storage_error",
        }
    }
}

pub struct Context<'a> {
    pub group_id: &'a str,
    pub now: Now,
    pub config: &'a BrokerConfig,
    pub host: &'a mut dyn Host,
    /// The earliest deadline that the call has set. A tick sets all that remain.
    pub wake_at: Option<Instant>,
}

impl Context<'_> {
    fn deadline(&mut self, at: Instant) -> Instant {
        self.wake_at = Some(self.wake_at.map_or(at, |earlier| earlier.min(at)));
        at
    }

    fn deadline_in(&mut self, span: Duration) -> Instant {
        self.deadline(self.now.instant + span)
    }
}

/// Who a request says that it is from. An outsider has no ids and a negative generation.
#[derive(Clone, Copy, Debug)]
pub struct Caller<'a> {
    pub member_id: &'a str,
    pub instance_id: Option<&'a str>,
    pub generation: i32,
}

impl<'a> Caller<'a> {
    pub fn new(member_id: &'a str, instance_id: Option<&'a str>, generation: i32) -> Self {
        Self { member_id, instance_id, generation }
    }
}

/// A group as listings show it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Summary {
    /// The group protocol.
    pub kind: &'static str,
    pub state: &'static str,
    pub protocol_type: String,
    pub members: usize,
}

/// A member of a group on either protocol, and the partitions that it owns.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Owner {
    pub member_id: String,
    pub instance_id: Option<String>,
    pub client_id: String,
    pub client_host: String,
    /// Empty while a classic group rebalances, and for members that are not consumers.
    pub partitions: Named,
}

#[derive(Default)]
pub struct Group {
    classic: Classic,
    offsets: Offsets,
    /// Something has been committed, so the group exists even if nobody ever joins it.
    has_committed: bool,
}

impl Group {
    /// A group that does not exist answers as an unknown one, and need not be kept.
    pub fn exists(&self) -> bool {
        self.has_committed || self.classic.exists()
    }

    pub fn offsets(&self) -> &Offsets {
        &self.offsets
    }

    pub fn classic(&self) -> Option<&Classic> {
        self.exists().then_some(&self.classic)
    }

    pub fn summary(&self) -> Summary {
        Summary {
            kind: "classic",
            state: self.classic.phase().name(),
            protocol_type: self.classic.protocol_type().to_owned(),
            members: self.classic.members().len(),
        }
    }

    /// Every member, also those that own nothing.
    pub fn owners(&self) -> Vec<Owner> {
        self.classic.owners()
    }

    pub fn join(&mut self, cx: &mut Context<'_>, join: Join, reply: Reply<Result<Joined, JoinRefusal>>) {
        self.classic.join(cx, join, reply);
    }

    pub fn sync(&mut self, cx: &mut Context<'_>, sync: Sync<'_>, reply: Reply<Result<Synced, GroupError>>) {
        self.classic.sync(cx, sync, reply);
    }

    pub fn heartbeat(&mut self, cx: &mut Context<'_>, caller: Caller<'_>) -> Result<(), GroupError> {
        self.classic.heartbeat(cx, caller)
    }

    /// Removes members, each named by its member id and instance id, with one rebalance for all.
    pub fn leave(&mut self, cx: &mut Context<'_>, leaving: &[(&str, Option<&str>)]) -> Vec<Result<(), GroupError>> {
        self.classic.leave(cx, leaving)
    }

    pub fn tick(&mut self, cx: &mut Context<'_>) {
        self.classic.tick(cx);
    }

    pub fn delete(&mut self, cx: &mut Context<'_>) -> Result<(), GroupError> {
        if !self.exists() {
            return Err(GroupError::UnknownGroup);
        }
        if self.has_members() {
            return Err(GroupError::NotEmpty);
        }
        let commits =
            self.offsets.keys().map(|(topic, partition)| records::commit(cx.group_id, topic, partition, None));
        let tombstones: Result<Vec<_>, _> = commits.chain([records::classic(cx.group_id, None)]).collect();
        cx.host.store(&tombstones?, Producer::NONE)?;
        *self = Self::default();
        Ok(())
    }

    /// Applies a record of `__consumer_offsets` at the start. A [`Group::tick`] must follow the last.
    pub fn replay(&mut self, stored: Stored, producer: Producer, log_offset: i64) {
        match stored {
            Stored::Commit { topic, partition, commit: Some(commit) } => {
                self.has_committed = true;
                self.offsets.insert(producer, &topic, partition, Commit { log_offset, ..commit });
            }
            Stored::Commit { topic, partition, commit: None } => self.offsets.remove(&topic, partition),
            Stored::Classic(Some(classic)) => self.classic = *classic,
            Stored::Classic(None) => {
                (self.classic, self.has_committed) = (Classic::default(), !self.offsets.is_empty())
            }
        }
    }

    fn has_members(&self) -> bool {
        self.classic.phase() != Phase::Empty
    }

    /// The topics that members read, or `None` if their protocol does not say.
    fn subscribed_topics(&self) -> Option<BTreeSet<String>> {
        self.classic.subscribed_topics()
    }
}

#[cfg(test)]
mod tests;
