//! An agent's routes to its own operations.

use std::time::Duration;

use axum::Json;
use axum::extract::{Path, Query};
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use talon_domain::{
    ApprovalId, Arguments, ArgumentsFault, AttemptStatus, Event, Operation, OperationRef,
    OperationRefusal, OperationStatus, Owner, Refusal, Role, Step,
};
use talon_engine::SubmitError;
use talon_projections::operation::{ApprovalView, AttemptView, Exact, OperationView};
use talon_runtime::{Acting, Attempted, Fault, Origin, Principal, Work};

use super::auth::{Agent, Caller, agent_required, principal};
use super::query::{Body, NoBody};
use super::{ApiError, App};
use tokio::time::Instant;

const WAIT_MAX: Duration = Duration::from_secs(300);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct NewOperation {
    /// The caller's own, unique within its agent. The same id and input is a replay.
    #[serde(default)]
    pub(super) operation_id: String,
    pub(super) action: String,
    /// The default is `{}`.
    #[serde(default, deserialize_with = "even_null")]
    pub(super) arguments: Option<Exact>,
}

fn even_null<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Option<Exact>, D::Error> {
    Exact::deserialize(from).map(Some)
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Established {
    created: bool,
    operation: OperationView,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct WithOperation {
    pub operation: OperationView,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub approval: Option<ApprovalView>,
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

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Report {
    /// `succeeded`, `failed` if it surely had no effect, or `unknown`.
    outcome: AttemptStatus,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Wait {
    /// Such as `30s`, and 5m at most: how long to wait while an operation is awaiting approval or
    /// executing, or until a run has ended.
    wait: Option<String>,
    /// Waits instead until `version` is above this.
    pub(super) after_version: Option<u64>,
}

impl Wait {
    /// `None` if the caller does not wait.
    pub(super) fn deadline(&self) -> Result<Option<Instant>, ApiError> {
        let Some(span) = &self.wait else { return Ok(None) };
        let span =
            span.parse().or_else(|_| format!("{span}s").parse::<jiff::SignedDuration>()).ok();
        let span = span
            .and_then(|it| Duration::try_from(it).ok())
            .ok_or_else(|| ApiError::invalid("wait is a time such as 30s"))?;
        Ok(Some(Instant::now() + span.min(WAIT_MAX)))
    }
}

impl NewOperation {
    pub(super) fn checked(self) -> Result<talon_runtime::NewOperation, ApiError> {
        let invalid = |message: String| ApiError::unprocessable("invalid_request", message);
        match self.operation_id.bytes().next() {
            None => {
                return Err(ApiError::unprocessable(
                    "operation_id_required",
                    "give the operation an id",
                ));
            }
            Some(first) if !first.is_ascii_alphanumeric() => {
                return Err(invalid("an id starts with a letter or a digit".into()));
            }
            Some(_) => {}
        }
        let id = self.operation_id.parse().map_err(|error| invalid(format!("{error}")))?;
        let arguments = Arguments::parse(self.arguments.as_ref().map_or("{}", |it| it.0.get()))
            .map_err(|fault| match fault {
                ArgumentsFault::NotAnObject => {
                    ApiError::unprocessable("action_schema_invalid", fault)
                }
                ArgumentsFault::TooLarge => {
                    ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, "invalid_request", fault)
                }
                ArgumentsFault::TooDeep | ArgumentsFault::Malformed(_) => ApiError::invalid(fault),
            })?;
        let action = self.action.parse().or(Err(OperationRefusal::ActionNotFound))?;
        Ok(talon_runtime::NewOperation { id, action, arguments })
    }
}

impl App {
    /// With the sealed values and reasons.
    pub(super) async fn disclosed(&self, operation: &Operation) -> Result<OperationView, ApiError> {
        let (contents, sealed) = (self.talon.contents().clone(), operation.clone());
        let content =
            self.share.in_turn(Work::Storage, move || contents.disclose(&sealed)).await??;
        let (active, operation) = (self.talon.active()?, operation.clone());
        let view = move |state: &mut _| {
            OperationView::in_full(
                &operation,
                (content.review, &content.reasons),
                &active.generation,
                state,
            )
        };
        Ok(self.talon.engine().peek(view).await?)
    }

    pub(super) async fn with_operation(
        &self,
        operation: &Operation,
    ) -> Result<Json<WithOperation>, ApiError> {
        let operation = self.disclosed(operation).await?;
        Ok(Json(WithOperation { approval: operation.approval.clone(), operation }))
    }

    /// Adds the operation to a refusal, so that its caller can branch on the status.
    pub(super) async fn explained<T>(
        &self,
        reference: OperationRef,
        result: Result<T, Fault>,
    ) -> Result<T, ApiError> {
        let Err(fault) = result else { return Ok(result?) };
        Err(ApiError::from(fault)
            .about(self.talon.operation(reference).await.ok().as_ref().map(OperationView::from)))
    }

    /// The refusals of a disabled or rate-limited agent belong to no operation or run, and so would
    /// otherwise leave no trace.
    pub(super) fn count_if_refused<T>(&self, owner: &Owner, result: &Result<T, Fault>) {
        if let Err(Fault::Submit(SubmitError::Refused(Refusal::Operation(refusal)))) = result {
            self.talon.count_refused_action(owner, refusal.code());
        }
    }

    fn own(&self, acting: &Acting, id: &str) -> Result<OperationRef, ApiError> {
        Ok(self
            .talon
            .operation_ref(&acting.owner, &id.parse().or(Err(OperationRefusal::NotFound))?)?)
    }

    /// The operation, once it is in none of these statuses or the wait is over.
    async fn awaited(
        &self,
        mut operation: Operation,
        wait: Wait,
        statuses: &[OperationStatus],
    ) -> Result<Operation, ApiError> {
        let Some(deadline) = wait.deadline()? else { return Ok(operation) };
        let _place = self.place_to_wait()?;
        let (reference, mut changes) = (operation.intent.reference, self.talon.engine().changes());
        loop {
            operation = self.talon.operation(reference).await?;
            if !wait
                .after_version
                .map_or(statuses.contains(&operation.status), |seen| operation.version <= seen)
            {
                return Ok(operation);
            }
            let is_another = |event: &Event| !matches!(event, Event::Operation(it) if it.intent.reference == reference);
            let changed =
                async { while changes.recv().await.is_ok_and(|entry| is_another(&entry.event)) {} };
            let Some(Ok(())) =
                self.shutdown.run_until_cancelled(tokio::time::timeout_at(deadline, changed)).await
            else {
                return Ok(operation);
            };
        }
    }
}

pub(super) async fn establish(
    Agent(acting): Agent,
    app: App,
    headers: HeaderMap,
    Body(new): Body<NewOperation>,
) -> Result<(StatusCode, Json<Established>), ApiError> {
    let new = new.checked()?;
    let headers = crate::proxy::header_pairs(&headers);
    let reference = app.talon.operation_ref(&acting.owner, &new.id)?;
    let established = app.talon.establish(&acting, &new, Origin::Caller(&headers)).await;
    app.count_if_refused(&acting.owner, &established);
    let (created, operation) = app.explained(reference, established).await?;
    let status = match (operation.status, created, &operation.approval) {
        (OperationStatus::Denied, ..) => StatusCode::FORBIDDEN,
        (_, false, _) => StatusCode::OK,
        (_, true, None) => StatusCode::CREATED,
        (_, true, Some(_)) => StatusCode::ACCEPTED,
    };
    Ok((status, Json(Established { created, operation: app.disclosed(&operation).await? })))
}

pub(super) async fn operation(
    Agent(acting): Agent,
    app: App,
    Path(id): Path<String>,
    Query(wait): Query<Wait>,
) -> Result<Json<WithOperation>, ApiError> {
    let operation = app.talon.operation(app.own(&acting, &id)?).await?;
    let waiting = [OperationStatus::AwaitingApproval, OperationStatus::Executing];
    app.with_operation(&app.awaited(operation, wait, &waiting).await?).await
}

/// The operation of an approval, if the caller may know of it.
pub(super) async fn of_approval(
    app: &App,
    caller: &Caller,
    id: &str,
) -> Result<Operation, ApiError> {
    let operation = app
        .talon
        .operation(id.parse::<ApprovalId>().or(Err(OperationRefusal::NotFound))?.into())
        .await?;
    let is_known = operation.approval.is_some()
        && caller.scope().holds(&operation.intent.owner.tenant, &operation.intent.owner.agent);
    Ok(is_known.then_some(operation).ok_or(OperationRefusal::NotFound)?)
}

pub(super) async fn approval(
    app: App,
    Path(id): Path<String>,
    Query(wait): Query<Wait>,
    request: Parts,
) -> Result<Json<WithOperation>, ApiError> {
    let caller = principal(&request).filter(|it| match it {
        Principal::Admin => false,
        Principal::Agent(_) => true,
        Principal::Holder(credential) => matches!(credential.role, Role::Approver { .. }),
    });
    let caller = Caller(caller.ok_or_else(agent_required)?);
    let operation = of_approval(&app, &caller, &id).await?;
    if !caller.may_review(&operation.intent) {
        return Err(OperationRefusal::NotAuthorized.into());
    }
    app.with_operation(&app.awaited(operation, wait, &[OperationStatus::AwaitingApproval]).await?)
        .await
}

pub(super) async fn attempt(
    Agent(acting): Agent,
    app: App,
    Path(id): Path<String>,
    _: NoBody,
) -> Result<Json<Attempt>, ApiError> {
    let reference = app.own(&acting, &id)?;
    let attempted = app.talon.attempt(acting.clone(), reference).await;
    app.count_if_refused(&acting.owner, &attempted);
    let Attempted { operation, attempt, arguments, reply } =
        app.explained(reference, attempted).await?;
    let reply =
        reply.map(|talon_runtime::Reply { http_status, content_type, body, truncated, .. }| {
            let json = body.as_deref().and_then(|body| serde_json::from_str(body).ok());
            Reply { http_status, content_type, body, json, truncated }
        });
    let attempt = Some(AttemptView::of(&operation.intent, &attempt));
    // The attempt has happened, so its answer must not be lost to a fault in reading.
    let operation = app.disclosed(&operation).await.unwrap_or_else(|_| (&operation).into());
    Ok(Json(Attempt { operation, attempt, arguments: arguments.map(Exact), reply }))
}

pub(super) async fn report(
    Agent(acting): Agent,
    app: App,
    Path((id, attempt)): Path<(String, String)>,
    Body(Report { outcome: status }): Body<Report>,
) -> Result<Json<Attempt>, ApiError> {
    if status == AttemptStatus::Started {
        return Err(ApiError::invalid("an outcome is succeeded, failed or unknown"));
    }
    let intent = app.talon.operation(app.own(&acting, &id)?).await?.intent;
    let ordinal = intent.attempt_ordinal(&attempt);
    let step = Step::Report { attempt: ordinal.ok_or(OperationRefusal::NotFound)?, status };
    let operation = app
        .disclosed(
            &app.explained(intent.reference, app.talon.operate(intent.reference, step).await)
                .await?,
        )
        .await?;
    Ok(Json(Attempt {
        attempt: operation.latest_attempt.clone(),
        operation,
        arguments: None,
        reply: None,
    }))
}

pub(super) async fn cancel(
    Agent(acting): Agent,
    app: App,
    Path(id): Path<String>,
    _: NoBody,
) -> Result<Json<WithOperation>, ApiError> {
    let reference = app.own(&acting, &id)?;
    app.with_operation(
        &app.explained(reference, app.talon.operate(reference, Step::Cancel).await).await?,
    )
    .await
}
