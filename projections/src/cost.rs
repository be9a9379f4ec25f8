//! What allowed calls have booked, by day, agent, provider and model.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use talon_domain::access::Scope;
use talon_domain::call::{CallDecided, CallSettled, CostBasis};
use talon_domain::event::{Entry, Event};
use talon_domain::ids::{AgentName, ModelName, ProviderName, TenantId};
use talon_domain::limits::Tally;
use talon_domain::money::{Money, PricingBasis};
use talon_domain::state::{Key, Row, Rows};
use talon_domain::time::Timestamp;
use talon_engine::{EngineError, Fold, Reader, RowCache};

use crate::CurrencyTotal;
use crate::text::or_empty;
use crate::views::views;

/// What one agent booked on one UTC day, with one model of one provider.
#[derive(Debug, Clone, Serialize, Deserialize)]
struct DayCost {
    day: Timestamp,
    tenant: TenantId,
    agent: AgentName,
    team: String,
    provider: ProviderName,
    model: Option<ModelName>,
    currency: String,
    requests: u64,
    unpriced_requests: u64,
    tally: Tally,
}

impl Row for DayCost {
    const TABLE: u8 = b'c';
}

/// What a cost report has one line for.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Grouping {
    #[default]
    Agent,
    Model,
    Provider,
    Team,
    Tenant,
}

views! {
    /// What was spent over a range of days.
    struct CostReport {
        /// The start of the first UTC day, and of the day after the last.
        from: Timestamp,
        until: Timestamp,
        group_by: Grouping,
        /// That of today's prices, unless nothing was spent in it and something was in another.
        currency: String,
        /// Of the groups in that currency.
        total_cost: Money,
        /// The part of it that no provider reported.
        estimated_cost: Money,
        /// The totals of the groups in any other currency.
        #[optional]
        other_currencies: Vec<CurrencyTotal>,
        requests: u64,
        groups: Vec<CostGroup>,
    }
    /// One line of a cost report.
    #[derive(Default)]
    struct CostGroup {
        name: String,
        currency: String,
        /// Allowed requests, without those that a provider refused or never got.
        requests: u64,
        /// Those of them that were charged their provider's highest price, for want of their own.
        unpriced_requests: u64,
        /// What counts against the budgets.
        cost: Money,
        /// The part of it that no provider reported, and the part of that which open calls hold.
        estimated_cost: Money,
        reserved_cost: Money,
        cost_today: Money,
    }
}

/// The fold that adds up what calls cost. A call counts on the day of its decision, whenever it is
/// settled.
pub struct Costs;

impl Fold for Costs {
    const NAME: &'static str = "costs";
    const VERSION: u32 = 1;

    #[deny(clippy::wildcard_enum_match_arm, clippy::match_wildcard_for_single_variants)]
    fn apply(rows: &mut RowCache, entry: &Entry) {
        match &entry.event {
            Event::CallDecided(decided) => book(rows, decided, entry.time),
            Event::CallSettled(settled) => settle(rows, settled),
            Event::LogCreated { .. }
            | Event::LogContinued(_)
            | Event::KeysRotated(_)
            | Event::CheckpointPublished { .. }
            | Event::GenerationPart { .. }
            | Event::GenerationActivated { .. }
            | Event::GenerationRejected(_)
            | Event::AgentDisabled { .. }
            | Event::AgentEnabled { .. }
            | Event::SubjectBound { .. }
            | Event::SubjectUnbound { .. }
            | Event::FileBindingEnded { .. }
            | Event::ExternalDenied { .. }
            | Event::SecretSet(_)
            | Event::SecretDeleted { .. }
            | Event::CallFailed(_)
            | Event::StrayReply(_)
            | Event::IdentityRefused { .. }
            | Event::IdentityRefusalsCounted { .. }
            | Event::AgentRefusalsCounted(_)
            | Event::SessionCompleted { .. }
            | Event::BudgetThresholdCrossed(_)
            | Event::Operation(_)
            | Event::Run(_)
            | Event::ToolCallRefused(_)
            | Event::SelfCallDecided(_)
            | Event::Intercepted(_)
            | Event::McpDecided(_)
            | Event::McpReplied(_)
            | Event::CredentialIssued(_)
            | Event::CredentialRevoked { .. }
            | Event::Access(_)
            | Event::WebhookSwitched { .. }
            | Event::WebhookAdded { .. }
            | Event::WebhookDelivered { .. } => {}
        }
    }
}

fn book(rows: &mut RowCache, decided: &CallDecided, at: Timestamp) {
    let verdict = &decided.verdict;
    if !verdict.allowed() {
        return;
    }
    let Some(caller) = &decided.caller else { return };
    let Some(destination) = &verdict.destination else { return };
    let Some(estimate) = verdict.estimate else { return };
    let line = CostLine {
        day: at.day_start(),
        tenant: &caller.tenant,
        agent: &caller.agent,
        team: &caller.team,
        provider: &destination.provider,
        model: decided.model(),
        currency: verdict.currency(),
    };
    line.change(rows, |row| {
        row.requests += 1;
        row.unpriced_requests += u64::from(estimate.basis == PricingBasis::HighestListed);
        row.tally.book(verdict);
    });
}

