//! Work that comes round by the clock: retention, compaction, and forgetting what nobody uses.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use super::partition::Partition;
use super::{Namespace, Topic};
use crate::config::BrokerConfig;
use crate::group::Group;

/// Keeps an interval of zero from taking a core.
const MIN_INTERVAL: Duration = Duration::from_millis(10);

impl Namespace {
    pub(super) async fn run_chores(self: &Arc<Self>) {
        tokio::join!(
            self.every(|config| config.retention_check_interval, Self::enforce_retention),
            self.every(|config| config.compaction_interval, Self::compact),
            self.every(|config| config.offsets_retention_check_interval, Self::expire_unused),
        );
    }

    async fn every(self: &Arc<Self>, interval: fn(&BrokerConfig) -> Duration, chore: fn(&Self)) {
        // Counted from the start of a chore, so that a step of the clock during one is not slept through.
        let mut last = self.clock.now().instant;
        loop {
            self.clock
                .sleep_until(last + interval(&self.config()).clamp(MIN_INTERVAL, crate::limits::CLOCK_STEP))
                .await;
            last = self.clock.now().instant;
            self.blocking(move |namespace| {
                let _turn = namespace.storage.chore.lock();
                if !namespace.stopping.is_cancelled() {
                    chore(namespace);
                }
            })
            .await;
        }
    }

    pub(super) fn enforce_retention(&self) {
        let (now_ms, producer_expiry_ms) = (self.clock.now().unix_ms, self.config().producer_expiry_ms);
        self.for_each_partition("enforcing retention", |topic, partition| {
            let mut state = partition.lock();
            state.log.expire_producers(now_ms - producer_expiry_ms);
            let retired = state.log.expire(&topic.config, now_ms)?;
            drop(state);
            retired.delete()
        });
    }

    pub(super) fn compact(&self) {
        // Only what is flushed may be compacted. A failure has been logged, and only keeps that log as it is.
        let _ = self.storage.flush();
        let now_ms = self.clock.now().unix_ms;
        self.for_each_partition("compacting", |topic, partition| {
            let Some(mut round) = partition.lock().log.plan_compaction(&topic.config, now_ms) else { return Ok(()) };
            round.run(|rewritten| partition.lock().log.install(rewritten))?;
            let mut state = partition.lock();
            state.log.compacted(&round);
            self.storage.changed(partition, &mut state);
            Ok(())
        });
    }

    pub(super) fn expire_unused(&self) {
        for id in self.group_ids() {
            // A failure has been logged, and the next round tries again.
            let _ = self.with_group(&id, Group::expire_offsets);
        }
        self.expire_transactional_ids();
    }

    fn for_each_partition(&self, doing: &str, chore: impl Fn(&Topic, &Arc<Partition>) -> io::Result<()>) {
        let unlisted = [self.catalog.lock().log.0.clone(), self.transactions.log.0.clone()];
        for topic in self.topics().into_iter().chain(unlisted) {
            for partition in topic.partitions.iter().take_while(|_| !self.stopping.is_cancelled()) {
                if let Some(cause) = chore(&topic, partition).err().filter(|_| !partition.lock().is_deleted) {
                    self.storage.failed(doing, &cause);
                }
            }
        }
    }
}
