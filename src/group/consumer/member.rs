//! One member: what it has said of itself, what it should own, and what it owns now.

use std::sync::Arc;
use std::time::{Duration, Instant};

use itertools::Itertools;

use super::{Assignor, Partition, Partitions};
use crate::group::{Context, Departure, Protocol};

/// The epoch of a member that is joining.
pub const JOINING: i32 = 0;
/// The epoch with which a member leaves for good.
pub const LEAVING: i32 = -1;
/// The epoch of a static member that has left, and whose partitions wait for its successor.
pub const AWAY: i32 = -2;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Subscription {
    /// In ascending order, each once.
    pub names: Vec<String>,
    pub regex: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Profile {
    pub instance_id: Option<String>,
    pub rack_id: Option<String>,
    pub client_id: String,
    pub client_host: String,
    /// Members with equal subscriptions share one.
    pub subscription: Arc<Subscription>,
    pub rebalance_timeout: Duration,
    pub assignor: Option<Assignor>,
    /// For a member that speaks the classic protocol.
    pub classic: Option<ClassicProfile>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ClassicProfile {
    pub session_timeout: Duration,
    /// The preferred one first, and at least one.
    pub protocols: Vec<Protocol>,
}

/// With Kafka's numbers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Progress {
    /// It owns its target as of its epoch. A new target leads to any of the three.
    #[default]
    Stable = 0,
    /// It stays in its epoch until it says that it has given up what it must.
    Revoking = 1,
    /// It is in the newest epoch, but others still hold some of its target.
    Waiting = 2,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Holding {
    pub epoch: i32,
    pub(super) previous_epoch: i32,
    pub(super) progress: Progress,
    pub assigned: Partitions,
    pub(super) revoking: Partitions,
}

impl Holding {
    /// What no other member may be given, in ascending order.
    pub(super) fn held(&self) -> impl Iterator<Item = Partition> {
        self.assigned.iter().merge(self.revoking.iter())
    }

    /// The next step towards `target`, if there is one to take. `owned` is what the member reports, if it does.
    pub(super) fn step(
        &self,
        target: &Partitions,
        target_epoch: i32,
        owned: Option<&Partitions>,
        is_held: impl Fn(Partition) -> bool,
    ) -> Option<Self> {
        let may_own = |some: &Partitions| !some.is_empty() && owned.is_none_or(|owned| owned.overlaps(some));
        if (self.progress == Progress::Stable && self.epoch == target_epoch) || may_own(&self.revoking) {
            return None;
        }
        let (previous_epoch, revoking) = (self.epoch, self.assigned.without(target));
        if may_own(&revoking) {
            let assigned = self.assigned.without(&revoking);
            return Some(Self { epoch: self.epoch, previous_epoch, progress: Progress::Revoking, assigned, revoking });
        }
        let is_available = |&partition: &Partition| {
            self.assigned.contains(partition) || self.revoking.contains(partition) || !is_held(partition)
        };
        let assigned: Partitions = target.iter().filter(is_available).collect();
        let progress = if assigned == *target { Progress::Stable } else { Progress::Waiting };
        ((target_epoch, progress, &assigned) != (self.epoch, self.progress, &self.assigned)).then(|| Self {
            epoch: target_epoch,
            previous_epoch,
            progress,
            assigned,
            revoking: Partitions::default(),
        })
    }
}

#[derive(Default)]
pub struct Member {
    pub profile: Profile,
    pub target: Partitions,
    pub holding: Holding,
    /// `None` after a restart, until the first tick.
    pub(super) session_ends: Option<Instant>,
    /// When it must have revoked its partitions, or as a classic member have joined or synced.
    pub(super) deadline: Option<Instant>,
}

impl Member {
    /// `usual` is the group's session time-out. A classic member has its own.
    pub(super) fn renew_session(&mut self, cx: &mut Context<'_>, usual: Duration) {
        let timeout = self.profile.classic.as_ref().map_or(usual, |classic| classic.session_timeout);
        self.session_ends = Some(cx.deadline_in(timeout));
    }

    pub(super) fn start_deadline(&mut self, cx: &mut Context<'_>) {
        self.deadline.get_or_insert_with(|| cx.deadline_in(self.profile.rebalance_timeout));
    }

    /// Why its time is up, if it is.
    pub(super) fn overdue(&self, now: Instant) -> Option<Departure> {
        let end = self.expires().filter(|&end| end <= now)?;
        Some(if self.session_ends == Some(end) { Departure::SessionTimeout } else { Departure::RebalanceTimeout })
    }

    pub(super) fn expires(&self) -> Option<Instant> {
        self.session_ends.into_iter().chain(self.deadline).min()
    }
}
