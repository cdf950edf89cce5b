//! The AMQP 1.0 front end, as far as Event Hubs clients use the protocol.
//!
//! `fe2o3-amqp-types` reads and writes the performatives. The connection is our own, like Kafka's: one
//! task that handles all that has arrived in place, with no task per link and no hop between them.

mod connection;
mod context;
mod failure;
mod frame;
mod inbound;
mod login;
mod nodes;
mod outbound;
mod session;
mod subscription;

pub use connection::serve;

#[cfg(test)]
mod tests;
