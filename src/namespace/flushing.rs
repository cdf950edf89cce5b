//! Getting a namespace's writes onto the disk.
//!
//! A sync covers every log. No recovery point moves, and no topic's files are deleted, before one that began later has
//! ended, so whatever a start takes on trust rests only on what the disk has. While syncs fail, every write is refused.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;
use std::{io, mem};

use parking_lot::Mutex;
use tokio::sync::Notify;
use tracing::info;

use super::Namespace;
use super::partition::{Partition, State};
use super::storage::Storage;
use crate::limits::FLUSH_INTERVAL;
use crate::tasks::{in_parallel, survive};

const RETRY_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Default)]
pub(super) struct Flushing {
    /// The partitions written since the last sync, and since their last checkpoint.
    unsynced: Mutex<Vec<Arc<Partition>>>,
    unflushed: Mutex<Vec<Arc<Partition>>>,
    has_unflushed: Notify,
    /// Directories to delete after the next sync.
    doomed: Mutex<Vec<PathBuf>>,
    needs_sync: Notify,
    /// Held from the taking of checkpoints until they are stored.
    checkpointing: Mutex<()>,
    /// Held for a whole sync. Those who wait for one in order to answer queue for `turn` first, without a thread each.
    syncing: Mutex<()>,
    turn: Arc<tokio::sync::Mutex<()>>,
    has_synced_path: AtomicBool,
    /// With `--fsync`: counts of all writes and of the synced ones.
    writes: AtomicU64,
    synced: AtomicU64,
    /// Rises when syncs begin to fail and when they work again.
    health: AtomicU64,
    /// Notified after each flush.
    pub has_flushed: Notify,
}

/// Whether syncs work, as of some moment.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct DiskHealth(u64);

impl DiskHealth {
    pub fn is_failing(self) -> bool {
        self.0 % 2 == 1
    }
}

impl Flushing {
    pub fn add(&self, partition: &Arc<Partition>, state: &mut State, counts: bool) {
        self.add_unflushed(partition, state);
        self.add_unsynced(partition, state);
        if counts {
            self.writes.fetch_add(1, Ordering::SeqCst);
        }
    }

    pub fn health(&self) -> DiskHealth {
        DiskHealth(self.health.load(Ordering::SeqCst))
    }

    fn add_unflushed(&self, partition: &Arc<Partition>, state: &mut State) {
        if !mem::replace(&mut state.awaits_flush, true) {
            self.unflushed.lock().push(partition.clone());
            self.has_unflushed.notify_one();
        }
    }

    fn add_unsynced(&self, partition: &Arc<Partition>, state: &mut State) {
        if !mem::replace(&mut state.awaits_sync, true) {
            self.unsynced.lock().push(partition.clone());
        }
    }
}

impl Storage {
    /// Puts everything written so far on the disk.
    pub fn sync(&self) -> io::Result<()> {
        let flushing = &self.flushing;
        let _alone = flushing.syncing.lock();
        let writes = flushing.writes.load(Ordering::SeqCst);
        let synced = self.sync_path().inspect_err(|cause| self.failed("flushing", cause)).and_then(|()| {
            let partitions = mem::take(&mut *flushing.unsynced.lock());
            self.for_all(&partitions, |partition| self.sync_one(partition))
        });
        if synced.is_ok() {
            flushing.synced.store(writes, Ordering::SeqCst);
        }
        if synced.is_err() != flushing.health().is_failing() {
            flushing.health.fetch_add(1, Ordering::SeqCst);
            match synced {
                Ok(()) => info!(namespace = self.namespace, "flushing works again, and writes resume"),
                Err(_) => flushing.needs_sync.notify_one(),
            }
        }
        synced
    }

    /// Syncs, and moves the recovery point of every changed log.
    pub fn flush(&self) -> io::Result<()> {
        let _alone = self.flushing.checkpointing.lock();
        let partitions = mem::take(&mut *self.flushing.unflushed.lock());
        partitions.iter().for_each(|partition| partition.lock().awaits_flush = false);
        self.checkpoint(&partitions)
    }

    /// Moves the recovery point of one log to `offset` or further.
    pub fn flush_to(&self, partition: &Arc<Partition>, offset: i64) -> io::Result<()> {
        if partition.lock().log.recovery_point() >= offset {
            return Ok(());
        }
        let _alone = self.flushing.checkpointing.lock();
        self.checkpoint(std::slice::from_ref(partition))
    }

    /// Deletes the directories once the disk knows that their topics are gone. Nobody waits for this, and the next
    /// start finishes it if need be.
    pub fn delete_dirs(&self, dirs: Vec<PathBuf>) {
        if !dirs.is_empty() {
            self.flushing.doomed.lock().extend(dirs);
            self.flushing.needs_sync.notify_one();
        }
    }

    pub fn sync_and_delete(&self) -> io::Result<()> {
        let doomed = mem::take(&mut *self.flushing.doomed.lock());
        self.sync().inspect_err(|_| self.flushing.doomed.lock().extend_from_slice(&doomed))?;
        for cause in doomed.iter().filter_map(|dir| self.disk.files.remove_dir(dir).err()) {
            self.failed("deleting", &cause);
        }
        Ok(())
    }

