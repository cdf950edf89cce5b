//! Telling the broker where the host has published a container's port, which Docker hides from it.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::extract::State;
use axum::extract::rejection::JsonRejection;
use axum::http::StatusCode;
use axum::routing::get;
use axum::{Json, Router};
use serde::Deserialize;

use super::{ApiError, App};
use crate::config::HostPort;

pub fn routes() -> Router<Arc<App>> {
    Router::new().route("/published", get(read).post(publish))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Mapping {
    port: u16,
    address: HostPort,
}

type Mappings = Json<BTreeMap<u16, HostPort>>;

async fn read(State(app): State<Arc<App>>) -> Mappings {
    Json(app.published.all())
}

async fn publish(app: State<Arc<App>>, mapping: Result<Json<Mapping>, JsonRejection>) -> Result<Mappings, ApiError> {
    let Json(Mapping { port, address }) = mapping?;
    app.published.set(port, address).map_err(|error| ApiError(StatusCode::UNPROCESSABLE_ENTITY, error.to_string()))?;
    Ok(read(app).await)
}
