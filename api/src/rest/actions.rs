//! The action catalogs, and a trial of an operation that stores nothing.

use axum::Json;
use axum::extract::{Path, Query};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use talon_domain::action::{ActionVerdict, Requirement};
use talon_domain::ids::{AgentName, InputDigest};
use talon_projections::catalog::{self, ActionView};
use talon_projections::operation::Exact;
use talon_runtime::{AdminPermit, ReadPermit, Rehearsal};

use super::json::JsonBody;
use super::new_operation::NewOperation;
use crate::app::App;
use crate::error::ApiError;
use crate::http::permits::Permitted;
use crate::queries::params::OwnerParams;

// An operation to judge under an agent's policy, without establishing it.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Trial {
    /// The digest is salted by it.
    pub operation_id: String,
    pub action: String,
    pub arguments: Option<Exact>,
}

// What establishing the operation would give, with the values that a reviewer would see.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Rehearsed {
    pub verdict: ActionVerdict,
    pub matched_rule_id: Option<String>,
    pub requirements: Vec<Requirement>,
    pub digest: InputDigest,
    pub review: Exact,
}

pub(super) async fn list(
    Permitted(permit): Permitted<ReadPermit>,
    app: App,
    Query(owner): Query<OwnerParams>,
) -> Result<Json<Vec<ActionView>>, ApiError> {
    let policy = app.talon.policy();
    let active = policy.active()?;
    let Some(permit) = owner.narrow(&permit) else { return Ok(Json(Vec::new())) };
    let mut actions = catalog::of(&active.generation, permit.scope());
    for action in &mut actions {
        if let Some(problem) = policy.source_problem(&action.agent_id, &action.name) {
            action.source_problem = problem;
        }
    }
    // The catalog keeps a wildcard tool that its server has dropped, only to know it if it comes back.
    actions.retain(|action| {
        !action.wildcard || action.input_schema.is_some() || !action.source_problem.is_empty()
    });
    Ok(Json(actions))
}

pub(super) async fn rehearse(
    Permitted(permit): Permitted<AdminPermit>,
    app: App,
    Path(agent): Path<AgentName>,
    JsonBody(trial): JsonBody<Trial>,
) -> Result<Json<Rehearsed>, ApiError> {
    let owner = app.talon.policy().owner(&agent)?;
    let Trial { operation_id, action, arguments } = trial;
    let new = NewOperation { operation_id, action, arguments }.checked()?;
    let Rehearsal { digest, review, ruling } =
        app.talon.actions().rehearse(&permit, &owner, &new)?;
    Ok(Json(Rehearsed {
        verdict: ruling.verdict(),
        matched_rule_id: ruling.rule().map(ToString::to_string),
        requirements: ruling.requirements().to_vec(),
        digest,
        review: Exact(review),
    }))
}
