//! What MCP servers list and an operator has yet to accept, and the request that accepts it.

use axum::Json;
use axum::extract::Path;
use axum::http::StatusCode;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use talon_domain::ids::{ActionName, AgentName, Digest, Label, ToolName};
use talon_domain::policy::Generation;
use talon_projections::operation::Exact;
use talon_runtime::{AdminPermit, ToolChange};

use super::json::JsonBody;
use crate::app::App;
use crate::error::ApiError;
use crate::http::permits::Permitted;

// What this node found when it last asked the MCP servers.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct SourceReport {
    pub changes: Vec<ToolChangeView>,
    /// Those of the sources that have `tools`. An action's own is its `source_problem`.
    pub problems: Vec<SourceProblemView>,
}

// A tool as its server lists it now. The texts are the server's, and no one has checked them.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ToolChangeView {
    pub agent_id: AgentName,
    pub action: ActionName,
    pub tool: ToolName,
    pub change: ChangeKind,
    pub description: String,
    pub input_schema: Option<Exact>,
    /// These two are what models are given meanwhile.
    pub accepted_description: Option<String>,
    pub accepted_input_schema: Option<Exact>,
    /// Names this very wording.
    pub digest: Digest,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ChangeKind {
    /// The tool has appeared, and cannot be called.
    New,
    /// Its description, or one in its schema, has changed.
    Reworded,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct SourceProblemView {
    pub agent_id: AgentName,
    pub source: Label,
    pub problem: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Acceptance {
    /// All are accepted, or none.
    pub changes: Vec<ChangeToAccept>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ChangeToAccept {
    pub action: ActionName,
    /// With this, it is refused if the server has changed the tool again.
    pub digest: Option<Digest>,
}

impl ToolChangeView {
    fn of(change: &ToolChange, generation: &Generation) -> Self {
        let as_json = |schema: &str| RawValue::from_string(schema.into()).ok().map(Exact);
        let accepted =
            generation.agent(&change.agent).and_then(|agent| agent.actions.get(&change.action));
        Self {
            agent_id: change.agent.clone(),
            action: change.action.clone(),
            tool: change.tool.clone(),
            change: if change.new_in.is_some() { ChangeKind::New } else { ChangeKind::Reworded },
            description: change.description.clone(),
            input_schema: as_json(&change.schema),
            accepted_description: accepted.map(|action| action.described().into()),
            accepted_input_schema: accepted.and_then(|action| as_json(&action.definition.schema)),
            digest: change.digest(),
        }
    }
}

pub(super) async fn report(
    Permitted(permit): Permitted<AdminPermit>,
    app: App,
) -> Result<Json<SourceReport>, ApiError> {
    let policy = app.talon.policy();
    let generation = &policy.active()?.generation;
    let changes = policy.tool_changes(&permit);
    let problems = policy.wildcard_problems(&permit)?.into_iter().map(|found| SourceProblemView {
        agent_id: found.agent,
        source: found.source,
        problem: found.problem,
    });
    Ok(Json(SourceReport {
        changes: changes.iter().map(|change| ToolChangeView::of(change, generation)).collect(),
        problems: problems.collect(),
    }))
}

pub(super) async fn accept(
    Permitted(permit): Permitted<AdminPermit>,
    app: App,
    Path(agent): Path<AgentName>,
    JsonBody(acceptance): JsonBody<Acceptance>,
) -> Result<Json<Vec<ToolChangeView>>, ApiError> {
    let policy = app.talon.policy();
    policy.owner(&agent)?;
    let mut waiting = policy.tool_changes(&permit);
    waiting.retain(|change| change.agent == agent);
    let mut chosen = Vec::new();
    for ChangeToAccept { action, digest } in acceptance.changes {
        let Some(place) = waiting.iter().position(|change| change.action == action) else {
            let message =
                format!("no change to {action} is waiting; `talon actions changes` lists them");
            return Err(ApiError::new(StatusCode::NOT_FOUND, "not_found", message));
        };
        let change = waiting.remove(place);
        if digest.is_some_and(|digest| digest != change.digest()) {
            let message = format!("its server has changed {action} again; read it once more");
            return Err(ApiError::new(StatusCode::CONFLICT, "tool_changed_again", message));
        }
        chosen.push(change);
    }
    let before = policy.active()?;
    policy.accept_tool_changes(&permit, &agent, &chosen).await?;
    Ok(Json(chosen.iter().map(|change| ToolChangeView::of(change, &before.generation)).collect()))
}
