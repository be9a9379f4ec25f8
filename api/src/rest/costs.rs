//! `/v1/costs`: what has been spent, by day, agent or model.

use axum::Json;
use axum::extract::Query;
use schemars::JsonSchema;
use serde::Deserialize;
use talon_domain::ids::{AgentName, TenantId};
use talon_projections::cost::{CostQuery, CostReport, Costs, Grouping};
use talon_runtime::{ReadPermit, now};

use crate::app::App;
use crate::error::ApiError;
use crate::http::permits::Permitted;
use crate::queries::params::{Day, DayRange, OwnerParams, blank_as_none};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct CostParams {
    #[serde(deserialize_with = "blank_as_none")]
    tenant_id: Option<TenantId>,
    #[serde(deserialize_with = "blank_as_none")]
    agent_id: Option<AgentName>,
    group_by: Grouping,
    from: Option<Day>,
    to: Option<Day>,
}

pub(super) async fn report(
    Permitted(permit): Permitted<ReadPermit>,
    app: App,
    Query(params): Query<CostParams>,
) -> Result<Json<CostReport>, ApiError> {
    let DayRange { from, to } = DayRange::new(params.from, params.to)?;
    let owner = OwnerParams { tenant_id: params.tenant_id, agent_id: params.agent_id };
    let permit = owner.narrow(&permit).ok_or_else(ApiError::owner_not_found)?;
    let currency = app.talon.policy().active()?.generation.policy().currency.clone();
    let report = app.talon.views().read(&permit, move |reader, scope| {
        let query = CostQuery { scope: scope.clone(), group_by: params.group_by, from, to };
        Costs::report(reader, &query, &currency, now())
    });
    Ok(Json(report.await?))
}
