//! Penstock is a small Kafka broker for tests that runs out of capacity where Azure Event Hubs would.
//!
//! [`Penstock`] runs one for a test, and [`Server`] one on the runtime of another program.
//! `docs/architecture.md` explains the layers below; each imports only from those after it.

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
mod control;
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
mod cluster;
mod fault;
mod group;
mod ownership;
mod producer;
mod txn;

// Vocabulary
mod clock;
mod commons;
mod config;
mod event;
mod limits;
mod one_line;
pub mod partitioner;
mod pattern;
mod published;
mod quiet;
mod raw_json;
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
pub use control::ControlError;
pub use control::brokers::{BrokerInfo, PartitionLeader};
pub use control::clock::ClockReading;
pub use control::groups::{GroupInfo, GroupSummary, MemberInfo, PartitionLag};
pub use control::records::{Record, RecordPage, RecordQuery};
pub use control::seed::{Partitioner, Seeded};
pub use control::topics::{PartitionInfo, TopicInfo};
pub use control::wait::Found;
pub use fault::{Effect, ErrorName, Fault};
pub use group::{Cause, Departure, Happening, Move, TimelineEvent};
pub use namespace::FaultStatus;
pub use server::{Controls, Penstock, Server, StartError, Waiting};
