//! The body that establishes an operation, and its checks. A rehearsal takes the same.

use axum::http::StatusCode;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};
use talon_domain::action::{Arguments, ArgumentsFault, OperationRefusal};
use talon_domain::ids::OperationId;
use talon_projections::operation::Exact;

use crate::error::ApiError;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct NewOperation {
    /// The caller's own, unique within its agent. The same id and input is a replay.
    #[serde(default)]
    pub(super) operation_id: String,
    pub(super) action: String,
    /// The default is `{}`.
    #[serde(default, deserialize_with = "keep_null")]
    pub(super) arguments: Option<Exact>,
}

/// Keeps a `null`, so that it is refused as no object and is not taken for the default.
fn keep_null<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Exact>, D::Error> {
    Exact::deserialize(deserializer).map(Some)
}

impl NewOperation {
    /// Checks the form of each field. The runtime checks them against the agent's catalog.
    pub(super) fn checked(self) -> Result<talon_runtime::NewOperation, ApiError> {
        let id = parse_id(&self.operation_id)?;
        let arguments = parse_arguments(self.arguments.as_ref().map_or("{}", |json| json.0.get()))?;
        let action = self.action.parse().or(Err(OperationRefusal::ActionNotFound))?;
        Ok(talon_runtime::NewOperation { id, action, arguments })
    }
}

fn parse_id(written: &str) -> Result<OperationId, ApiError> {
    let Some(first) = written.bytes().next() else {
        return Err(ApiError::unprocessable("operation_id_required", "give the operation an id"));
    };
    if !first.is_ascii_alphanumeric() {
        let message = "an id starts with a letter or a digit";
        return Err(ApiError::unprocessable("invalid_request", message));
    }
    written.parse().map_err(|error| ApiError::unprocessable("invalid_request", error))
}

fn parse_arguments(json: &str) -> Result<Arguments, ApiError> {
    Arguments::parse(json).map_err(|fault| match fault {
        ArgumentsFault::NotAnObject => ApiError::unprocessable("action_schema_invalid", fault),
        ArgumentsFault::TooLarge => {
            ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, "invalid_request", fault)
        }
        ArgumentsFault::TooDeep | ArgumentsFault::Malformed(_) => ApiError::invalid(fault),
    })
}
