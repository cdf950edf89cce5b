//! The HTTP front end: health, metrics, and the control API under `/api/v1`.

mod clock;
mod error;
mod guard;
mod login;
mod published;

use std::net::SocketAddr;
use std::sync::Arc;

use axum::extract::State;
use axum::extract::connect_info::IntoMakeServiceWithConnectInfo;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use axum::routing::get;
use axum::{Json, Router, middleware};
use serde_json::json;

use crate::config::HostPort;
use crate::metrics::Scrape;
use crate::namespace::Namespace;
use crate::published::Published;
use error::ApiError;

pub struct App {
    pub namespace: Arc<Namespace>,
    /// Where Kafka clients reach the broker.
    pub kafka: HostPort,
    pub published: Arc<Published>,
    /// The listener is on a loopback address.
    pub is_local: bool,
    /// The local CA's certificate as PEM, if the TLS listeners use it.
    pub authority: Option<String>,
}

pub fn router(app: App) -> IntoMakeServiceWithConnectInfo<Router, SocketAddr> {
    let app = Arc::new(app);
    let control = clock::routes()
        .merge(published::routes())
        .layer(middleware::from_fn_with_state(app.clone(), login::require_user))
        .layer(middleware::from_fn_with_state(app.clone(), guard::refuse_forged));
    Router::new()
        .route("/health", get(health))
        .route("/metrics", get(metrics))
        .route("/ca.pem", get(authority))
        .nest("/api/v1", control)
        .with_state(app)
        .into_make_service_with_connect_info()
}

/// In the words of Microsoft's Event Hubs emulator, for the tools that wait for it.
async fn health() -> impl IntoResponse {
    Json(json!({ "status": "healthy", "message": "Service is healthy." }))
}

async fn authority(State(app): State<Arc<App>>) -> Result<String, ApiError> {
    app.authority.clone().ok_or_else(|| ApiError(StatusCode::NOT_FOUND, "no listener uses the local CA".to_owned()))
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
