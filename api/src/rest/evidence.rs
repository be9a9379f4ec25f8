//! `/v1/evidence`: the records as a list, one by one, or as a file.

use axum::Json;
use axum::extract::{Path, Query};
use axum::http::Uri;
use axum::response::Response;
use talon_projections::evidence::{Evidence, WholeCall};
use talon_runtime::ReadPermit;

use super::paging::{page_size, paged};
use crate::app::App;
use crate::error::ApiError;
use crate::http::download::download;
use crate::http::permits::Permitted;
use crate::queries::evidence::{self, EvidenceParams, ExportParams};
use crate::queries::export;

/// The header of an export that bounds its number of records, so that a client can show its progress.
pub const RECORDS_AT_MOST_HEADER: &str = "x-talon-records-at-most";

pub(super) async fn list(
    Permitted(permit): Permitted<ReadPermit>,
    app: App,
    Query(params): Query<EvidenceParams>,
    uri: Uri,
) -> Result<Response, ApiError> {
    let order = params.order;
    let limit = page_size(params.limit)?;
    let page = evidence::list(&app, &permit, params, order, limit).await?;
    Ok(paged(page, &uri))
}

pub(super) async fn show(
    Permitted(permit): Permitted<ReadPermit>,
    app: App,
    Path(id): Path<String>,
) -> Result<Json<Evidence>, ApiError> {
    evidence::find(&app, &permit, id).await.map(Json)
}

pub(super) async fn whole_call(
    Permitted(permit): Permitted<ReadPermit>,
    app: App,
    Path(id): Path<String>,
) -> Result<Json<WholeCall>, ApiError> {
    let call = evidence::whole_call(&app, &permit, id).await?;
    call.map(Json).ok_or_else(|| ApiError::not_found("this log has no model call with that id"))
}

pub(super) async fn export(
    Permitted(permit): Permitted<ReadPermit>,
    app: App,
    Query(params): Query<ExportParams>,
) -> Result<Response, ApiError> {
    let export = export::prepare(&app, &permit, params).await?;
    let records = export.records_at_most(&app, &permit).await?;
    let mut response = download(&app, export.media_type(), |output| export.write(output))?;
    response.headers_mut().insert(RECORDS_AT_MOST_HEADER, records.into());
    Ok(response)
}
