//! The HTTP front end: health, metrics, and the control API under `/api/v1`.

mod clock;
mod error;
mod guard;

use std::sync::Arc;

use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use axum::routing::get;
use axum::{Json, Router, middleware};
use serde_json::json;

use crate::config::HostPort;
use crate::metrics::Scrape;
use crate::namespace::Namespace;
use error::ApiError;

pub struct App {
    pub namespace: Arc<Namespace>,
    /// Where Kafka clients reach the broker.
    pub kafka: HostPort,
    /// The listener is on a loopback address.
    pub is_local: bool,
}

pub fn router(app: App) -> Router {
    let app = Arc::new(app);
    let control = clock::routes().layer(middleware::from_fn_with_state(app.clone(), guard::refuse_forged));
    Router::new().route("/health", get(health)).route("/metrics", get(metrics)).nest("/api/v1", control).with_state(app)
}

/// In the words of Microsoft's Event Hubs emulator, for the tools that wait for it.
async fn health() -> impl IntoResponse {
    Json(json!({ "status": "healthy", "message": "Service is healthy." }))
}

async fn metrics(State(app): State<Arc<App>>) -> Result<impl IntoResponse, ApiError> {
    // Thousands of partitions take tens of milliseconds, for which no request should wait.
    let text = tokio::task::spawn_blocking(move || {
        let mut scrape = Scrape::default();
        app.namespace.report(&mut scrape, &app.kafka);
        scrape.into_text()
    });
    Ok(([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text.await?))
}
