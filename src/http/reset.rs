//! Resetting a namespace.

use std::sync::Arc;

use axum::Router;
use axum::http::StatusCode;
use axum::routing::post;
use utoipa::OpenApi;

use super::{ApiError, App, Scoped};

pub fn routes() -> Router<Arc<App>> {
    Router::new().route("/reset", post(reset))
}

#[derive(OpenApi)]
#[openapi(paths(reset))]
pub struct Doc;

/// Go back to the configured topics, with no records, groups, transactions or spent capacity
#[utoipa::path(post, path = "/reset", operation_id = "reset", responses((status = OK)))]
async fn reset(namespace: Scoped) -> Result<(), ApiError> {
    namespace.reset().map_err(|error| ApiError(StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))
}
