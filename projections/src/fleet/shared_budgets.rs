//! The caps that an agent shares with others, as far as a reader may see them.

use serde::{Deserialize, Serialize};
use talon_domain::access::Scope;
use talon_domain::ids::{OpaqueId, Owner, PersonId};
use talon_domain::limits::{BudgetPool, BudgetPoolKind, Period, PoolSpend, Spender, Threshold};
use talon_domain::money::Money;
use talon_domain::policy::Policy;
use talon_domain::state::{Key, Row, Rows};
use talon_domain::time::Timestamp;
use talon_engine::{EngineError, Reader, RowCache, State};

use super::fold::{Fleet, key_of};
use super::notices::{CapStanding, is_low};
use super::view::AgentView;
use crate::views::views;

const HOLDERS_SHOWN_MAX: usize = 100;

views! {
    /// A cap on a team, a tenant, the organization or a key holder, with the figures that decisions use.
    struct SharedBudget {
        scope: BudgetPoolKind,
        /// The team, the tenant or the holder's id.
        #[optional]
        scope_id: String,
        /// The holder's name, unless it has been erased. Lists leave it out.
        #[optional]
        holder: String,
        period: Period,
        limit: Money,
        spent: Money,
        /// The part of it that open calls hold.
        reserved: Money,
        currency: String,
        resets_at: Timestamp,
    }
}

impl SharedBudget {
    /// Says whose cap it is, such as `team dev`.
    pub fn whose(&self) -> String {
        let name = if self.holder.is_empty() { &self.scope_id } else { &self.holder };
        format!("{} {name}", self.scope).trim_end().into()
    }

    /// The person whose cap it is, if it is a holder's.
    pub fn holder_id(&self) -> Option<OpaqueId> {
        self.scope_id.parse().ok().filter(|_| self.scope == BudgetPoolKind::Holder)
    }

    /// The part of the limit that is spent, where 1 is all of it. This is for display only.
    pub fn used(&self) -> f64 {
        self.spent.approximate() / self.limit.approximate()
    }

    fn is_low(&self) -> bool {
        is_low(self.spent - self.reserved, self.limit)
    }
}

/// A person whose cap reached a threshold in some month, through one agent.
#[derive(Debug, Clone, Serialize, Deserialize)]
struct WarnedHolder(PersonId);

impl Row for WarnedHolder {
    const TABLE: u8 = b'H';
}

impl WarnedHolder {
    fn keys_of(owner: &Owner, at: Timestamp) -> Key<Self> {
        key_of(owner).time(at.month_start())
    }
}

pub(super) fn note_threshold(rows: &mut RowCache, threshold: &Threshold, at: Timestamp) {
    if let Some(BudgetPool::Holder(person)) = threshold.pool {
        rows.put(WarnedHolder::keys_of(&threshold.owner, at).bytes(person), WarnedHolder(person));
    }
}

/// Reads how pools stand, for one reader at one moment.
struct PoolReader<'a> {
    reader: &'a Reader,
    policy: &'a Policy,
    scope: &'a Scope,
    now: Timestamp,
}

impl PoolReader<'_> {
    /// A sum that holds another tenant's calls is left out, unless the reader sees every tenant.
    fn budgets_of(&self, spender: Spender<'_>) -> Result<Vec<SharedBudget>, EngineError> {
        let mut budgets = Vec::new();
        for period in Period::WINDOWS {
            for cap in self.policy.organization.shared.caps(spender, period) {
                let key = PoolSpend::of_window(&cap.pool, period, self.now);
                let spend = self.reader.fold::<State>().get(&key)?.unwrap_or_default();
                if self.scope.tenant.as_ref().is_some_and(|own| spend.includes_others_than(own)) {
                    continue;
                }
                let tally = spend.tallies.of(&self.policy.currency);
                budgets.push(SharedBudget {
                    scope: cap.pool.kind(),
                    scope_id: cap.pool.id(),
                    holder: String::new(),
                    period,
                    limit: cap.amount,
                    spent: tally.cost,
                    reserved: tally.reserved,
                    currency: self.policy.currency.to_string(),
                    resets_at: period.window_end(self.now),
                });
            }
        }
        Ok(budgets)
    }
}

impl AgentView {
    /// Adds the shared caps that bind the agent and that `scope` may see, and raises attention for those
    /// that are low. Of its key holders' caps, it adds only the low ones.
    pub fn add_shared_budgets(
        &mut self,
        reader: &Reader,
        policy: &Policy,
        scope: &Scope,
        now: Timestamp,
    ) -> Result<(), EngineError> {
        let Some(agent) = policy.agents.get(&self.name) else { return Ok(()) };
        if policy.organization.shared.is_empty() {
            return Ok(());
        }
        let pools = PoolReader { reader, policy, scope, now };
        let spender = Spender { tenant: &agent.tenant, team: &agent.team, holder: None };
        self.shared_budgets = pools.budgets_of(spender)?;

        let fleet = reader.fold::<Fleet>();
        for row in fleet.under(WarnedHolder::keys_of(&self.owner(), now)).take(HOLDERS_SHOWN_MAX) {
            let WarnedHolder(person) = row?;
            let mut budgets = pools.budgets_of(Spender { holder: Some(person), ..spender })?;
            budgets.retain(|budget| budget.scope == BudgetPoolKind::Holder && budget.is_low());
            self.shared_budgets.extend(budgets);
        }

        for budget in self.shared_budgets.clone() {
            // A holder's name is sealed, and their id would tell a reader nothing.
            let is_a_holders = budget.scope == BudgetPoolKind::Holder;
            let whose = if is_a_holders { "a key holder".into() } else { budget.whose() };
            self.note_cap(CapStanding {
                name: format!("{}_{}", budget.scope, budget.period),
                period: budget.period,
                of_whom: format!(" of {whose}"),
                settled: budget.spent - budget.reserved,
                limit: budget.limit,
                currency: &budget.currency,
                resets_at: budget.resets_at,
            });
        }
        Ok(())
    }
}
