//! Every failure as JSON with a stable code.

use axum::Json;
use axum::http::{StatusCode, header};
use axum::response::{AppendHeaders, IntoResponse, Response};
use schemars::JsonSchema;
use serde::Serialize;
use talon_domain::{Denial, OperationRefusal, Refusal, RunRefusal};
use talon_engine::{EngineError, SubmitError};
use talon_projections::operation::OperationView;
use talon_runtime::{Fault, Overloaded};

const REJECTION_BYTES_MAX: usize = 4096;

#[derive(Debug, Serialize, JsonSchema)]
#[serde(untagged)]
pub(super) enum ErrorBody {
    Coded {
        error: Box<Detail>,
    },
    /// For an unknown session, as clients of the Go Talon know it.
    Plain {
        error: &'static str,
        code: &'static str,
    },
}

#[derive(Debug, Serialize, JsonSchema)]
pub(super) struct Detail {
    code: &'static str,
    message: String,
    /// The caller's own operation, as it stands after the refusal.
    #[serde(skip_serializing_if = "Option::is_none")]
    operation: Option<OperationView>,
}

#[derive(Debug)]
pub(super) struct ApiError(StatusCode, ErrorBody);

impl ApiError {
    pub(super) fn new(status: StatusCode, code: &'static str, message: impl ToString) -> Self {
        Self(
            status,
            ErrorBody::Coded {
                error: Box::new(Detail { code, message: message.to_string(), operation: None }),
            },
        )
    }

    pub(super) fn invalid(message: impl ToString) -> Self {
        Self::new(StatusCode::BAD_REQUEST, "invalid_request", message)
    }

    pub(super) fn unprocessable(code: &'static str, message: impl ToString) -> Self {
        Self::new(StatusCode::UNPROCESSABLE_ENTITY, code, message)
    }

    pub(super) fn not_found(message: impl ToString) -> Self {
        Self::new(StatusCode::NOT_FOUND, "not_found", message)
    }

    /// The status and the message, for a page.
    pub(super) fn into_parts(self) -> (StatusCode, String) {
        match self.1 {
            ErrorBody::Coded { error } => (self.0, error.message),
            ErrorBody::Plain { error, .. } => (self.0, error.into()),
        }
    }

    pub(super) fn about(mut self, operation: Option<OperationView>) -> Self {
        if let (StatusCode::FORBIDDEN | StatusCode::CONFLICT, ErrorBody::Coded { error }) =
            (self.0, &mut self.1)
        {
            error.operation = operation;
        }
        self
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let retry_after = match &self.1 {
            ErrorBody::Coded { error } if error.code == "approval_pending" => Some("5"),
            ErrorBody::Coded { error }
                if ["generation_changed", "overloaded", "rate_limited"].contains(&error.code) =>
            {
                Some("1")
            }
            _ => None,
        };
        (self.0, AppendHeaders(retry_after.map(|it| (header::RETRY_AFTER, it))), Json(self.1))
            .into_response()
    }
}

impl From<OperationRefusal> for ApiError {
    fn from(refusal: OperationRefusal) -> Self {
        use OperationRefusal::*;
        let status = match refusal {
            NotAuthorized => StatusCode::UNAUTHORIZED,
            PolicyDenied | ApprovalRequired | ApprovalRejected | AgentDisabled => {
                StatusCode::FORBIDDEN
            }
            NotFound | ActionNotFound => StatusCode::NOT_FOUND,
            RateLimited => StatusCode::TOO_MANY_REQUESTS,
            SessionCompleted | Conflict | ApprovalPending | ApprovalExpired | AlreadyDecided
            | BindingStale | Cancelled | AlreadySucceeded | OutcomeUnknown | InProgress
            | NotUnknown | OtherAttempt | NotExternal | AttemptSettled | PayloadUnavailable
            | RecoveryHold | RunEnded | PlanNotApproved => StatusCode::CONFLICT,
        };
        Self::new(status, refusal.code(), refusal)
    }
}

