//! The real binary's behaviour, a module for each subject. They share one test binary to save link time.

mod bad_input;
mod clock;
mod codecs;
mod consumer_groups;
mod durability;
mod http;
mod pipelining;
mod start_up;
mod static_membership;
mod throttling;
