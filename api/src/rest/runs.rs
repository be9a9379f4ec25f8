//! `/v1/runs`.

use axum::Json;
use axum::extract::{Path, Query};
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::Response;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use talon_domain::{
    Actor, AgentName, ModelName, Owner, ProviderName, Refusal, Run, RunId, RunRefusal,
};
use talon_projections::run::RunView;
use talon_projections::session::Sessions;
use talon_runtime::{Principal, Work};

use super::action_gateway::Wait;
use super::auth::{Admin, Agent, Caller, agent_required};
use super::query::{Body, Listing, NoBody, or_blank, paged};
use super::{ApiError, App};

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewRun {
    /// At most 128 KiB.
    pub prompt: String,
    /// If absent or empty, those of `policies.runs`.
    #[serde(default, deserialize_with = "or_blank", skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub provider: Option<ProviderName>,
    #[serde(default, deserialize_with = "or_blank", skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub model: Option<ModelName>,
}

type Started = Result<(StatusCode, Json<RunView>), ApiError>;

pub(super) async fn start(
    Agent(acting): Agent,
    app: App,
    headers: HeaderMap,
    Body(new): Body<NewRun>,
) -> Started {
    app.start_run((acting.owner, Actor::Agent), &headers, new).await
}

pub(super) async fn start_for(
    _: Admin,
    app: App,
    Path(agent): Path<AgentName>,
    headers: HeaderMap,
    Body(new): Body<NewRun>,
) -> Started {
    let owner =
        app.talon.active()?.generation.owner(&agent).ok_or(Refusal::AgentNotFound(agent))?;
    app.start_run((owner, Actor::Admin), &headers, new).await
}

impl App {
    async fn start_run(
        &self,
        (owner, by): (Owner, Actor),
        headers: &HeaderMap,
        NewRun { prompt, provider, model }: NewRun,
    ) -> Started {
        let idempotency_key =
            headers.get("idempotency-key").map(|it| String::from_utf8_lossy(it.as_bytes()).into());
        let new = talon_runtime::NewRun { prompt, provider, model, idempotency_key };
        let started = self.talon.start_run((owner.clone(), by), new).await;
        self.count_if_refused(&owner, &started);
        let (created, id) = started?;
        let (view, _) = self.find_run(&Caller(Principal::Admin), id).await?;
        Ok((if created { StatusCode::ACCEPTED } else { StatusCode::OK }, Json(view)))
    }

    async fn find_run(&self, caller: &Caller, id: RunId) -> Result<(RunView, Run), ApiError> {
        let scope = caller.scope();
        Ok(self
            .read(move |reader| Sessions::run(reader, id, &scope))
            .await?
            .ok_or(Refusal::Run(RunRefusal::NotFound))?)
    }

    /// An approver sees the plan or the values that are put to them, and not the conversation.
    async fn disclosed_run(
        &self,
        caller: &Caller,
        (view, run): (RunView, Run),
    ) -> Result<RunView, ApiError> {
        if let Principal::Holder(_) = caller.0 {
            return Ok(view);
        }
        let contents = self.talon.contents().clone();
        let transcript = self.share.in_turn(Work::Storage, move || contents.transcript(&run));
        Ok(view.with_content(transcript.await??))
    }
}

fn run_id(text: &str) -> Result<RunId, Refusal> {
    text.parse().or(Err(RunRefusal::NotFound.into()))
}

pub(super) async fn list(
    caller: Caller,
    app: App,
    Query(listing): Query<Listing>,
    uri: Uri,
) -> Result<Response, ApiError> {
    let status = listing.status()?;
    Ok(paged(
        listing.page(&app, &caller, move |reader, it| Sessions::runs(reader, it, status)).await?,
        &uri,
    ))
}

pub(super) async fn show(
    caller: Caller,
    app: App,
    Path(id): Path<String>,
    Query(wait): Query<Wait>,
) -> Result<Json<RunView>, ApiError> {
    let (id, deadline, mut changes) =
        (run_id(&id)?, wait.deadline()?, app.talon.engine().changes());
    let _place = deadline.map(|_| app.place_to_wait()).transpose()?;
    let mut found = app.find_run(&caller, id).await?;
    while let Some(deadline) = deadline
        && !found.0.status.is_final()
        && wait.after_version.is_none_or(|seen| found.0.version <= seen)
    {
        let changed =
            async { while changes.recv().await.is_ok_and(|it| it.event.run() != Some(id)) {} };
        let Some(Ok(())) =
            app.shutdown.run_until_cancelled(tokio::time::timeout_at(deadline, changed)).await
        else {
            break;
        };
        found = app.find_run(&caller, id).await?;
    }
    app.disclosed_run(&caller, found).await.map(Json)
}

pub(super) async fn cancel(
    caller: Caller,
    app: App,
    Path(id): Path<String>,
    _: NoBody,
) -> Result<Json<RunView>, ApiError> {
    if let Principal::Holder(_) = caller.0 {
        return Err(agent_required());
    }
    let id = app.find_run(&caller, run_id(&id)?).await?.0.id;
    app.talon.cancel_run(id).await?;
    Ok(Json(app.find_run(&caller, id).await?.0))
}
