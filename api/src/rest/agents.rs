//! `/v1/agents`: the fleet, an agent's switch, and the sandboxes that are bound to it.

use std::ops::Bound;

use axum::Json;
use axum::extract::{Path, Query};
use axum::http::Uri;
use axum::response::{IntoResponse, Response};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use talon_domain::access::Scope;
use talon_domain::ids::{AgentName, RuntimeRef, Subject, TenantId};
use talon_engine::{EngineError, Reader};
use talon_projections::fleet::AgentView;
use talon_runtime::{AdminPermit, AuditPermit, ReadPermit};

use super::answers::Changed;
use super::config::ConfigStatus;
use super::json::JsonBody;
use super::paging::{link_to_next, page_size};
use crate::app::App;
use crate::error::ApiError;
use crate::http::permits::Permitted;
use crate::queries;
use crate::queries::agents::AgentReader;
use crate::queries::params::{OwnerParams, blank_as_none};

// One page of the fleet, in the order of the agents' names.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct AgentList {
    /// For a caller that sees every tenant.
    pub config: Option<ConfigStatus>,
    pub agents: Vec<AgentView>,
}

// A request to make a sandbox an agent's.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewBinding {
    /// The sandbox's id, or its whole subject.
    pub sandbox_id: String,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct AgentsParams {
    #[serde(deserialize_with = "blank_as_none")]
    tenant_id: Option<TenantId>,
    #[serde(deserialize_with = "blank_as_none")]
    agent_id: Option<AgentName>,
    /// 1 to 1000. The default is all.
    limit: Option<usize>,
    /// From the `Link` header of the page before.
    cursor: Option<AgentName>,
}

#[derive(Default)]
struct AgentsPage {
    agents: Vec<AgentView>,
    /// The first agent of the next page.
    next: Option<AgentName>,
}

impl AgentsPage {
    fn read(
        reader: &Reader,
        scope: &Scope,
        agents: &AgentReader,
        first: Option<AgentName>,
        limit: usize,
    ) -> Result<Self, EngineError> {
        let from = first.map_or(Bound::Unbounded, Bound::Included);
        let mut page = Self::default();
        for (name, agent) in
            agents.active.generation.policy().agents.range((from, Bound::Unbounded))
        {
            if !scope.holds(&agent.tenant, name) {
                continue;
            }
            if page.agents.len() == limit {
                page.next = Some(name.clone());
                break;
            }
            page.agents.push(agents.view(reader, scope, name, agent)?);
        }
        Ok(page)
    }
}

pub(super) async fn list(
    Permitted(permit): Permitted<ReadPermit>,
    app: App,
    Query(params): Query<AgentsParams>,
    uri: Uri,
) -> Result<Response, ApiError> {
    let AgentsParams { tenant_id, agent_id, limit, cursor } = params;
    let agents = AgentReader::new(&app)?;
    let limit = if limit.is_some() { page_size(limit)? } else { usize::MAX };
    let mut page = AgentsPage::default();
    if let Some(narrowed) = (OwnerParams { tenant_id, agent_id }).narrow(&permit) {
        let read = app.talon.views().read(&narrowed, move |reader, scope| {
            AgentsPage::read(reader, scope, &agents, cursor, limit)
        });
        page = read.await?;
    }
    // Those who see only one tenant get the list without the state of the files.
    let auditor = permit.caller().permit::<AuditPermit>().ok();
    let config = auditor.map(|auditor| ConfigStatus::of(&app.talon, &auditor));
    let list = AgentList { agents: page.agents, config };
    Ok((link_to_next(page.next, &uri), Json(list)).into_response())
}

pub(super) async fn show(
    Permitted(permit): Permitted<ReadPermit>,
    app: App,
    Path(name): Path<AgentName>,
) -> Result<Json<AgentView>, ApiError> {
    queries::agents::view(&app, &permit, name).await.map(Json)
}

pub(super) async fn switch<const ENABLED: bool>(
    Permitted(permit): Permitted<AdminPermit>,
    app: App,
    Path(agent): Path<AgentName>,
) -> Result<Json<Changed>, ApiError> {
    let effect = app.talon.policy().switch_agent(&permit, agent, ENABLED).await?;
    Ok(Changed::answer(effect))
}

pub(super) async fn bind(
    Permitted(permit): Permitted<AdminPermit>,
    app: App,
    Path(agent): Path<AgentName>,
    JsonBody(binding): JsonBody<NewBinding>,
) -> Result<Json<Changed>, ApiError> {
    let subject = subject_of(&binding.sandbox_id)?;
    let effect = app.talon.policy().bind(&permit, agent, subject).await?;
    Ok(Changed::answer(effect))
}

pub(super) async fn unbind(
    Permitted(permit): Permitted<AdminPermit>,
    app: App,
    Path((agent, sandbox)): Path<(AgentName, String)>,
) -> Result<Json<Changed>, ApiError> {
    let subject = subject_of(&sandbox)?;
    let effect = app.talon.policy().unbind(&permit, agent, subject).await?;
    Ok(Changed::answer(effect))
}

/// `sandbox` is a sandbox's id, or its whole subject.
fn subject_of(sandbox: &str) -> Result<Subject, ApiError> {
    let id = sandbox.strip_prefix(Subject::SANDBOX_PREFIX).unwrap_or(sandbox);
    let id: RuntimeRef = id.parse().map_err(ApiError::invalid)?;
    Ok(Subject::of_sandbox(&id))
}
