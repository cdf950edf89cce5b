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
use crate::control::ControlError;
use crate::control::wait::Found;

pub struct ApiError(pub StatusCode, pub String);

#[derive(Serialize, ToSchema)]
pub struct Problem {
    error: String,
}

#[derive(Serialize, ToSchema)]
pub struct TimedOut {
    error: String,
    /// Null if there is no such group or topic.
    #[schema(value_type = Option<Found>)]
    found: Option<Box<Found>>,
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

impl IntoResponse for ControlError {
    fn into_response(self) -> Response {
        let error = self.to_string();
        let status = match self {
            Self::NotFound(_) | Self::Stopped => StatusCode::NOT_FOUND,
            Self::Invalid(_) => StatusCode::UNPROCESSABLE_ENTITY,
            Self::Conflict(_) => StatusCode::CONFLICT,
            Self::Failed(_) => StatusCode::INTERNAL_SERVER_ERROR,
            Self::TimedOut { found, .. } => {
                return (StatusCode::REQUEST_TIMEOUT, Json(TimedOut { error, found })).into_response();
            }
        };
        ApiError(status, error).into_response()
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
