//! Unit-hours as Azure bills them: each hour of the clock that has begun, at its peak.

const HOUR_MS: i64 = 3_600_000;

#[derive(Clone, Copy, Default)]
pub(super) struct Bill {
    pub unit_hours: u64,
    /// The latest hour in the bill, and the units that it is billed at.
    hour: i64,
    peak: u32,
}

impl Bill {
    /// With `units` held from one time until just before another.
    pub fn with(self, units: u32, from_ms: i64, until_ms: i64) -> Self {
        let (first, last) = (from_ms.div_euclid(HOUR_MS), (until_ms - 1).div_euclid(HOUR_MS));
        if last < first {
            return self;
        }
        let billed = if first == self.hour { self.peak } else { 0 };
        let added = u64::from(units.saturating_sub(billed)) + (last - first) as u64 * u64::from(units);
        Self {
            unit_hours: self.unit_hours + added,
            hour: last,
            peak: if last == first { units.max(billed) } else { units },
        }
    }
}
