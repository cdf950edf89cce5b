//! The real binary's behaviour, a module for each subject. They share one test binary to save link time.

mod acls;
mod autoscale;
mod bad_input;
mod capacity;
mod cleanup;
mod clock;
mod codecs;
mod configs;
mod consumer_groups;
mod consumer_protocol;
mod docs;
mod durability;
mod fetching;
mod group_metrics;
mod http;
mod listeners;
mod login;
mod namespaces;
mod pipelining;
mod plan;
mod simulate;
mod start_up;
mod static_membership;
mod throttling;
mod tiers;
mod transactions;