    fn checkpoint(&self, partitions: &[Arc<Partition>]) -> io::Result<()> {
        let take = |partition: &Arc<Partition>| {
            let mut state = partition.lock();
            // That may make an index, whose name the disk needs too.
            self.flushing.add_unsynced(partition, &mut state);
            state.log.checkpoint()
        };
        let taken: Vec<_> = partitions.iter().map(|partition| (partition, take(partition))).collect();
        let again = |partition: &Arc<Partition>| self.flushing.add_unflushed(partition, &mut partition.lock());
        self.sync().inspect_err(|_| partitions.iter().for_each(again))?;
        self.for_all(&taken, |(partition, checkpoint)| {
            let stored = match checkpoint {
                Ok(Some(checkpoint)) => {
                    let stored = if self.is_throwaway() { Ok(()) } else { checkpoint.store() };
                    stored.map(|()| partition.lock().log.checkpointed(checkpoint))
                }
                Ok(None) => Ok(()),
                Err(cause) => Err(io::Error::new(cause.kind(), cause.to_string())),
            };
            self.unless_deleted(partition, stored).inspect_err(|_| again(partition))
        })
    }

    fn sync_one(&self, partition: &Arc<Partition>) -> io::Result<()> {
        let mut state = partition.lock();
        state.awaits_sync = false;
        let flush = state.log.flush();
        drop(state);
        let synced = if self.is_throwaway() { Ok(()) } else { flush.run() };
        let mut state = partition.lock();
        if synced.is_ok() {
            state.log.flushed(&flush);
        } else if !state.is_deleted {
            state.log.distrust();
            self.flushing.add_unsynced(partition, &mut state);
        }
        drop(state);
        self.unless_deleted(partition, synced)
    }

    fn sync_path(&self) -> io::Result<()> {
        if !self.is_throwaway() && !self.flushing.has_synced_path.load(Ordering::Relaxed) {
            self.disk.dir.sync_path_to(&self.namespace, &self.disk.files)?;
            self.flushing.has_synced_path.store(true, Ordering::Relaxed);
        }
        Ok(())
    }

    fn unless_deleted(&self, partition: &Partition, result: io::Result<()>) -> io::Result<()> {
        let failure = result.err().filter(|_| !partition.lock().is_deleted);
        failure.inspect(|cause| self.failed("flushing", cause)).map_or(Ok(()), Err)
    }

    /// Every item is tried, whatever becomes of the others.
    fn for_all<T: Sync>(&self, items: &[T], work: impl Fn(&T) -> io::Result<()> + Sync) -> io::Result<()> {
        in_parallel(items, if self.is_throwaway() { 1 } else { self.disk.files.parallel_syncs() }, work)
            .into_iter()
            .collect()
    }

    fn is_throwaway(&self) -> bool {
        self.disk.dir.is_ephemeral() && !self.disk.fsync
    }
}

impl Namespace {
    /// In real time: the disk does not stand still when a test pauses the namespace's clock.
    pub(super) async fn run_flushes(self: &Arc<Self>) {
        let flushing = &self.storage.flushing;
        let flushes = async {
            loop {
                flushing.has_unflushed.notified().await;
                tokio::time::sleep(FLUSH_INTERVAL).await;
                // A failure has been logged, and its partition is due again.
                self.blocking(|namespace| survive(|| namespace.storage.flush())).await;
                flushing.has_flushed.notify_one();
            }
        };
        let syncs = async {
            loop {
                flushing.needs_sync.notified().await;
                while let Some(Err(_)) = self.chore(|namespace| namespace.storage.sync_and_delete()).await {
                    tokio::time::sleep(RETRY_INTERVAL).await;
                }
            }
        };
        let bookmarks = async {
            loop {
                self.storage.needs_bookmarks.notified().await;
                self.chore(Self::store_bookmarks).await;
            }
        };
        tokio::join!(flushes, syncs, bookmarks);
    }

    /// Spares the start after a kill from reading what a slow disk has not taken yet.
    pub(super) fn store_bookmarks(&self) {
        if self.storage.disk.dir.is_ephemeral() {
            return;
        }
        self.for_each_partition("storing a bookmark", |_, partition| {
            let bookmark = partition.lock().log.bookmark()?;
            bookmark.map_or(Ok(()), |bookmark| bookmark.store_as_bookmark())
        });
    }

    pub fn syncs_to_acknowledge(&self) -> bool {
        self.storage.disk.fsync
    }

    pub fn disk_health(&self) -> DiskHealth {
        self.storage.flushing.health()
    }

    /// With `--fsync`, what an answer must wait for: the disk having everything written so far.
    /// Those who wait at the same time share one sync.
    pub fn durability(self: &Arc<Self>) -> Option<impl Future<Output = io::Result<()>> + use<>> {
        let needed = self.storage.flushing.writes.load(Ordering::SeqCst);
        let is_synced = move |namespace: &Self| namespace.storage.flushing.synced.load(Ordering::SeqCst) >= needed;
        let namespace = (!is_synced(self)).then(|| self.clone())?;
        Some(async move {
            let turn = namespace.storage.flushing.turn.clone().lock_owned().await;
            if is_synced(&namespace) {
                return Ok(());
            }
            // The turn goes with the work, which runs on even if this waiter's connection closes.
            namespace.blocking(move |namespace| (namespace.storage.sync(), turn).0).await
        })
    }

    /// The same for any answer to a request that was taken up at `health`. If syncs have been failing ever since, it
    /// has written nothing and need not wait, so that reads and refusals go on.
    pub fn durability_since(
        self: &Arc<Self>,
        health: DiskHealth,
    ) -> Option<impl Future<Output = io::Result<()>> + use<>> {
        self.durability().filter(|_| !(health.is_failing() && health == self.disk_health()))
    }
}
