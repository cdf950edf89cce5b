//! DescribeConfigs v1-4, for topics, groups and the broker.

use itertools::Itertools;
use kafka_protocol::ResponseError::*;
use kafka_protocol::messages::describe_configs_request::DescribeConfigsResource;
use kafka_protocol::messages::describe_configs_response::*;
use kafka_protocol::messages::{DescribeConfigsRequest, DescribeConfigsResponse};

use super::settings::{has_setting, source_id, target};
use crate::auth::Operation;
use crate::capacity::Limit;
use crate::config::{Key, Kind, Scope, Source};
use crate::kafka::context::{Context, text};
use crate::kafka::failure::{ErrorFields, Failure};
use crate::namespace::ConfigTarget;

pub fn handle(cx: &Context<'_>, request: DescribeConfigsRequest) -> DescribeConfigsResponse {
    let results = request.resources.into_iter().map(|resource| {
        let configs = describe(cx, &resource, request.include_synonyms);
        let result = DescribeConfigsResult::default()
            .with_resource_type(resource.resource_type)
            .with_resource_name(resource.resource_name);
        result
            .with_error_code(configs.code())
            .with_error_message(configs.message())
            .with_configs(configs.unwrap_or_default())
    });
    let entries = |config: &DescribeConfigsResourceResult| 1 + config.synonyms.len();
    let results = results.take_while(|result| cx.affords_part(result, result.configs.iter().map(entries).sum()));
    DescribeConfigsResponse::default().with_results(results.collect())
}

fn describe(
    cx: &Context<'_>,
    resource: &DescribeConfigsResource,
    with_synonyms: bool,
) -> Result<Vec<DescribeConfigsResourceResult>, Failure> {
    let target = target(cx, Operation::DescribeConfigs, resource.resource_type, &resource.resource_name)?;
    let (scope, config) = (target.scope(), cx.namespace.config());
    let own = match target {
        ConfigTarget::Topic(name) => Some(cx.namespace.topic(name).ok_or(UnknownTopicOrPartition)?.overrides().clone()),
        ConfigTarget::Group(group_id) => Some(cx.namespace.group_overrides(group_id)),
        ConfigTarget::Node | ConfigTarget::Cluster => None,
    };
    if scope != Scope::Topic {
        cx.namespace.require(Limit::KafkaTopics)?;
    }
    let exists = |key: &Key| has_setting(cx, key.name) || own.as_ref().is_some_and(|own| own.contains_key(key.name));
    let asked = resource.configuration_keys.as_deref().unwrap_or_default();
    let is_asked = |key: &Key| asked.is_empty() || asked.iter().any(|name| name == key.name);
    let described = scope.keys().filter(is_asked).filter(exists).sorted_by_key(|key| key.name).filter_map(|key| {
        // The cluster as a whole has only the values that were set on it.
        let is_shown = |(source, ..): &(Source, _, _)| target != ConfigTarget::Cluster || *source == Source::Cluster;
        let mut values = config.layers.values(key, own.as_ref()).filter(is_shown).collect_vec();
        if let (ConfigTarget::Node, "node.id", Some((.., id))) = (target, key.name, values.first_mut()) {
            *id = resource.resource_name.as_str();
        }
        let &(source, _, value) = values.first()?;
        let synonyms = values.iter().filter(|_| with_synonyms).map(|&(source, name, value)| {
            DescribeConfigsSynonym::default()
                .with_name(name.into())
                .with_value(Some(text(value)))
                .with_source(source_id(source, scope))
        });
        let described =
            DescribeConfigsResourceResult::default().with_name(key.name.into()).with_value(Some(text(value)));
        let described = described.with_read_only(key.is_read_only).with_config_source(source_id(source, scope));
        Some(described.with_synonyms(synonyms.collect()).with_config_type(type_id(key.kind)).with_documentation(None))
    });
    Ok(described.collect())
}

fn type_id(kind: Kind) -> i8 {
    match kind {
        Kind::Bool | Kind::False => 1,
        Kind::Text | Kind::OneOf(_) => 2,
        Kind::Int(..) => 3,
        Kind::Long(_) => 5,
        Kind::Ratio => 6,
        Kind::List(_) => 7,
    }
}
