//! Finds the namespace that a request to the control API is about. `/namespaces/NAME/REST` is served as `/REST`
//! of that namespace, and any other path means the default one.

use std::sync::Arc;

use axum::Extension;
use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::Response;

use super::{ApiError, App};
use crate::control::durably;
use crate::namespace::Namespace;

/// Paths that no single namespace has, and that its credentials therefore do not open.
const OF_THE_PROCESS: [&str; 2] = ["/namespaces", "/published"];

/// How a handler gets its namespace.
pub type Scoped = Extension<Arc<Namespace>>;

pub async fn choose(State(app): State<Arc<App>>, mut request: Request, next: Next) -> Result<Response, ApiError> {
    let uri = request.uri().clone();
    let named = uri.path_and_query().and_then(|target| target.as_str().strip_prefix("/namespaces/"));
    let Some(named) = named else {
        request.extensions_mut().insert(app.namespaces.default.clone());
        return Ok(durably(&app.namespaces.default, next.run(request)).await?);
    };
    let (name, rest) = named.split_at(named.find(['/', '?']).unwrap_or(named.len()));
    let namespace = app.namespaces.get(name).ok_or_else(|| ApiError::no_namespace(name))?;
    request.extensions_mut().insert(namespace.clone());
    // The path of the namespace itself stays as it is.
    if !rest.starts_with('/') {
        return Ok(next.run(request).await);
    }
    let is_of_process = OF_THE_PROCESS.iter().any(|path| rest.starts_with(path));
    *request.uri_mut() = rest.parse().ok().filter(|_| !is_of_process).ok_or_else(ApiError::no_path)?;
    let served = namespace.clients.run(durably(&namespace, next.run(request))).await;
    Ok(served.ok_or_else(|| ApiError::no_namespace(name))??)
}
