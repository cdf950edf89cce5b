//! Once a namespace has any user, its control API needs one too, by HTTP Basic authentication. With ACLs
//! on, reading needs Describe on the cluster, and anything else Alter.

use std::net::SocketAddr;
use std::sync::Arc;

use axum::extract::{ConnectInfo, Request, State};
use axum::http::header::{AUTHORIZATION, WWW_AUTHENTICATE};
use axum::http::{HeaderMap, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use base64::Engine;

use super::{ApiError, App};
use crate::auth::{Caller, Operation, Principal, Resource};
use crate::namespace::Namespace;

pub async fn require_user(
    State(app): State<Arc<App>>,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    request: Request,
    next: Next,
) -> Response {
    let namespace = &app.namespace;
    if namespace.users().is_empty() {
        return next.run(request).await;
    }
    let Some(principal) = authenticate(namespace, request.headers()).await else {
        let refusal = "the control API needs a user's name and password, as in curl --user NAME:PASSWORD";
        let challenge = [(WWW_AUTHENTICATE, r#"Basic realm="Penstock", charset="UTF-8""#)];
        return (challenge, ApiError(StatusCode::UNAUTHORIZED, refusal.to_owned())).into_response();
    };
    let operation = if request.method().is_safe() { Operation::Describe } else { Operation::Alter };
    if namespace.allows(&Caller::new(principal, peer), operation, Resource::Cluster) {
        return next.run(request).await;
    }
    ApiError(StatusCode::FORBIDDEN, format!("this needs an ACL that allows {operation:?} on the cluster"))
        .into_response()
}

async fn authenticate(namespace: &Arc<Namespace>, headers: &HeaderMap) -> Option<Principal> {
    let (scheme, encoded) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    let decoded = base64::engine::general_purpose::STANDARD.decode(encoded.trim()).ok();
    let pair = String::from_utf8(decoded.filter(|_| scheme.eq_ignore_ascii_case("Basic"))?).ok()?;
    let checker = namespace.clone();
    let check = move || {
        let (user, password) = pair.split_once(':')?;
        checker.knows_password(user, password.as_bytes()).then(|| Principal::user(user))
    };
    let principal = tokio::task::spawn_blocking(check).await.ok()?;
    if principal.is_none() {
        tokio::time::sleep(namespace.config().failed_login_delay).await;
    }
    principal
}
