//! Ways to run work: as tasks that are stopped together, past a panic, or on several threads.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::thread;

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

#[derive(Clone, Default)]
pub struct Tasks {
    tracker: TaskTracker,
    stopping: CancellationToken,
}

impl Tasks {
    pub fn spawn(&self, task: impl Future<Output: Send> + Send + 'static) {
        tokio::spawn(self.run(task));
    }

    /// Runs `work` as one of these within the caller's task. Gives `None` if they are stopped first.
    pub fn run<Work: Future>(&self, work: Work) -> impl Future<Output = Option<Work::Output>> + use<Work> {
        // Unboxed, it would take its size three times over in these wrappers.
        self.tracker.track_future(self.stopping.child_token().run_until_cancelled_owned(Box::pin(work)))
    }

    /// Some of these, which can also be cancelled on their own.
    pub fn subset(&self) -> Self {
        Self { tracker: self.tracker.clone(), stopping: self.stopping.child_token() }
    }

    pub fn cancel(&self) {
        self.stopping.cancel();
    }

    /// Ends once they all have.
    pub async fn stop(&self) {
        self.stopping.cancel();
        self.tracker.close();
        self.tracker.wait().await;
    }
}

/// For one step of a loop that serves everybody. No lock is poisoned by a panic, so the next step can go ahead.
pub fn survive<T>(step: impl FnOnce() -> T) -> Option<T> {
    let lament = |_| tracing::error!("a step of background work has failed by a bug; the work goes on");
    catch_unwind(AssertUnwindSafe(step)).map_err(lament).ok()
}

/// Does `work` for each item on up to so many threads, and gives the results in no order.
pub fn in_parallel<T: Sync, R: Send>(items: &[T], threads: usize, work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    let left = Mutex::new(items.iter());
    let share = || std::iter::from_fn(|| left.lock().next()).map(&work).collect::<Vec<_>>();
    thread::scope(|scope| {
        // Where no more threads can be had, this one does the work.
        let helpers: Vec<_> = (1..threads.min(items.len()))
            .filter_map(|_| thread::Builder::new().spawn_scoped(scope, share).ok())
            .collect();
        let mut results = share();
        for helper in helpers {
            results.extend(helper.join().unwrap_or_else(|panic| resume_unwind(panic)));
        }
        results
    })
}
