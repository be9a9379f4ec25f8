//! `/v1/action-operations`: an agent's routes to its own operations.

use axum::Json;
use axum::extract::{Path, Query};
use axum::http::{HeaderMap, StatusCode};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use talon_domain::action::{AttemptStatus, Operation, OperationRefusal, OperationStatus};
use talon_domain::ids::OperationId;
use talon_projections::operation::{AttemptView, Exact, OperationView};
use talon_runtime::{AgentOrApproverPermit, AgentPermit, Attempted, Permit, ReadPermit};

use super::answers::WithOperation;
use super::json::{JsonBody, NoBody};
use super::new_operation::NewOperation;
use super::wait::WaitParams;
use crate::app::App;
use crate::error::ApiError;
use crate::http::headers;
use crate::http::permits::Permitted;
use crate::queries::operations::{self, explained};

#[derive(Serialize, JsonSchema)]
pub(super) struct Established {
    created: bool,
    operation: OperationView,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Attempt {
    operation: OperationView,
    attempt: Option<AttemptView>,
    /// For an external action: exactly what the caller must execute.
    #[serde(skip_serializing_if = "Option::is_none")]
    arguments: Option<Exact>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reply: Option<Reply>,
}

/// The destination's answer, given this once.
#[derive(Serialize, JsonSchema)]
struct Reply {
    http_status: u16,
    content_type: String,
    /// After redaction. Null if policy withholds it.
    body: Option<String>,
    /// The same, if it is JSON.
    json: Option<Exact>,
    /// It had more than 1 MiB.
    truncated: bool,
}

impl From<talon_runtime::Reply> for Reply {
    fn from(reply: talon_runtime::Reply) -> Self {
        let talon_runtime::Reply { http_status, content_type, body, truncated, .. } = reply;
        // A body that is not JSON is given as text alone.
        let json = body.as_deref().and_then(|body| serde_json::from_str(body).ok());
        Self { http_status, content_type, body, json, truncated }
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Report {
    /// `succeeded`, `failed` if it surely had no effect, or `unknown`.
    outcome: AttemptStatus,
}

pub(super) async fn establish(
    Permitted(agent): Permitted<AgentPermit>,
    app: App,
    headers: HeaderMap,
    JsonBody(new): JsonBody<NewOperation>,
) -> Result<(StatusCode, Json<Established>), ApiError> {
    let new = new.checked()?;
    let actions = app.talon.actions();
    let reference = actions.reference_of(&agent, &new.id)?;
    let established = actions.establish(&agent, &new, &headers::pairs(&headers)).await;
    let established = explained(&app, agent.read(), reference, established).await?;
    let operation = &established.operation;
    let status = if operation.status == OperationStatus::Denied {
        StatusCode::FORBIDDEN
    } else if !established.is_new {
        StatusCode::OK
    } else if operation.approval.is_some() {
        StatusCode::ACCEPTED
    } else {
        StatusCode::CREATED
    };
    let operation = operations::view(&app, agent.read(), operation).await?;
    Ok((status, Json(Established { created: established.is_new, operation })))
}

pub(super) async fn operation(
    Permitted(agent): Permitted<AgentPermit>,
    app: App,
    Path(id): Path<String>,
    Query(wait): Query<WaitParams>,
    headers: HeaderMap,
) -> Result<Json<WithOperation>, ApiError> {
    let id = parse_id(&id)?;
    let reference = app.talon.actions().reference_of(&agent, &id)?;
    let operation = app.talon.actions().operation(agent.read(), reference).await?;
    let unsettled = [OperationStatus::AwaitingApproval, OperationStatus::Executing];
    let operation = wait_while(&app, agent.read(), operation, &unsettled, wait, &headers).await?;
    WithOperation::answer(&app, agent.read(), &operation).await
}

pub(super) async fn approval(
    Permitted(permit): Permitted<AgentOrApproverPermit>,
    app: App,
    Path(approval_id): Path<String>,
    Query(wait): Query<WaitParams>,
    headers: HeaderMap,
) -> Result<Json<WithOperation>, ApiError> {
    let operation = operations::to_review(&app, permit.read(), &approval_id).await?;
    let undecided = [OperationStatus::AwaitingApproval];
    let operation = wait_while(&app, permit.read(), operation, &undecided, wait, &headers).await?;
    WithOperation::answer(&app, permit.read(), &operation).await
}

pub(super) async fn attempt(
    Permitted(agent): Permitted<AgentPermit>,
    app: App,
    Path(id): Path<String>,
    _: NoBody,
) -> Result<Json<Attempt>, ApiError> {
    let id = parse_id(&id)?;
    let reference = app.talon.actions().reference_of(&agent, &id)?;
    let attempted = app.talon.actions().attempt(&agent, &id).await;
    let Attempted { operation, attempt, arguments, reply } =
        explained(&app, agent.read(), reference, attempted).await?;
    // The attempt has happened, so its answer must not be lost to a fault in reading.
    let view = operations::view(&app, agent.read(), &operation).await;
    Ok(Json(Attempt {
        operation: view.unwrap_or_else(|_| OperationView::from(&operation)),
        attempt: Some(AttemptView::of(&operation.intent, &attempt)),
        arguments: arguments.map(Exact),
        reply: reply.map(Reply::from),
    }))
}

pub(super) async fn report(
    Permitted(agent): Permitted<AgentPermit>,
    app: App,
    Path((id, attempt_id)): Path<(String, String)>,
    JsonBody(Report { outcome }): JsonBody<Report>,
) -> Result<Json<Attempt>, ApiError> {
    if outcome == AttemptStatus::Started {
        return Err(ApiError::invalid("an outcome is succeeded, failed or unknown"));
    }
    let id = parse_id(&id)?;
    let reference = app.talon.actions().reference_of(&agent, &id)?;
    let reported = app.talon.actions().report_outcome(&agent, &id, &attempt_id, outcome).await;
    let operation = explained(&app, agent.read(), reference, reported).await?;
    let operation = operations::view(&app, agent.read(), &operation).await?;
    let attempt = operation.latest_attempt.clone();
    Ok(Json(Attempt { operation, attempt, arguments: None, reply: None }))
}

pub(super) async fn cancel(
    Permitted(agent): Permitted<AgentPermit>,
    app: App,
    Path(id): Path<String>,
    _: NoBody,
) -> Result<Json<WithOperation>, ApiError> {
    let id = parse_id(&id)?;
    let reference = app.talon.actions().reference_of(&agent, &id)?;
    let cancelled = app.talon.actions().cancel(&agent, &id).await;
    let operation = explained(&app, agent.read(), reference, cancelled).await?;
    WithOperation::answer(&app, agent.read(), &operation).await
}

/// A malformed id looks like one that no operation has.
fn parse_id(text: &str) -> Result<OperationId, OperationRefusal> {
    text.parse().or(Err(OperationRefusal::NotFound))
}

/// Gives the operation once it is in none of these statuses, or has passed the version that the caller
/// named, or once the wait is over.
async fn wait_while(
    app: &App,
    permit: &ReadPermit,
    operation: Operation,
    statuses: &[OperationStatus],
    params: WaitParams,
    headers: &HeaderMap,
) -> Result<Operation, ApiError> {
    let Some(wait) = params.start(app, headers)? else { return Ok(operation) };
    let reference = operation.intent.reference;
    let mut changes = app.talon.views().watch();
    loop {
        // The operation is read after the watch has begun, so that no change falls between the two.
        let operation = app.talon.actions().operation(permit, reference).await?;
        let is_still_awaited = match params.after_version {
            Some(seen) => operation.version <= seen,
            None => statuses.contains(&operation.status),
        };
        if !is_still_awaited || !wait.sees(permit, changes.of_operation(reference)).await? {
            return Ok(operation);
        }
    }
}
