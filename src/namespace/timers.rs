//! The deadlines of all groups and transactions and of autoscale, served by one task.
//!
//! Each has at most one entry, no later than its next deadline. A heartbeat only pushes deadlines back,
//! so it never touches the queue: the entry fires early, and the tick sets the next.

use std::collections::BTreeSet;
use std::time::Instant;

use parking_lot::Mutex;
use tokio::sync::Notify;

use super::Namespace;
use crate::tasks::survive;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Owner {
    Group(String),
    Transaction(String),
    Autoscale,
}

#[derive(Default)]
pub(super) struct Timers {
    queue: Mutex<BTreeSet<(Instant, Owner)>>,
    has_new_first: Notify,
    /// Held while entries fire, so that whoever moves the clock also waits for those that the task has taken.
    firing: Mutex<()>,
}

/// When an owner's entry is due. The owner keeps it, under its own lock.
#[derive(Default)]
pub(super) struct Alarm(Option<Instant>);

impl Alarm {
    /// For when the entry has fired.
    pub fn clear(&mut self) {
        self.0 = None;
    }
}

impl Timers {
    /// Makes sure that the owner is ticked no later than `at`.
    pub fn arm(&self, alarm: &mut Alarm, at: Instant, owner: impl FnOnce() -> Owner) {
        if alarm.0.is_some_and(|armed| armed <= at) {
            return;
        }
        let (owner, mut queue) = (owner(), self.queue.lock());
        if let Some(later) = alarm.0.replace(at) {
            queue.remove(&(later, owner.clone()));
        }
        if queue.first().is_none_or(|(first, _)| at < *first) {
            self.has_new_first.notify_one();
        }
        queue.insert((at, owner));
    }

    fn pop_due(&self, now: Instant) -> Option<Owner> {
        let mut queue = self.queue.lock();
        queue.first().filter(|(at, _)| *at <= now)?;
        queue.pop_first().map(|(_, owner)| owner)
    }
}

impl Namespace {
    /// Acts on every deadline that has passed. Whoever moves the clock calls this to see the effect at once.
    pub fn fire_timers(&self) {
        let _turn = self.timers.firing.lock();
        let now = self.clock.now().instant;
        while let Some(owner) = self.timers.pop_due(now) {
            survive(|| match owner {
                Owner::Group(id) => self.tick_group(&id),
                Owner::Transaction(id) => self.tick_transaction(&id),
                Owner::Autoscale => self.tick_autoscale(),
            });
        }
    }

    pub(super) async fn run_timers(&self) {
        loop {
            self.fire_timers();
            let first = self.timers.queue.lock().first().map(|(at, _)| *at);
            tokio::select! {
                () = self.timers.has_new_first.notified() => {}
                () = async { self.clock.sleep_until(first.expect("checked below")).await }, if first.is_some() => {}
            }
        }
    }
}
