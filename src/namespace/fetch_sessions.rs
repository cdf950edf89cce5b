//! Incremental fetch sessions (KIP-227): the broker remembers what a consumer reads, so that requests
//! and answers only name the partitions that have changed.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use indexmap::IndexMap;
use parking_lot::Mutex;
use uuid::Uuid;

use crate::limits::SESSION_PARTITIONS;

/// When all slots are taken, a session that has been unused for this long gives up its own.
const EVICTABLE_AFTER: Duration = Duration::from_secs(120);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum TopicRef {
    Name(String),
    Id(Uuid),
}

/// A partition's start, stable and end offset.
pub type Marks = [i64; 3];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SessionPartition {
    pub topic: TopicRef,
    pub partition: i32,
    pub offset: i64,
    pub max_bytes: i32,
    pub leader_epoch: i32,
    /// What the consumer was last told.
    pub marks: Option<Marks>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SessionError {
    #[error("The fetch session does not exist.")]
    Unknown,
    #[error("The fetch session is at another epoch.")]
    WrongEpoch,
    #[error("The fetch session names its topics in the other way.")]
    WrongNaming,
}

struct Session {
    next_epoch: i32,
    uses_ids: bool,
    last_used: Instant,
    partitions: IndexMap<(TopicRef, i32), SessionPartition>,
}

#[derive(Default)]
pub struct FetchSessions(Mutex<HashMap<i32, Session>>);

impl FetchSessions {
    /// Returns the new session's id, or `None` if all `slots` are taken or its partitions do not fit.
    pub fn open(&self, now: Instant, slots: usize, uses_ids: bool, partitions: &[SessionPartition]) -> Option<i32> {
        let mut sessions = self.0.lock();
        let is_full = |sessions: &HashMap<i32, Session>| {
            sessions.len() >= slots || partition_count(sessions) + partitions.len() > SESSION_PARTITIONS
        };
        if is_full(&sessions) {
            sessions.retain(|_, session| now < session.last_used + EVICTABLE_AFTER);
        }
        if is_full(&sessions) || partitions.is_empty() {
            return None;
        }
        let id = std::iter::repeat_with(|| fastrand::i32(1..)).find(|id| !sessions.contains_key(id))?;
        let partitions = partitions.iter().map(|wanted| (key(wanted), wanted.clone())).collect();
        sessions.insert(id, Session { next_epoch: 1, uses_ids, last_used: now, partitions });
        Some(id)
    }

    pub fn partitions(&self, id: i32) -> Vec<(TopicRef, i32)> {
        self.0.lock().get(&id).map(|session| session.partitions.keys().cloned().collect()).unwrap_or_default()
    }

    pub fn close(&self, id: i32) {
        self.0.lock().remove(&id);
    }

    /// Applies a request's changes, and returns all that the session then reads.
    pub fn resume(
        &self,
        now: Instant,
        (id, epoch): (i32, i32),
        uses_ids: bool,
        changed: Vec<SessionPartition>,
        forgotten: Vec<(TopicRef, i32)>,
    ) -> Result<Vec<SessionPartition>, SessionError> {
        let mut sessions = self.0.lock();
        let session = sessions.get_mut(&id).ok_or(SessionError::Unknown)?;
        if epoch != session.next_epoch {
            return Err(SessionError::WrongEpoch);
        }
        if uses_ids != session.uses_ids {
            return Err(SessionError::WrongNaming);
        }
        (session.next_epoch, session.last_used) = (epoch.checked_add(1).unwrap_or(1), now);
        let known_before = session.partitions.len();
        for wanted in changed {
            let known = session.partitions.entry(key(&wanted)).or_insert_with(|| wanted.clone());
            *known = SessionPartition { marks: known.marks, ..wanted };
        }
        for key in &forgotten {
            session.partitions.swap_remove(key);
        }
        let all: Vec<_> = session.partitions.values().cloned().collect();
        if all.len() > known_before && partition_count(&sessions) > SESSION_PARTITIONS {
            sessions.remove(&id);
            return Err(SessionError::Unknown);
        }
        Ok(all)
    }

    /// Notes what an answer told of each partition, and whether it had records. Those that had go to
    /// the back, so that none starves when the answers are full.
    pub fn answered(&self, id: i32, told: Vec<(SessionPartition, bool)>) {
        let mut sessions = self.0.lock();
        let Some(session) = sessions.get_mut(&id) else { return };
        let mut is_served = vec![false; session.partitions.len()];
        for (partition, had_records) in told {
            if let Some((at, _, known)) = session.partitions.get_full_mut(&(partition.topic, partition.partition)) {
                (known.marks, is_served[at]) = (partition.marks, had_records);
            }
        }
        if is_served.contains(&true) {
            let mut is_served = is_served.into_iter();
            let served: Vec<_> = session.partitions.extract_if(.., |_, _| is_served.next() == Some(true)).collect();
            session.partitions.extend(served);
        }
    }
}

fn partition_count(sessions: &HashMap<i32, Session>) -> usize {
    sessions.values().map(|session| session.partitions.len()).sum()
}

fn key(wanted: &SessionPartition) -> (TopicRef, i32) {
    (wanted.topic.clone(), wanted.partition)
}
