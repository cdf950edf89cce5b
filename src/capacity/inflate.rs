//! Auto-inflate: when one second's demand is more than the units allow, a step up follows after a lag.
//! There is at most one step a second, and never one down.

use std::time::{Duration, Instant};

use super::lane::Lane;
use super::{Limit, SECOND};

pub(super) struct Inflate {
    pub maximum: Option<u32>,
    /// The step that has been decided on, with its reason.
    pub pending: Option<(Instant, String)>,
    lag: Duration,
    rests_until: Instant,
}

impl Inflate {
    pub fn new(maximum: Option<u32>, lag: Duration, now: Instant) -> Self {
        Self { maximum, pending: None, lag, rests_until: now }
    }

    /// Looks at a lane whose demand has just grown.
    pub fn watch(&mut self, now: Instant, units: u32, lane: &Lane, would_hold: bool) {
        if self.maximum.is_none_or(|maximum| units >= maximum) || self.pending.is_some() || now < self.rests_until {
            return;
        }
        let metric = match lane.limit {
            Limit::IngressEvents => "IncomingMessagesPerSecond",
            Limit::IngressBytes => "IncomingBytesPerSecond",
            Limit::EgressEvents => "OutgoingMessagesPerSecond",
            Limit::EgressBytes => "OutgoingBytesPerSecond",
            _ => return,
        };
        // A client that waits for its answers cannot ask for more than it is given.
        if lane.demand.saturating_add(would_hold.into()) > lane.per_second * u64::from(units) {
            self.pending = Some((now + self.lag, format!("{metric} reached {}", lane.demand)));
        }
    }

    pub fn take_due(&mut self, now: Instant) -> Option<(Instant, String)> {
        self.pending.take_if(|(due, _)| *due <= now).inspect(|(due, _)| self.rests_until = *due + SECOND)
    }
}
