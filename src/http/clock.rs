//! Reading, pausing and advancing the namespace's clock.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::extract::rejection::JsonRejection;
use axum::http::StatusCode;
use axum::routing::{get, post};
use axum::{Json, Router};
use serde::{Deserialize, Serialize};

use super::{ApiError, App};
use crate::limits::CLOCK_STEP;

pub fn routes() -> Router<Arc<App>> {
    Router::new()
        .route("/clock", get(read))
        .route("/clock/advance", post(advance))
        .route("/clock/pause", post(pause))
        .route("/clock/resume", post(resume))
}

#[derive(Serialize)]
struct Reading {
    unix_ms: i64,
    paused: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Step {
    ms: u64,
}

async fn read(State(app): State<Arc<App>>) -> Json<Reading> {
    let clock = &app.namespace.clock;
    Json(Reading { unix_ms: clock.now().unix_ms, paused: clock.is_paused() })
}

/// The sessions and transactions that the step ends have ended when it is answered.
async fn advance(app: State<Arc<App>>, step: Result<Json<Step>, JsonRejection>) -> Result<Json<Reading>, ApiError> {
    let step = Duration::from_millis(step?.ms);
    if step > CLOCK_STEP {
        return Err(ApiError(
            StatusCode::UNPROCESSABLE_ENTITY,
            format!("ms must be at most {}", CLOCK_STEP.as_millis()),
        ));
    }
    app.namespace.clock.advance(step);
    app.namespace.fire_timers();
    Ok(read(app).await)
}

async fn pause(app: State<Arc<App>>) -> Json<Reading> {
    app.namespace.clock.pause();
    read(app).await
}

async fn resume(app: State<Arc<App>>) -> Json<Reading> {
    app.namespace.clock.resume();
    read(app).await
}
