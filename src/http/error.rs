//! How an HTTP request fails: a status, and a JSON body whose `error` says why.

use std::fmt::Display;

use axum::Json;
use axum::extract::rejection::JsonRejection;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use tokio::task::JoinError;
use utoipa::ToSchema;

use super::HostError;

pub struct ApiError(pub StatusCode, pub String);

#[derive(Serialize, ToSchema)]
pub struct Problem {
    error: String,
}

impl ApiError {
    pub fn invalid(cause: impl Display) -> Self {
        Self(StatusCode::UNPROCESSABLE_ENTITY, cause.to_string())
    }

    pub fn no_namespace(name: &str) -> Self {
        Self(StatusCode::NOT_FOUND, format!("there is no namespace {name:?}"))
    }

    pub fn no_path() -> Self {
        Self(StatusCode::NOT_FOUND, "there is no such path; /api/v1/openapi.json lists them".to_owned())
    }
}

impl From<HostError> for ApiError {
    fn from(error: HostError) -> Self {
        let status = match error {
            HostError::Invalid(_) => StatusCode::UNPROCESSABLE_ENTITY,
            HostError::Conflict(_) => StatusCode::CONFLICT,
            HostError::Failed(_) => StatusCode::INTERNAL_SERVER_ERROR,
        };
        Self(status, error.to_string())
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        (self.0, Json(Problem { error: self.1 })).into_response()
    }
}

impl From<JsonRejection> for ApiError {
    fn from(rejection: JsonRejection) -> Self {
        Self(rejection.status(), rejection.body_text())
    }
}

impl From<JoinError> for ApiError {
    fn from(error: JoinError) -> Self {
        Self(StatusCode::INTERNAL_SERVER_ERROR, error.to_string())
    }
}
