//! The faults that are set on a namespace. While none is active, a request pays for them with one branch.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde::Serialize;
use tokio_util::sync::CancellationToken;
use tracing::info;

use super::{HubError, Namespace, Publication};
use crate::auth::sas::{Need, TokenError};
use crate::capacity::{Limit, Refusal};
use crate::fault::{About, Armed, Blow, Fault, FaultError, Occasion, Request, SendError};
use crate::limits::FAULTS;

#[derive(Default)]
pub(super) struct Faults {
    any_is_active: AtomicBool,
    table: Mutex<Table>,
}

#[derive(Default)]
struct Table {
    last_id: u64,
    /// Oldest first.
    entries: Vec<Entry>,
}

struct Entry {
    id: u64,
    armed: Armed,
    removed: CancellationToken,
}

/// A fault that is set, and what it has done.
#[derive(Clone, Debug, PartialEq, Serialize, utoipa::ToSchema)]
pub struct FaultStatus {
    pub id: u64,
    /// How many requests it has struck.
    pub hits: u64,
    /// It is neither used up nor over.
    pub active: bool,
    pub fault: Fault,
}

/// A fault has struck a request.
#[derive(Clone)]
pub struct Hit {
    pub blow: Blow,
    /// The part of the request that an error is for; all of it, if none is named.
    pub topic: Option<String>,
    pub partition: Option<i32>,
    pub group: Option<String>,
    at: Instant,
    removed: CancellationToken,
}

/// What becomes of the answer to a send.
pub enum Fate {
    Answered,
    /// It goes out after [`Namespace::wait_out_fate`].
    Late(Hit, Duration),
    /// The connection is closed instead.
    Lost,
}

impl Entry {
    fn status(&self, now: Instant) -> FaultStatus {
        let Self { id, armed, .. } = self;
        FaultStatus { id: *id, hits: armed.hits, active: armed.is_active(now), fault: armed.fault.clone() }
    }
}

impl Drop for Entry {
    fn drop(&mut self) {
        self.removed.cancel();
    }
}

impl Namespace {
    pub fn add_fault(&self, mut fault: Fault) -> Result<FaultStatus, FaultError> {
        fault.topic = fault.topic.map(|name| self.stored_name(&name).into_owned());
        if let Some(id) = fault.broker {
            self.broker_with_id(id).map_err(|error| FaultError::Invalid(error.to_string()))?;
        }
        self.with_faults(|table, now| {
            let armed = Armed::new(fault, now)?;
            if table.entries.len() >= FAULTS {
                return Err(FaultError::TooMany);
            }
            table.last_id += 1;
            Ok(table
                .entries
                .push_mut(Entry { id: table.last_id, armed, removed: CancellationToken::new() })
                .status(now))
        })
    }

    pub fn faults(&self) -> Vec<FaultStatus> {
        self.with_faults(|table, now| table.entries.iter().map(|entry| entry.status(now)).collect())
    }

    pub fn fault(&self, id: u64) -> Result<FaultStatus, FaultError> {
        self.faults().into_iter().find(|fault| fault.id == id).ok_or(FaultError::Unknown(id))
    }

    /// The answers that it is holding back go out.
    pub fn remove_fault(&self, id: u64) -> Result<FaultStatus, FaultError> {
        self.with_faults(|table, now| {
            let at = table.entries.iter().position(|entry| entry.id == id).ok_or(FaultError::Unknown(id))?;
            Ok(table.entries.remove(at).status(now))
        })
    }

    pub fn clear_faults(&self) {
        self.with_faults(|table, _| table.entries.clear());
    }

    pub fn has_active_faults(&self) -> bool {
        self.faults.any_is_active.load(Ordering::Acquire)
    }

    /// The oldest fault that strikes a request is the only one to.
    pub fn strike(&self, occasion: &Occasion<'_>) -> Option<Hit> {
        self.with_faults(|table, now| {
            table.entries.iter_mut().find_map(|Entry { id, armed, removed }| {
                let blow = armed.strike(now, occasion)?;
                if armed.hits == 1 {
                    info!(namespace = self.name, "fault {id} strikes its first request, {}", occasion.request);
                }
                let Fault { topic, partition, group, .. } = armed.fault.clone();
                Some(Hit { blow, topic, partition, group, at: now, removed: removed.clone() })
            })
        })
    }

    /// Ends `span` after the hit, or when its fault is removed.
    pub async fn wait_out_fault(&self, hit: &Hit, span: Duration) {
        hit.removed.run_until_cancelled(self.clock.sleep_until(hit.at + span)).await;
    }

    /// Ends when the answer to a send may go out.
    pub async fn wait_out_fate(&self, fate: &Fate) {
        if let Fate::Late(hit, span) = fate {
            self.wait_out_fault(hit, *span).await;
        }
    }

    /// [`Namespace::send`], unless a fault decides otherwise.
    pub fn send_under_faults(&self, request: Request, publication: Publication<'_>) -> (Result<(), HubError>, Fate) {
        let hit = self.has_active_faults().then(|| {
            let topics = vec![(publication.hub().name().to_owned(), publication.partitions().collect())];
            self.strike(&Occasion {
                request,
                client_id: None,
                broker: None,
                about: &About { topics, groups: Vec::new() },
            })
        });
        let Some(hit) = hit.flatten() else { return (self.send(publication), Fate::Answered) };
        let hub = publication.hub();
        let refusal = match hit.blow {
            Blow::Delay(span) => return (self.send(publication), Fate::Late(hit, span)),
            Blow::LoseAnswer => return (self.send(publication), Fate::Lost),
            Blow::Disconnect => return (Ok(()), Fate::Lost),
            Blow::Throttle(_) | Blow::SendError(SendError::ServerBusy) => {
                self.server_busy(hub, Refusal::Busy(Limit::IngressBytes))
            }
            Blow::SendError(SendError::Unauthorized) => TokenError::Claim(Need::Send, hub.name().to_owned()).into(),
            Blow::SendError(SendError::NotFound) => HubError::NotFound(hub.name().to_owned()),
            Blow::SendError(SendError::TooLarge) => HubError::TooLarge(publication.max_bytes),
            Blow::SendError(SendError::InternalError) | Blow::KafkaError(_) => HubError::Storage,
        };
        (Err(refusal), Fate::Answered)
    }

    fn with_faults<T>(&self, act: impl FnOnce(&mut Table, Instant) -> T) -> T {
        let (mut table, now) = (self.faults.table.lock(), self.clock.now().instant);
        let result = act(&mut table, now);
        self.faults
            .any_is_active
            .store(table.entries.iter().any(|entry| entry.armed.is_active(now)), Ordering::Release);
        result
    }
}
