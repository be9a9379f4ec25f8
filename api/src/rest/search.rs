//! `/v1/search`: whatever a piece of text names.

use axum::Json;
use axum::extract::Query;
use schemars::JsonSchema;
use serde::Deserialize;
use talon_projections::search::SearchResults;
use talon_runtime::ReadPermit;

use crate::app::App;
use crate::error::ApiError;
use crate::http::permits::Permitted;
use crate::queries::search;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct SearchParams {
    /// An evidence id, or a part of a session's or an operation's id, or of an agent's or a person's name.
    q: String,
}

pub(super) async fn all(
    Permitted(permit): Permitted<ReadPermit>,
    app: App,
    Query(SearchParams { q }): Query<SearchParams>,
) -> Result<Json<SearchResults>, ApiError> {
    search::all(&app, &permit, &q).await.map(Json)
}
