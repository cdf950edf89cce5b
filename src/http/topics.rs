//! Topics in the control API: describing and creating them, and waiting for their records.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Path, Query};
use axum::http::StatusCode;
use axum::routing::get;
use axum::{Extension, Json, Router};
use serde::Deserialize;
use utoipa::{IntoParams, OpenApi};

use super::error::TimedOut;
use super::{Answer, App, NoQuery, Scoped};
use crate::control::Outcome;
use crate::control::topics::{self, TopicInfo, TopicRequest};
use crate::control::wait::{self, DEFAULT_TIMEOUT};

pub fn routes() -> Router<Arc<App>> {
    Router::new()
        .route("/topics", get(list).post(create))
        .route("/topics/{topic}", get(describe))
        .route("/topics/{topic}/wait", get(wait))
}

#[derive(OpenApi)]
#[openapi(paths(list, create, describe, wait))]
pub struct Doc;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
struct Goal {
    /// At least so many, as a `read_committed` consumer would count them.
    records: u64,
    /// In real time; 30,000 by default.
    timeout_ms: Option<u64>,
}

/// List the topics
#[utoipa::path(get, path = "/topics", operation_id = "list_topics", responses((status = OK, body = Vec<TopicInfo>)))]
async fn list(Extension(namespace): Scoped, _: NoQuery) -> Answer<Vec<TopicInfo>> {
    topics::list(namespace).await.map(Json)
}

/// Create a topic
#[utoipa::path(post, path = "/topics", operation_id = "create_topic", request_body = TopicRequest,
    responses((status = CREATED, body = TopicInfo)))]
async fn create(
    Extension(namespace): Scoped,
    _: NoQuery,
    Json(request): Json<TopicRequest>,
) -> Outcome<(StatusCode, Json<TopicInfo>)> {
    Ok((StatusCode::CREATED, Json(topics::create(&namespace, request)?)))
}

/// Describe a topic
#[utoipa::path(get, path = "/topics/{topic}", operation_id = "describe_topic", params(("topic" = String, Path)),
    responses((status = OK, body = TopicInfo)))]
async fn describe(Extension(namespace): Scoped, Path(topic): Path<String>, _: NoQuery) -> Answer<TopicInfo> {
    topics::describe(namespace, topic).await.map(Json)
}

/// Wait until a topic exists and has so many records
#[utoipa::path(get, path = "/topics/{topic}/wait", operation_id = "wait_for_topic",
    params(("topic" = String, Path), Goal),
    responses((status = OK, body = TopicInfo), (status = REQUEST_TIMEOUT, body = TimedOut)))]
async fn wait(Extension(namespace): Scoped, Path(topic): Path<String>, Query(goal): Query<Goal>) -> Answer<TopicInfo> {
    let timeout = goal.timeout_ms.map_or(DEFAULT_TIMEOUT, Duration::from_millis);
    wait::for_records(namespace, topic, goal.records, timeout).await.map(Json)
}
