//! A namespace's time. It follows the system's clocks until it is paused or advanced.

use std::ops::Add;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use tokio::sync::watch;

/// Stands for a wait without an end, and unlike `Duration::MAX` can be added to any moment.
pub const FOREVER: Duration = Duration::from_secs(10 * 366 * 24 * 3600);

/// One moment on both clocks: deadlines use the monotonic one, timestamps the wall clock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Now {
    pub instant: Instant,
    pub unix_ms: i64,
}

impl Now {
    pub fn system() -> Self {
        let since_epoch = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        Self { instant: Instant::now(), unix_ms: since_epoch.as_millis() as i64 }
    }

    /// When the wall clock will show `unix_ms`, or this moment if it already has.
    pub fn instant_at(self, unix_ms: i64) -> Instant {
        self.instant + millis(unix_ms.saturating_sub(self.unix_ms))
    }
}

impl Add<Duration> for Now {
    type Output = Self;

    fn add(self, span: Duration) -> Self {
        Self { instant: self.instant + span, unix_ms: self.unix_ms + span.as_millis() as i64 }
    }
}

/// A count of milliseconds from the wire or a setting; a negative one is no time at all.
pub fn millis(count: impl Into<i64>) -> Duration {
    Duration::from_millis(count.into().max(0) as u64)
}

#[derive(Default)]
pub struct Clock {
    skew: watch::Sender<Skew>,
}

#[derive(Clone, Copy, Default)]
struct Skew {
    advanced: Duration,
    /// The length of all finished pauses.
    lost: Duration,
    paused_at: Option<Now>,
}

impl Skew {
    fn now(self) -> Now {
        let now = self.paused_at.unwrap_or_else(Now::system) + self.advanced;
        Now { instant: now.instant - self.lost, unix_ms: now.unix_ms - self.lost.as_millis() as i64 }
    }
}

impl Clock {
    pub fn now(&self) -> Now {
        self.skew.borrow().now()
    }

    pub fn is_paused(&self) -> bool {
        self.skew.borrow().paused_at.is_some()
    }

    pub fn advance(&self, span: Duration) {
        self.skew.send_modify(|skew| skew.advanced += span);
    }

    pub fn pause(&self) {
        self.skew.send_modify(|skew| skew.paused_at = skew.paused_at.or_else(|| Some(Now::system())));
    }

    pub fn resume(&self) {
        self.skew.send_modify(|skew| {
            if let Some(paused_at) = skew.paused_at.take() {
                skew.lost += paused_at.instant.elapsed();
            }
        });
    }

    pub async fn sleep(&self, span: Duration) {
        self.sleep_until(self.now().instant + span).await;
    }

    pub async fn sleep_until(&self, deadline: Instant) {
        let mut changes = self.skew.subscribe();
        loop {
            let skew = *changes.borrow_and_update();
            let left = deadline.saturating_duration_since(skew.now().instant);
            if left.is_zero() {
                return;
            }
            tokio::select! {
                () = tokio::time::sleep(left), if skew.paused_at.is_none() => {}
                _ = changes.changed() => {}
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOUR: Duration = Duration::from_secs(3600);

    #[test]
    fn a_paused_clock_moves_only_when_advanced() {
        let clock = Clock::default();
        clock.pause();
        let start = clock.now();
        clock.advance(HOUR);
        assert_eq!(clock.now(), start + HOUR);
        clock.resume();
        assert!(clock.now().instant >= start.instant + HOUR);
    }

    #[tokio::test]
    async fn advancing_wakes_a_sleeper() {
        let clock = Clock::default();
        let deadline = clock.now().instant + HOUR;
        tokio::join!(biased; clock.sleep_until(deadline), async { clock.advance(HOUR) });
        assert!(clock.now().instant >= deadline);
    }
}
