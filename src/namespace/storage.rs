//! A namespace's logs on the disk: where they are, which have unflushed writes, and flushing those.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::{fs, io, mem, thread};

use parking_lot::Mutex;
use prometheus::IntCounter;
use tokio::sync::Notify;
use tracing::error;
use uuid::Uuid;

use super::partition::{Partition, State};
use super::{Disk, Namespace};
use crate::limits::FLUSH_INTERVAL;
use crate::log::{Flush, Log};
use crate::quiet::Quiet;

/// Flushes that wait at the same time share the file system's journal commits.
const FLUSH_THREADS: usize = 16;

pub(super) struct Storage {
    namespace: String,
    disk: Disk,
    logs_dir: PathBuf,
    /// Directories found at the start that no topic has claimed yet.
    unclaimed: Mutex<HashSet<PathBuf>>,
    unflushed: Mutex<Vec<Arc<Partition>>>,
    has_unflushed: Notify,
    /// Held for a whole flush.
    flushing: Mutex<()>,
    has_synced_path: Mutex<bool>,
    /// With `--fsync`: the partitions written since the last sync, and counts of all writes and of the synced ones.
    unsynced: Mutex<Vec<Arc<Partition>>>,
    writes: AtomicU64,
    synced: AtomicU64,
    syncing: Arc<tokio::sync::Mutex<()>>,
    /// Held for a whole chore, so that none is at work once the storage is closed.
    pub chore: Mutex<()>,
    errors: IntCounter,
    error_lines: Quiet<()>,
}

impl Storage {
    pub fn open(namespace: &str, disk: Disk, errors: IntCounter) -> io::Result<Self> {
        let logs_dir = disk.dir.logs_of(namespace);
        fs::create_dir_all(&logs_dir)?;
        let found = fs::read_dir(&logs_dir)?.map(|entry| Ok(entry?.path())).collect::<io::Result<_>>()?;
        Ok(Self {
            namespace: namespace.to_owned(),
            disk,
            logs_dir,
            unclaimed: Mutex::new(found),
            unflushed: Mutex::default(),
            has_unflushed: Notify::new(),
            flushing: Mutex::default(),
            has_synced_path: Mutex::default(),
            unsynced: Mutex::default(),
            writes: AtomicU64::new(0),
            synced: AtomicU64::new(0),
            syncing: Arc::default(),
            chore: Mutex::default(),
            errors,
            error_lines: Quiet::default(),
        })
    }

    pub fn logs_dir(&self) -> &Path {
        &self.logs_dir
    }

    /// The partition whose directory is, or will be, called `<owner>-<index>`.
    pub fn partition(&self, owner: &str, index: i32) -> io::Result<Arc<Partition>> {
        let (dir, files) = (self.logs_dir.join(format!("{owner}-{index}")), self.disk.files.clone());
        if !self.unclaimed.lock().remove(&dir) {
            return Ok(Partition::new(Log::empty(dir, files)));
        }
        let partition = Partition::new(Log::open(dir, files)?);
        let mut state = partition.lock();
        if state.log.has_unflushed() {
            self.changed(&partition, &mut state);
        }
        drop(state);
        Ok(partition)
    }

    /// The directories that are named after a topic id, and that no topic has claimed.
    pub fn unclaimed_partitions(&self) -> Vec<PathBuf> {
        let has_topic_id = |dir: &&PathBuf| {
            let owner = dir.file_name().and_then(|name| name.to_str()?.rsplit_once('-'));
            owner.is_some_and(|(id, _)| id.parse::<Uuid>().is_ok())
        };
        self.unclaimed.lock().iter().filter(has_topic_id).cloned().collect()
    }

    /// Puts a partition on the lists of those to flush. `state` is its own, locked since the change.
    pub fn changed(&self, partition: &Arc<Partition>, state: &mut State) {
        if !mem::replace(&mut state.awaits_flush, true) {
            self.unflushed.lock().push(partition.clone());
            self.has_unflushed.notify_one();
        }
        if self.disk.fsync {
            if !mem::replace(&mut state.awaits_sync, true) {
                self.unsynced.lock().push(partition.clone());
            }
            self.writes.fetch_add(1, Ordering::SeqCst);
        }
    }

