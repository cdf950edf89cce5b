//! Keeps a log line that may be due on every request from flooding the log.

use std::collections::HashMap;
use std::hash::Hash;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// In real time, whatever a namespace's clock does: the log is read by people.
const PAUSE: Duration = Duration::from_secs(10);

pub struct Quiet<Subject>(Mutex<HashMap<Subject, Instant>>);

impl<Subject> Default for Quiet<Subject> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<Subject: Eq + Hash> Quiet<Subject> {
    /// Whether a line on this subject may be written now.
    pub fn allows(&self, subject: Subject) -> bool {
        let (now, mut silent_until) = (Instant::now(), self.0.lock());
        let until = silent_until.entry(subject).or_insert(now);
        let is_due = *until <= now;
        if is_due {
            *until = now + PAUSE;
        }
        is_due
    }
}
