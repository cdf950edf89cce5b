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
mod amqp;
mod http;
mod kafka;

// Tools
mod planner;

// Core
mod namespace;

// Services
mod log;
mod metrics;
mod notify;
mod tls;

// Rules
mod auth;
mod autoscale;
mod capacity;
mod group;
mod ownership;
mod producer;
mod txn;

// Vocabulary
mod clock;
mod config;
mod event;
mod limits;
pub mod partitioner;
mod pattern;
mod published;
mod quiet;
mod record;
mod tasks;
mod text;

#[cfg(any(test, fuzzing))]
#[path = "../proto-tests/fuzz/targets/mod.rs"]
pub mod fuzz;

pub use config::{
    AccessSettings, Assignment, Bounded, ClientAuth, ConsumerGroupSpec, Endpoint, HostPort, KeySpec, LimitSetting,
    ListenerSpec, NamespaceName, NamespaceSettings, NamespaceSpec, NotifySettings, Protocol, Rights, Secret,
    ServerSettings, Settings, SmtpSecurity, Tier, TlsSettings, TopicSpec, UserSpec,
};
pub use server::{Server, StartError};
