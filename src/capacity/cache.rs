//! The model of memory: unread messages fill a cache, reading empties it, and what would pass 80% is trimmed.

use super::Direction;
use crate::config::Allowance;

const TRIMMED_AT_PERCENT: u64 = 80;

pub(super) struct Cache {
    memory: Allowance,
    bytes: u64,
}

impl Cache {
    pub fn new(memory: Allowance) -> Self {
        Self { memory, bytes: 0 }
    }

    /// How much has to be trimmed for `bytes` more to come in.
    pub fn overflow(&self, units: u32, bytes: u64) -> u64 {
        bytes.saturating_sub(self.room(units).saturating_sub(self.bytes))
    }

    pub fn pass(&mut self, units: u32, direction: Direction, bytes: u64) {
        let (room, kept) = (self.room(units), self.bytes.min(self.room(units)));
        self.bytes = match direction {
            Direction::Ingress => kept.saturating_add(bytes).min(room),
            Direction::Egress => kept.saturating_sub(bytes),
        };
    }

    /// From 0 to 1.
    pub fn memory_use(&self, units: u32) -> f64 {
        self.memory.at(units).map_or(0.0, |memory| self.bytes.min(self.room(units)) as f64 / memory.max(1) as f64)
    }

    fn room(&self, units: u32) -> u64 {
        self.memory.at(units).map_or(u64::MAX, |memory| memory * TRIMMED_AT_PERCENT / 100)
    }
}
