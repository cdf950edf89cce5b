//! The settings of a group on the `consumer` protocol.

use std::time::Duration;

use super::{ConfigError, Layers, Overrides, Scope};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct GroupConfig {
    pub heartbeat_interval: Duration,
    pub session_timeout: Duration,
}

impl GroupConfig {
    const HEARTBEAT: &str = "consumer.heartbeat.interval.ms";
    const SESSION: &str = "consumer.session.timeout.ms";

    pub fn new(layers: &Layers, own: &Overrides) -> Self {
        let view = layers.view(Scope::Group, Some(own));
        Self { heartbeat_interval: view.duration(Self::HEARTBEAT), session_timeout: view.duration(Self::SESSION) }
    }

    /// Holds what a group sets for itself to the broker's bounds.
    pub fn check(layers: &Layers, own: &Overrides) -> Result<(), ConfigError> {
        let (group, broker) = (layers.view(Scope::Group, Some(own)), layers.view(Scope::Broker, None));
        let bounds = [
            (Self::HEARTBEAT, "group.consumer.min.heartbeat.interval.ms", "group.consumer.max.heartbeat.interval.ms"),
            (Self::SESSION, "group.consumer.min.session.timeout.ms", "group.consumer.max.session.timeout.ms"),
        ];
        for (name, min, max) in bounds.into_iter().filter(|(name, ..)| own.contains_key(*name)) {
            if group.duration(name) < broker.duration(min) {
                return Err(ConfigError::OutOfOrder { lower: min, upper: name });
            }
            if group.duration(name) > broker.duration(max) {
                return Err(ConfigError::OutOfOrder { lower: name, upper: max });
            }
        }
        if group.duration(Self::HEARTBEAT) >= group.duration(Self::SESSION) {
            return Err(ConfigError::OutOfOrder { lower: Self::HEARTBEAT, upper: Self::SESSION });
        }
        Ok(())
    }
}
