//! `/v1/operations` and `/v1/approvals`: the views of operations for any kind of key.

use axum::Json;
use axum::extract::{Path, Query};
use axum::http::Uri;
use axum::response::Response;
use talon_domain::action::OperationRefusal;
use talon_projections::operation::{OperationView, Operations};
use talon_runtime::ReadPermit;

use super::paging::{ListParams, paged};
use crate::app::App;
use crate::error::ApiError;
use crate::http::permits::Permitted;
use crate::queries::params::OwnerParams;
use crate::queries::{names, operations};

pub(super) async fn list(
    Permitted(permit): Permitted<ReadPermit>,
    app: App,
    Query(mut params): Query<ListParams>,
    uri: Uri,
) -> Result<Response, ApiError> {
    let status = params.status()?;
    // This parameter is taken out, since `page` refuses it for every other list.
    let only_held = std::mem::take(&mut params.recovery_hold);
    if only_held && status.is_some() {
        return Err(ApiError::invalid("give either status or recovery_hold"));
    }
    let page = params.page(&app, &permit, move |reader, selection| {
        let page = if only_held {
            Operations::on_hold(reader, selection)?
        } else {
            Operations::list(reader, selection, status)?
        };
        operations::as_they_stand(reader, page)
    });
    let mut page = page.await?;
    names::add_to_all(&app, &permit, &mut page.items).await?;
    Ok(paged(page, &uri))
}

pub(super) async fn approvals(
    Permitted(permit): Permitted<ReadPermit>,
    app: App,
    Query(params): Query<ListParams>,
    uri: Uri,
) -> Result<Response, ApiError> {
    let status = params.status()?;
    let page = params.page(&app, &permit, move |reader, selection| {
        operations::as_they_stand(reader, Operations::with_approval(reader, selection, status)?)
    });
    let mut approvals = page.await?.filter_map(|operation| operation.approval);
    names::add_to_all(&app, &permit, &mut approvals.items).await?;
    Ok(paged(approvals, &uri))
}

pub(super) async fn show(
    Permitted(permit): Permitted<ReadPermit>,
    app: App,
    Path(id): Path<String>,
    Query(owner): Query<OwnerParams>,
) -> Result<Json<OperationView>, ApiError> {
    let permit = owner.narrow(&permit).ok_or(OperationRefusal::NotFound)?;
    let operation = operations::find(&app, &permit, id).await?;
    operations::view(&app, &permit, &operation).await.map(Json)
}
