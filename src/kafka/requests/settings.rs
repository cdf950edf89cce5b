//! What the requests about settings share: Kafka's numbers, and whose settings a resource names.

use kafka_protocol::ResponseError::InvalidRequest;

use crate::auth::{Operation, Resource};
use crate::capacity::Limit;
use crate::config::{Scope, Source, check_topic_name};
use crate::kafka::context::Context;
use crate::kafka::failure::{Failure, require};
use crate::limits::STRING_BYTES;
use crate::namespace::{ConfigTarget, HUB_SETTINGS, TopicError};

pub const TOPIC: i8 = 2;
pub(super) const BROKER: i8 = 4;
pub(super) const GROUP: i8 = 32;

/// Event Hubs has four topic settings, and takes no notice of others.
pub(super) fn has_setting(cx: &Context<'_>, name: &str) -> bool {
    cx.namespace.plan.allows(Limit::KafkaTopics) || HUB_SETTINGS.contains(&name)
}

/// What a config request's resource names, if the client may do `operation` on it.
pub(super) fn target<'a>(
    cx: &Context<'_>,
    operation: Operation,
    resource_type: i8,
    name: &'a str,
) -> Result<ConfigTarget<'a>, Failure> {
    let (resource, target) = match resource_type {
        TOPIC => (Resource::Topic(name), ConfigTarget::Topic(name)),
        GROUP => (Resource::Group(name), ConfigTarget::Group(name)),
        BROKER => (Resource::Cluster, if name.is_empty() { ConfigTarget::Cluster } else { ConfigTarget::Node }),
        _ => return Err(Failure::new(InvalidRequest, "Only topics, groups and brokers have settings.")),
    };
    cx.authorize(operation, resource)?;
    match target {
        ConfigTarget::Topic(name) => check_topic_name(name).map_err(TopicError::from)?,
        ConfigTarget::Group(id) => {
            require((1..=STRING_BYTES).contains(&id.len()), InvalidRequest, "No group can have this id.")?;
        }
        ConfigTarget::Node => {
            let exists = name.parse().is_ok_and(|id| cx.namespace.broker_with_id(id).is_ok());
            require(exists, InvalidRequest, "No broker has this id.")?;
        }
        ConfigTarget::Cluster => {}
    }
    Ok(target)
}

pub(super) fn source_id(source: Source, scope: Scope) -> i8 {
    match source {
        Source::Own if scope == Scope::Group => 8,
        Source::Own => 1,
        Source::Node => 2,
        Source::Cluster => 3,
        Source::Start => 4,
        Source::Default => 5,
    }
}
