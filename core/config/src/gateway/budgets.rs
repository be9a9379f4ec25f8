//! Validates the limits that agents share, and points out the caps that are easy to misread.

use std::collections::{BTreeMap, BTreeSet};

use talon_domain::ids::AgentName;
use talon_domain::limits::{CapSource, Period, PoolLimits, SharedLimits, TeamLimits, TeamName};
use talon_domain::money::Money;
use talon_domain::policy::{Agent, Organization};

use super::{GatewayReader, POLICY};
use crate::Problem;
use crate::agents::TEAM_BYTES_MAX;
use crate::files::organization::{OrganizationPolicy, PoolBlock, RateLimits, TeamBlock};
use crate::files::shared::if_set;
use crate::yaml::Document;

impl GatewayReader<'_> {
    pub(crate) fn shared_limits(
        &mut self,
        policy: &OrganizationPolicy,
        rates: &RateLimits,
    ) -> SharedLimits {
        let total = PoolBlock {
            daily_cost: policy.total.daily_cost,
            monthly_cost: policy.total.monthly_cost,
            tokens_per_min: if_set(rates.global_tokens_per_min),
        };
        let mut limits = SharedLimits {
            total: self.pool_limits("total", &total),
            per_holder: self.pool_limits("per_holder", &policy.per_holder),
            ..SharedLimits::default()
        };
        for (tenant, block) in &policy.tenants {
            let of_tenant = self.pool_limits(&format!("tenants.{tenant}"), block);
            limits.tenants.insert(tenant.clone(), of_tenant);
        }
        for (written, block) in &policy.teams {
            let key = format!("{POLICY}.teams.{written}");
            let Some(team) = TeamName::of(written).filter(|_| written.len() <= TEAM_BYTES_MAX)
            else {
                self.fail(&key, format!("a team's name has 1 to {TEAM_BYTES_MAX} bytes"));
                continue;
            };
            if limits.teams.insert(team, self.team_limits(written, block)).is_some() {
                self.fail(&key, "another team has this name in another letter case");
            }
        }
        limits
    }

    fn team_limits(&mut self, name: &str, block: &TeamBlock) -> TeamLimits {
        let TeamBlock { daily_cost, monthly_cost, tokens_per_min, .. } = *block;
        let total = PoolBlock { daily_cost, monthly_cost, tokens_per_min };
        TeamLimits {
            total: self.pool_limits(&format!("teams.{name}"), &total),
            per_holder: self.pool_limits(&format!("teams.{name}.per_holder"), &block.per_holder),
        }
    }

    /// `place` is the block's key within the organization's policy.
    fn pool_limits(&mut self, place: &str, block: &PoolBlock) -> PoolLimits {
        PoolLimits {
            daily: self.limit(place, "daily_cost", block.daily_cost),
            monthly: self.limit(place, "monthly_cost", block.monthly_cost),
            tokens_per_min: self.limit(place, "tokens_per_min", block.tokens_per_min),
        }
    }

    fn limit<T: Default + PartialEq>(
        &mut self,
        place: &str,
        key: &str,
        written: Option<T>,
    ) -> Option<T> {
        let limit = if_set(written?);
        if limit.is_none() {
            let warning =
                "0 means unset, so it stops no call; `talon agents disable` stops an agent";
            self.warn(&format!("{POLICY}.{place}.{key}"), warning);
        }
        limit
    }
}

/// Warns of each team and tenant that has limits and no agent, since its name is probably misspelt.
pub(crate) fn limits_on_no_agent(
    limits: &SharedLimits,
    agents: &BTreeMap<AgentName, Agent>,
    document: &Document,
) -> Vec<Problem> {
    let teams: BTreeSet<_> =
        agents.values().filter_map(|agent| TeamName::of(&agent.team)).collect();
    let tenants: BTreeSet<_> = agents.values().map(|agent| &agent.tenant).collect();
    let mut warnings = Vec::new();
    for team in limits.teams.keys().filter(|team| !teams.contains(team)) {
        let warning = "no agent has this team as its metadata.team, so these limits bind nothing";
        warnings.push(document.problem(&format!("{POLICY}.teams.{team}"), warning));
    }
    for tenant in limits.tenants.keys().filter(|tenant| !tenants.contains(tenant)) {
        let warning = "no agent has exactly this agent.tenant_id, so these limits bind nothing";
        warnings.push(document.problem(&format!("{POLICY}.tenants.{tenant}"), warning));
    }
    warnings
}

/// Says what the organization's ceilings and zeros mean. `written` is its policy as the file has it.
pub(crate) fn notes_on_baseline(
    written: &OrganizationPolicy,
    organization: &Organization,
    document: &Document,
) -> Vec<Problem> {
    let mut notes = Vec::new();
    let OrganizationPolicy { defaults, constraints, .. } = written;
    for (period, default, ceiling) in [
        (Period::Daily, defaults.daily_cost, constraints.max_daily_cost),
        (Period::Monthly, defaults.monthly_cost, constraints.max_monthly_cost),
    ] {
        let key = format!("{POLICY}.defaults.{period}_cost");
        notes.extend(note_on_zero(
            document,
            &key,
            default,
            organization,
            &Agent::default(),
            period,
        ));

        if ceiling > Money::ZERO && organization.shared.total.cap(period).is_none() {
            let note = format!(
                "{ceiling} is a ceiling for each agent, not a total for the company; \
                 {POLICY}.total.{period}_cost caps all agents together"
            );
            notes.push(document.problem(&format!("{POLICY}.constraints.max_{period}_cost"), note));
        }
    }
    notes
}

/// Says what an agent's caps of zero mean.
pub(crate) fn notes_on_agent(
    organization: &Organization,
    agent: &Agent,
    document: &Document,
) -> Vec<Problem> {
    let caps = [(Period::Daily, agent.caps.daily), (Period::Monthly, agent.caps.monthly)];
    let note = |(period, cap): (Period, Option<Money>)| {
        let key = period.key(CapSource::Agent);
        note_on_zero(document, &key, cap.unwrap_or_default(), organization, agent, period)
    };
    caps.into_iter().filter_map(note).collect()
}

/// People write 0 both for "no limit" and for "no spending", and it means neither.
fn note_on_zero(
    document: &Document,
    key: &str,
    written: Money,
    organization: &Organization,
    agent: &Agent,
    period: Period,
) -> Option<Problem> {
    if written > Money::ZERO || !document.has(key) {
        return None;
    }
    let (cap, source) = organization.cap(agent, period)?;
    let origin = match source {
        CapSource::Ceiling => "the ceiling",
        CapSource::Agent | CapSource::Default => "the default",
    };
    let note = format!(
        "0 means unset, so {origin} of {cap} applies; it neither lifts the cap nor stops spending. \
         `talon agents disable` stops an agent"
    );
    Some(document.problem(key, note))
}
