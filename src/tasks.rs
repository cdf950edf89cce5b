//! Tasks that are stopped together, and work that outlives a bug.

use std::panic::{AssertUnwindSafe, catch_unwind};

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
