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
        self.blocking(|namespace| {
            let _turn = namespace.storage.chore.lock();
            if namespace.stopping.is_cancelled() {
                return;
            }
            namespace.enforce_retention();
            namespace.expire_unused();
            // It starts with a flush, which is not worth waiting for on behalf of the broker's own logs.
            if namespace.topics().iter().any(|topic| topic.config.compacts && !topic.is_internal) {
                namespace.compact();
            }
        })
        .await;
        self.watchers.wake_all();
    }
}
