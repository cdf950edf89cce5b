//! Events as AMQP and HTTP clients see them, and how one is kept as a Kafka record.
//!
//! | Event | Record |
//! |---|---|
//! | Body | Value; a body that is not bytes stays AMQP-encoded, under [`ENCODED_BODY`] |
//! | Partition key | Key |
//! | Application properties | Headers whose values stay AMQP-encoded, as on Azure, under [`FROM_EVENT`] |
//! | Every other section | The header [`OTHER_SECTIONS`], if there are any |
//!
//! The two marks are bits of the record's attributes, which Kafka clients neither set nor show.

mod address;
mod message;
mod read;
pub mod value;
mod write;

pub use address::{Address, Position, offset_of, path_of, sequence_from};
pub use message::{Message, Section};
pub use read::{Stamp, write_message};
pub use write::{Draft, Event};

const FROM_EVENT: u8 = 1;
const ENCODED_BODY: u8 = 1 << 1;
const OTHER_SECTIONS: &str = "x-opt-amqp-sections";

pub const PARTITION_KEY: &str = "x-opt-partition-key";
const KAFKA_KEY: &str = "x-opt-kafka-key";
const SEQUENCE_NUMBER: &str = "x-opt-sequence-number";
const OFFSET: &str = "x-opt-offset";
const ENQUEUED_TIME: &str = "x-opt-enqueued-time";

/// The annotations that the service sets, whatever a sender that forwards a received event put there.
fn is_stamped(key: value::Value<'_>) -> bool {
    matches!(key.text(), Some(PARTITION_KEY | SEQUENCE_NUMBER | OFFSET | ENQUEUED_TIME))
}

#[cfg(test)]
mod tests;
