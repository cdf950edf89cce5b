//! Setting, listing and removing faults.

use std::sync::Arc;

use axum::extract::Path;
use axum::http::StatusCode;
use axum::routing::get;
use axum::{Json, Router};
use serde::Deserialize;
use utoipa::OpenApi;

use super::{Answer, App, NoInput, NoQuery, Scoped};
use crate::control::Outcome;
use crate::fault::Fault;
use crate::namespace::FaultStatus;

pub fn routes() -> Router<Arc<App>> {
    Router::new().route("/faults", get(list).post(add).delete(clear)).route("/faults/{id}", get(read).delete(remove))
}

#[derive(OpenApi)]
#[openapi(paths(list, add, clear, read, remove))]
pub struct Doc;

#[derive(Deserialize)]
struct Named {
    id: u64,
}

/// List the faults with their hits
#[utoipa::path(get, path = "/faults", operation_id = "list_faults", responses((status = OK, body = Vec<FaultStatus>)))]
async fn list(namespace: Scoped, _: NoQuery) -> Json<Vec<FaultStatus>> {
    Json(namespace.faults())
}

/// Set a fault
#[utoipa::path(post, path = "/faults", operation_id = "add_fault", request_body = Fault,
    responses((status = CREATED, body = FaultStatus)))]
async fn add(namespace: Scoped, _: NoQuery, Json(fault): Json<Fault>) -> Outcome<(StatusCode, Json<FaultStatus>)> {
    Ok((StatusCode::CREATED, Json(namespace.add_fault(fault)?)))
}

/// Remove all faults
#[utoipa::path(delete, path = "/faults", operation_id = "clear_faults", responses((status = NO_CONTENT)))]
async fn clear(namespace: Scoped, _: NoInput) -> StatusCode {
    namespace.clear_faults();
    StatusCode::NO_CONTENT
}

/// Read a fault with its hits
#[utoipa::path(get, path = "/faults/{id}", operation_id = "read_fault", params(("id" = u64, Path)),
    responses((status = OK, body = FaultStatus)))]
async fn read(namespace: Scoped, fault: Path<Named>, _: NoQuery) -> Answer<FaultStatus> {
    Ok(Json(namespace.fault(fault.id)?))
}

/// Remove a fault
///
/// The answers that it is holding back go out.
#[utoipa::path(delete, path = "/faults/{id}", operation_id = "remove_fault", params(("id" = u64, Path)),
    responses((status = OK, body = FaultStatus)))]
async fn remove(namespace: Scoped, fault: Path<Named>, _: NoInput) -> Answer<FaultStatus> {
    Ok(Json(namespace.remove_fault(fault.id)?))
}
