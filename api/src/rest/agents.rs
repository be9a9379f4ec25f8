//! `/v1/agents`.

use std::ops::Bound;

use axum::Json;
use axum::extract::{Path, Query};
use axum::http::Uri;
use axum::response::{IntoResponse, Response};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use talon_domain::{AgentName, Command, Refusal, RuntimeRef, Subject, TenantId};
use talon_projections::fleet::{AgentView, Fleet};
use talon_projections::{Scope, effective};
use talon_runtime::now;

use super::auth::{Admin, Caller};
use super::query::{Body, Whose, link, or_blank, page_size};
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

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Parameters {
    #[serde(deserialize_with = "or_blank")]
    tenant_id: Option<TenantId>,
    #[serde(deserialize_with = "or_blank")]
    agent_id: Option<AgentName>,
    /// 1 to 1000. The default is all.
    limit: Option<usize>,
    /// From the `Link` header of the page before.
    cursor: Option<AgentName>,
}

pub(super) async fn list(
    caller: Caller,
    app: App,
    Query(Parameters { tenant_id, agent_id, limit, cursor }): Query<Parameters>,
    uri: Uri,
) -> Result<Response, ApiError> {
    let (active, scope) = (app.talon.active()?, Whose { tenant_id, agent_id }.scope(&caller));
    let limit = limit.map_or(Ok(usize::MAX), |_| page_size(limit))?;
    let page = app.read(move |reader| {
        let (generation, profiles) = (&active.generation, &active.settings.profiles);
        let from = cursor.map_or(Bound::Unbounded, Bound::Included);
        let mut agents = (generation.policy().agents.range((from, Bound::Unbounded)))
            .filter(|(name, agent)| scope.iter().any(|it| it.holds(&agent.tenant, name)));
        let view = |(name, agent)| {
            Fleet::agent(reader, generation, (name, agent, profiles.get(name)), now())
        };
        let views = agents.by_ref().take(limit).map(view).collect::<Result<_, _>>()?;
        Ok((views, agents.next().map(|(name, _)| name.clone())))
    });
    let config = (caller.scope() == Scope::default()).then(|| ConfigStatus::of(&app.talon));
    let (agents, next) = page.await?;
    Ok((link(next, &uri), Json(AgentList { agents, config })).into_response())
}

pub(super) async fn show(
    caller: Caller,
    app: App,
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
    app: App,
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
    app: App,
    Path(agent): Path<AgentName>,
    Body(binding): Body<NewBinding>,
) -> Result<Json<Changed>, ApiError> {
    change(&app, Command::Bind { agent, subject: subject(&binding.sandbox_id)? }).await
}

pub(super) async fn unbind(
    _: Admin,
    app: App,
    Path((agent, sandbox)): Path<(AgentName, String)>,
) -> Result<Json<Changed>, ApiError> {
    change(&app, Command::Unbind { agent, subject: subject(&sandbox)? }).await
}
