//! Token buckets that may go into debt. A bucket holds time: an amount costs as long as the rate takes to allow it.

use std::collections::HashMap;
use std::hash::Hash;
use std::time::Duration;

/// Where the time of buckets starts: late enough for a new one to be full.
pub(super) const ORIGIN: Duration = Duration::from_secs(1 << 40);

pub(super) fn cost(amount: u64, per_second: u64) -> Duration {
    let nanos = u128::from(amount) * 1_000_000_000 / u128::from(per_second);
    Duration::from_nanos(nanos.try_into().unwrap_or(u64::MAX))
}

#[derive(Clone, Copy, Default)]
pub(super) struct Bucket {
    /// Before this the bucket is in debt, and after it the bucket fills.
    empty_at: Duration,
}

/// A moment on a bucket's clock, and how much it can hold then.
#[derive(Clone, Copy)]
pub(super) struct Level {
    pub time: Duration,
    pub depth: Duration,
}

impl Bucket {
    /// When the debt would be paid if `cost` were taken.
    pub fn paid_at(self, at: Level, cost: Duration) -> Duration {
        self.empty_at.max(at.time.saturating_sub(at.depth)).saturating_add(cost)
    }

    pub fn charge(&mut self, at: Level, cost: Duration) {
        self.empty_at = self.paid_at(at, cost);
    }

    pub fn refund(&mut self, cost: Duration) {
        self.empty_at = self.empty_at.saturating_sub(cost);
    }

    pub fn debt(self, time: Duration) -> Duration {
        self.empty_at.saturating_sub(time)
    }

    pub fn balance(self, at: Level) -> Duration {
        at.time.saturating_sub(self.empty_at).min(at.depth)
    }
}

/// A bucket for each key. Only those that are not full take memory.
pub(super) struct Buckets<Key>(HashMap<Key, Bucket>);

impl<Key> Default for Buckets<Key> {
    fn default() -> Self {
        Self(HashMap::new())
    }
}

impl<Key: Eq + Hash> Buckets<Key> {
    pub fn get(&self, key: &Key) -> Bucket {
        self.0.get(key).copied().unwrap_or_default()
    }

    pub fn charge(&mut self, key: Key, at: Level, cost: Duration) {
        self.0.entry(key).or_default().charge(at, cost);
    }

    pub fn refund(&mut self, key: &Key, cost: Duration) {
        self.0.get_mut(key).into_iter().for_each(|bucket| bucket.refund(cost));
    }

    /// How much of the emptiest bucket is used, from 0 to 1.
    pub fn highest_use(&self, at: Level) -> f64 {
        let left = self.0.values().map(|bucket| bucket.balance(at)).min();
        left.map_or(0.0, |left| if left.is_zero() { 1.0 } else { 1.0 - left.div_duration_f64(at.depth) })
    }

    pub fn forget_full(&mut self, at: Level) {
        self.0.retain(|_, bucket| bucket.empty_at > at.time.saturating_sub(at.depth));
    }
}
