//! Giving a namespace an autoscale setting, and reading what it has decided.

use std::sync::Arc;

use axum::extract::DefaultBodyLimit;
use axum::http::StatusCode;
use axum::routing::get;
use axum::{Extension, Json, Router};
use utoipa::OpenApi;

use super::{ApiError, App, NoInput, NoQuery, Scoped};
use crate::autoscale::{Document, Given};
use crate::limits::TEMPLATE_BYTES;
use crate::namespace::{AutoscaleError, AutoscaleStatus, HistoryEntry};

pub fn routes() -> Router<Arc<App>> {
    Router::new()
        .route("/autoscale", get(read).put(replace).post(replace).delete(remove))
        .route("/autoscale/history", get(history))
        .layer(DefaultBodyLimit::max(TEMPLATE_BYTES))
}

#[derive(OpenApi)]
#[openapi(paths(read, replace, remove, history))]
pub struct Doc;

/// Read the autoscale setting's profile in force, its rules' values, and advice on it
#[utoipa::path(get, path = "/autoscale", operation_id = "read_autoscale",
    responses((status = OK, body = AutoscaleStatus)))]
async fn read(Extension(namespace): Scoped, _: NoQuery) -> Result<Json<AutoscaleStatus>, ApiError> {
    let none = || ApiError(StatusCode::NOT_FOUND, "the namespace has no autoscale setting".to_owned());
    namespace.autoscale_status().map(Json).ok_or_else(none)
}

/// Follow an autoscale setting, also after a restart; POST does the same
///
/// The body is what `--autoscale` takes, or an object with a `template` and its `parameters`.
#[utoipa::path(put, path = "/autoscale", operation_id = "replace_autoscale", request_body = serde_json::Value,
    responses((status = OK, body = AutoscaleStatus)))]
async fn replace(namespace: Scoped, _: NoQuery, text: String) -> Result<Json<AutoscaleStatus>, ApiError> {
    let given = Given { document: Document { origin: "the request".to_owned(), text }, parameters: None };
    set(namespace.clone(), Some(given)).await?;
    read(namespace, NoQuery).await
}

/// End autoscale, and leave the units as they are
#[utoipa::path(delete, path = "/autoscale", operation_id = "remove_autoscale", responses((status = NO_CONTENT)))]
async fn remove(namespace: Scoped, _: NoInput) -> Result<StatusCode, ApiError> {
    set(namespace, None).await.map(|()| StatusCode::NO_CONTENT)
}

/// Read autoscale's latest decisions, oldest first, with those not taken and the notifications
#[utoipa::path(get, path = "/autoscale/history", operation_id = "read_autoscale_history",
    responses((status = OK, body = Vec<HistoryEntry>)))]
async fn history(Extension(namespace): Scoped, _: NoQuery) -> Json<Vec<HistoryEntry>> {
    Json(namespace.autoscale_history())
}

/// Evaluating a large template should hold up no client.
async fn set(Extension(namespace): Scoped, given: Option<Given>) -> Result<(), ApiError> {
    tokio::task::spawn_blocking(move || namespace.set_autoscale(given.as_ref())).await?.map_err(|error| match error {
        AutoscaleError::Setting(_) => ApiError::invalid(error),
        AutoscaleError::NotStored => ApiError(StatusCode::INTERNAL_SERVER_ERROR, error.to_string()),
    })
}
