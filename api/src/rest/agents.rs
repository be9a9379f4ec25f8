//! `/v1/agents`.

use axum::Json;
use axum::extract::{Path, Query, State};
use serde::{Deserialize, Serialize};
use talon_domain::{AgentName, Command, Refusal, RuntimeRef, Subject, TenantId};
use talon_projections::effective::{self, Setting};
use talon_projections::fleet::{AgentView, Fleet};
use talon_runtime::now;

use super::auth::Admin;
use super::query::or_blank;
use super::{ApiError, App, ConfigStatus};

#[derive(Debug, Serialize, Deserialize)]
pub struct AgentList {
    pub config: ConfigStatus,
    pub agents: Vec<AgentView>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct AgentDetail {
    #[serde(flatten)]
    pub agent: AgentView,
    pub effective: Vec<Setting>,
    pub config: ConfigStatus,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NewBinding {
    /// The sandbox's id, or its whole subject.
    pub sandbox_id: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Changed {
    /// False if it was so already.
    pub changed: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Parameters {
    #[serde(deserialize_with = "or_blank")]
    tenant_id: Option<TenantId>,
}

pub(super) async fn list(
    _: Admin,
    State(app): State<App>,
    Query(Parameters { tenant_id }): Query<Parameters>,
) -> Result<Json<AgentList>, ApiError> {
    let active = app.talon.active()?;
    let agents = app.read(move |reader| {
        let (generation, profiles) = (&active.generation, &active.settings.profiles);
        let agents = generation.policy().agents.iter();
        agents
            .filter(|(_, agent)| tenant_id.as_ref().is_none_or(|tenant| *tenant == agent.tenant))
            .map(|(name, agent)| {
                Fleet::agent(reader, generation, (name, agent, profiles.get(name)), now())
            })
            .collect()
    });
    Ok(Json(AgentList { agents: agents.await?, config: ConfigStatus::of(&app.talon) }))
}

pub(super) async fn show(
    _: Admin,
    State(app): State<App>,
    Path(name): Path<AgentName>,
) -> Result<Json<AgentDetail>, ApiError> {
    let active = app.talon.active()?;
    let agent = active.generation.agent(&name).ok_or(Refusal::AgentNotFound(name.clone()))?.clone();
    let effective = effective::of(active.generation.policy(), &agent);
    let agent = app.read(move |reader| {
        let profile = active.settings.profiles.get(&name);
        Fleet::agent(reader, &active.generation, (&name, &agent, profile), now())
    });
    Ok(Json(AgentDetail { agent: agent.await?, effective, config: ConfigStatus::of(&app.talon) }))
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
    Json(binding): Json<NewBinding>,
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
