//! Passing traffic through the capacity gate, and saying so in the metrics and the log.

use std::time::{Duration, Instant};

use parking_lot::Mutex;
use prometheus::IntGauge;
use tracing::warn;

use super::Namespace;
use crate::capacity::{Direction, Gate, InvalidUnits, Limit, Load, Verdict};
use crate::clock::Now;
use crate::config::NamespaceSettings;
use crate::quiet::Quiet;

pub(super) struct Throttle {
    gate: Mutex<Gate>,
    /// By limit, and by whether it refused.
    lines: Quiet<(Limit, bool)>,
}

impl Throttle {
    pub fn new(settings: &NamespaceSettings, now: Now) -> Result<Option<Self>, InvalidUnits> {
        let gate = Gate::new(settings.tier.unwrap_or_default(), settings.units.unwrap_or(1), now.instant)?;
        Ok(gate.map(|gate| Self { gate: Mutex::new(gate), lines: Quiet::default() }))
    }
}

/// The work is done, and its answer has to wait.
#[derive(Clone, Copy, Debug)]
pub struct Hold {
    pub delay: Duration,
    until: Instant,
}

pub struct Counted<'a>(&'a IntGauge);

impl Drop for Counted<'_> {
    fn drop(&mut self) {
        self.0.dec();
    }
}

impl Namespace {
    /// Charges `load` to the budget, unless its sender would have to wait for longer than `patience`.
    pub fn admit(&self, direction: Direction, load: Load, patience: Duration) -> Result<Option<Hold>, Limit> {
        let Some(throttle) = self.throttle.as_ref().filter(|_| load != Load::default()) else { return Ok(None) };
        let verdict = throttle.gate.lock().admit(self.clock.now().instant, direction, load, patience);
        let explain = |limit: Limit, is_refusal, what: &str| {
            if throttle.lines.allows((limit, is_refusal)) {
                let limit = limit.name();
                warn!(
                    namespace = self.name,
                    "{what} requests, as Event Hubs would: over the limit {limit}; raise --units or use --tier unlimited"
                );
            }
        };
        match verdict {
            Verdict::Admit => Ok(None),
            Verdict::Hold(limit, delay) => {
                self.metrics.held(limit.name(), delay);
                explain(limit, false, "holding");
                Ok(Some(self.hold_for(delay)))
            }
            Verdict::Refuse(limit) => {
                self.metrics.refused(limit.name());
                explain(limit, true, "refusing");
                Err(limit)
            }
        }
    }

    /// Counts a connection for as long as the result lives, unless there are too many.
    pub fn count_connection(&self) -> Option<Counted<'_>> {
        let (open, limit) = (&self.metrics.connections, self.config().max_connections);
        open.inc();
        let counted = Counted(open);
        if open.get() as usize <= limit {
            return Some(counted);
        }
        self.metrics.refused("connections");
        if self.connection_lines.allows(()) {
            warn!(namespace = self.name, "refusing connections: max.connections is {limit}");
        }
        None
    }

    pub async fn wait_out(&self, hold: Hold) {
        self.clock.sleep_until(hold.until).await;
    }

    pub(super) fn hold_for(&self, delay: Duration) -> Hold {
        Hold { delay, until: self.clock.now().instant + delay }
    }

    pub(super) fn read_allowance(&self) -> Load {
        self.throttle
            .as_ref()
            .map_or(Load::UNLIMITED, |throttle| throttle.gate.lock().read_allowance(self.clock.now().instant))
    }
}
