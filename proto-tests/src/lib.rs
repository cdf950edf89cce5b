//! A harness that knows Penstock only as a program with two ports.
//!
//! [`Broker`] runs the real binary. From it come a raw [`wire`] connection, the [`http`] endpoints, and the address to
//! give real [`clients`]. Whatever goes wrong panics, and a failing test prints the broker's log.

pub mod allowance;
pub mod amqp;
pub mod batch;
mod binary;
mod broker;
pub mod clients;
pub mod group;
pub mod http;
pub mod metrics;
pub mod mutation;
pub mod process;
pub mod receivers;
pub mod tool;
pub mod wait;
pub mod wire;

pub use batch::Batch;
pub use broker::{Broker, FailedStart, Launch, NODE_ID};

/// Runs the Rust recipes of the manual as they are written there.
#[cfg(doctest)]
#[doc = include_str!("../../docs/testing.md")]
struct Recipes;
