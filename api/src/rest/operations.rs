//! The operator's views of operations and approvals.

use axum::Json;
use axum::extract::{Path, Query};
use axum::http::Uri;
use axum::response::Response;
use talon_domain::{ApprovalId, Operation, OperationRef, OperationRefusal};
use talon_projections::Scope;
use talon_projections::operation::{OperationView, Operations};

use super::auth::Caller;
use super::query::{Listing, Whose, only_one, paged};
use super::{ApiError, App};

/// By its reference, its approval's id or its caller's id.
pub(super) async fn find(
    app: &App,
    id: String,
    scope: Option<Scope>,
) -> Result<Operation, ApiError> {
    let id =
        id.parse::<ApprovalId>().map_or(id, |approval| OperationRef::from(approval).to_string());
    let scope = scope.ok_or(OperationRefusal::NotFound)?;
    let found = app.read(move |reader| Operations::find(reader, &id, &scope)).await?;
    Ok(only_one(found, "operation_ambiguous")?.ok_or(OperationRefusal::NotFound)?)
}

pub(super) async fn list(
    caller: Caller,
    app: App,
    Query(listing): Query<Listing>,
    uri: Uri,
) -> Result<Response, ApiError> {
    let status = listing.status()?;
    let page =
        listing.page(&app, &caller, move |reader, it| Operations::list(reader, it, status)).await?;
    let views = move |state: &mut _| {
        page.filter_map(|it| {
            Some(OperationView { recovery_hold: it.is_on_hold(state), ..(&it).into() })
        })
    };
    Ok(paged(app.talon.engine().peek(views).await?, &uri))
}

pub(super) async fn approvals(
    caller: Caller,
    app: App,
    Query(listing): Query<Listing>,
    uri: Uri,
) -> Result<Response, ApiError> {
    let status = listing.status()?;
    let page = listing
        .page(&app, &caller, move |reader, it| Operations::with_approval(reader, it, status))
        .await?;
    Ok(paged(page.filter_map(|it| OperationView::from(&it).approval), &uri))
}

pub(super) async fn show(
    caller: Caller,
    app: App,
    Path(id): Path<String>,
    Query(whose): Query<Whose>,
) -> Result<Json<OperationView>, ApiError> {
    let operation = find(&app, id, whose.scope(&caller)).await?;
    if caller.may_review(&operation.intent) {
        app.disclosed(&operation).await.map(Json)
    } else {
        Ok(Json((&operation).into()))
    }
}