fn settle(rows: &mut RowCache, settled: &CallSettled) {
    if settled.is_deferred() {
        return;
    }
    let reservation = &settled.reservation;
    let line = CostLine {
        day: reservation.at.day_start(),
        tenant: &reservation.owner.tenant,
        agent: &reservation.owner.agent,
        team: &reservation.team,
        provider: &reservation.provider,
        model: reservation.model.as_ref(),
        currency: &reservation.currency,
    };
    let was_unpriced = reservation.estimate.basis == PricingBasis::HighestListed;
    let is_unpriced = settled.pricing_basis() == PricingBasis::HighestListed;
    line.change(rows, |row| {
        row.unpriced_requests -= u64::from(was_unpriced);
        if settled.basis == CostBasis::Released {
            row.requests -= 1;
        } else {
            row.unpriced_requests += u64::from(is_unpriced);
        }
        row.tally.settle(settled);
    });
}

/// The values that select one [`DayCost`] row.
struct CostLine<'a> {
    day: Timestamp,
    tenant: &'a TenantId,
    agent: &'a AgentName,
    team: &'a str,
    provider: &'a ProviderName,
    model: Option<&'a ModelName>,
    currency: &'a str,
}

impl CostLine<'_> {
    fn change(&self, rows: &mut RowCache, change: impl FnOnce(&mut DayCost)) {
        let key = Key::all()
            .time(self.day)
            .text(self.tenant)
            .text(self.agent)
            .text(self.team)
            .text(self.provider)
            .text(self.model.map_or("", ModelName::as_str))
            .text(self.currency);
        let empty = || DayCost {
            day: self.day,
            tenant: self.tenant.clone(),
            agent: self.agent.clone(),
            team: self.team.into(),
            provider: self.provider.clone(),
            model: self.model.cloned(),
            currency: self.currency.into(),
            requests: 0,
            unpriced_requests: 0,
            tally: Tally::default(),
        };
        rows.upsert(key, empty, change);
    }
}

/// What a cost report is to cover.
#[derive(Debug, Clone)]
pub struct CostQuery {
    pub scope: Scope,
    pub group_by: Grouping,
    /// Any instant in the first day. The default is the start of the last day's month.
    pub from: Option<Timestamp>,
    /// Any instant in the last day. The default is today.
    pub to: Option<Timestamp>,
}

impl Costs {
    /// Adds up the days that a query covers. `currency` is that of today's prices.
    pub fn report(
        reader: &Reader,
        query: &CostQuery,
        currency: &str,
        now: Timestamp,
    ) -> Result<CostReport, EngineError> {
        let last = query.to.unwrap_or(now);
        let from = query.from.map_or(last.month_start(), Timestamp::day_start);
        let until = last.next_day().max(from);
        let days = Key::all().time(from)..Key::all().time(until);

        let mut groups = BTreeMap::new();
        for row in reader.fold::<Self>().range::<DayCost>(days) {
            let row = row?;
            if query.scope.holds(&row.tenant, &row.agent) {
                let name = row.group_name(query.group_by);
                let group = groups.entry((name.clone(), row.currency.clone()));
                let empty =
                    || CostGroup { name, currency: row.currency.clone(), ..CostGroup::default() };
                group.or_insert_with(empty).add(&row, now);
            }
        }

        let groups: Vec<CostGroup> = groups.into_values().collect();
        let mut totals = Vec::new();
        for group in groups.iter().filter(|group| group.cost > Money::ZERO) {
            let CostGroup { currency, cost, estimated_cost, .. } = group.clone();
            CurrencyTotal { currency, cost, estimated_cost }.add_to(&mut totals);
        }
        let main_total = if totals.is_empty() {
            CurrencyTotal::of(currency, Tally::default())
        } else {
            let todays = totals.iter().position(|total| total.currency == currency);
            totals.remove(todays.unwrap_or(0))
        };
        Ok(CostReport {
            from,
            until,
            group_by: query.group_by,
            currency: main_total.currency,
            total_cost: main_total.cost,
            estimated_cost: main_total.estimated_cost,
            other_currencies: totals,
            requests: groups.iter().map(|group| group.requests).sum(),
            groups,
        })
    }
}

impl DayCost {
    fn group_name(&self, grouping: Grouping) -> String {
        match grouping {
            Grouping::Agent => self.agent.to_string(),
            Grouping::Model => or_empty(self.model.as_ref()),
            Grouping::Provider => self.provider.to_string(),
            Grouping::Team => self.team.clone(),
            Grouping::Tenant => self.tenant.to_string(),
        }
    }
}

impl CostGroup {
    fn add(&mut self, row: &DayCost, now: Timestamp) {
        self.requests += row.requests;
        self.unpriced_requests += row.unpriced_requests;
        self.cost += row.tally.cost;
        self.estimated_cost += row.tally.estimated;
        self.reserved_cost += row.tally.reserved;
        if row.day == now.day_start() {
            self.cost_today += row.tally.cost;
        }
    }
}
