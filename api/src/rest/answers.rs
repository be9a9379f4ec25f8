//! The answers that routes of several kinds give.

use axum::Json;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use talon_domain::action::Operation;
use talon_projections::operation::{ApprovalView, OperationView};
use talon_runtime::{CommandEffect, ReadPermit};

use crate::app::App;
use crate::error::ApiError;
use crate::queries::operations;

// The answer to a command that may be repeated without harm.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Changed {
    /// False if it was so already.
    pub changed: bool,
}

impl Changed {
    pub(super) fn answer(effect: CommandEffect) -> Json<Self> {
        Json(Self { changed: effect.is_recorded() })
    }
}

// An operation as it stands after a request. `approval` repeats the operation's own, if it has one.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct WithOperation {
    pub operation: OperationView,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub approval: Option<ApprovalView>,
}

impl WithOperation {
    /// Shows as much of the operation as the permit allows.
    pub(super) async fn answer(
        app: &App,
        permit: &ReadPermit,
        operation: &Operation,
    ) -> Result<Json<Self>, ApiError> {
        let operation = operations::view(app, permit, operation).await?;
        Ok(Json(Self { approval: operation.approval.clone(), operation }))
    }
}
