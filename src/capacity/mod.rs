//! The one gate through which all of a namespace's traffic passes. It answers admit, hold or refuse;
//! what it refuses is not charged.

mod bucket;

use std::ops::{AddAssign, SubAssign};
use std::time::{Duration, Instant};

use bucket::Bucket;

use crate::config::Tier;

const MIB: u64 = 1 << 20;
const INGRESS_PER_UNIT: Load = Load { events: 1000, bytes: MIB };
const EGRESS_PER_UNIT: Load = Load { events: 4096, bytes: 2 * MIB };
const MAX_UNITS: u32 = 40;

/// Event Hubs treats a shorter request time-out as this one, and holds a read no longer.
pub const MIN_PATIENCE: Duration = Duration::from_secs(20);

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
        *self = Self { events: self.events + more.events, bytes: self.bytes + more.bytes };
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

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Limit {
    IngressEvents,
    IngressBytes,
    EgressEvents,
    EgressBytes,
}

impl Limit {
    pub fn name(self) -> &'static str {
        match self {
            Self::IngressEvents => "ingress_events",
            Self::IngressBytes => "ingress_bytes",
            Self::EgressEvents => "egress_events",
            Self::EgressBytes => "egress_bytes",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Admit,
    /// Charged; the answer waits this long.
    Hold(Limit, Duration),
    Refuse(Limit),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("tier standard has 1 to {MAX_UNITS} throughput units, not {0}; change --units")]
pub struct InvalidUnits(u32);

pub struct Gate {
    /// By direction: events, then bytes.
    buckets: [[(Limit, Bucket); 2]; 2],
}

impl Gate {
    /// `None` for a tier without limits.
    pub fn new(tier: Tier, units: u32, now: Instant) -> Result<Option<Self>, InvalidUnits> {
        if tier == Tier::Unlimited {
            return Ok(None);
        }
        if !(1..=MAX_UNITS).contains(&units) {
            return Err(InvalidUnits(units));
        }
        let bucket = |per_unit: u64| Bucket::full(per_unit * u64::from(units), now);
        Ok(Some(Self {
            buckets: [
                [
                    (Limit::IngressEvents, bucket(INGRESS_PER_UNIT.events)),
                    (Limit::IngressBytes, bucket(INGRESS_PER_UNIT.bytes)),
                ],
                [
                    (Limit::EgressEvents, bucket(EGRESS_PER_UNIT.events)),
                    (Limit::EgressBytes, bucket(EGRESS_PER_UNIT.bytes)),
                ],
            ],
        }))
    }

    /// Charges `load`, unless that would hold it for longer than `patience`.
    pub fn admit(&mut self, now: Instant, direction: Direction, load: Load, patience: Duration) -> Verdict {
        let [(event_limit, events), (byte_limit, bytes)] = &mut self.buckets[direction as usize];
        let delays =
            [(*event_limit, events.delay_for(now, load.events)), (*byte_limit, bytes.delay_for(now, load.bytes))];
        let (limit, delay) = if delays[0].1 >= delays[1].1 { delays[0] } else { delays[1] };
        // However heavy a batch is, it passes when nobody is waiting; those after it pay off the debt.
        if delay > patience && (events.is_in_debt(now) || bytes.is_in_debt(now)) {
            return Verdict::Refuse(limit);
        }
        events.charge(now, load.events);
        bytes.charge(now, load.bytes);
        if delay.is_zero() { Verdict::Admit } else { Verdict::Hold(limit, delay.min(patience)) }
    }

    /// How much one read should take, so that readers take turns instead of waiting out each other's debts.
    pub fn read_allowance(&self, now: Instant) -> Load {
        let [(_, events), (_, bytes)] = &self.buckets[Direction::Egress as usize];
        Load { events: events.portion(now), bytes: bytes.portion(now) }
    }
}

#[cfg(test)]
mod tests {
    use super::Direction::{Egress, Ingress};
    use super::*;

    fn events(events: u64) -> Load {
        Load { events, bytes: 0 }
    }

    fn standard(units: u32) -> (Gate, Instant) {
        let now = Instant::now();
        (Gate::new(Tier::Standard, units, now).unwrap().unwrap(), now)
    }

    #[test]
    fn whichever_limit_comes_first_holds_the_request() {
        let (mut gate, now) = standard(2);
        assert_eq!(gate.admit(now, Ingress, Load { events: 2000, bytes: 2 * MIB }, MIN_PATIENCE), Verdict::Admit);
        let held = gate.admit(now, Ingress, Load { events: 500, bytes: MIB }, MIN_PATIENCE);
        assert_eq!(held, Verdict::Hold(Limit::IngressBytes, Duration::from_millis(500)));
        assert_eq!(gate.admit(now, Egress, events(8192), MIN_PATIENCE), Verdict::Admit);
    }

    #[test]
    fn what_is_refused_is_not_charged() {
        let (mut gate, now) = standard(1);
        gate.admit(now, Ingress, events(20_000), MIN_PATIENCE);
        assert_eq!(gate.admit(now, Ingress, events(1001), MIN_PATIENCE), Verdict::Refuse(Limit::IngressEvents));
        assert_eq!(
            gate.admit(now, Ingress, events(1000), MIN_PATIENCE),
            Verdict::Hold(Limit::IngressEvents, MIN_PATIENCE)
        );
    }

    #[test]
    fn a_batch_heavier_than_its_time_out_passes_when_nothing_waits() {
        let (mut gate, now) = standard(1);
        assert_eq!(
            gate.admit(now, Ingress, events(100_000), MIN_PATIENCE),
            Verdict::Hold(Limit::IngressEvents, MIN_PATIENCE)
        );
        let later = now + Duration::from_secs(60);
        assert_eq!(gate.admit(later, Ingress, events(1), MIN_PATIENCE), Verdict::Refuse(Limit::IngressEvents));
    }

    #[test]
    fn an_idle_hour_saves_up_one_second() {
        let (mut gate, now) = standard(1);
        let held = gate.admit(now + Duration::from_secs(3600), Ingress, events(2000), MIN_PATIENCE);
        assert_eq!(held, Verdict::Hold(Limit::IngressEvents, Duration::from_secs(1)));
    }
}
