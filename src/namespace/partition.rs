//! A partition: its log behind a lock, and the reads that wait for it to grow.

use std::ops::Deref;
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use slab::Slab;
use tokio::sync::Notify;

use crate::log::Log;

pub(super) struct Partition(Mutex<State>);

pub(super) struct State {
    pub log: Log,
    pub is_deleted: bool,
    /// It is on the storage's list for the next flush.
    pub awaits_flush: bool,
    /// It is on the storage's list for the next sync.
    pub awaits_sync: bool,
    watchers: Slab<Arc<Notify>>,
}

impl State {
    pub fn wake_watchers(&self) {
        self.watchers.iter().for_each(|(_, watcher)| watcher.notify_one());
    }
}

impl Partition {
    pub fn new(log: Log) -> Arc<Self> {
        Arc::new(Self(Mutex::new(State {
            log,
            is_deleted: false,
            awaits_flush: false,
            awaits_sync: false,
            watchers: Slab::new(),
        })))
    }

    pub fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock()
    }

    /// Has every change notify `watcher`, until the result is dropped.
    pub fn watch(&self, watcher: &Arc<Notify>) -> Watch<&Self> {
        Watch::new(self, watcher)
    }
}

pub(super) struct Watch<P: Deref<Target = Partition>> {
    partition: P,
    key: usize,
}

impl<P: Deref<Target = Partition>> Watch<P> {
    pub fn new(partition: P, watcher: &Arc<Notify>) -> Self {
        let key = partition.lock().watchers.insert(watcher.clone());
        Self { partition, key }
    }
}

impl<P: Deref<Target = Partition>> Drop for Watch<P> {
    fn drop(&mut self) {
        let watchers = &mut self.partition.lock().watchers;
        watchers.remove(self.key);
        if watchers.is_empty() {
            // Waking walks every slot that was ever used.
            watchers.clear();
        }
    }
}