    /// Counts and logs a failure, which clients only see as an error code.
    pub fn failed(&self, doing: &str, cause: &io::Error) {
        self.errors.inc();
        if self.error_lines.allows(()) {
            error!(namespace = self.namespace, "{doing} failed: {cause}");
        }
    }

    /// Flushes every changed log and moves its recovery point.
    pub fn flush(&self) -> io::Result<()> {
        let _turn = self.flushing.lock();
        let partitions = mem::take(&mut *self.unflushed.lock());
        self.write_back(&partitions, |state| {
            state.awaits_flush = false;
            state.log.flush()
        })
    }

    fn sync(&self) -> io::Result<()> {
        let writes = self.writes.load(Ordering::SeqCst);
        let partitions = mem::take(&mut *self.unsynced.lock());
        self.write_back(&partitions, |state| {
            state.awaits_sync = false;
            Ok(state.log.sync())
        })?;
        self.synced.store(writes, Ordering::SeqCst);
        Ok(())
    }

    pub fn close(&self) -> io::Result<()> {
        let _no_chore = self.chore.lock();
        self.flush()
    }

    fn write_back(
        &self,
        partitions: &[Arc<Partition>],
        gather: impl Fn(&mut State) -> io::Result<Flush> + Sync,
    ) -> io::Result<()> {
        let one = |partition: &Arc<Partition>| {
            let gathered = gather(&mut partition.lock());
            let done = gathered.and_then(|flush| self.run(&flush).map(|()| flush));
            let mut state = partition.lock();
            match done {
                _ if state.is_deleted => Ok(()),
                Ok(flush) => {
                    state.log.flushed(&flush);
                    Ok(())
                }
                Err(cause) => {
                    self.failed("flushing", &cause);
                    self.changed(partition, &mut state);
                    Err(cause)
                }
            }
        };
        // Every partition is tried, whatever became of the others.
        let all = |partitions: &[Arc<Partition>]| partitions.iter().map(one).reduce(Result::and).unwrap_or(Ok(()));
        if partitions.len() <= 1 || self.disk.dir.is_ephemeral() {
            return all(partitions);
        }
        thread::scope(|scope| {
            let shares = partitions.chunks(partitions.len().div_ceil(FLUSH_THREADS));
            let threads: Vec<_> = shares.map(|share| scope.spawn(|| all(share))).collect();
            threads
                .into_iter()
                .try_for_each(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
        })
    }

    fn run(&self, flush: &Flush) -> io::Result<()> {
        if self.disk.dir.is_ephemeral() && !self.disk.fsync {
            return Ok(());
        }
        let mut has_synced_path = self.has_synced_path.lock();
        if !*has_synced_path {
            self.disk.dir.sync_path_to(&self.namespace)?;
            *has_synced_path = true;
        }
        drop(has_synced_path);
        flush.run()
    }
}

impl Namespace {
    pub(super) async fn run_flushes(self: &Arc<Self>) {
        loop {
            self.storage.has_unflushed.notified().await;
            self.clock.sleep(FLUSH_INTERVAL).await;
            // A failure has been logged, and its partition is due again.
            let _ = self.blocking(|namespace| namespace.storage.flush()).await;
        }
    }

    /// With `--fsync`, what an answer must wait for: the disk having everything written so far.
    /// Those who wait at the same time share one sync.
    pub fn durability(self: &Arc<Self>) -> Option<impl Future<Output = io::Result<()>> + use<>> {
        let needed = self.storage.writes.load(Ordering::SeqCst);
        let is_synced = move |namespace: &Self| namespace.storage.synced.load(Ordering::SeqCst) >= needed;
        let namespace = (!is_synced(self)).then(|| self.clone())?;
        Some(async move {
            let turn = namespace.storage.syncing.clone().lock_owned().await;
            if is_synced(&namespace) {
                return Ok(());
            }
            // The turn goes with the work, which runs on even if this waiter's connection closes.
            namespace.blocking(move |namespace| (namespace.storage.sync(), turn).0).await
        })
    }

    /// Where the logs are, for tools that ask.
    pub fn logs_dir(&self) -> &Path {
        self.storage.logs_dir()
    }
}
