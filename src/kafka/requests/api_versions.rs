//! ApiVersions v0-5. From v3 it also tells which of Kafka's features are on (KIP-584).

use std::sync::atomic::Ordering;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::api_versions_response::{ApiVersion, FinalizedFeatureKey, SupportedFeatureKey};
use kafka_protocol::messages::{ApiVersionsRequest, ApiVersionsResponse};

use crate::auth::Resource;
use crate::capacity::Limit;
use crate::kafka::apis::{APIS, Api};
use crate::kafka::connection::Close;
use crate::kafka::context::Context;
use crate::kafka::reply::Reply;
use crate::kafka::tier;

/// Each with its lowest level and the level in force, which are those of Kafka 4.0.
const FEATURES: [(&str, i16, i16); 3] =
    [("group.version", 0, 1), ("metadata.version", 7, 25), ("transaction.version", 0, 2)];

/// Java, franz-go and kafka-python, by the names that they give.
const PAUSING_CLIENTS: [&str; 3] = ["apache-kafka-java", "kgo", "kafka-python"];

pub fn handle(cx: &Context<'_>, request: ApiVersionsRequest) -> ApiVersionsResponse {
    if let Err(error) = check(cx, &request) {
        return ApiVersionsResponse::default().with_error_code(error.code());
    }
    cx.client.pauses.fetch_or(PAUSING_CLIENTS.contains(&&*request.client_software_name), Ordering::Relaxed);
    let response =
        ApiVersionsResponse::default().with_api_keys(APIS.iter().filter_map(|api| versions(cx, api)).collect());
    if !cx.namespace.plan.allows(Limit::AllRequests) {
        return response;
    }
    // Clients before v4 cannot read a lowest level of 0 (KAFKA-17011).
    let supported = FEATURES.into_iter().filter(|&(_, min, _)| min > 0 || cx.version >= 4).map(|(name, min, max)| {
        SupportedFeatureKey::default().with_name(name.into()).with_min_version(min).with_max_version(max)
    });
    let finalized = FEATURES.map(|(name, _, level)| {
        FinalizedFeatureKey::default()
            .with_name(name.into())
            .with_min_version_level(level)
            .with_max_version_level(level)
    });
    response
        .with_supported_features(supported.collect())
        .with_finalized_features_epoch(0)
        .with_finalized_features(finalized.into())
}

/// Answers a version that is not served in v0, which every client can read.
pub fn refuse(cx: &Context<'_>) -> Result<Reply, Close> {
    let response = ApiVersionsResponse::default().with_error_code(ResponseError::UnsupportedVersion.code());
    Reply::at_version(cx, &response.with_api_keys(Vec::from_iter(versions(cx, cx.api))), 0)
}

fn check(cx: &Context<'_>, request: &ApiVersionsRequest) -> Result<(), ResponseError> {
    cx.spared(Resource::Cluster).map_err(|failure| failure.error)?;
    let is_label = |text: &str| {
        let is_edge = |c: char| c.is_ascii_alphanumeric();
        text.starts_with(is_edge) && text.ends_with(is_edge) && text.chars().all(|c| is_edge(c) || c == '.' || c == '-')
    };
    if cx.version >= 3 && !(is_label(&request.client_software_name) && is_label(&request.client_software_version)) {
        return Err(ResponseError::InvalidRequest);
    }
    let is_here = |id| cx.namespace.broker_with_id(id).is_ok_and(|broker| cx.is_at(broker));
    // From v5 a client may say whom it means to reach.
    match (request.cluster_id.as_deref(), request.node_id) {
        (None, -1) => Ok(()),
        (None, _) | (_, -1) => Err(ResponseError::InvalidRequest),
        (Some(cluster_id), node_id) if cluster_id == cx.namespace.cluster_id && is_here(node_id) => Ok(()),
        _ => Err(ResponseError::RebootstrapRequired),
    }
}

fn versions(cx: &Context<'_>, api: &Api) -> Option<ApiVersion> {
    let range = tier::advertised(cx, api)?;
    Some(ApiVersion::default().with_api_key(api.key as i16).with_min_version(range.min).with_max_version(range.max))
}
