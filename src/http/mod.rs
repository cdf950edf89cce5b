//! The HTTP front end: health, metrics, and the control API under `/api/v1`.

mod autoscale;
mod brokers;
mod capacity;
mod clock;
mod connection;
mod error;
mod faults;
mod groups;
mod guard;
mod hubs;
mod input;
mod login;
mod namespaces;
mod openapi;
mod published;
mod records;
mod reset;
mod scope;
mod send;
mod topics;

use std::io;
use std::sync::Arc;

use axum::body::{Body, Bytes};
use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use axum::response::IntoResponse;
use axum::routing::get;
use axum::{Json, Router, middleware};
use futures_util::stream;
use serde_json::json;
use tokio::task::JoinHandle;

use crate::config::{HostPort, NamespaceName, NamespaceSpec};
use crate::control::Outcome;
use crate::metrics::Scrape;
use crate::namespace::{Namespace, Namespaces};
use crate::published::Published;
pub use connection::serve;
use error::ApiError;
use input::{NoInput, NoQuery};
use scope::Scoped;

type Answer<T> = Outcome<Json<T>>;

pub struct App {
    pub namespaces: Arc<Namespaces>,
    pub host: Arc<dyn Host>,
    pub published: Arc<Published>,
    /// The listener is on a loopback address.
    pub is_local: bool,
}

/// What only the server can do. A change runs as a task of its own, so that a client that leaves cannot cut it short.
pub trait Host: Send + Sync {
    fn add(self: Arc<Self>, name: NamespaceName, spec: NamespaceSpec) -> JoinHandle<Outcome<Arc<Namespace>>>;

    fn remove(self: Arc<Self>, namespace: Arc<Namespace>) -> JoinHandle<Outcome<()>>;

    /// Where Kafka clients reach each of a namespace's brokers.
    fn broker_addresses(&self, namespace: &str) -> Vec<HostPort>;

    /// The local CA's certificate as PEM, if the TLS listeners use it.
    fn authority(&self) -> Option<String>;
}

fn router(app: App) -> Router {
    let app = Arc::new(app);
    let control = clock::routes()
        .merge(reset::routes())
        .merge(topics::routes())
        .merge(records::routes())
        .merge(groups::routes())
        .merge(hubs::routes())
        .merge(published::routes())
        .merge(brokers::routes())
        .merge(faults::routes())
        .merge(capacity::routes())
        .merge(autoscale::routes())
        .merge(namespaces::routes())
        .route("/openapi.json", get(openapi::document))
        .fallback(async || ApiError::no_path())
        .with_state(app.clone());
    // Around the routes and not on them, since choosing the namespace changes the path.
    let control = Router::new()
        .fallback_service(control)
        .layer(middleware::from_fn(input::refuse_in_json))
        .layer(middleware::from_fn_with_state(app.clone(), login::require_user))
        .layer(middleware::from_fn_with_state(app.clone(), scope::choose))
        .layer(middleware::from_fn_with_state(app.clone(), guard::refuse_forged));
    Router::new()
        .route("/health", get(health))
        .route("/metrics", get(metrics))
        .route("/ca.pem", get(authority))
        .merge(send::routes().route_layer(middleware::from_fn_with_state(app.clone(), guard::refuse_pages)))
        .nest_service("/api/v1", control)
        .fallback(async || ApiError::no_path())
        .with_state(app)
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
    let text = Bytes::from(text.await?);
    let media = [(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")];
    Ok((media, [(CONTENT_LENGTH, text.len())], in_turns(text)))
}

/// A client that reads as fast as we write would otherwise keep the thread until it has everything.
fn in_turns(bytes: Bytes) -> Body {
    const TURN_BYTES: usize = 256 << 10;
    Body::from_stream(stream::unfold(bytes, |mut rest| async {
        tokio::task::yield_now().await;
        let turn = rest.split_to(rest.len().min(TURN_BYTES));
        (!turn.is_empty()).then_some((io::Result::Ok(turn), rest))
    }))
}
