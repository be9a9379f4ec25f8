//! `/v1/sessions`. An agent's key sees its own sessions, and another's id looks like none.

use axum::Json;
use axum::extract::{Path, Query, State};
use axum::http::{StatusCode, Uri};
use axum::response::Response;
use serde::Deserialize;
use serde_json::{Value, json};
use talon_domain::{Actor, AgentName, Command, TenantId};
use talon_projections::session::{Scope, Session, Sessions, Status};
use talon_projections::{Cursor, Page};
use talon_runtime::Principal;

use super::auth::Caller;
use super::query::{or_blank, page_size, paged};
use super::{ApiError, App};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Parameters {
    #[serde(deserialize_with = "or_blank")]
    tenant_id: Option<TenantId>,
    #[serde(deserialize_with = "or_blank")]
    agent_id: Option<AgentName>,
    #[serde(deserialize_with = "or_blank")]
    status: Option<Status>,
    limit: Option<usize>,
    cursor: Cursor,
}

impl Parameters {
    /// `None` if the caller asks for what is not its own.
    fn scope(&self, principal: &Principal) -> Option<Scope> {
        let asked = Scope { tenant: self.tenant_id.clone(), agent: self.agent_id.clone() };
        let Principal::Agent(owner) = principal else { return Some(asked) };
        let own = Scope { tenant: Some(owner.tenant.clone()), agent: Some(owner.agent.clone()) };
        asked.holds(&owner.tenant, &owner.agent).then_some(own)
    }
}

pub(super) async fn list(
    Caller(principal): Caller,
    State(app): State<App>,
    Query(parameters): Query<Parameters>,
    uri: Uri,
) -> Result<Response, ApiError> {
    let (page, status) = ((parameters.cursor, page_size(parameters.limit)?), parameters.status);
    let page = match parameters.scope(&principal) {
        Some(scope) => app.read(move |reader| Sessions::list(reader, &scope, status, page)).await?,
        None => Page { items: Vec::new(), next: None },
    };
    Ok(paged(page, &uri))
}

async fn find(app: &App, id: String, scope: Option<Scope>) -> Result<Session, ApiError> {
    let scope = scope.ok_or(ApiError::SessionNotFound)?;
    let mut found = app.read(move |reader| Sessions::find(reader, &id, &scope)).await?;
    let session = found.pop().ok_or(ApiError::SessionNotFound)?;
    let message = "several agents use this id; name the agent, or use the session's own id";
    let ambiguous = || ApiError::Coded(StatusCode::CONFLICT, "session_ambiguous", message.into());
    found.is_empty().then_some(session).ok_or_else(ambiguous)
}

pub(super) async fn show(
    Caller(principal): Caller,
    State(app): State<App>,
    Path(id): Path<String>,
    Query(parameters): Query<Parameters>,
) -> Result<Json<Session>, ApiError> {
    find(&app, id, parameters.scope(&principal)).await.map(Json)
}

pub(super) async fn complete(
    Caller(principal): Caller,
    State(app): State<App>,
    Path(id): Path<String>,
    Query(parameters): Query<Parameters>,
) -> Result<Json<Value>, ApiError> {
    let id = find(&app, id, parameters.scope(&principal)).await?.id;
    let by = if principal == Principal::Admin { Actor::Admin } else { Actor::Agent };
    app.talon.engine().submit(Command::CompleteSession { id, by }).await?;
    Ok(Json(json!({ "status": Status::Completed, "session_id": id })))
}
