//! What has been spent, by any combination of what is known of a call.

use schemars::JsonSchema;
use serde::Deserialize;
use talon_domain::ids::{AgentName, TenantId};
use talon_domain::limits::TeamName;
use talon_projections::cost::{Breakdown, CostReport, Costs, Groupings};
use talon_runtime::{ReadPermit, now};

use super::params::{Day, DayRange, OwnerParams, blank_as_none};
use crate::app::App;
use crate::error::ApiError;

/// A report is held in memory whole, at about a kilobyte for each line.
const LINES_MAX: usize = 100_000;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct CostParams {
    #[serde(deserialize_with = "blank_as_none")]
    tenant_id: Option<TenantId>,
    #[serde(deserialize_with = "blank_as_none")]
    agent_id: Option<AgentName>,
    /// Only the calls of this team's agents, in any letter case.
    team: String,
    group_by: Groupings,
    from: Option<Day>,
    to: Option<Day>,
    pub(crate) format: CostFormat,
}

#[derive(Clone, Copy, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum CostFormat {
    #[default]
    Json,
    Csv,
}

/// The report, with the names of its people and tags.
pub(crate) async fn report(
    app: &App,
    permit: &ReadPermit,
    params: CostParams,
) -> Result<CostReport, ApiError> {
    let CostParams { tenant_id, agent_id, team, group_by: by, from, to, .. } = params;
    let DayRange { from, to } = DayRange::new(from, to)?;
    let owner = OwnerParams { tenant_id, agent_id };
    let permit = owner.narrow(permit).ok_or_else(ApiError::owner_not_found)?;
    let currency = app.talon.policy().active()?.generation.policy().currency.clone();
    let report = app.talon.views().read(&permit, move |reader, scope| {
        let team = TeamName::of(&team);
        let query = Breakdown { scope: scope.clone(), team, by, from, to, lines_max: LINES_MAX };
        Costs::breakdown(reader, &query, &currency, now())
    });
    let Some(mut report) = report.await? else {
        return Err(ApiError::invalid(format!(
            "the report would have more than {LINES_MAX} lines; ask for fewer days or groupings, \
             or for one tenant, team or agent"
        )));
    };
    let names = app.talon.views().names_of(&permit, report.opaque_ids()).await?;
    report.add_names(|id| names.name_or_id(id));
    Ok(report)
}
