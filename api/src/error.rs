//! Turns every refusal and fault into an HTTP status, a stable code and a message.

use axum::Json;
use axum::http::{StatusCode, header};
use axum::response::{AppendHeaders, IntoResponse, Response};
use schemars::JsonSchema;
use serde::Serialize;
use talon_domain::access::AccessRefusal;
use talon_domain::action::OperationRefusal;
use talon_domain::command::Refusal;
use talon_domain::denial::Denial;
use talon_domain::run::RunRefusal;
use talon_engine::{EngineError, SubmitError};
use talon_projections::operation::OperationView;
use talon_runtime::{AccessDenied, Fault, Overloaded};

#[derive(Debug, Serialize, JsonSchema)]
#[serde(untagged)]
pub(crate) enum ErrorBody {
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
pub(crate) struct Detail {
    code: &'static str,
    message: String,
    /// The caller's own operation, as it stands after the refusal.
    #[serde(skip_serializing_if = "Option::is_none")]
    operation: Option<OperationView>,
}

/// A refusal or a fault. REST and MCP send it as JSON, and the console shows its message on a page.
#[derive(Debug)]
pub(crate) struct ApiError {
    status: StatusCode,
    body: ErrorBody,
}

impl ApiError {
    /// Clients may branch on `code`, so it never changes. The message is for a person.
    pub(crate) fn new(status: StatusCode, code: &'static str, message: impl ToString) -> Self {
        let detail = Detail { code, message: message.to_string(), operation: None };
        Self { status, body: ErrorBody::Coded { error: Box::new(detail) } }
    }

    pub(crate) fn invalid(message: impl ToString) -> Self {
        Self::new(StatusCode::BAD_REQUEST, "invalid_request", message)
    }

    pub(crate) fn unprocessable(code: &'static str, message: impl ToString) -> Self {
        Self::new(StatusCode::UNPROCESSABLE_ENTITY, code, message)
    }

    pub(crate) fn not_found(message: impl ToString) -> Self {
        Self::new(StatusCode::NOT_FOUND, "not_found", message)
    }

    /// A tenant or an agent outside the caller's scope gets this answer, whether or not it exists.
    pub(crate) fn owner_not_found() -> Self {
        Self::not_found("there is no such tenant or agent")
    }

    pub(crate) fn status(&self) -> StatusCode {
        self.status
    }

    pub(crate) fn code(&self) -> &'static str {
        match &self.body {
            ErrorBody::Coded { error } => error.code,
            ErrorBody::Plain { code, .. } => code,
        }
    }

    pub(crate) fn message(&self) -> &str {
        match &self.body {
            ErrorBody::Coded { error } => &error.message,
            ErrorBody::Plain { error, .. } => error,
        }
    }

    /// The same refusal under the same code, in words that fit its case better.
    pub(crate) fn with_message(mut self, message: String) -> Self {
        if let ErrorBody::Coded { error } = &mut self.body {
            error.message = message;
        }
        self
    }

    /// Adds the operation to a 403 or a 409, so that the caller can branch on its status. Any other
    /// error stays as it is.
    pub(crate) fn with_operation(mut self, operation: OperationView) -> Self {
        if matches!(self.status, StatusCode::FORBIDDEN | StatusCode::CONFLICT)
            && let ErrorBody::Coded { error } = &mut self.body
        {
            error.operation = Some(operation);
        }
        self
    }

    /// The value of `Retry-After`, if asking again may help.
    fn retry_after_seconds(&self) -> Option<&'static str> {
        let ErrorBody::Coded { error } = &self.body else { return None };
        match error.code {
            "approval_pending" => Some("5"),
            "generation_changed" | "overloaded" | "rate_limited" => Some("1"),
            _ => None,
        }
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let retry_after = self.retry_after_seconds().map(|seconds| (header::RETRY_AFTER, seconds));
        (self.status, AppendHeaders(retry_after), Json(self.body)).into_response()
    }
}

impl From<AccessDenied> for ApiError {
    fn from(denied: AccessDenied) -> Self {
        let is_known = denied == AccessDenied::RoleRequired;
        let status = if is_known { StatusCode::FORBIDDEN } else { StatusCode::UNAUTHORIZED };
        Self::new(status, denied.code(), denied)
    }
}

impl From<OperationRefusal> for ApiError {
    fn from(refusal: OperationRefusal) -> Self {
        use OperationRefusal::*;
        let status = match refusal {
            NotAuthorized => StatusCode::UNAUTHORIZED,
            PolicyDenied | FlowViolation | ApprovalRequired | ApprovalRejected | AgentDisabled
            | SelfApproval | RequesterErased => StatusCode::FORBIDDEN,
            NotFound | ActionNotFound => StatusCode::NOT_FOUND,
            RateLimited => StatusCode::TOO_MANY_REQUESTS,
            SessionCompleted | Conflict | ApprovalPending | ApprovalExpired | AlreadyDecided
            | BindingStale | Cancelled | AlreadySucceeded | AlreadyReleased | OutcomeUnknown
            | InProgress | NotUnknown | OtherAttempt | NotExternal | AttemptSettled
            | PayloadUnavailable | RecoveryHold | RunEnded | InputRequired | PlanNotApproved => {
                StatusCode::CONFLICT
            }
        };
        Self::new(status, refusal.code(), refusal)
    }
}

impl From<AccessRefusal> for ApiError {
    fn from(refusal: AccessRefusal) -> Self {
        use AccessRefusal::*;
        let (status, code) = match refusal {
            KeyNotFound(_) => (StatusCode::NOT_FOUND, "not_found"),
            KeyInVault(_) => (StatusCode::CONFLICT, "key_in_vault"),
            KeyOfAnotherAgent(_) | SharedKey(..) => (StatusCode::CONFLICT, "key_in_use"),
            TooManyKeys => (StatusCode::CONFLICT, "too_many_keys"),
            AgentNotGranted => (StatusCode::FORBIDDEN, "agent_not_granted"),
            ExpiryInThePast => (StatusCode::UNPROCESSABLE_ENTITY, "invalid_request"),
            KeyEnded => (StatusCode::UNAUTHORIZED, "invalid_agent_key"),
            NonceUsed => (StatusCode::UNAUTHORIZED, "sign_in_failed"),
            PersonErased => (StatusCode::CONFLICT, "person_erased"),
        };
        Self::new(status, code, refusal)
    }
}

impl From<Refusal> for ApiError {
    fn from(refusal: Refusal) -> Self {
        let (status, code) = match refusal {
            Refusal::Operation(refusal) => return refusal.into(),
            Refusal::Access(refusal) => return refusal.into(),
            Refusal::SessionNotFound => {
                let body = ErrorBody::Plain { error: "session not found", code: "not_found" };
                return Self { status: StatusCode::NOT_FOUND, body };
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
            Fault::Unacceptable {
                code: code @ ("source_unavailable" | "source_rule_unmatched"),
                ..
            } => (StatusCode::SERVICE_UNAVAILABLE, code),
            Fault::Unacceptable { code: code @ "person_not_found", .. } => {
                (StatusCode::NOT_FOUND, code)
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
