//! `/v1/costs`: what has been spent, as JSON or as CSV.

use axum::Json;
use axum::extract::Query;
use axum::response::{IntoResponse, Response};
use talon_projections::export::Format;
use talon_runtime::ReadPermit;

use crate::app::App;
use crate::error::ApiError;
use crate::http::download::download;
use crate::http::permits::Permitted;
use crate::queries::costs::{self, CostFormat, CostParams};

pub(super) async fn report(
    Permitted(permit): Permitted<ReadPermit>,
    app: App,
    Query(params): Query<CostParams>,
) -> Result<Response, ApiError> {
    let format = params.format;
    let report = costs::report(&app, &permit, params).await?;
    match format {
        CostFormat::Json => Ok(Json(report).into_response()),
        CostFormat::Csv => {
            download(&app, Format::Csv.media_type(), move |output| Ok(report.write_csv(output)?))
        }
    }
}
