//! What allowed calls have booked, by day, agent, provider and model.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use talon_domain::{
    AgentName, CostBasis, Entry, Event, Key, ModelName, Money, Owner, PricingBasis, ProviderName,
    Row, Rows, Tally, TenantId, Timestamp,
};
use talon_engine::{EngineError, Fold, Reader, RowCache};

use crate::{Scope, views};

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
    struct CostReport {
        /// The start of the first UTC day, and of the day after the last.
        from: Timestamp,
        until: Timestamp,
        group_by: Grouping,
        currency: String,
        /// Of the groups in that currency.
        total_cost: Money,
        /// The part of it that no provider reported.
        estimated_cost: Money,
        requests: u64,
        groups: Vec<CostGroup>,
    }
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

pub struct Costs;

impl Fold for Costs {
    const NAME: &'static str = "costs";
    const VERSION: u32 = 1;

    fn apply(rows: &mut RowCache, entry: &Entry) {
        match &entry.event {
            Event::CallDecided(decided) => {
                let verdict = &decided.verdict;
                let booked =
                    (&decided.caller, &verdict.destination, verdict.estimate, verdict.allowed());
                let (Some(caller), Some(to), Some(estimate), true) = booked else { return };
                let group = (&caller.owner(), &*caller.team, &to.provider, decided.model());
                DayCost::change(rows, (entry.time, verdict.currency()), group, |row| {
                    row.requests += 1;
                    row.unpriced_requests +=
                        u64::from(estimate.basis == PricingBasis::HighestListed);
                    row.tally.book(verdict);
                });
            }
            Event::CallSettled(settled) => {
                let it = &settled.reservation;
                let group = (&it.owner, &*it.team, &it.provider, it.model.as_ref());
                DayCost::change(rows, (it.at, &it.currency), group, |row| {
                    if settled.basis == CostBasis::Released {
                        row.requests -= 1;
                        row.unpriced_requests -=
                            u64::from(it.estimate.basis == PricingBasis::HighestListed);
                    }
                    row.tally.settle(settled);
                });
            }
            _ => {}
        }
    }
}

impl DayCost {
    fn change(
        rows: &mut RowCache,
        (at, currency): (Timestamp, &str),
        (owner, team, provider, model): (&Owner, &str, &ProviderName, Option<&ModelName>),
        change: impl FnOnce(&mut Self),
    ) {
        let day = at.day_start();
        let key = Key::all().time(day).text(&owner.tenant).text(&owner.agent).text(team);
        let key = key.text(provider).text(model.map_or("", ModelName::as_str)).text(currency);
        let first = || Self {
            day,
            tenant: owner.tenant.clone(),
            agent: owner.agent.clone(),
            team: team.into(),
            provider: provider.clone(),
            model: model.cloned(),
            currency: currency.into(),
            requests: 0,
            unpriced_requests: 0,
            tally: Tally::default(),
        };
        rows.upsert(key, first, change);
    }
}

#[derive(Debug, Clone)]
pub struct CostQuery {
    pub scope: Scope,
    pub group_by: Grouping,
    /// Any instants in the first and the last day. The default is this month.
    pub from: Option<Timestamp>,
    pub to: Option<Timestamp>,
}

impl Costs {
    pub fn report(
        reader: &Reader,
        query: &CostQuery,
        currency: &str,
        now: Timestamp,
    ) -> Result<CostReport, EngineError> {
        let last = query.to.unwrap_or(now);
        let from = query.from.map_or(last.month_start(), Timestamp::day_start);
        let until = last.next_day().max(from);
        let mut groups = BTreeMap::<_, CostGroup>::new();
        for row in
            reader.fold::<Self>().range::<DayCost>(Key::all().time(from)..Key::all().time(until))
        {
            let row = row?;
            if !query.scope.holds(&row.tenant, &row.agent) {
                continue;
            }
            let name = match query.group_by {
                Grouping::Agent => row.agent.to_string(),
                Grouping::Model => row.model.map(|model| model.to_string()).unwrap_or_default(),
                Grouping::Provider => row.provider.to_string(),
                Grouping::Team => row.team,
                Grouping::Tenant => row.tenant.to_string(),
            };
            let group = groups.entry((name.clone(), row.currency.clone()));
            let group =
                group.or_insert(CostGroup { name, currency: row.currency, ..CostGroup::default() });
            group.requests += row.requests;
            group.unpriced_requests += row.unpriced_requests;
            group.cost += row.tally.cost;
            group.estimated_cost += row.tally.estimated;
            group.reserved_cost += row.tally.reserved;
            group.cost_today +=
                if row.day == now.day_start() { row.tally.cost } else { Money::ZERO };
        }
        let groups: Vec<_> = groups.into_values().collect();
        let comparable = groups.iter().filter(|group| group.currency == currency);
        Ok(CostReport {
            from,
            until,
            group_by: query.group_by,
            currency: currency.into(),
            total_cost: comparable.clone().fold(Money::ZERO, |total, group| total + group.cost),
            estimated_cost: comparable.fold(Money::ZERO, |total, it| total + it.estimated_cost),
            requests: groups.iter().map(|group| group.requests).sum(),
            groups,
        })
    }
}
