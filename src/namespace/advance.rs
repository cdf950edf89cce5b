//! Moving the clock forward, and letting happen at once what that makes due.

use std::sync::Arc;
use std::time::Duration;

use super::Namespace;

impl Namespace {
    /// When this ends, so have the sessions and transactions whose time is up. Autoscale has caught up, and retention
    /// and compaction have had a round, whether or not their intervals have passed.
    pub async fn advance_clock(self: &Arc<Self>, step: Duration) {
        self.clock.advance(step);
        self.fire_timers();
        // It deletes empty groups without commits at once, whose timelines a test may be about to read.
        if step >= self.config().offsets_retention_check_interval {
            self.rewriting(Self::expire_unused).await;
        }
        self.rewriting(|namespace| {
            namespace.enforce_retention();
            namespace.compact();
        })
        .await;
        self.watchers.wake_all();
    }
}
