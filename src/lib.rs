//! Penstock is a small Kafka broker for tests that runs out of capacity where Azure Event Hubs would.
//!
//! [`Server`] runs one inside another program. `docs/architecture.md` explains the layers below; each
//! imports only from those after it.

// Wiring
pub mod cli;
mod server;
#[cfg(feature = "testcontainers")]
pub mod testcontainers;

// Front ends
mod http;
mod kafka;

// Core
mod namespace;

// Services
mod log;
mod metrics;
mod tls;

// Rules
mod auth;
mod capacity;
mod group;
mod producer;
mod txn;

// Vocabulary
mod clock;
mod config;
mod limits;
mod pattern;
mod published;
mod quiet;
mod record;
mod tasks;

pub use config::{
    AccessSettings, Assignment, ClientAuth, Endpoint, HostPort, KeySpec, LimitSetting, ListenerSpec, NamespaceName,
    NamespaceSettings, NamespaceSpec, Protocol, Rights, Secret, ServerSettings, Settings, Tier, TlsSettings, TopicSpec,
    UserSpec,
};
pub use server::{Server, StartError};
