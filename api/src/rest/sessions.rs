//! `/v1/sessions`. A caller sees the sessions in its scope, and another's id looks like none.

use axum::Json;
use axum::extract::{Path, Query, State};
use axum::http::Uri;
use axum::response::Response;
use schemars::JsonSchema;
use serde::Serialize;
use talon_domain::{Actor, Command, Refusal, SessionId};
use talon_projections::Scope;
use talon_projections::session::{Session, Sessions, Status};
use talon_runtime::Principal;

use super::auth::{Caller, agent_required};
use super::query::{Listing, Whose, only_one, paged};
use super::{ApiError, App};

#[derive(Serialize, JsonSchema)]
pub(super) struct Completed {
    status: Status,
    session_id: SessionId,
}

pub(super) async fn list(
    caller: Caller,
    State(app): State<App>,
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

pub(super) async fn show(
    caller: Caller,
    State(app): State<App>,
    Path(id): Path<String>,
    Query(whose): Query<Whose>,
) -> Result<Json<Session>, ApiError> {
    let scope = whose.scope(&caller).ok_or(Refusal::SessionNotFound)?;
    // One view for the summary and its timeline, so that they agree.
    let found = app.read(move |reader| {
        Sessions::find(reader, &id, &scope)?
            .into_iter()
            .map(|it| Sessions::in_detail(reader, it))
            .collect()
    });
    Ok(Json(only_one(found.await?, "session_ambiguous")?.ok_or(Refusal::SessionNotFound)?))
}

pub(super) async fn complete(
    caller: Caller,
    State(app): State<App>,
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
