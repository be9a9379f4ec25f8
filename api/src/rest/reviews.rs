//! An approver's routes. No other kind of key opens them.

use axum::Json;
use axum::extract::{Path, Query};
use axum::http::Uri;
use axum::response::{IntoResponse, Response};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use talon_domain::{ApprovalStatus, Operation, OperationRefusal, Requirement, TenantId};
use talon_projections::Order;
use talon_projections::operation::{OperationView, Operations};

use super::action_gateway::of_approval;
use super::auth::Approver;
use super::query::{Body, Listing, Whose, link};
use super::{ApiError, App, WithOperation, operations};

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct ReviewList {
    pub tenant: Option<TenantId>,
    pub reviews: Vec<Review>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Review {
    pub operation: OperationView,
    /// Where the action goes.
    pub target: String,
    pub rule: Option<Requirement>,
    /// Whether the rules, and the action's definition, are still those that it was bound to.
    pub policy_current: bool,
    pub definition_current: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Decision {
    decision: Choice,
    /// At most 1024 bytes. Required to reject.
    #[serde(default)]
    reason: String,
}

#[derive(PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Choice {
    Approve,
    Reject,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Reconciliation {
    outcome: Settled,
    /// The attempt that the approver has checked: the `id` of the `latest_attempt` that they saw, or `none`
    /// if there was none. If another awaits reconciling by now, the answer is 409. Without this field,
    /// the latest attempt is settled.
    #[serde(default)]
    attempt_id: Option<String>,
    /// How the approver knows. Required, and at most 1024 bytes.
    #[serde(default)]
    reason: String,
}

#[derive(PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Settled {
    Succeeded,
    /// It had no effect, and may be attempted again unchanged.
    Failed,
}

async fn review(app: &App, operation: &Operation) -> Result<Review, ApiError> {
    let (intent, generation) = (&operation.intent, &app.talon.active()?.generation);
    let today =
        generation.governed(&intent.owner, &intent.action).map(|(_, it)| it.terms(generation));
    Ok(Review {
        operation: app.disclosed(operation).await?,
        target: intent.destination.clone(),
        rule: intent.ruling.requirements().first().cloned(),
        policy_current: today.is_some_and(|it| it.policy == intent.terms.policy),
        definition_current: today.is_some_and(|it| it.definition == intent.terms.definition),
    })
}

pub(super) async fn list(
    approver: Approver,
    app: App,
    Query(mut listing): Query<Listing>,
    uri: Uri,
) -> Result<Response, ApiError> {
    let (caller, status) =
        (approver.as_caller(), listing.status()?.or(Some(ApprovalStatus::Pending)));
    listing.order.get_or_insert(Order::Oldest);
    let page = listing
        .page(&app, &caller, move |reader, it| Operations::with_approval(reader, it, status))
        .await?;
    let mut reviews = Vec::new();
    for operation in page.items.iter().filter(|it| caller.may_review(&it.intent)) {
        reviews.push(review(&app, operation).await?);
    }
    Ok((link(page.next, &uri), Json(ReviewList { tenant: caller.scope().tenant, reviews }))
        .into_response())
}

pub(super) async fn show(
    approver: Approver,
    app: App,
    Path(id): Path<String>,
) -> Result<Json<Review>, ApiError> {
    let operation = of_approval(&app, &approver.as_caller(), &id).await?;
    if !approver.as_caller().may_review(&operation.intent) {
        return Err(OperationRefusal::NotAuthorized.into());
    }
    review(&app, &operation).await.map(Json)
}

pub(super) async fn decide(
    approver: Approver,
    app: App,
    Path(id): Path<String>,
    Body(Decision { decision, reason }): Body<Decision>,
) -> Result<Json<WithOperation>, ApiError> {
    let reference = of_approval(&app, &approver.as_caller(), &id).await?.intent.reference;
    let decided = app
        .talon
        .decide_approval(&approver.0, reference, decision == Choice::Approve, &reason)
        .await;
    app.with_operation(&app.explained(reference, decided).await?).await
}

pub(super) async fn reconcile(
    approver: Approver,
    app: App,
    Path(id): Path<String>,
    Query(whose): Query<Whose>,
    Body(Reconciliation { outcome, attempt_id, reason }): Body<Reconciliation>,
) -> Result<Json<WithOperation>, ApiError> {
    let reference =
        operations::find(&app, id, whose.scope(&approver.as_caller())).await?.intent.reference;
    let (talon, succeeded) = (&app.talon, outcome == Settled::Succeeded);
    let settled = match attempt_id {
        Some(id) => {
            talon.reconcile_attempt(&approver.0, (reference, &id), succeeded, &reason).await
        }
        None => talon.reconcile(&approver.0, reference, succeeded, &reason).await,
    };
    app.with_operation(&app.explained(reference, settled).await?).await
}
