//! Reading, pausing and advancing the namespace's clock.

use std::sync::Arc;
use std::time::Duration;

use axum::routing::{get, post};
use axum::{Extension, Json, Router};
use serde::Deserialize;
use utoipa::{OpenApi, ToSchema};

use super::{Answer, App, NoInput, NoQuery, Scoped};
use crate::control::clock::{self, ClockReading};

pub fn routes() -> Router<Arc<App>> {
    Router::new()
        .route("/clock", get(read))
        .route("/clock/advance", post(advance))
        .route("/clock/pause", post(pause))
        .route("/clock/resume", post(resume))
}

#[derive(OpenApi)]
#[openapi(paths(read, advance, pause, resume))]
pub struct Doc;

#[derive(Deserialize, ToSchema)]
#[schema(as = ClockStep)]
#[serde(deny_unknown_fields)]
struct Step {
    ms: u64,
}

/// Read the clock
#[utoipa::path(get, path = "/clock", operation_id = "read_clock", responses((status = OK, body = ClockReading)))]
async fn read(namespace: Scoped, _: NoQuery) -> Json<ClockReading> {
    Json(clock::read(&namespace))
}

/// Advance the clock
///
/// When it is answered, the time-outs, retention and autoscale runs that the step makes due have happened.
#[utoipa::path(post, path = "/clock/advance", operation_id = "advance_clock",
    request_body = Step, responses((status = OK, body = ClockReading)))]
async fn advance(Extension(namespace): Scoped, _: NoQuery, Json(step): Json<Step>) -> Answer<ClockReading> {
    clock::advance(namespace, Duration::from_millis(step.ms)).await.map(Json)
}

/// Stop the clock
#[utoipa::path(post, path = "/clock/pause", operation_id = "pause_clock",
    responses((status = OK, body = ClockReading)))]
async fn pause(namespace: Scoped, _: NoInput) -> Json<ClockReading> {
    Json(clock::pause(&namespace))
}

/// Let the clock run
#[utoipa::path(post, path = "/clock/resume", operation_id = "resume_clock",
    responses((status = OK, body = ClockReading)))]
async fn resume(namespace: Scoped, _: NoInput) -> Json<ClockReading> {
    Json(clock::resume(&namespace))
}
