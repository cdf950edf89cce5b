//! What the HTTP port shows without a login: health, metrics, and the local CA's certificate.

use std::io;
use std::sync::Arc;

use axum::body::Body;
use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use axum::response::IntoResponse;
use axum::routing::get;
use axum::{Json, Router};
use futures_util::stream;
use serde_json::json;

use super::{ApiError, App};
use crate::metrics::Scrape;

pub fn routes() -> Router<Arc<App>> {
    Router::new().route("/health", get(health)).route("/metrics", get(metrics)).route("/ca.pem", get(authority))
}

/// In the words of Microsoft's Event Hubs emulator, for the tools that wait for it.
async fn health() -> impl IntoResponse {
    Json(json!({ "status": "healthy", "message": "Service is healthy." }))
}

async fn authority(State(app): State<Arc<App>>) -> Result<String, ApiError> {
    app.host.authority().ok_or_else(|| ApiError(StatusCode::NOT_FOUND, "no listener uses the local CA".to_owned()))
}

async fn metrics(State(app): State<Arc<App>>) -> Result<impl IntoResponse, ApiError> {
    // Thousands of partitions take tens of milliseconds, for which no request should wait.
    let text = tokio::task::spawn_blocking(move || {
        let mut scrape = Scrape::default();
        for namespace in app.namespaces.all() {
            namespace.report(&mut scrape, &app.host.broker_addresses(&namespace.name));
        }
        scrape.into_text()
    });
    let pieces = text.await?;
    let media = [(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")];
    Ok((media, [(CONTENT_LENGTH, pieces.iter().map(String::len).sum::<usize>())], in_turns(pieces)))
}

/// A client that reads as fast as we write would otherwise keep the thread until it has everything.
fn in_turns(pieces: Vec<String>) -> Body {
    const TURN_BYTES: usize = 256 << 10;
    Body::from_stream(stream::unfold((pieces.into_iter(), 0), |(mut rest, mut sent)| async move {
        if sent >= TURN_BYTES {
            tokio::task::yield_now().await;
            sent = 0;
        }
        let piece = rest.next()?;
        sent += piece.len();
        Some((io::Result::Ok(piece), (rest, sent)))
    }))
}
