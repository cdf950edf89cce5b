//! A namespace's capacity. A [`Plan`] is what its tier and settings allow; the [`Gate`] meters all traffic against
//! that and answers admit, hold or refuse. What it refuses is not charged.

mod billing;
mod bucket;
mod cache;
mod credits;
mod gate;
mod inflate;
mod lane;
mod plan;
mod readings;
mod units;

use std::ops::{AddAssign, SubAssign};
use std::time::{Duration, Instant};

use uuid::Uuid;

pub use crate::config::Limit;
pub use gate::Gate;
pub use plan::{Plan, PlanError};
pub use readings::{Reading, Usage};
pub use units::Step;

const SECOND: Duration = Duration::from_secs(1);

/// An amount of traffic. Bytes are those of keys, values and headers, uncompressed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Load {
    pub events: u64,
    pub bytes: u64,
}

impl Load {
    pub const UNLIMITED: Self = Self { events: u64::MAX, bytes: u64::MAX };

    pub fn fits(self, within: Self) -> bool {
        self.events <= within.events && self.bytes <= within.bytes
    }
}

impl AddAssign for Load {
    fn add_assign(&mut self, more: Self) {
        *self = Self { events: self.events.saturating_add(more.events), bytes: self.bytes.saturating_add(more.bytes) };
    }
}

impl SubAssign for Load {
    fn sub_assign(&mut self, used: Self) {
        *self = Self { events: self.events.saturating_sub(used.events), bytes: self.bytes.saturating_sub(used.bytes) };
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Ingress,
    Egress,
}

/// A topic's id and a partition of it.
pub type Place = (Uuid, i32);

/// What one request asks of the gate.
#[derive(Clone, Copy, Debug)]
pub enum Demand<'a> {
    /// Events in or out, with the bytes of each partition if those are known. A partition is named once.
    Traffic(Direction, Load, &'a [(Place, u64)]),
    /// So many entities created, read, changed or deleted.
    Management(u64),
    /// A group's offsets for these partitions.
    Commit(&'a str, &'a [Place]),
    /// Work that would keep one unit's CPU busy for so long.
    Cpu(Duration),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Admit,
    /// Charged; the answer has to wait.
    Hold(Hold),
    /// Not charged. The hold lasts until there is room for the request, or for as long as its patience.
    Refuse(Hold),
}

/// A place in the queue. [`Gate::held_until`] says when it ends, which a change of units moves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Hold {
    /// The limit that holds it longest.
    pub limit: Limit,
    /// How long it lasts if the units stay as they are.
    pub delay: Duration,
    /// The unit-time by which the limits that grow with the units have room.
    paid_at: Duration,
    /// When the other limits have.
    not_before: Instant,
    not_after: Instant,
    /// How often the gate had been reset.
    resets: u32,
}

/// A limit said no.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    /// Trying again later may succeed.
    #[error("The request was throttled by the limit {0}.")]
    Busy(Limit),
    /// With what the limit allows.
    #[error("The tier's limit {limit} is {value}; --limit {limit}=unlimited lifts it.", limit = .0, value = .0.measure().show(*.1))]
    Quota(Limit, crate::config::Allowance),
}

#[cfg(test)]
mod tests;
