//! Once a namespace or the default one has any user or key, the namespace's control API needs one of those, by HTTP
//! Basic authentication. A key needs the Manage right. With ACLs on, a user needs Describe on the cluster to read, and
//! Alter for anything else.

use std::net::SocketAddr;
use std::sync::Arc;

use axum::Extension;
use axum::extract::{ConnectInfo, Request, State};
use axum::http::header::{AUTHORIZATION, WWW_AUTHENTICATE};
use axum::http::{HeaderMap, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use base64::Engine;
use itertools::Itertools;

use super::{ApiError, App, Scoped};
use crate::auth::{Caller, Operation, Principal, Resource};
use crate::config::Rights;
use crate::namespace::Namespace;

pub async fn require_user(
    State(app): State<Arc<App>>,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    Extension(target): Scoped,
    request: Request,
    next: Next,
) -> Response {
    let owners = [target, app.namespaces.default.clone()].into_iter().dedup_by(Arc::ptr_eq);
    let guards = owners.filter(|namespace| namespace.has_credentials()).collect_vec();
    if guards.is_empty() {
        return next.run(request).await;
    }
    let Some((namespace, principal)) = authenticate(guards, request.headers()).await else {
        let refusal = "the control API needs a user or a key with the Manage right, as in curl --user NAME:PASSWORD";
        let challenge = [(WWW_AUTHENTICATE, r#"Basic realm="Penstock", charset="UTF-8""#)];
        return (challenge, ApiError(StatusCode::UNAUTHORIZED, refusal.to_owned())).into_response();
    };
    let operation = if request.method().is_safe() { Operation::Describe } else { Operation::Alter };
    if principal.is_none_or(|user| namespace.allows(&Caller::new(user, peer), operation, Resource::Cluster)) {
        return next.run(request).await;
    }
    ApiError(StatusCode::FORBIDDEN, format!("this needs an ACL that allows {operation:?} on the cluster"))
        .into_response()
}

/// The namespace that knows the credential, and the user unless it is a key.
async fn authenticate(guards: Vec<Arc<Namespace>>, headers: &HeaderMap) -> Option<(Arc<Namespace>, Option<Principal>)> {
    let (scheme, encoded) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    let decoded = base64::engine::general_purpose::STANDARD.decode(encoded.trim()).ok();
    let pair = String::from_utf8(decoded.filter(|_| scheme.eq_ignore_ascii_case("Basic"))?).ok()?;
    let delay = guards[0].config().failed_login_delay;
    let check = move || {
        let (user, password) = pair.split_once(':')?;
        guards.into_iter().find_map(|namespace| {
            if namespace.keys().rights(user, |key| key.matches(password.as_bytes())) == Some(Rights::MANAGE) {
                return Some((namespace, None));
            }
            namespace.knows_password(user, password.as_bytes()).then(|| (namespace, Some(Principal::user(user))))
        })
    };
    let known = tokio::task::spawn_blocking(check).await.ok()?;
    if known.is_none() {
        tokio::time::sleep(delay).await;
    }
    known
}
