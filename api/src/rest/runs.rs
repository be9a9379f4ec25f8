//! `/v1/runs`: starts, follows and cancels the model loops that Talon drives itself.

use axum::Json;
use axum::extract::{Path, Query};
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::Response;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use talon_domain::command::Refusal;
use talon_domain::ids::{AgentName, ModelName, ProviderName, RunId};
use talon_domain::run::{Run, RunRefusal};
use talon_projections::run::RunView;
use talon_projections::session::Sessions;
use talon_runtime::{AdminPermit, AgentOrAdminPermit, AgentPermit, Permit, ReadPermit, StartedRun};

use super::json::{JsonBody, NoBody};
use super::paging::{ListParams, paged};
use super::wait::WaitParams;
use crate::app::App;
use crate::error::ApiError;
use crate::http::permits::Permitted;
use crate::queries::params::blank_as_none;

// A request to start a run.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewRun {
    /// At most 128 KiB.
    pub prompt: String,
    /// If absent or empty, those of `policies.runs`.
    #[serde(default, deserialize_with = "blank_as_none", skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub provider: Option<ProviderName>,
    #[serde(default, deserialize_with = "blank_as_none", skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub model: Option<ModelName>,
}

impl NewRun {
    /// Adds the request's `Idempotency-Key`, if it has one.
    fn with_key_from(self, headers: &HeaderMap) -> talon_runtime::NewRun {
        let Self { prompt, provider, model } = self;
        let key = headers.get("idempotency-key");
        let idempotency_key = key.map(|key| String::from_utf8_lossy(key.as_bytes()).into());
        talon_runtime::NewRun { prompt, provider, model, idempotency_key }
    }
}

/// A run's view without its conversation, and the state by which that can be found.
struct FoundRun {
    view: RunView,
    run: Run,
}

pub(super) async fn start(
    Permitted(agent): Permitted<AgentPermit>,
    app: App,
    headers: HeaderMap,
    JsonBody(new): JsonBody<NewRun>,
) -> Result<(StatusCode, Json<RunView>), ApiError> {
    let started = app.talon.runs().start(&agent, new.with_key_from(&headers)).await?;
    answer_started(&app, agent.read(), started).await
}

pub(super) async fn start_for(
    Permitted(admin): Permitted<AdminPermit>,
    app: App,
    Path(agent): Path<AgentName>,
    headers: HeaderMap,
    JsonBody(new): JsonBody<NewRun>,
) -> Result<(StatusCode, Json<RunView>), ApiError> {
    let started = app.talon.runs().start_for(&admin, agent, new.with_key_from(&headers)).await?;
    answer_started(&app, admin.read(), started).await
}

/// A repeated request gets 200 and the run that the first one started.
async fn answer_started(
    app: &App,
    permit: &ReadPermit,
    started: StartedRun,
) -> Result<(StatusCode, Json<RunView>), ApiError> {
    let status = if started.is_new { StatusCode::ACCEPTED } else { StatusCode::OK };
    Ok((status, Json(find(app, permit, started.id).await?.view)))
}

pub(super) async fn list(
    Permitted(permit): Permitted<ReadPermit>,
    app: App,
    Query(params): Query<ListParams>,
    uri: Uri,
) -> Result<Response, ApiError> {
    let status = params.status()?;
    let page = params
        .page(&app, &permit, move |reader, selection| Sessions::runs(reader, selection, status));
    Ok(paged(page.await?, &uri))
}

pub(super) async fn show(
    Permitted(permit): Permitted<ReadPermit>,
    app: App,
    Path(id): Path<String>,
    Query(params): Query<WaitParams>,
    headers: HeaderMap,
) -> Result<Json<RunView>, ApiError> {
    let id = parse_id(&id)?;
    let wait = params.start(&app, &headers)?;
    let mut changes = app.talon.views().watch();
    let mut found = find(&app, &permit, id).await?;
    while let Some(wait) = &wait
        && !found.view.status.is_final()
        && params.after_version.is_none_or(|seen| found.view.version <= seen)
        && wait.sees(&permit, changes.of_run(id)).await?
    {
        found = find(&app, &permit, id).await?;
    }
    // An approver sees the plan or the values that are put to them, and not the conversation.
    let Ok(participant) = permit.caller().permit::<AgentOrAdminPermit>() else {
        return Ok(Json(found.view));
    };
    let transcript = app.talon.runs().transcript(&participant, &found.run).await?;
    Ok(Json(found.view.with_content(transcript)))
}

pub(super) async fn cancel(
    Permitted(permit): Permitted<AgentOrAdminPermit>,
    app: App,
    Path(id): Path<String>,
    _: NoBody,
) -> Result<Json<RunView>, ApiError> {
    let id = parse_id(&id)?;
    app.talon.runs().cancel(&permit, id).await?;
    Ok(Json(find(&app, permit.read(), id).await?.view))
}

async fn find(app: &App, permit: &ReadPermit, id: RunId) -> Result<FoundRun, ApiError> {
    let found =
        app.talon.views().read(permit, move |reader, scope| Sessions::run(reader, id, scope));
    let (view, run) = found.await?.ok_or(Refusal::Run(RunRefusal::NotFound))?;
    Ok(FoundRun { view, run })
}

/// A malformed id looks like one that no run has.
fn parse_id(text: &str) -> Result<RunId, Refusal> {
    text.parse().or(Err(Refusal::Run(RunRefusal::NotFound)))
}
