//! Resetting a namespace.

use std::sync::Arc;

use axum::routing::post;
use axum::{Extension, Json, Router};
use serde::Serialize;
use utoipa::{OpenApi, ToSchema};

use super::{Answer, App, NoInput, Scoped};
use crate::control;

pub fn routes() -> Router<Arc<App>> {
    Router::new().route("/reset", post(reset))
}

#[derive(OpenApi)]
#[openapi(paths(reset))]
pub struct Doc;

#[derive(Serialize, ToSchema)]
struct Reset {
    namespace: String,
}

/// Go back to the configured topics, with no records, groups, transactions, faults or spent capacity
///
/// Connected clients carry on. Credentials and ACLs stay.
#[utoipa::path(post, path = "/reset", operation_id = "reset", responses((status = OK, body = Reset)))]
async fn reset(Extension(namespace): Scoped, _: NoInput) -> Answer<Reset> {
    control::reset(namespace.clone()).await?;
    Ok(Json(Reset { namespace: namespace.name.clone() }))
}
