//! How much load there is at one time.

use std::ops::{Index, IndexMut};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Quantity {
    IngressEvents,
    IngressBytes,
    EgressEvents,
    EgressBytes,
    /// In percent of one unit.
    Cpu,
}

impl Quantity {
    pub fn is_bytes(self) -> bool {
        matches!(self, Self::IngressBytes | Self::EgressBytes)
    }
}

/// Each quantity that is known, per second.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Rates(pub [Option<f64>; 5]);

impl Index<Quantity> for Rates {
    type Output = Option<f64>;

    fn index(&self, quantity: Quantity) -> &Option<f64> {
        &self.0[quantity as usize]
    }
}

impl IndexMut<Quantity> for Rates {
    fn index_mut(&mut self, quantity: Quantity) -> &mut Option<f64> {
        &mut self.0[quantity as usize]
    }
}

impl Rates {
    pub fn of(&self, quantity: Quantity) -> f64 {
        self[quantity].unwrap_or(0.0)
    }

    /// With bytes worked out from events, or events from bytes, where only one is known.
    pub fn completed(mut self, event_size: Option<f64>) -> Self {
        use Quantity::*;
        let Some(size) = event_size else { return self };
        for (events, bytes) in [(IngressEvents, IngressBytes), (EgressEvents, EgressBytes)] {
            self[bytes] = self[bytes].or(self[events].map(|events| events * size));
            self[events] = self[events].or(self[bytes].map(|bytes| bytes / size));
        }
        self
    }
}
