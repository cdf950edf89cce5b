//! Those who wait for a group or a topic to reach some state. While nobody does, a change costs one load.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use parking_lot::Mutex;
use slab::Slab;
use tokio::sync::Notify;

use super::Namespace;

/// Whose changes wake a watcher, besides those to the list of topics.
#[derive(Clone, Copy)]
pub enum Subject<'a> {
    Group(&'a str),
    /// Its records.
    Topic(&'a str),
}

#[derive(Default)]
pub(super) struct Watchers {
    count: AtomicUsize,
    /// Each with the group that it watches, if any.
    all: Mutex<Slab<(Option<String>, Arc<Notify>)>>,
}

impl Watchers {
    pub fn wake_all(&self) {
        self.wake(|_| true);
    }

    pub fn wake_group(&self, id: &str) {
        self.wake(|group| group == Some(id));
    }

    fn wake(&self, is_concerned: impl Fn(Option<&str>) -> bool) {
        if self.count.load(Ordering::SeqCst) > 0 {
            let all = self.all.lock();
            let concerned = all.iter().filter(|(_, (group, _))| is_concerned(group.as_deref()));
            concerned.for_each(|(_, (_, changed))| changed.notify_one());
        }
    }

    fn add(&self, group: Option<&str>, changed: &Arc<Notify>) -> Watching<'_> {
        let key = self.all.lock().insert((group.map(str::to_owned), changed.clone()));
        self.count.fetch_add(1, Ordering::SeqCst);
        Watching(self, key)
    }
}

struct Watching<'a>(&'a Watchers, usize);

impl Drop for Watching<'_> {
    fn drop(&mut self) {
        self.0.all.lock().remove(self.1);
        self.0.count.fetch_sub(1, Ordering::SeqCst);
    }
}

impl Namespace {
    /// Asks `look` now and after each change of the subject, until it has an answer. The subject need not exist yet.
    pub async fn watch<T, Look>(&self, subject: Subject<'_>, mut look: impl FnMut() -> Look) -> T
    where
        Look: Future<Output = Option<T>>,
    {
        let (group, topic) = match subject {
            Subject::Group(id) => (Some(id), None),
            Subject::Topic(name) => (None, Some(name)),
        };
        let changed = Arc::new(Notify::new());
        let _watching = self.watchers.add(group, &changed);
        loop {
            let version = self.topics.version();
            let topic = topic.and_then(|name| self.topic(name));
            let partitions = topic.iter().flat_map(|topic| &topic.partitions);
            let _watches: Vec<_> = partitions.map(|partition| partition.watch(&changed)).collect();
            while self.topics.version() == version {
                if let Some(answer) = look().await {
                    return answer;
                }
                changed.notified().await;
            }
        }
    }
}
