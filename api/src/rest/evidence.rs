//! `/v1/evidence`.

use axum::Json;
use axum::extract::{Path, Query, State};
use axum::http::Uri;
use axum::response::Response;
use schemars::JsonSchema;
use serde::Deserialize;
use talon_domain::{AgentName, RuntimeRef, TenantId};
use talon_projections::evidence::{Evidence, Filter, Index};
use talon_projections::{Cursor, Order, Page};

use super::auth::Caller;
use super::query::{Whose, days, page_size, paged};
use super::{ApiError, App, Day, operations};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Parameters {
    tenant_id: Option<TenantId>,
    agent_id: Option<AgentName>,
    session_id: Option<String>,
    /// The caller's id, or Talon's reference.
    operation_id: Option<String>,
    sandbox_id: Option<RuntimeRef>,
    invocation_type: Option<String>,
    violations_only: bool,
    from: Option<Day>,
    to: Option<Day>,
    order: Order,
    limit: Option<usize>,
    cursor: Option<Cursor>,
}

pub(super) async fn list(
    caller: Caller,
    State(app): State<App>,
    Query(parameters): Query<Parameters>,
    uri: Uri,
) -> Result<Response, ApiError> {
    let [from, to] = days(parameters.from, parameters.to)?;
    let (order, page) =
        (parameters.order, (parameters.cursor.unwrap_or_default(), page_size(parameters.limit)?));
    let Some(scope) =
        (Whose { tenant_id: parameters.tenant_id, agent_id: parameters.agent_id }).scope(&caller)
    else {
        return Ok(paged(Page::<Evidence>::default(), &uri));
    };
    let operation = match parameters.operation_id {
        Some(id) => Some(operations::find(&app, id, Some(scope.clone())).await?.intent.reference),
        None => None,
    };
    let filter = Filter {
        scope,
        operation,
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
    caller: Caller,
    State(app): State<App>,
    Path(id): Path<String>,
) -> Result<Json<Evidence>, ApiError> {
    let found = app.read(move |reader| Index::get(reader, &id, &caller.scope())).await?;
    found.map(Json).ok_or_else(|| ApiError::not_found("this log has no record with that id"))
}
