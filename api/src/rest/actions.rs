//! The action catalogs, and a trial of an operation that stores nothing.

use axum::Json;
use axum::extract::{Path, Query};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use talon_domain::{ActionVerdict, AgentName, InputDigest, Owner, Refusal, Requirement};
use talon_projections::catalog::{self, ActionView};
use talon_projections::operation::Exact;
use talon_runtime::Rehearsal;

use super::action_gateway::NewOperation;
use super::auth::{Admin, Caller};
use super::query::{Body, Whose};
use super::{ApiError, App};

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Trial {
    /// The digest is salted by it.
    pub operation_id: String,
    pub action: String,
    pub arguments: Option<Exact>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Rehearsed {
    pub verdict: ActionVerdict,
    pub matched_rule_id: Option<String>,
    pub requirements: Vec<Requirement>,
    pub digest: InputDigest,
    pub review: Exact,
}

pub(super) async fn list(
    caller: Caller,
    app: App,
    Query(whose): Query<Whose>,
) -> Result<Json<Vec<ActionView>>, ApiError> {
    let generation = &app.talon.active()?.generation;
    let mut actions =
        whose.scope(&caller).map(|scope| catalog::of(generation, &scope)).unwrap_or_default();
    for it in actions.iter_mut().filter(|it| it.destination_id.starts_with("mcp:")) {
        it.source_problem = app.talon.source_problem(&it.agent_id, &it.name).unwrap_or_default();
    }
    Ok(Json(actions))
}

pub(super) async fn rehearse(
    _: Admin,
    app: App,
    Path(agent): Path<AgentName>,
    Body(Trial { operation_id, action, arguments }): Body<Trial>,
) -> Result<Json<Rehearsed>, ApiError> {
    let tenant = app
        .talon
        .active()?
        .generation
        .agent(&agent)
        .ok_or(Refusal::AgentNotFound(agent.clone()))?
        .tenant
        .clone();
    let new = NewOperation { operation_id, action, arguments }.checked()?;
    let Rehearsal { digest, review, ruling } =
        app.talon.rehearse(&Owner { tenant, agent }, &new)?;
    let (verdict, matched_rule_id) = (ruling.verdict(), ruling.rule().map(ToString::to_string));
    Ok(Json(Rehearsed {
        verdict,
        matched_rule_id,
        requirements: ruling.requirements().to_vec(),
        digest,
        review: Exact(review),
    }))
}
