//! What one throughput unit of the standard tier allows each second, and loads that run into each of its limits.

use crate::wire::Topic;
use crate::{Batch, Broker};

const MIB: usize = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Direction {
    In,
    Out,
}

/// One of the four limits, with a size of value at which it binds before the other limit of its direction.
#[derive(Clone, Copy, Debug)]
pub struct Limit {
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

impl Limit {
    const fn events(name: &'static str, direction: Direction, per_second: usize) -> Self {
        Self { name, direction, value_size: 100, events_per_second: per_second }
    }

    const fn bytes(name: &'static str, direction: Direction, per_second: usize) -> Self {
        let value_size = 4096;
        Self { name, direction, value_size, events_per_second: per_second / value_size }
    }

    /// An eighth of what one unit allows each second.
    pub fn batch(&self) -> Batch {
        Batch::filled(self.events_per_second / 8, self.value_size)
    }

    /// A broker with so many units and a topic of one partition. For an outgoing limit, the topic holds `seconds` of
    /// the allowance, written before the tier came into force.
    pub fn broker(&self, units: usize, seconds: usize) -> (Broker, Topic) {
        let mut broker = Broker::start();
        let mut kafka = broker.connect();
        let topic = kafka.create_topic("orders", 1);
        if self.direction == Direction::Out {
            let batch = self.batch().encode();
            for _ in 0..8 * units * seconds {
                kafka.produce(&topic, 0, batch.clone()).expect("fill the topic");
            }
        }
        broker.stop();
        broker.restart_with(&["--tier", "standard", "--units", &units.to_string()]);
        (broker, topic)
    }
}
