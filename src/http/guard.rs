//! Keeps web pages away from the control API. A page on another site gives itself away by its `Origin`,
//! and one whose name was pointed at a loopback address (DNS rebinding) by its `Host`.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::header::{HOST, ORIGIN};
use axum::http::uri::Authority;
use axum::http::{StatusCode, Uri};
use axum::middleware::Next;
use axum::response::Response;

use super::{ApiError, App};

pub async fn refuse_forged(State(app): State<Arc<App>>, request: Request, next: Next) -> Result<Response, ApiError> {
    let headers = request.headers();
    let header = |name| headers.get(name).map(|value| value.as_bytes());
    let host = header(HOST).and_then(|host| Authority::try_from(host).ok());
    let is_own_origin = |origin: &[u8]| {
        Uri::try_from(origin).is_ok_and(|uri| uri.scheme().is_some() && uri.authority() == host.as_ref())
    };
    let refusal = if !header(ORIGIN).is_none_or(is_own_origin) {
        "the control API does not take requests from other sites' pages"
    } else if app.is_local && !host.as_ref().is_some_and(|host| is_loopback(host.host())) {
        "the control API must be addressed as localhost or by a loopback address"
    } else {
        return Ok(next.run(request).await);
    };
    Err(ApiError(StatusCode::FORBIDDEN, refusal.to_owned()))
}

/// For the send endpoint, whose clients name a namespace as their `Host`. A page that posts always has an `Origin`.
pub async fn refuse_pages(app: State<Arc<App>>, request: Request, next: Next) -> Result<Response, ApiError> {
    if request.headers().contains_key(ORIGIN) {
        refuse_forged(app, request, next).await
    } else {
        Ok(next.run(request).await)
    }
}

fn is_loopback(host: &str) -> bool {
    host.eq_ignore_ascii_case("localhost")
        || host.trim_matches(['[', ']']).parse().is_ok_and(|address: IpAddr| address.is_loopback())
}
