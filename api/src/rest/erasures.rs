//! `/v1/erasures`: destroys the sealed content of operations and runs.

use axum::Json;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use talon_domain::ids::{AgentName, RunId, TenantId};
use talon_projections::operation::{OperationView, Operations};
use talon_runtime::{AdminPermit, Erasable, Permit, ReadPermit};

use super::json::JsonBody;
use crate::app::App;
use crate::error::ApiError;
use crate::http::permits::Permitted;
use crate::queries::params::OwnerParams;
use crate::queries::{operations, sessions};

const ERASED_LISTED_MAX: usize = 1000;

/// It has one of the first three.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Erasure {
    pub operation_id: Option<String>,
    pub session_id: Option<String>,
    pub containing: Option<String>,
    pub tenant_id: Option<TenantId>,
    pub agent_id: Option<AgentName>,
    pub dry_run: bool,
}

// What was erased, or in a dry run would be. `count` is the number of operations.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Erased {
    pub dry_run: bool,
    pub count: usize,
    /// The first 1,000.
    pub operations: Vec<OperationView>,
    /// Their checkpoints go too. One that was open is cancelled.
    pub runs: Vec<RunId>,
    /// How many values behind pseudonyms go too.
    #[serde(default)]
    pub pseudonym_values: usize,
}

impl Erasure {
    /// Checks that the request names exactly one thing, and finds it.
    async fn target(self, app: &App, permit: &ReadPermit) -> Result<Erasable, ApiError> {
        let Self { operation_id, session_id, containing, tenant_id, agent_id, .. } = self;
        let owner = OwnerParams { tenant_id: tenant_id.clone(), agent_id: agent_id.clone() };
        let permit = owner.narrow(permit).ok_or_else(ApiError::owner_not_found)?;
        match (operation_id, session_id, containing.as_deref().map(str::trim)) {
            (Some(id), None, None) => {
                let operation = operations::find(app, &permit, id).await?;
                Ok(Erasable::Operation(operation.intent.reference))
            }
            (None, Some(id), None) => {
                Ok(Erasable::Session(sessions::find(app, &permit, id).await?.id))
            }
            (None, None, Some(text)) if !text.is_empty() => {
                Ok(Erasable::Containing { text: text.into(), tenant: tenant_id, agent: agent_id })
            }
            _ => {
                let message = "name one operation, one session or one value that is not empty";
                Err(ApiError::invalid(message))
            }
        }
    }
}

pub(super) async fn erase(
    Permitted(permit): Permitted<AdminPermit>,
    app: App,
    JsonBody(erasure): JsonBody<Erasure>,
) -> Result<Json<Erased>, ApiError> {
    let dry_run = erasure.dry_run;
    let target = erasure.target(&app, permit.read()).await?;
    let found = app.talon.audit().find_erasable(&permit, target).await?;
    let count = found.operations.len();
    let runs = found.runs.clone();
    let pseudonym_values = found.pseudonym_values;
    let listed = found.operations[..count.min(ERASED_LISTED_MAX)].to_vec();
    if !dry_run {
        app.talon.audit().erase(&permit, found).await?;
    }
    let operations = app.talon.views().read(permit.read(), move |reader, scope| {
        let mut views = Vec::new();
        for reference in listed {
            if let Some(operation) = Operations::get(reader, reference, scope)? {
                views.push(OperationView::from(&operation));
            }
        }
        Ok(views)
    });
    Ok(Json(Erased { dry_run, count, runs, pseudonym_values, operations: operations.await? }))
}
