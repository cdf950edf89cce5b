//! What one unit of the standard or premium tier allows each second, and loads that run into each of its limits.

use crate::wire::Topic;
use crate::{Batch, Broker};

const MIB: usize = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Direction {
    In,
    Out,
}

/// One of the limits, with a size of value at which it binds before the other limit of its direction.
#[derive(Clone, Copy, Debug)]
pub struct Limit {
    pub tier: &'static str,
    pub name: &'static str,
    pub direction: Direction,
    pub value_size: usize,
    /// How many such events, without keys or headers, one unit allows each second.
    pub events_per_second: usize,
}

pub const EVENTS_IN: Limit = Limit::events("events in", Direction::In, 1000);
pub const BYTES_IN: Limit = Limit::bytes("bytes in", Direction::In, MIB);
pub const EVENTS_OUT: Limit = Limit::events("events out", Direction::Out, 4096);
pub const BYTES_OUT: Limit = Limit::bytes("bytes out", Direction::Out, 2 * MIB);
pub const PREMIUM_IN: Limit = Limit { tier: "premium", ..Limit::bytes("bytes in", Direction::In, 5 * MIB) };
pub const PREMIUM_OUT: Limit = Limit { tier: "premium", ..Limit::bytes("bytes out", Direction::Out, 10 * MIB) };

impl Limit {
    const fn events(name: &'static str, direction: Direction, per_second: usize) -> Self {
        Self { tier: "standard", name, direction, value_size: 100, events_per_second: per_second }
    }

    const fn bytes(name: &'static str, direction: Direction, per_second: usize) -> Self {
        let value_size = 4096;
        Self { tier: "standard", name, direction, value_size, events_per_second: per_second / value_size }
    }

    /// An eighth of what one unit allows each second, or half a mebibyte if that is less.
    pub fn batch(&self) -> Batch {
        Batch::filled((self.events_per_second / 8).min(MIB / 2 / self.value_size), self.value_size)
    }

    /// A broker with so many units and a topic of one partition. For an outgoing limit, the topic holds `seconds` of
    /// the allowance, written before the tier came into force.
    pub fn broker(&self, units: usize, seconds: usize) -> (Broker, Topic) {
        let mut broker = Broker::start();
        let mut kafka = broker.connect();
        let topic = kafka.create_topic("orders", 1);
        if self.direction == Direction::Out {
            let batch = self.batch().encode();
            for _ in 0..self.events_per_second * units * seconds / self.batch().count() {
                kafka.produce(&topic, 0, batch.clone()).expect("fill the topic");
            }
        }
        broker.stop();
        broker.restart_with(&["--tier", self.tier, "--units", &units.to_string()]);
        (broker, topic)
    }
}
