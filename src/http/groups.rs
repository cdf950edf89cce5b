//! Kafka's consumer groups in the control API.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Path, Query};
use axum::routing::{get, post};
use axum::{Extension, Json, Router};
use serde::Deserialize;
use utoipa::{IntoParams, OpenApi};

use super::error::TimedOut;
use super::{Answer, App, NoInput, NoQuery, Scoped};
use crate::control::groups::{self, GroupInfo, GroupSummary};
use crate::control::wait::{self, DEFAULT_TIMEOUT, GroupGoal};
use crate::group::TimelineEvent;

pub fn routes() -> Router<Arc<App>> {
    Router::new()
        .route("/groups", get(list))
        .route("/groups/{group}", get(describe))
        .route("/groups/{group}/timeline", get(timeline))
        .route("/groups/{group}/wait", get(wait))
        .route("/groups/{group}/rebalance", post(rebalance))
        .route("/groups/{group}/members/{member}/expire", post(expire))
}

#[derive(OpenApi)]
#[openapi(paths(list, describe, timeline, wait, rebalance, expire))]
pub struct Doc;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
struct Goal {
    /// It is stable with exactly so many, or empty for 0.
    members: Option<usize>,
    /// It reads some partition, and its lag is at most this.
    lag: Option<u64>,
    /// In real time; 30,000 by default.
    timeout_ms: Option<u64>,
}

/// List the groups
#[utoipa::path(get, path = "/groups", operation_id = "list_groups", responses((status = OK, body = Vec<GroupSummary>)))]
async fn list(Extension(namespace): Scoped, _: NoQuery) -> Answer<Vec<GroupSummary>> {
    groups::list(namespace).await.map(Json)
}

/// Describe a group: its members, their assignments, and its lag
#[utoipa::path(get, path = "/groups/{group}", operation_id = "describe_group", params(("group" = String, Path)),
    responses((status = OK, body = GroupInfo)))]
async fn describe(Extension(namespace): Scoped, Path(group): Path<String>, _: NoQuery) -> Answer<GroupInfo> {
    groups::describe(namespace, group).await.map(Json)
}

/// Read who joined and left, why each rebalance began, and which partitions moved; oldest first
#[utoipa::path(get, path = "/groups/{group}/timeline", operation_id = "read_group_timeline",
    params(("group" = String, Path)), responses((status = OK, body = Vec<TimelineEvent>)))]
async fn timeline(namespace: Scoped, Path(group): Path<String>, _: NoQuery) -> Answer<Vec<TimelineEvent>> {
    groups::timeline(&namespace, &group).map(Json)
}

/// Wait until a group is stable with so many members, or has caught up, or both
#[utoipa::path(get, path = "/groups/{group}/wait", operation_id = "wait_for_group",
    params(("group" = String, Path), Goal),
    responses((status = OK, body = GroupInfo), (status = REQUEST_TIMEOUT, body = TimedOut)))]
async fn wait(Extension(namespace): Scoped, Path(group): Path<String>, Query(goal): Query<Goal>) -> Answer<GroupInfo> {
    let timeout = goal.timeout_ms.map_or(DEFAULT_TIMEOUT, Duration::from_millis);
    wait::for_group(namespace, group, GroupGoal { members: goal.members, lag: goal.lag }, timeout).await.map(Json)
}

/// Start a rebalance
#[utoipa::path(post, path = "/groups/{group}/rebalance", operation_id = "rebalance_group",
    params(("group" = String, Path)), responses((status = OK, body = GroupInfo)))]
async fn rebalance(Extension(namespace): Scoped, Path(group): Path<String>, _: NoInput) -> Answer<GroupInfo> {
    groups::rebalance(namespace, group).await.map(Json)
}

/// End a member's session now
#[utoipa::path(post, path = "/groups/{group}/members/{member}/expire", operation_id = "expire_member",
    params(("group" = String, Path),
        ("member" = String, Path, description = "Its id, its instance id, or a client id that only it has")),
    responses((status = OK, body = GroupInfo)))]
async fn expire(
    Extension(namespace): Scoped,
    Path((group, member)): Path<(String, String)>,
    _: NoInput,
) -> Answer<GroupInfo> {
    groups::expire(namespace, group, member).await.map(Json)
}
