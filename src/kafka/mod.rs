//! The Kafka front end: turns requests into calls on a namespace, and the results into responses.

mod apis;
mod connection;
mod context;
mod failure;
mod inbox;
mod outbox;
mod reply;
mod requests;
mod transport;

pub use connection::serve;

use crate::config::HostPort;

/// What the connections of one listener share.
#[derive(Clone, Debug, Default)]
pub struct Listener {
    /// The address to give to clients, if not the one that they connected to.
    pub advertise: Option<HostPort>,
}
