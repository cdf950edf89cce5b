//! Refusing what a request should not have, and giving every refusal a JSON body.

use axum::body::{self, Bytes};
use axum::extract::{FromRequest, FromRequestParts, Query, Request};
use axum::http::header::{ALLOW, CONTENT_TYPE};
use axum::http::request::Parts;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use serde::Deserialize;

use super::ApiError;

/// More than any of axum's own refusals has.
const REFUSAL_BYTES: usize = 1 << 16;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct NoFields {}

/// For a handler that takes no query. Ignoring `?namespace=other` would act on the wrong one.
pub struct NoQuery;

impl<S: Send + Sync> FromRequestParts<S> for NoQuery {
    type Rejection = Response;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Response> {
        Query::<NoFields>::from_request_parts(parts, state).await.map(|_| Self).map_err(IntoResponse::into_response)
    }
}

/// For a handler that takes no query and no body, though `{}` will do.
pub struct NoInput;

impl<S: Send + Sync> FromRequest<S> for NoInput {
    type Rejection = Response;

    async fn from_request(request: Request, state: &S) -> Result<Self, Response> {
        let (NoQuery, body) = <(NoQuery, Bytes)>::from_request(request, state).await?;
        if !body.trim_ascii().is_empty() {
            let refuse = |error| ApiError::invalid(format_args!("expected no body: {error}")).into_response();
            serde_json::from_slice::<Option<NoFields>>(&body).map_err(refuse)?;
        }
        Ok(Self)
    }
}

/// axum refuses a bad method, path, query or body in plain text or with no body at all.
pub async fn refuse_in_json(request: Request, next: Next) -> Response {
    let method = request.method().clone();
    let response = next.run(request).await;
    let is_json = response.headers().get(CONTENT_TYPE).is_some_and(|kind| kind == "application/json");
    if is_json || !response.status().is_client_error() {
        return response;
    }
    let (parts, text) = response.into_parts();
    let text = body::to_bytes(text, REFUSAL_BYTES).await.unwrap_or("the request is malformed".into());
    let allowed = parts.headers.get(ALLOW);
    let why = match allowed.and_then(|allowed| allowed.to_str().ok()) {
        Some(allowed) => format!("method: expected {allowed}, not {method}"),
        None => String::from_utf8_lossy(&text).into_owned(),
    };
    (allowed.map(|allowed| [(ALLOW, allowed)]), ApiError(parts.status, why)).into_response()
}
