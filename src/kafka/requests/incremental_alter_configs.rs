//! IncrementalAlterConfigs v0-1.

use kafka_protocol::ResponseError::InvalidRequest;
use kafka_protocol::messages::incremental_alter_configs_request::AlterableConfig;
use kafka_protocol::messages::incremental_alter_configs_response::AlterConfigsResourceResponse;
use kafka_protocol::messages::{IncrementalAlterConfigsRequest, IncrementalAlterConfigsResponse};

use super::alter_configs::{Alteration, alter_all};
use crate::config::Edit;
use crate::kafka::context::Context;
use crate::kafka::failure::{ErrorFields, Failure};

pub fn handle(cx: &Context<'_>, request: IncrementalAlterConfigsRequest) -> IncrementalAlterConfigsResponse {
    let alterations = request.resources.iter().map(|resource| Alteration {
        resource: (resource.resource_type, &resource.resource_name),
        edits: resource.configs.iter().map(|config| Ok((config.name.as_str(), edit(config)?))).collect(),
        replaces: false,
    });
    let results = request.resources.iter().zip(alter_all(cx, alterations.collect(), request.validate_only));
    let responses = results.map(|(resource, result)| {
        let response =
            AlterConfigsResourceResponse::default().with_error_code(result.code()).with_error_message(result.message());
        response.with_resource_type(resource.resource_type).with_resource_name(resource.resource_name.clone())
    });
    IncrementalAlterConfigsResponse::default().with_responses(responses.collect())
}

fn edit(config: &AlterableConfig) -> Result<Edit<'_>, Failure> {
    match (config.config_operation, config.value.as_deref()) {
        (0, value) => Ok(Edit::Set(value)),
        (1, _) => Ok(Edit::Delete),
        (2, Some(value)) => Ok(Edit::Append(value)),
        (3, Some(value)) => Ok(Edit::Subtract(value)),
        _ => Err(Failure::new(InvalidRequest, "The operation is unknown, or lacks its value.")),
    }
}
