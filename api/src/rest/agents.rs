//! `/v1/agents`.

use axum::Json;
use axum::extract::{Path, Query, State};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use talon_domain::{AgentName, Command, Refusal, RuntimeRef, Subject};
use talon_projections::fleet::{AgentView, Fleet};
use talon_projections::{Scope, effective};
use talon_runtime::now;

use super::auth::{Admin, Caller};
use super::query::{Body, Whose};
use super::{ApiError, App, ConfigStatus};

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct AgentList {
    /// For a caller that sees every tenant.
    pub config: Option<ConfigStatus>,
    pub agents: Vec<AgentView>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewBinding {
    /// The sandbox's id, or its whole subject.
    pub sandbox_id: String,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Changed {
    /// False if it was so already.
    pub changed: bool,
}

pub(super) async fn list(
    caller: Caller,
    State(app): State<App>,
    Query(whose): Query<Whose>,
) -> Result<Json<AgentList>, ApiError> {
    let (active, scope) = (app.talon.active()?, whose.scope(&caller));
    let agents = app.read(move |reader| {
        let (generation, profiles) = (&active.generation, &active.settings.profiles);
        let agents = generation.policy().agents.iter();
        agents
            .filter(|(name, agent)| {
                scope.as_ref().is_some_and(|scope| scope.holds(&agent.tenant, name))
            })
            .map(|(name, agent)| {
                Fleet::agent(reader, generation, (name, agent, profiles.get(name)), now())
            })
            .collect()
    });
    let config = (caller.scope() == Scope::default()).then(|| ConfigStatus::of(&app.talon));
    Ok(Json(AgentList { agents: agents.await?, config }))
}

pub(super) async fn show(
    caller: Caller,
    State(app): State<App>,
    Path(name): Path<AgentName>,
) -> Result<Json<AgentView>, ApiError> {
    let active = app.talon.active()?;
    let agent =
        active.generation.agent(&name).filter(|agent| caller.scope().holds(&agent.tenant, &name));
    let agent = agent.ok_or(Refusal::AgentNotFound(name.clone()))?.clone();
    let effective = effective::of(active.generation.policy(), &agent);
    let view = app.read(move |reader| {
        Fleet::agent(
            reader,
            &active.generation,
            (&name, &agent, active.settings.profiles.get(&name)),
            now(),
        )
    });
    Ok(Json(AgentView { effective, ..view.await? }))
}

async fn change(app: &App, command: Command) -> Result<Json<Changed>, ApiError> {
    Ok(Json(Changed { changed: !app.talon.command_agent(command).await?.is_empty() }))
}

pub(super) async fn switch<const ENABLED: bool>(
    _: Admin,
    State(app): State<App>,
    Path(agent): Path<AgentName>,
) -> Result<Json<Changed>, ApiError> {
    change(&app, Command::Switch { agent, enabled: ENABLED }).await
}

fn subject(sandbox: &str) -> Result<Subject, ApiError> {
    let id = sandbox.strip_prefix(Subject::SANDBOX_PREFIX).unwrap_or(sandbox);
    Ok(Subject::of_sandbox(&id.parse::<RuntimeRef>().map_err(ApiError::invalid)?))
}

pub(super) async fn bind(
    _: Admin,
    State(app): State<App>,
    Path(agent): Path<AgentName>,
    Body(binding): Body<NewBinding>,
) -> Result<Json<Changed>, ApiError> {
    change(&app, Command::Bind { agent, subject: subject(&binding.sandbox_id)? }).await
}

pub(super) async fn unbind(
    _: Admin,
    State(app): State<App>,
    Path((agent, sandbox)): Path<(AgentName, String)>,
) -> Result<Json<Changed>, ApiError> {
    change(&app, Command::Unbind { agent, subject: subject(&sandbox)? }).await
}
