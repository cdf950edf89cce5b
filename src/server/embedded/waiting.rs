//! A wait that suits both async and plain tests.

use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use tokio_util::task::AbortOnDropHandle;

use super::Controls;
use crate::control::wait::DEFAULT_TIMEOUT;
use crate::control::{ControlError, Outcome};
use crate::namespace::Namespace;

type Boxed<T> = Pin<Box<dyn Future<Output = Outcome<T>> + Send>>;

/// A wait that has not begun. `.await` it, or call [`Waiting::blocking`].
#[must_use = "nothing is waited for without .await or .blocking()"]
pub struct Waiting<T> {
    controls: Controls,
    timeout: Duration,
    wait: Box<dyn FnOnce(Arc<Namespace>, Duration) -> Boxed<T> + Send>,
}

impl<T: Send + 'static> Waiting<T> {
    pub(super) fn new<Wait: Future<Output = Outcome<T>> + Send + 'static>(
        controls: &Controls,
        wait: impl FnOnce(Arc<Namespace>, Duration) -> Wait + Send + 'static,
    ) -> Self {
        let wait = Box::new(|namespace, timeout| Box::pin(wait(namespace, timeout)) as Boxed<T>);
        Self { controls: controls.clone(), timeout: DEFAULT_TIMEOUT, wait }
    }

    /// In real time. The default is 30 seconds.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Holds up the calling thread, and so any tasks that run on it.
    pub fn blocking(self) -> Outcome<T> {
        self.controls.call(move |namespace| (self.wait)(namespace, self.timeout))
    }
}

impl<T: Send + 'static> IntoFuture for Waiting<T> {
    type Output = Outcome<T>;
    type IntoFuture = Boxed<T>;

    fn into_future(self) -> Boxed<T> {
        Box::pin(async move {
            let wait = self.controls.task(move |namespace| (self.wait)(namespace, self.timeout));
            AbortOnDropHandle::new(self.controls.runtime.spawn(wait)).await.or(Err(ControlError::Stopped))?
        })
    }
}
