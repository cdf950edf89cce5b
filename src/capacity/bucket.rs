//! A token bucket one second deep that may go into debt.

use std::time::{Duration, Instant};

const DEPTH: Duration = Duration::from_secs(1);
/// A reader that finds the bucket empty still takes this much of the rate.
const SMALLEST_PORTION: Duration = Duration::from_millis(100);

pub(super) struct Bucket {
    per_second: u64,
    /// When the bucket will be full again if nothing more is taken.
    full_at: Instant,
}

impl Bucket {
    pub fn full(per_second: u64, now: Instant) -> Self {
        Self { per_second, full_at: now }
    }

    /// How long the debt would last if `amount` were taken now.
    pub fn delay_for(&self, now: Instant, amount: u64) -> Duration {
        (self.used(now) + self.time_for(amount)).saturating_sub(DEPTH)
    }

    pub fn is_in_debt(&self, now: Instant) -> bool {
        self.used(now) > DEPTH
    }

    pub fn charge(&mut self, now: Instant, amount: u64) {
        self.full_at = self.full_at.max(now) + self.time_for(amount);
    }

    pub fn portion(&self, now: Instant) -> u64 {
        (DEPTH.saturating_sub(self.used(now)).max(SMALLEST_PORTION).as_secs_f64() * self.per_second as f64) as u64
    }

    fn used(&self, now: Instant) -> Duration {
        self.full_at.saturating_duration_since(now)
    }

    fn time_for(&self, amount: u64) -> Duration {
        Duration::from_secs_f64(amount as f64 / self.per_second as f64)
    }
}
