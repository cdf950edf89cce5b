//! Work that comes round by the clock: retention, compaction, and forgetting what nobody uses.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use super::partition::Partition;
use super::{Namespace, OFFSETS_TOPIC, Topic};
use crate::clock::FOREVER;
use crate::config::BrokerConfig;
use crate::group::Group;
use crate::tasks::survive;

/// Keeps an interval of zero from taking a core.
const MIN_INTERVAL: Duration = Duration::from_millis(10);
/// Keeps readers of a segment that cannot be mended from having it read again and again.
const MENDING_PAUSE: Duration = Duration::from_secs(1);

/// Less than for other logs, since the commits themselves are in memory too.
const COMMIT_KEY_BYTES: usize = 4 << 20;

impl Namespace {
    pub(super) async fn run_chores(self: &Arc<Self>) {
        let mending = async {
            loop {
                self.storage.needs_mending.notified().await;
                self.rewriting(Self::mend).await;
                tokio::time::sleep(MENDING_PAUSE).await;
            }
        };
        // A start reads these logs whole, so they are kept short whatever the settings and the clock say.
        let own_logs = async {
            loop {
                self.storage.flushing.has_flushed.notified().await;
                self.rewriting(|namespace| namespace.shorten_replay(false)).await;
            }
        };
        tokio::join!(
            self.every(|config| config.retention_check_interval, Self::enforce_retention),
            self.every(|config| config.compaction_interval, Self::compact),
            self.every(|config| config.offsets_retention_check_interval, Self::expire_unused),
            mending,
            own_logs,
        );
    }

    /// Waits for the chores that are at work, and leaves everything on the disk, quick to open.
    pub(super) fn close(&self) -> io::Result<()> {
        let _no_chore = self.storage.chores.write();
        if !self.storage.disk.dir.is_ephemeral() {
            self.shorten_replay(true);
        }
        self.storage.sync_and_delete().and(self.storage.flush())
    }

    pub(super) async fn every(self: &Arc<Self>, interval: fn(&BrokerConfig) -> Duration, chore: fn(&Self)) {
        // Counted from the start of a chore, so that a step of the clock during one is not slept through.
        let mut last = self.clock.now().instant;
        loop {
            self.clock.sleep_until(last + interval(&self.config()).clamp(MIN_INTERVAL, FOREVER)).await;
            last = self.clock.now().instant;
            self.rewriting(chore).await;
        }
    }

    /// Runs work on the files in the background, unless the namespace is stopping. A panic ends only this run.
    pub(super) async fn chore<T: Send + 'static>(
        self: &Arc<Self>,
        chore: impl FnOnce(&Self) -> T + Send + 'static,
    ) -> Option<T> {
        self.blocking(|namespace| {
            let _at_work = namespace.storage.chores.read();
            (!namespace.stopping.is_cancelled()).then(|| survive(|| chore(namespace))).flatten()
        })
        .await
    }

    /// The same for work that changes which segments a log has, of which only one may run at a time.
    pub(super) async fn rewriting(self: &Arc<Self>, chore: fn(&Self)) {
        self.chore(move |namespace| {
            let _alone = namespace.storage.rewriting.lock();
            chore(namespace);
        })
        .await;
    }

    pub(super) fn enforce_retention(&self) {
        let (now_ms, producer_expiry_ms) = (self.clock.now().unix_ms, self.config().producer_expiry_ms);
        self.for_each_partition("enforcing retention", |topic, partition| {
            let mut state = partition.lock();
            state.log.expire_producers(now_ms - producer_expiry_ms);
            // Whatever is read from here on may have been off to the disk and back.
            state.log.distrust();
            let expired = state.log.expired_until(&topic.config, now_ms);
            drop(state);
            // A full disk may have no room for a checkpoint. What is below the last one goes all the same.
            let retired = expired.map_or(Ok(()), |offset| {
                let _ = self.storage.flush_to(partition, offset);
                partition.lock().log.expire(offset)
            });
            retired.and(delete_retired(partition))
        });
    }

    pub(super) fn compact(&self) {
        self.for_each_partition("compacting", |topic, partition| self.compact_one(topic, partition));
    }

    /// Keeps what a start has to read of the broker's own logs short.
    pub(super) fn shorten_replay(&self, is_closing: bool) {
        // A snapshot is quicker to take than a compaction.
        let logs = self.own_logs().into_iter().filter(|topic| !(is_closing && topic.name() == OFFSETS_TOPIC));
        for cause in logs.filter_map(|topic| self.compact_one(&topic, &topic.partitions[0]).err()) {
            self.storage.failed("compacting", &cause);
        }
        if let Some(cause) =
            (!self.storage.disk.dir.is_ephemeral()).then(|| self.renew_group_snapshot(is_closing).err()).flatten()
        {
            self.storage.failed("taking a snapshot of the groups", &cause);
        }
    }

    /// With more rounds if there are too many keys for one.
    fn compact_one(&self, topic: &Topic, partition: &Arc<Partition>) -> io::Result<()> {
        while self.compact_once(topic, partition)? && !self.stopping.is_cancelled() {}
        Ok(())
    }

    /// Returns whether the round has ended early.
    fn compact_once(&self, topic: &Topic, partition: &Arc<Partition>) -> io::Result<bool> {
        let round = partition.lock().log.plan_compaction(&topic.config, self.clock.now().unix_ms);
        let Some(mut round) = round else { return Ok(false) };
        let end = round.end_offset();
        self.storage.flush_to(partition, end)?;
        if topic.name() == OFFSETS_TOPIC {
            round.key_bytes = COMMIT_KEY_BYTES;
            self.outdate_group_snapshot(end)?;
        }
        // The old segments go as soon as each is replaced, so that a round needs room for only one more.
        round.run(|rewritten| {
            partition.lock().log.install(rewritten)?;
            delete_retired(partition)
        })?;
        let mut state = partition.lock();
        state.log.compacted(&round);
        self.storage.changed(partition, &mut state);
        Ok(round.end_offset() < end)
    }

    pub(super) fn mend(&self) {
        self.for_each_partition("rebuilding an index", |_, partition| partition.lock().log.mend());
    }

    pub(super) fn expire_unused(&self) {
        for id in self.group_ids() {
            // A failure has been logged, and the next round tries again.
            let _ = self.with_group(&id, Group::expire_offsets);
        }
        self.expire_transactional_ids();
    }

    fn own_logs(&self) -> [Arc<Topic>; 3] {
        [self.catalog.lock().log.0.clone(), self.transactions.log.0.clone(), self.groups.log.0.clone()]
    }

    /// The users' topics and the broker's own.
    pub(super) fn all_logs(&self) -> Vec<Arc<Topic>> {
        self.user_topics().into_iter().chain(self.own_logs()).collect()
    }

    pub(super) fn for_each_partition(
        &self,
        doing: &'static str,
        chore: impl Fn(&Topic, &Arc<Partition>) -> io::Result<()>,
    ) {
        for topic in self.all_logs() {
            for partition in topic.partitions.iter().take_while(|_| !self.stopping.is_cancelled()) {
                if let Some(cause) = chore(&topic, partition).err().filter(|_| !partition.lock().is_deleted) {
                    self.storage.failed(doing, &cause);
                }
            }
        }
    }
}

fn delete_retired(partition: &Partition) -> io::Result<()> {
    let Some(retired) = partition.lock().log.retired() else { return Ok(()) };
    retired.delete()?;
    partition.lock().log.deleted(&retired);
    Ok(())
}
