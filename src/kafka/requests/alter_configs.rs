//! AlterConfigs v0-2: what a resource is given replaces all that it had.

use kafka_protocol::ResponseError::{InvalidRequest, InvalidTopicException};
use kafka_protocol::messages::alter_configs_response::AlterConfigsResourceResponse;
use kafka_protocol::messages::{AlterConfigsRequest, AlterConfigsResponse};

use super::checks::repeated;
use super::settings::target;
use crate::auth::Operation;
use crate::config::{ConfigError, Edit, Scope};
use crate::kafka::context::Context;
use crate::kafka::failure::{ErrorFields, Failure, require};
use crate::namespace::TopicError;

pub fn handle(cx: &Context<'_>, request: AlterConfigsRequest) -> AlterConfigsResponse {
    let alterations = request.resources.iter().map(|resource| Alteration {
        resource: (resource.resource_type, &resource.resource_name),
        edits: Ok(resource
            .configs
            .iter()
            .map(|config| (config.name.as_str(), Edit::Set(config.value.as_deref())))
            .collect()),
        replaces: true,
    });
    let results = request.resources.iter().zip(alter_all(cx, alterations.collect(), request.validate_only));
    let responses = results.map(|(resource, result)| {
        let response =
            AlterConfigsResourceResponse::default().with_error_code(result.code()).with_error_message(result.message());
        response.with_resource_type(resource.resource_type).with_resource_name(resource.resource_name.clone())
    });
    AlterConfigsResponse::default().with_responses(responses.collect())
}

/// What either of the two altering requests asks of one resource.
pub(super) struct Alteration<'a> {
    /// Its type and name.
    pub resource: (i8, &'a str),
    pub edits: Result<Vec<(&'a str, Edit<'a>)>, Failure>,
    /// The edits start from nothing.
    pub replaces: bool,
}

pub(super) fn alter_all(
    cx: &Context<'_>,
    alterations: Vec<Alteration<'_>>,
    validate_only: bool,
) -> Vec<Result<(), Failure>> {
    let repeated_resources = repeated(alterations.iter().map(|alteration| alteration.resource));
    let alter = |Alteration { resource, edits, replaces }| {
        require(!repeated_resources.contains(&resource), InvalidRequest, "The resource is named twice.")?;
        let edits = edits?;
        require(repeated(edits.iter().map(|(name, _)| name)).is_empty(), InvalidRequest, "A setting is named twice.")?;
        require(
            !edits.iter().any(|(_, edit)| matches!(edit, Edit::Set(None))),
            InvalidRequest,
            "A setting cannot be null.",
        )?;
        let target = target(cx, Operation::AlterConfigs, resource.0, resource.1)
            .map_err(|failure| failure.downgrade(resource.1.is_empty(), InvalidTopicException, InvalidRequest))?;
        let altered = cx.namespace.alter_config(target, validate_only, |overrides| {
            if replaces {
                overrides.clear();
            }
            edits.iter().try_for_each(|&(name, edit)| target.scope().edit(overrides, name, edit))
        });
        altered.map_err(|error| match error {
            // Kafka checks a broker's settings elsewhere than a topic's, and with another code.
            TopicError::Config(ConfigError::Invalid { .. }) if target.scope() == Scope::Broker => {
                Failure::new(InvalidRequest, error)
            }
            other => other.into(),
        })
    };
    alterations.into_iter().map(alter).collect()
}
