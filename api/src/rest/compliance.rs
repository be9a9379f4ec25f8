//! `/v1/compliance/report`: a tenant's use cases over a period, as JSON or as a page to print.

use std::io::Write;

use axum::extract::Query;
use axum::response::Response;
use talon_projections::export::Format;
use talon_runtime::SignedExportPermit;

use crate::app::App;
use crate::error::ApiError;
use crate::http::download::download;
use crate::http::permits::Permitted;
use crate::queries::compliance::{self, ComplianceFormat, ComplianceParams};

pub(super) async fn report(
    Permitted(permit): Permitted<SignedExportPermit>,
    app: App,
    Query(params): Query<ComplianceParams>,
) -> Result<Response, ApiError> {
    let format = params.format;
    let report = compliance::report(&app, &permit, params).await?;
    let media_type = match format {
        ComplianceFormat::Json => Format::Json.media_type(),
        ComplianceFormat::Html => Format::Html.media_type(),
    };
    download(&app, media_type, move |mut output| {
        match format {
            ComplianceFormat::Json => report.write_json(&mut output)?,
            ComplianceFormat::Html => report.write_html(&mut output)?,
        }
        Ok(output.flush()?)
    })
}
