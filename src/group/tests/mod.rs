//! Stories and simulations over one fixture: a group, a clock that tests move, and a log that can fail and be replayed.

mod assignors;
mod classic;
mod consumer;
mod fixture;
mod migration;
mod offsets;
mod simulation;
