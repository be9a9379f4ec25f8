//! An approver's routes. No other kind of key opens them.

use axum::Json;
use axum::extract::{Path, Query};
use axum::http::Uri;
use axum::response::{IntoResponse, Response};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use talon_domain::action::{ApprovalStatus, Operation, OperationRefusal, Requirement};
use talon_domain::ids::TenantId;
use talon_projections::Order;
use talon_projections::operation::{OperationView, Operations};
use talon_runtime::{ApproverPermit, Permit, ReadPermit};

use super::answers::WithOperation;
use super::json::JsonBody;
use super::paging::{ListParams, link_to_next};
use crate::app::App;
use crate::decisions::{Decision, Reconciliation};
use crate::error::ApiError;
use crate::http::permits::Permitted;
use crate::queries::operations;
use crate::queries::params::OwnerParams;

// One page of the approvals that an approver may decide, with the approver's tenant.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct ReviewList {
    pub tenant: Option<TenantId>,
    pub reviews: Vec<Review>,
}

// An operation with its exact values, and with what an approver needs in order to judge it.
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

impl Review {
    async fn of(app: &App, permit: &ReadPermit, operation: &Operation) -> Result<Self, ApiError> {
        let intent = &operation.intent;
        let generation = &app.talon.policy().active()?.generation;
        let governed = generation.governed_operation(&intent.owner, &intent.action);
        let terms_today = governed.map(|(_agent, action)| action.terms(generation));
        Ok(Self {
            operation: operations::view(app, permit, operation).await?,
            target: intent.destination.clone(),
            rule: intent.ruling.requirements().first().cloned(),
            policy_current: terms_today.is_some_and(|today| today.policy == intent.terms.policy),
            definition_current: terms_today
                .is_some_and(|today| today.definition == intent.terms.definition),
        })
    }
}

pub(super) async fn list(
    Permitted(approver): Permitted<ApproverPermit>,
    app: App,
    Query(mut params): Query<ListParams>,
    uri: Uri,
) -> Result<Response, ApiError> {
    let permit = approver.read();
    let status = params.status()?.unwrap_or(ApprovalStatus::Pending);
    params.order.get_or_insert(Order::Oldest);
    let page = params.page(&app, permit, move |reader, selection| {
        Operations::with_approval(reader, selection, Some(status))
    });
    let page = page.await?;
    let mut reviews = Vec::new();
    for operation in &page.items {
        if permit.may_decide(&operation.intent) {
            reviews.push(Review::of(&app, permit, operation).await?);
        }
    }
    let list = ReviewList { tenant: permit.scope().tenant.clone(), reviews };
    Ok((link_to_next(page.next, &uri), Json(list)).into_response())
}

pub(super) async fn show(
    Permitted(approver): Permitted<ApproverPermit>,
    app: App,
    Path(approval_id): Path<String>,
) -> Result<Json<Review>, ApiError> {
    let operation = operations::to_review(&app, approver.read(), &approval_id).await?;
    Review::of(&app, approver.read(), &operation).await.map(Json)
}

pub(super) async fn decide(
    Permitted(approver): Permitted<ApproverPermit>,
    app: App,
    Path(approval_id): Path<String>,
    JsonBody(decision): JsonBody<Decision>,
) -> Result<Json<WithOperation>, ApiError> {
    let operation = decision.submit(&app, &approver, &approval_id).await?;
    WithOperation::answer(&app, approver.read(), &operation).await
}

pub(super) async fn reconcile(
    Permitted(approver): Permitted<ApproverPermit>,
    app: App,
    Path(id): Path<String>,
    Query(owner): Query<OwnerParams>,
    JsonBody(reconciliation): JsonBody<Reconciliation>,
) -> Result<Json<WithOperation>, ApiError> {
    let permit = owner.narrow(approver.read()).ok_or(OperationRefusal::NotFound)?;
    let reference = operations::find(&app, &permit, id).await?.intent.reference;
    let operation = reconciliation.submit(&app, &approver, reference).await?;
    WithOperation::answer(&app, &permit, &operation).await
}
