//! ListConfigResources v0-1. v0 lists only subscriptions to client metrics, of which there are none.

use itertools::Itertools;
use kafka_protocol::ResponseError::UnsupportedVersion;
use kafka_protocol::messages::list_config_resources_response::ConfigResource;
use kafka_protocol::messages::{ListConfigResourcesRequest, ListConfigResourcesResponse};

use super::settings::{BROKER, GROUP, TOPIC};
use crate::auth::{Operation, Resource};
use crate::kafka::context::Context;
use crate::kafka::failure::{ErrorFields, Failure};

const BROKER_LOGGER: i8 = 8;
const CLIENT_METRICS: i8 = 16;

pub fn handle(cx: &Context<'_>, request: ListConfigResourcesRequest) -> ListConfigResourcesResponse {
    let types = if cx.version > 0 && request.resource_types.is_empty() {
        vec![TOPIC, BROKER, GROUP]
    } else {
        request.resource_types
    };
    let listed = cx.authorize(Operation::DescribeConfigs, Resource::Cluster).and_then(|()| {
        types
            .into_iter()
            .unique()
            .map(|resource_type| list(cx, resource_type))
            .flatten_ok()
            .collect::<Result<Vec<_>, _>>()
    });
    ListConfigResourcesResponse::default()
        .with_error_code(listed.code())
        .with_config_resources(listed.unwrap_or_default())
}

fn list(cx: &Context<'_>, resource_type: i8) -> Result<Vec<ConfigResource>, Failure> {
    let names = match resource_type {
        TOPIC => cx.namespace.topics().iter().map(|topic| topic.name().to_owned()).collect(),
        BROKER => cx.nodes().map(|node| node.id.to_string()).collect(),
        GROUP => cx.namespace.group_ids().into_iter().chain(cx.namespace.configured_groups()).unique().collect(),
        BROKER_LOGGER | CLIENT_METRICS => Vec::new(),
        _ => return Err(UnsupportedVersion.into()),
    };
    Ok(names
        .into_iter()
        .map(|name| ConfigResource::default().with_resource_type(resource_type).with_resource_name(name.into()))
        .collect())
}
