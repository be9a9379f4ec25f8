//! Every failure as JSON with a stable code.

use axum::Json;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde_json::json;
use talon_domain::Refusal;
use talon_engine::{EngineError, SubmitError};
use talon_runtime::Fault;

const REJECTION_BYTES_MAX: usize = 4096;

#[derive(Debug)]
pub(super) enum ApiError {
    Coded(StatusCode, &'static str, String),
    /// Has the body that clients of the Go Talon know.
    SessionNotFound,
}

impl ApiError {
    pub(super) fn invalid(message: impl ToString) -> Self {
        Self::Coded(StatusCode::BAD_REQUEST, "invalid_request", message.to_string())
    }

    pub(super) fn not_found(message: impl ToString) -> Self {
        Self::Coded(StatusCode::NOT_FOUND, "not_found", message.to_string())
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let (status, body) = match self {
            Self::Coded(status, code, message) => {
                (status, json!({ "error": { "code": code, "message": message } }))
            }
            Self::SessionNotFound => (
                StatusCode::NOT_FOUND,
                json!({ "error": "session not found", "code": "not_found" }),
            ),
        };
        (status, Json(body)).into_response()
    }
}

impl From<Refusal> for ApiError {
    fn from(refusal: Refusal) -> Self {
        let (status, code) = match refusal {
            Refusal::SessionNotFound => return Self::SessionNotFound,
            Refusal::AgentNotFound(_) | Refusal::SecretNotFound(_) => {
                return Self::not_found(refusal);
            }
            Refusal::BoundInFile { .. } | Refusal::BoundByCommand { .. } => {
                (StatusCode::CONFLICT, "binding_conflict")
            }
            Refusal::InspectAgain { .. } => (StatusCode::CONFLICT, "generation_changed"),
            Refusal::NoPolicy => (StatusCode::CONFLICT, "config_invalid"),
            Refusal::EventTooLarge => (StatusCode::PAYLOAD_TOO_LARGE, "invalid_request"),
        };
        Self::Coded(status, code, refusal.to_string())
    }
}

impl From<Fault> for ApiError {
    fn from(fault: Fault) -> Self {
        let (status, code) = match fault {
            Fault::Submit(SubmitError::Refused(refusal)) => return refusal.into(),
            Fault::Submit(SubmitError::Overloaded) => {
                (StatusCode::SERVICE_UNAVAILABLE, "overloaded")
            }
            Fault::Config(_) => (StatusCode::CONFLICT, "config_invalid"),
            Fault::NoLog(_) => (StatusCode::NOT_FOUND, "not_found"),
            Fault::Key(_) | Fault::Sealed(_) => {
                (StatusCode::INTERNAL_SERVER_ERROR, "internal_error")
            }
            Fault::Log(_) | Fault::Engine(_) | Fault::Submit(SubmitError::Stopped(_)) => {
                (StatusCode::SERVICE_UNAVAILABLE, "store_unavailable")
            }
        };
        Self::Coded(status, code, fault.to_string())
    }
}

impl From<SubmitError> for ApiError {
    fn from(error: SubmitError) -> Self {
        Fault::from(error).into()
    }
}

impl From<EngineError> for ApiError {
    fn from(error: EngineError) -> Self {
        Fault::from(error).into()
    }
}

/// Gives axum's own refusals, which are plain text, the shape of ours.
pub(super) async fn with_code(response: Response) -> Response {
    let status = response.status();
    let is_json =
        response.headers().get(header::CONTENT_TYPE).is_some_and(|it| it == "application/json");
    if is_json || !status.is_client_error() {
        return response;
    }
    let text =
        axum::body::to_bytes(response.into_body(), REJECTION_BYTES_MAX).await.unwrap_or_default();
    let text = String::from_utf8_lossy(&text);
    let error = match status {
        StatusCode::NOT_FOUND => ApiError::not_found("there is no such route"),
        StatusCode::METHOD_NOT_ALLOWED => {
            ApiError::Coded(status, "method_not_allowed", "this route takes another method".into())
        }
        StatusCode::UNPROCESSABLE_ENTITY => ApiError::invalid(text),
        _ => ApiError::Coded(status, "invalid_request", text.into()),
    };
    error.into_response()
}