impl From<Refusal> for ApiError {
    fn from(refusal: Refusal) -> Self {
        let (status, code) = match refusal {
            Refusal::Operation(refusal) => return refusal.into(),
            Refusal::SessionNotFound => {
                return Self(
                    StatusCode::NOT_FOUND,
                    ErrorBody::Plain { error: "session not found", code: "not_found" },
                );
            }
            Refusal::AgentNotFound(_)
            | Refusal::SecretNotFound(_)
            | Refusal::CredentialNotFound => (StatusCode::NOT_FOUND, "not_found"),
            Refusal::BoundInFile { .. } | Refusal::BoundByCommand { .. } => {
                (StatusCode::CONFLICT, "binding_conflict")
            }
            Refusal::Run(RunRefusal::NotFound) => (StatusCode::NOT_FOUND, "not_found"),
            Refusal::Run(RunRefusal::Ended | RunRefusal::Moved) => {
                (StatusCode::CONFLICT, "run_ended")
            }
            Refusal::Run(RunRefusal::Conflict) => (StatusCode::CONFLICT, "run_conflict"),
            Refusal::Run(RunRefusal::TooMany) => (StatusCode::TOO_MANY_REQUESTS, "too_many_runs"),
            Refusal::Unrecorded(Denial::RateLimited { .. }) => {
                return OperationRefusal::RateLimited.into();
            }
            Refusal::Unrecorded(_) | Refusal::SelfCallUnrecorded(_) => {
                return OperationRefusal::AgentDisabled.into();
            }
            Refusal::NameInUse(_) => (StatusCode::CONFLICT, "name_in_use"),
            Refusal::InspectAgain { .. } => (StatusCode::CONFLICT, "generation_changed"),
            Refusal::NoPolicy => (StatusCode::CONFLICT, "config_invalid"),
            Refusal::EventTooLarge => (StatusCode::PAYLOAD_TOO_LARGE, "invalid_request"),
        };
        Self::new(status, code, refusal)
    }
}

impl From<Fault> for ApiError {
    fn from(fault: Fault) -> Self {
        let (status, code) = match fault {
            Fault::Submit(SubmitError::Refused(refusal)) => return refusal.into(),
            Fault::Submit(SubmitError::Overloaded | SubmitError::Stalled) => {
                (StatusCode::SERVICE_UNAVAILABLE, "overloaded")
            }
            Fault::Unacceptable { code: code @ "source_unavailable", .. } => {
                (StatusCode::SERVICE_UNAVAILABLE, code)
            }
            Fault::Unacceptable { code, .. } => (StatusCode::UNPROCESSABLE_ENTITY, code),
            Fault::Submit(SubmitError::DiskFull) => (StatusCode::SERVICE_UNAVAILABLE, "disk_full"),
            Fault::SecretUnavailable(_) => (StatusCode::SERVICE_UNAVAILABLE, "secret_unavailable"),
            Fault::Config(_) => (StatusCode::CONFLICT, "config_invalid"),
            Fault::NoLog(_) => (StatusCode::NOT_FOUND, "not_found"),
            Fault::Key(_) | Fault::Sealed(_) => {
                (StatusCode::INTERNAL_SERVER_ERROR, "internal_error")
            }
            Fault::Log(_) | Fault::Engine(_) | Fault::Submit(SubmitError::Stopped(_)) => {
                (StatusCode::SERVICE_UNAVAILABLE, "store_unavailable")
            }
        };
        Self::new(status, code, fault)
    }
}

impl From<SubmitError> for ApiError {
    fn from(error: SubmitError) -> Self {
        Fault::from(error).into()
    }
}

impl From<Overloaded> for ApiError {
    fn from(overloaded: Overloaded) -> Self {
        Fault::from(overloaded).into()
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
    let allow =
        AppendHeaders(response.headers().get(header::ALLOW).map(|it| (header::ALLOW, it.clone())));
    let text =
        axum::body::to_bytes(response.into_body(), REJECTION_BYTES_MAX).await.unwrap_or_default();
    let error = match status {
        StatusCode::NOT_FOUND => ApiError::not_found("there is no such route"),
        StatusCode::METHOD_NOT_ALLOWED => {
            ApiError::new(status, "method_not_allowed", "this route takes another method")
        }
        _ => ApiError::new(status, "invalid_request", String::from_utf8_lossy(&text)),
    };
    (allow, error).into_response()
}
