//! Stopping and starting brokers, and moving leaders and coordinators.

use std::sync::Arc;

use axum::extract::{Path, Query, State};
use axum::routing::{get, post};
use axum::{Json, Router};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, OpenApi, ToSchema};

use super::{Answer, App, NoInput, NoQuery, Scoped};
use crate::control::brokers::{self, BrokerInfo, PartitionLeader};
use crate::control::{ControlError, Outcome};
use crate::namespace::Coordinated;

pub fn routes() -> Router<Arc<App>> {
    Router::new()
        .route("/brokers", get(list))
        .route("/brokers/{id}/stop", post(stop))
        .route("/brokers/{id}/start", post(start))
        .route("/leaders", get(leaders).post(move_leader))
        .route("/coordinators", get(coordinator).post(move_coordinator))
}

#[derive(OpenApi)]
#[openapi(paths(list, stop, start, leaders, move_leader, coordinator, move_coordinator))]
pub struct Doc;

#[derive(Deserialize)]
struct Named {
    id: i32,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct OfTopic {
    topic: String,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct LeaderMove {
    topic: String,
    /// Without it, all of the topic's.
    partition: Option<i32>,
    /// Without it, the next that runs.
    broker: Option<i32>,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct CoordinatorOf {
    group: Option<String>,
    transactional_id: Option<String>,
}

/// Give either a group or a transactional id.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct CoordinatorMove {
    group: Option<String>,
    transactional_id: Option<String>,
    /// Without it, the next that runs.
    broker: Option<i32>,
}

#[derive(Serialize, ToSchema)]
struct Coordinator {
    /// Null while all brokers are stopped.
    broker: Option<i32>,
}

/// List the brokers
#[utoipa::path(get, path = "/brokers", operation_id = "list_brokers", responses((status = OK, body = Vec<BrokerInfo>)))]
async fn list(app: State<Arc<App>>, namespace: Scoped, _: NoQuery) -> Json<Vec<BrokerInfo>> {
    Json(brokers::list(&namespace, app.host.broker_addresses(&namespace.name)))
}

/// Stop a broker
///
/// Its connections close, its port refuses new ones, and others take over what it led and coordinated.
#[utoipa::path(post, path = "/brokers/{id}/stop", operation_id = "stop_broker", params(("id" = i32, Path)),
    responses((status = OK, body = Vec<BrokerInfo>)))]
async fn stop(app: State<Arc<App>>, namespace: Scoped, broker: Path<Named>, _: NoInput) -> Answer<Vec<BrokerInfo>> {
    brokers::set_running(namespace.0.clone(), broker.id, false).await?;
    Ok(list(app, namespace, NoQuery).await)
}

/// Bring a broker back on its port
#[utoipa::path(post, path = "/brokers/{id}/start", operation_id = "start_broker", params(("id" = i32, Path)),
    responses((status = OK, body = Vec<BrokerInfo>)))]
async fn start(app: State<Arc<App>>, namespace: Scoped, broker: Path<Named>, _: NoInput) -> Answer<Vec<BrokerInfo>> {
    brokers::set_running(namespace.0.clone(), broker.id, true).await?;
    Ok(list(app, namespace, NoQuery).await)
}

/// List a topic's leaders and replicas
#[utoipa::path(get, path = "/leaders", operation_id = "list_leaders", params(OfTopic),
    responses((status = OK, body = Vec<PartitionLeader>)))]
async fn leaders(namespace: Scoped, of: Query<OfTopic>) -> Answer<Vec<PartitionLeader>> {
    brokers::leaders(&namespace, &of.topic).map(Json)
}

/// Move a leader
#[utoipa::path(post, path = "/leaders", operation_id = "move_leader", request_body = LeaderMove,
    responses((status = OK, body = Vec<PartitionLeader>)))]
async fn move_leader(namespace: Scoped, _: NoQuery, asked: Json<LeaderMove>) -> Answer<Vec<PartitionLeader>> {
    brokers::move_leader(&namespace, &asked.topic, asked.partition, asked.broker).map(Json)
}

/// Find the coordinator of either a group or a transactional id
#[utoipa::path(get, path = "/coordinators", operation_id = "find_coordinator", params(CoordinatorOf),
    responses((status = OK, body = Coordinator)))]
async fn coordinator(namespace: Scoped, of: Query<CoordinatorOf>) -> Answer<Coordinator> {
    Ok(Json(Coordinator { broker: brokers::coordinator(&namespace, either(&of.group, &of.transactional_id)?) }))
}

/// Move a coordinator
#[utoipa::path(post, path = "/coordinators", operation_id = "move_coordinator", request_body = CoordinatorMove,
    responses((status = OK, body = Coordinator)))]
async fn move_coordinator(namespace: Scoped, _: NoQuery, asked: Json<CoordinatorMove>) -> Answer<Coordinator> {
    let of = either(&asked.group, &asked.transactional_id)?;
    Ok(Json(Coordinator { broker: Some(brokers::move_coordinator(&namespace, of, asked.broker)?) }))
}

fn either<'a>(group: &'a Option<String>, transactional_id: &'a Option<String>) -> Outcome<Coordinated<'a>> {
    match (group, transactional_id) {
        (Some(id), None) => Ok(Coordinated::Group(id)),
        (None, Some(id)) => Ok(Coordinated::TransactionalId(id)),
        _ => Err(ControlError::Invalid("give either group or transactional_id".to_owned())),
    }
}
