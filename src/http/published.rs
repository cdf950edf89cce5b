//! Telling the broker where the host has published a container's port, which Docker hides from it.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::extract::State;
use axum::routing::get;
use axum::{Json, Router};
use serde::Deserialize;
use utoipa::{OpenApi, ToSchema};

use super::{ApiError, App, NoQuery};
use crate::config::HostPort;

pub fn routes() -> Router<Arc<App>> {
    Router::new().route("/published", get(read).post(publish))
}

#[derive(OpenApi)]
#[openapi(paths(read, publish))]
pub struct Doc;

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Mapping {
    port: u16,
    /// `HOST:PORT`
    #[schema(value_type = String)]
    address: HostPort,
}

type Mappings = Json<BTreeMap<u16, HostPort>>;

/// List where ports are published
#[utoipa::path(get, path = "/published", operation_id = "list_published",
    responses((status = OK, body = BTreeMap<String, String>)))]
async fn read(State(app): State<Arc<App>>, _: NoQuery) -> Mappings {
    Json(app.published.all())
}

/// Say where a port is published
#[utoipa::path(post, path = "/published", operation_id = "publish", request_body = Mapping,
    responses((status = OK, body = BTreeMap<String, String>)))]
async fn publish(
    app: State<Arc<App>>,
    _: NoQuery,
    Json(Mapping { port, address }): Json<Mapping>,
) -> Result<Mappings, ApiError> {
    app.published.set(port, address).map_err(ApiError::invalid)?;
    Ok(read(app, NoQuery).await)
}
