//! `/v1/evidence`.

use axum::Json;
use axum::extract::{Path, Query, State};
use axum::http::Uri;
use axum::response::Response;
use serde::Deserialize;
use talon_domain::{AgentName, RuntimeRef, TenantId};
use talon_projections::Cursor;
use talon_projections::evidence::{Evidence, Filter, Index, Order};
use talon_projections::session::Scope;

use super::auth::Admin;
use super::query::{days, page_size, paged};
use super::{ApiError, App, Day};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Parameters {
    tenant_id: Option<TenantId>,
    agent_id: Option<AgentName>,
    session_id: Option<String>,
    sandbox_id: Option<RuntimeRef>,
    invocation_type: Option<String>,
    violations_only: bool,
    from: Option<Day>,
    to: Option<Day>,
    order: Order,
    limit: Option<usize>,
    cursor: Cursor,
}

pub(super) async fn list(
    _: Admin,
    State(app): State<App>,
    Query(parameters): Query<Parameters>,
    uri: Uri,
) -> Result<Response, ApiError> {
    let [from, to] = days(parameters.from, parameters.to)?;
    let (order, page) = (parameters.order, (parameters.cursor, page_size(parameters.limit)?));
    let filter = Filter {
        scope: Scope { tenant: parameters.tenant_id, agent: parameters.agent_id },
        session: parameters.session_id,
        sandbox: parameters.sandbox_id,
        invocation_type: parameters.invocation_type,
        denials_only: parameters.violations_only,
        from,
        to,
    };
    app.read(move |reader| Index::list(reader, filter, order, page).map(|page| paged(page, &uri)))
        .await
}

pub(super) async fn show(
    _: Admin,
    State(app): State<App>,
    Path(id): Path<String>,
) -> Result<Json<Evidence>, ApiError> {
    let found = app.read(move |reader| Index::get(reader, &id)).await?;
    found.map(Json).ok_or_else(|| ApiError::not_found("this log has no record with that id"))
}
