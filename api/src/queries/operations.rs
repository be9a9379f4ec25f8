//! Finds an operation, and shows as much of it as the caller may see.

use talon_domain::action::{Operation, OperationRefusal};
use talon_domain::ids::{ApprovalId, OperationRef};
use talon_engine::{EngineError, Reader};
use talon_projections::Page;
use talon_projections::operation::{OperationView, Operations};
use talon_runtime::{Disclosure, Fault, ReadPermit, StateRows};

use super::ambiguity::only_one;
use super::names;
use crate::app::App;
use crate::error::ApiError;

/// Finds an operation by its reference, its approval's id or its caller's id.
pub(crate) async fn find(
    app: &App,
    permit: &ReadPermit,
    id: String,
) -> Result<Operation, ApiError> {
    let id = match id.parse::<ApprovalId>() {
        Ok(approval) => OperationRef::from(approval).to_string(),
        Err(_) => id,
    };
    let found = app
        .talon
        .views()
        .read(permit, move |reader, scope| Operations::find(reader, &id, scope))
        .await?;
    Ok(only_one(found, "operation_ambiguous")?.ok_or(OperationRefusal::NotFound)?)
}

/// Finds the operation that has an approval with this id.
pub(crate) async fn of_approval(
    app: &App,
    permit: &ReadPermit,
    approval_id: &str,
) -> Result<Operation, ApiError> {
    let approval_id: ApprovalId = approval_id.parse().or(Err(OperationRefusal::NotFound))?;
    Ok(app.talon.actions().operation_of_approval(permit, approval_id).await?)
}

/// Like [`of_approval`], but it also refuses an approver of other groups.
pub(crate) async fn to_review(
    app: &App,
    permit: &ReadPermit,
    approval_id: &str,
) -> Result<Operation, ApiError> {
    let operation = of_approval(app, permit, approval_id).await?;
    if !permit.may_review(&operation.intent) {
        return Err(OperationRefusal::NotAuthorized.into());
    }
    Ok(operation)
}

/// The operation's view. It has the sealed values and reasons only if the caller may review it.
pub(crate) async fn view(
    app: &App,
    permit: &ReadPermit,
    operation: &Operation,
) -> Result<OperationView, ApiError> {
    let operation = operation.clone();
    if !permit.may_review(&operation.intent) {
        let view = app.talon.views().read(permit, move |reader, _| {
            StateRows::look_up(reader, |state| OperationView::as_it_stands(&operation, state))
        });
        return names::added(app, permit, view.await?).await;
    }
    let Disclosure { review, reasons, left_out } =
        app.talon.actions().disclose(permit, &operation).await?;
    let active = app.talon.policy().active()?;
    let view = app.talon.views().read(permit, move |reader, _| {
        StateRows::look_up(reader, |state| {
            OperationView::detailed(&operation, review, &reasons, &active.generation, state)
        })
    });
    names::added(app, permit, OperationView { left_out_of_review: left_out, ..view.await? }).await
}

/// Passes on the result of a step of an operation. A refusal gets the operation as it stands, so that
/// its caller can branch on the status.
pub(crate) async fn explained<T>(
    app: &App,
    permit: &ReadPermit,
    reference: OperationRef,
    result: Result<T, Fault>,
) -> Result<T, ApiError> {
    let error = match result {
        Ok(done) => return Ok(done),
        Err(fault) => ApiError::from(fault),
    };
    match app.talon.actions().operation(permit, reference).await {
        Ok(operation) => Err(error.with_operation(OperationView::from(&operation))),
        // The refusal is the answer. It does not need the operation, which may not even exist.
        Err(_) => Err(error),
    }
}

/// Shows a page of operations with no sealed content, but with their holds and the approvals that count.
pub(crate) fn as_they_stand(
    reader: &Reader,
    page: Page<Operation>,
) -> Result<Page<OperationView>, EngineError> {
    StateRows::look_up(reader, |state| {
        page.filter_map(|operation| Some(OperationView::as_it_stands(&operation, state)))
    })
}
