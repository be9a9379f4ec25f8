//! `/v1/costs`.

use axum::Json;
use axum::extract::{Query, State};
use serde::Deserialize;
use talon_domain::{AgentName, TenantId};
use talon_projections::cost::{CostQuery, CostReport, Costs, Grouping};
use talon_projections::session::Scope;
use talon_runtime::now;

use super::auth::Admin;
use super::query::days;
use super::{ApiError, App, Day};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Parameters {
    tenant_id: Option<TenantId>,
    agent_id: Option<AgentName>,
    group_by: Grouping,
    from: Option<Day>,
    to: Option<Day>,
}

pub(super) async fn report(
    _: Admin,
    State(app): State<App>,
    Query(parameters): Query<Parameters>,
) -> Result<Json<CostReport>, ApiError> {
    let [from, to] = days(parameters.from, parameters.to)?;
    let scope = Scope { tenant: parameters.tenant_id, agent: parameters.agent_id };
    let query = CostQuery { scope, group_by: parameters.group_by, from, to };
    let currency = app.talon.active()?.generation.policy().currency.clone();
    app.read(move |reader| Costs::report(reader, &query, &currency, now())).await.map(Json)
}
