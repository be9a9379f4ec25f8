//! `/v1/costs`.

use axum::Json;
use axum::extract::Query;
use schemars::JsonSchema;
use serde::Deserialize;
use talon_domain::{AgentName, TenantId};
use talon_projections::cost::{CostQuery, CostReport, Costs, Grouping};
use talon_runtime::now;

use super::auth::Caller;
use super::query::{Whose, days};
use super::{ApiError, App, Day};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Parameters {
    #[serde(deserialize_with = "super::query::or_blank")]
    tenant_id: Option<TenantId>,
    #[serde(deserialize_with = "super::query::or_blank")]
    agent_id: Option<AgentName>,
    group_by: Grouping,
    from: Option<Day>,
    to: Option<Day>,
}

pub(super) async fn report(
    caller: Caller,
    app: App,
    Query(parameters): Query<Parameters>,
) -> Result<Json<CostReport>, ApiError> {
    let [from, to] = days(parameters.from, parameters.to)?;
    let scope =
        Whose { tenant_id: parameters.tenant_id, agent_id: parameters.agent_id }.scope(&caller);
    let scope = scope.ok_or_else(|| ApiError::not_found("there is no such tenant or agent"))?;
    let query = CostQuery { scope, group_by: parameters.group_by, from, to };
    let currency = app.talon.active()?.generation.policy().currency.clone();
    app.read(move |reader| Costs::report(reader, &query, &currency, now())).await.map(Json)
}
