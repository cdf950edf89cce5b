//! One rate that grows with the units, and how much of it is used. Its bucket runs on unit-time.

use std::time::Duration;

use super::Limit;
use super::bucket::{self, Bucket, Level};

/// A reader that finds the bucket empty still takes this much of a second's allowance.
pub(super) const PORTIONS_PER_SECOND: u64 = 10;

pub(super) struct Lane {
    pub limit: Limit,
    /// For each unit.
    pub per_second: u64,
    pub bucket: Bucket,
    /// What has been asked for in this second, refused or not.
    pub demand: u64,
    /// Charged, and not yet counted as use. A debt counts as it is paid.
    uncounted: Duration,
    /// In the last whole second, from 0 to 1.
    pub last_use: f64,
    /// The use summed over time.
    pub busy_seconds: f64,
}

impl Lane {
    pub fn new(limit: Limit, per_second: u64) -> Self {
        let (bucket, uncounted) = Default::default();
        Self { limit, per_second, bucket, demand: 0, uncounted, last_use: 0.0, busy_seconds: 0.0 }
    }

    pub fn cost(&self, amount: u64) -> Duration {
        bucket::cost(amount, self.per_second)
    }

    pub fn charge(&mut self, at: Level, cost: Duration) {
        self.bucket.charge(at, cost);
        self.uncounted = self.uncounted.saturating_add(cost);
    }

    pub fn refund(&mut self, amount: u64) {
        let cost = self.cost(amount);
        self.bucket.refund(cost);
        self.uncounted = self.uncounted.saturating_sub(cost);
    }

    /// How much one read should take, so that readers take turns instead of waiting out each other's debts.
    pub fn portion(&self, at: Level, units: u32) -> u64 {
        let saved = (self.bucket.balance(at).as_secs_f64() * self.per_second as f64) as u64;
        saved.max(self.per_second * u64::from(units) / PORTIONS_PER_SECOND)
    }

    /// How much of `available` unit-time has been used since the last span was closed.
    pub fn use_of(&self, time: Duration, available: Duration) -> f64 {
        self.uncounted.saturating_sub(self.bucket.debt(time)).div_duration_f64(available).min(1.0)
    }

    /// Ends a span of so many `seconds`, in which `available` unit-time passed.
    pub fn close(&mut self, time: Duration, available: Duration, seconds: f64) {
        self.last_use = self.use_of(time, available);
        self.busy_seconds += self.last_use * seconds;
        (self.uncounted, self.demand) = (self.bucket.debt(time), 0);
    }
}
