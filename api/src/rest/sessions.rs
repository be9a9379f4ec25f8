//! `/v1/sessions`. A caller sees the sessions in its scope, and another's id looks like none.

use axum::Json;
use axum::extract::{Path, Query};
use axum::http::Uri;
use axum::response::Response;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use talon_domain::{Actor, AgentName, Command, Refusal, SessionId, TenantId};
use talon_projections::session::{Session, Sessions, Status};
use talon_projections::{Scope, Until};
use talon_runtime::Principal;

use super::auth::{Caller, agent_required};
use super::query::{Listing, Whose, only_one, or_blank, paged};
use super::{ApiError, App};

#[derive(Serialize, JsonSchema)]
pub(super) struct Completed {
    status: Status,
    session_id: SessionId,
}

pub(super) async fn list(
    caller: Caller,
    app: App,
    Query(mut listing): Query<Listing>,
    uri: Uri,
) -> Result<Response, ApiError> {
    if listing.session_id.is_some() {
        return Err(ApiError::invalid("one session is at /v1/sessions/{id}"));
    }
    let (status, attention) = (listing.status()?, std::mem::take(&mut listing.attention_required));
    Ok(paged(
        listing
            .page(&app, &caller, move |reader, it| Sessions::list(reader, it, status, attention))
            .await?,
        &uri,
    ))
}

pub(super) async fn find(app: &App, id: String, scope: Option<Scope>) -> Result<Session, ApiError> {
    let scope = scope.ok_or(Refusal::SessionNotFound)?;
    let found = app.read(move |reader| Sessions::find(reader, &id, &scope)).await?;
    Ok(only_one(found, "session_ambiguous")?.ok_or(Refusal::SessionNotFound)?)
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Moment {
    #[serde(deserialize_with = "or_blank")]
    tenant_id: Option<TenantId>,
    #[serde(deserialize_with = "or_blank")]
    agent_id: Option<AgentName>,
    #[serde(deserialize_with = "or_blank")]
    as_of: Option<Until>,
}

pub(super) async fn show(
    caller: Caller,
    app: App,
    Path(id): Path<String>,
    Query(Moment { tenant_id, agent_id, as_of }): Query<Moment>,
) -> Result<Json<Session>, ApiError> {
    let scope = Whose { tenant_id, agent_id }.scope(&caller).ok_or(Refusal::SessionNotFound)?;
    if matches!(as_of, Some(Until::Record(seq)) if seq > app.talon.engine().durable_seq()) {
        return Err(ApiError::invalid("as_of is past the log's last record"));
    }
    // One view for the summary and its timeline, so that they agree.
    let found = app.read(move |reader| {
        Sessions::find(reader, &id, &scope)?
            .into_iter()
            .filter_map(|it| match as_of {
                Some(until) => Sessions::as_of(reader, &it, until).transpose(),
                None => Some(Sessions::in_detail(reader, it)),
            })
            .collect()
    });
    Ok(Json(only_one(found.await?, "session_ambiguous")?.ok_or(Refusal::SessionNotFound)?))
}

pub(super) async fn complete(
    caller: Caller,
    app: App,
    Path(id): Path<String>,
    Query(whose): Query<Whose>,
) -> Result<Json<Completed>, ApiError> {
    let by = match caller.0 {
        Principal::Admin => Actor::Admin,
        Principal::Agent(_) => Actor::Agent,
        Principal::Holder(_) => return Err(agent_required()),
    };
    let id = find(&app, id, whose.scope(&caller)).await?.id;
    app.talon.engine().submit(Command::CompleteSession { id, by }).await?;
    Ok(Json(Completed { status: Status::Completed, session_id: id }))
}
