//! Passing traffic through the capacity gate, and saying so in the metrics and the log.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use itertools::Itertools;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tracing::{info, warn};

use super::{Namespace, Topic, Write};
use crate::capacity::{
    Demand, Direction, Gate, Hold, Limit, Load, Place, Plan, PlanError, Reading, Refusal, Step, Verdict,
};
use crate::clock::Now;
use crate::quiet::Quiet;

pub(super) struct Throttle {
    /// `None` if the plan has no limits.
    gate: Option<Mutex<Gate>>,
    rescaled: Notify,
    /// By limit, and by whether it refused.
    lines: Quiet<(&'static str, bool)>,
}

impl Throttle {
    pub fn new(plan: &Plan, now: Now) -> Self {
        let gate = (!plan.is_unlimited()).then(|| Mutex::new(Gate::new(plan.clone(), now)));
        Self { gate, rescaled: Notify::new(), lines: Quiet::default() }
    }

    pub fn reset(&self, now: Now) {
        self.gate.iter().for_each(|gate| gate.lock().reset(now));
        self.rescaled.notify_waiters();
    }
}

/// A read that waits on a topic.
pub struct Receive(Arc<AtomicU64>);

impl Drop for Receive {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Ordering::Relaxed);
    }
}

impl Namespace {
    /// Charges one request's writes, unless its sender would have to wait for longer than `patience`.
    /// With `Duration::ZERO` they are refused instead of held.
    pub fn admit_writes<'a>(
        &self,
        writes: impl IntoIterator<Item = &'a Write>,
        patience: Duration,
    ) -> Result<Option<Hold>, Refusal> {
        let shares = writes.into_iter().map(|write| (write.place(), write.load()));
        self.admit_traffic(Direction::Ingress, shares, patience).map_err(busy)
    }

    /// For an admitted write that turned out to store nothing.
    pub(super) fn refund_write(&self, write: &Write) {
        self.with_gate(|gate, _| gate.refund(write.place(), write.load()));
    }

    /// Charges for so many entities created, read, changed or deleted.
    pub fn admit_management(&self, entities: usize, patience: Duration) -> Result<Option<Hold>, Refusal> {
        self.admit(Demand::Management(entities as u64), patience).map_err(busy)
    }

    /// Charges for so many entities created, read, changed or deleted, for a client that can only be delayed.
    pub fn pace_management(&self, entities: usize) -> Option<Hold> {
        self.admit(Demand::Management(entities as u64), self.min_patience()).unwrap_or_else(Some)
    }

    /// Commits are only ever delayed.
    pub fn pace_commit(&self, group: &str, places: impl Iterator<Item = Place>) -> Option<Hold> {
        self.plan.amount(Limit::Commits)?;
        self.admit(Demand::Commit(group, &places.unique().collect_vec()), self.min_patience()).unwrap_or_else(Some)
    }

    /// A shorter request time-out counts as this one, and a read is held no longer.
    pub fn min_patience(&self) -> Duration {
        self.plan.span(Limit::MinTimeout)
    }

    /// Counts a read as waiting on a topic for as long as the result lives, unless too many do.
    pub fn count_receive(&self, topic: &Topic) -> Result<Option<Receive>, Refusal> {
        let Some(most) = self.quota(Limit::Receives) else { return Ok(None) };
        let receive = Receive(topic.traffic.receives.clone());
        if receive.0.fetch_add(1, Ordering::Relaxed) < most {
            return Ok(Some(receive));
        }
        self.note_refusal(Limit::Receives);
        Err(Refusal::Busy(Limit::Receives))
    }

    /// Ends when the hold does, which a change of units brings forward or puts off.
    pub async fn wait_out(&self, hold: Hold) {
        loop {
            let rescaled = self.throttle.rescaled.notified();
            let Some(until) = self.with_gate(|gate, now| gate.held_until(now, hold)).flatten() else { return };
            tokio::select! {
                () = self.clock.sleep_until(until) => {}
                () = rescaled => {}
            }
        }
    }

    /// Azure's metrics, unless the namespace has no limits.
    pub fn reading(&self) -> Option<Reading> {
        self.with_gate(Gate::reading)
    }

    /// Takes effect at once, also on requests that are being held.
    pub fn set_units(&self, units: u32, reason: &str) -> Result<(), PlanError> {
        self.with_gate(|gate, now| gate.set_units(now, units, reason)).unwrap_or(Err(PlanError::NoUnits))
    }

    /// Acts on the gate, if there is one, and makes known any change of units that this brings.
    pub fn with_gate<T>(&self, act: impl FnOnce(&mut Gate, Instant) -> T) -> Option<T> {
        let mut gate = self.throttle.gate.as_ref()?.lock();
        let (now, known, expected) = (self.clock.now().instant, gate.steps().1, gate.next_step());
        gate.advance(now);
        let result = act(&mut gate, now);
        let (steps, taken) = gate.steps();
        for Step { from, to, reason, .. } in steps.iter().rev().take((taken - known) as usize).rev() {
            info!(namespace = self.name, reason, "scaled from {from} to {to} {}", self.plan.tier.unit_name());
        }
        if taken != known || gate.next_step() != expected {
            self.throttle.rescaled.notify_waiters();
        }
        Some(result)
    }

    /// If refused, the error is the wait until there would be room.
    pub(super) fn admit_traffic(
        &self,
        direction: Direction,
        shares: impl Iterator<Item = (Place, Load)>,
        patience: Duration,
    ) -> Result<Option<Hold>, Hold> {
        if self.throttle.gate.is_none() {
            return Ok(None);
        }
        let mut load = Load::default();
        let shares = shares.filter(|(_, share)| *share != Load::default()).inspect(|(_, share)| load += *share);
        let bytes = shares.map(|(place, share)| (place, share.bytes)).sorted_unstable();
        let merged = bytes.coalesce(|a, b| if a.0 == b.0 { Ok((a.0, a.1 + b.1)) } else { Err((a, b)) }).collect_vec();
        if merged.is_empty() { Ok(None) } else { self.admit(Demand::Traffic(direction, load, &merged), patience) }
    }

    /// How much one read should take in all, and how many bytes of one partition.
    pub(super) fn read_allowance(&self) -> (Load, u64) {
        self.with_gate(Gate::read_allowance).unwrap_or((Load::UNLIMITED, u64::MAX))
    }

    fn admit(&self, demand: Demand<'_>, patience: Duration) -> Result<Option<Hold>, Hold> {
        match self.with_gate(|gate, now| gate.admit(now, demand, patience)) {
            None | Some(Verdict::Admit) => Ok(None),
            Some(Verdict::Hold(hold)) => {
                self.metrics.held(hold.limit.name(), hold.delay);
                self.explain(hold.limit, false);
                Ok(Some(hold))
            }
            Some(Verdict::Refuse(hold)) => {
                self.note_refusal(hold.limit);
                Err(hold)
            }
        }
    }

    /// Counts a request that a limit has refused, and says so in the log now and then.
    pub fn note_refusal(&self, limit: Limit) {
        self.metrics.refused(limit.name());
        self.explain(limit, true);
    }

    /// The same for a limit that is one of Kafka's broker settings.
    pub fn note_refusal_by_setting(&self, limit: &'static str, setting: &str, value: usize) {
        self.metrics.refused(limit);
        if self.throttle.lines.allows((limit, true)) {
            warn!(namespace = self.name, "closing connections: {setting} is {value}; change it with --set {setting}=N");
        }
    }

    fn explain(&self, limit: Limit, is_refusal: bool) {
        if self.throttle.lines.allows((limit.name(), is_refusal)) {
            let (tier, value) = (self.plan.tier, limit.measure().show(self.plan.allowance(limit)));
            let what = if is_refusal { "refusing" } else { "holding" };
            let (each, more) = if self.plan.grows(limit) { (" for each unit", "raise --units, or ") } else { ("", "") };
            let value = value.trim_end_matches("/unit");
            warn!(
                namespace = self.name,
                "{what} requests as Azure would: on tier {tier} the limit {limit} is {value}{each}; \
                 {more}lift it with --limit {limit}=unlimited"
            );
        }
    }
}

fn busy(hold: Hold) -> Refusal {
    Refusal::Busy(hold.limit)
}
