//! Reading, pausing and advancing the namespace's clock.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::rejection::JsonRejection;
use axum::routing::{get, post};
use axum::{Extension, Json, Router};
use serde::{Deserialize, Serialize};
use utoipa::{OpenApi, ToSchema};

use super::{ApiError, App, Scoped};
use crate::limits::CLOCK_STEP;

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

#[derive(Serialize, ToSchema)]
#[schema(as = ClockReading)]
struct Reading {
    unix_ms: i64,
    paused: bool,
}

#[derive(Deserialize, ToSchema)]
#[schema(as = ClockStep)]
#[serde(deny_unknown_fields)]
struct Step {
    ms: u64,
}

/// Read the clock
#[utoipa::path(get, path = "/clock", operation_id = "read_clock",
    responses((status = OK, body = Reading)))]
async fn read(Extension(namespace): Scoped) -> Json<Reading> {
    let clock = &namespace.clock;
    Json(Reading { unix_ms: clock.now().unix_ms, paused: clock.is_paused() })
}

/// Advance the clock
///
/// The sessions and transactions that the step ends have ended when it is answered.
#[utoipa::path(post, path = "/clock/advance", operation_id = "advance_clock",
    request_body = Step, responses((status = OK, body = Reading)))]
async fn advance(namespace: Scoped, step: Result<Json<Step>, JsonRejection>) -> Result<Json<Reading>, ApiError> {
    let step = Duration::from_millis(step?.ms);
    if step > CLOCK_STEP {
        return Err(ApiError::invalid(format_args!("ms must be at most {}", CLOCK_STEP.as_millis())));
    }
    namespace.clock.advance(step);
    namespace.fire_timers();
    Ok(read(namespace).await)
}

/// Stop the clock
#[utoipa::path(post, path = "/clock/pause", operation_id = "pause_clock",
    responses((status = OK, body = Reading)))]
async fn pause(namespace: Scoped) -> Json<Reading> {
    namespace.clock.pause();
    read(namespace).await
}

/// Let the clock run
#[utoipa::path(post, path = "/clock/resume", operation_id = "resume_clock",
    responses((status = OK, body = Reading)))]
async fn resume(namespace: Scoped) -> Json<Reading> {
    namespace.clock.resume();
    read(namespace).await
}
