//! `/v1/sessions`. A caller sees the sessions in its scope, and another's id looks like none.

use axum::Json;
use axum::extract::{Path, Query};
use axum::http::Uri;
use axum::response::Response;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use talon_domain::command::Refusal;
use talon_domain::ids::{AgentName, Owner, SessionId, TenantId};
use talon_projections::Until;
use talon_projections::session::{Session, Sessions, Status};
use talon_runtime::{AgentOrAdminPermit, Permit, ReadPermit};

use super::paging::{ListParams, paged};
use crate::app::App;
use crate::error::ApiError;
use crate::http::permits::Permitted;
use crate::queries::params::{OwnerParams, blank_as_none};
use crate::queries::sessions;

#[derive(Serialize, JsonSchema)]
pub(super) struct Completed {
    status: Status,
    session_id: SessionId,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct SessionParams {
    #[serde(deserialize_with = "blank_as_none")]
    tenant_id: Option<TenantId>,
    #[serde(deserialize_with = "blank_as_none")]
    agent_id: Option<AgentName>,
    #[serde(deserialize_with = "blank_as_none")]
    as_of: Option<Until>,
}

pub(super) async fn list(
    Permitted(permit): Permitted<ReadPermit>,
    app: App,
    Query(mut params): Query<ListParams>,
    uri: Uri,
) -> Result<Response, ApiError> {
    if params.session_id.is_some() {
        return Err(ApiError::invalid("one session is at /v1/sessions/{id}"));
    }
    let status = params.status()?;
    // This parameter is taken out, since `page` refuses it for every other list.
    let attention_required = std::mem::take(&mut params.attention_required);
    let page = params.page(&app, &permit, move |reader, selection| {
        Sessions::list(reader, selection, status, attention_required)
    });
    Ok(paged(page.await?, &uri))
}

pub(super) async fn show(
    Permitted(permit): Permitted<ReadPermit>,
    app: App,
    Path(id): Path<String>,
    Query(params): Query<SessionParams>,
) -> Result<Json<Session>, ApiError> {
    let owner = OwnerParams { tenant_id: params.tenant_id, agent_id: params.agent_id };
    let permit = owner.narrow(&permit).ok_or(Refusal::SessionNotFound)?;
    sessions::in_detail(&app, &permit, id, params.as_of).await.map(Json)
}

pub(super) async fn complete(
    Permitted(permit): Permitted<AgentOrAdminPermit>,
    app: App,
    Path(id): Path<String>,
    Query(owner): Query<OwnerParams>,
) -> Result<Json<Completed>, ApiError> {
    let narrowed = owner.narrow(permit.read()).ok_or(Refusal::SessionNotFound)?;
    let session = sessions::find(&app, &narrowed, id).await?;
    let owner = Owner { tenant: session.tenant_id, agent: session.agent_id };
    let name = &session.external_session_id;
    let session_id = app.talon.calls().complete_session(&permit, &owner, name).await?;
    Ok(Json(Completed { status: Status::Completed, session_id }))
}
