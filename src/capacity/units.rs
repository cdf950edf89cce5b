//! How many units a namespace has, and has had.
//!
//! Unit-time passes as many times faster than time as there are units. Debts and holds are kept in it, so a change
//! of units reaches them all without touching any.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use serde::Serialize;

use super::billing::Bill;
use super::bucket::ORIGIN;
use crate::clock::{FOREVER, Now};
use crate::limits::UNIT_STEPS;

/// One change of units.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, utoipa::ToSchema)]
pub struct Step {
    pub unix_ms: i64,
    pub from: u32,
    pub to: u32,
    pub reason: String,
}

pub(super) struct Units {
    pub count: u32,
    /// The latest, oldest first.
    pub steps: VecDeque<Step>,
    pub steps_taken: u64,
    since: Now,
    time_then: Duration,
    bill: Bill,
}

impl Units {
    pub fn new(count: u32, now: Now) -> Self {
        Self { count, steps: VecDeque::new(), steps_taken: 0, since: now, time_then: ORIGIN, bill: Bill::default() }
    }

    pub fn time(&self, now: Instant) -> Duration {
        self.time_then + now.saturating_duration_since(self.since.instant) * self.count
    }

    /// How long it is from `now` until unit-time reaches `time`.
    pub fn wait_for(&self, now: Instant, time: Duration) -> Duration {
        let left = time.saturating_sub(self.time(now));
        (left.saturating_add(Duration::from_nanos(u64::from(self.count) - 1)) / self.count).min(FOREVER)
    }

    pub fn set(&mut self, now: Instant, to: u32, reason: &str) {
        if to == self.count {
            return;
        }
        let (bill, time, now) = (self.bill_at(now), self.time(now), self.moment(now));
        if self.steps.len() == UNIT_STEPS {
            self.steps.pop_front();
        }
        self.steps.push_back(Step { unix_ms: now.unix_ms, from: self.count, to, reason: reason.to_owned() });
        self.steps_taken += 1;
        (self.count, self.since, self.time_then, self.bill) = (to, now, time, bill);
    }

    pub fn bill_at(&self, now: Instant) -> Bill {
        self.bill.with(self.count, self.since.unix_ms, self.moment(now).unix_ms)
    }

    fn moment(&self, now: Instant) -> Now {
        self.since + now.saturating_duration_since(self.since.instant)
    }
}
