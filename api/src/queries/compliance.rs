//! Makes one tenant's compliance report from the log and the sealed declarations.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::Deserialize;
use talon_domain::access::Scope;
use talon_domain::ids::{AgentName, Seq, TenantId};
use talon_projections::compliance::{ComplianceReport, Coverage, Observations};
use talon_runtime::{Permit, Resource, SignedExportPermit, SignedView, blocking};

use super::params::{Day, DayRange, OwnerParams, blank_as_none};
use crate::app::App;
use crate::error::ApiError;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct ComplianceParams {
    /// It may be left out if the key, the agent or the installation has only one tenant.
    #[serde(deserialize_with = "blank_as_none")]
    tenant_id: Option<TenantId>,
    #[serde(deserialize_with = "blank_as_none")]
    agent_id: Option<AgentName>,
    from: Option<Day>,
    to: Option<Day>,
    /// Reads only so many records, as an earlier report did. The default is the log's size.
    checkpoint_size: Option<Seq>,
    pub(crate) format: ComplianceFormat,
}

#[derive(Clone, Copy, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ComplianceFormat {
    #[default]
    Json,
    Html,
}

/// The report names a checkpoint, so it takes the permit of a signed export.
pub(crate) async fn report(
    app: &App,
    exporter: &SignedExportPermit,
    params: ComplianceParams,
) -> Result<ComplianceReport, ApiError> {
    let ComplianceParams { tenant_id, agent_id, from, to, checkpoint_size, .. } = params;
    let DayRange { from, to } = DayRange::new(from, to)?;
    let owner = OwnerParams { tenant_id, agent_id };
    let permit = owner.narrow(exporter.read()).ok_or_else(ApiError::owner_not_found)?;
    let tenant = only_tenant(app, permit.scope())?;

    let SignedView { reader, signer } = app.talon.audit().view_for_export(exporter).await?;
    let log_size = reader.last_seq()?;
    let size = checkpoint_size.unwrap_or(log_size);
    if !(1..=log_size).contains(&size) {
        return Err(ApiError::invalid(format!(
            "the checkpoint's size must be from 1 to {log_size}, which is the size of this log"
        )));
    }
    let coverage = Coverage { tenant, agent: permit.scope().agent.clone(), from, to, size };

    // Reading the whole log is as much work as an export, so it counts as one.
    let place = app.share.take(Resource::Downloads, 1)?;
    let observations = blocking(move || {
        let _place = place;
        Observations::read(&reader, &signer, coverage)
    });
    // A mistyped name must not give an empty report that looks like an answer.
    let observations = observations.await?.ok_or_else(ApiError::owner_not_found)?;
    let settings = app.talon.views().sealed_settings(&permit, observations.settings_id()).await?;
    Ok(observations.into_report(settings.as_ref()))
}

/// The tenant that the scope names, or else the only one that has an agent in it.
fn only_tenant(app: &App, scope: &Scope) -> Result<TenantId, ApiError> {
    if let Some(tenant) = &scope.tenant {
        return Ok(tenant.clone());
    }
    let active = app.talon.policy().active()?;
    let mut tenants = BTreeSet::new();
    for (name, agent) in &active.generation.policy().agents {
        if scope.holds(&agent.tenant, name) {
            tenants.insert(&agent.tenant);
        }
    }
    if tenants.len() > 1 {
        return Err(ApiError::invalid(
            "a report is of one tenant, and there are several; give tenant_id, or --tenant",
        ));
    }
    tenants.pop_first().cloned().ok_or_else(ApiError::owner_not_found)
}
