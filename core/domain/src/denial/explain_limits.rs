//! The words for a denial by a cap that agents share, or by a limit on tokens.

use super::explain::{Explanation, keyed};
use crate::limits::{BudgetPool, SharedLimit, SharedOverrun, TokenLimit, TokenOverrun};
use crate::policy::Layer;

const POLICY: &str = "gateway.organization_policy";

impl<T> SharedLimit<T> {
    /// The block of the configuration that holds this limit.
    fn block(&self) -> String {
        match (&self.pool, &self.set_by_team) {
            (BudgetPool::Holder(_), Some(team)) => format!("{POLICY}.teams.{team}.per_holder"),
            (BudgetPool::Holder(_), None) => format!("{POLICY}.per_holder"),
            (BudgetPool::Team(team), _) => format!("{POLICY}.teams.{team}"),
            (BudgetPool::Tenant(tenant), _) => format!("{POLICY}.tenants.{tenant}"),
            (BudgetPool::Organization, _) => format!("{POLICY}.total"),
        }
    }
}

impl SharedOverrun {
    pub(super) fn explain(&self, currency: &str) -> Explanation {
        let Self { cap, period, spent, estimate, resets_at } = self;
        let SharedLimit { pool, amount, .. } = cap;
        let standing = match spent {
            Some(spent) => {
                format!("{pool} has spent {spent} {currency} of its {period} cap of {amount}")
            }
            None => {
                format!("{pool} has too little left of its {period} cap of {amount} {currency}")
            }
        };
        let fix = if estimate > amount {
            "send less, lower the output cap, or raise {}".into()
        } else {
            format!("wait until the budget resets at {resets_at}, or raise {{}}")
        };
        let reason = format!("{standing}, and this request is estimated at {estimate}");
        keyed(reason, format!("{}.{period}_cost", cap.block()), &fix)
    }
}

impl TokenLimit {
    fn config_key(&self) -> String {
        match self {
            Self::Agent { layer: Layer::Agent, .. } => {
                "policies.rate_limits.tokens_per_minute".into()
            }
            Self::Agent { .. } => "gateway.rate_limits.per_agent_tokens_per_min".into(),
            Self::Shared(SharedLimit { pool: BudgetPool::Organization, .. }) => {
                "gateway.rate_limits.global_tokens_per_min".into()
            }
            Self::Shared(limit) => format!("{}.tokens_per_min", limit.block()),
        }
    }
}

impl TokenOverrun {
    pub(super) fn explain(&self) -> Explanation {
        let Self { limit, tokens, retry_at } = self;
        let whose = match limit {
            TokenLimit::Agent { .. } => "the agent".into(),
            TokenLimit::Shared(shared) => shared.pool.to_string(),
        };
        let rule = format!("{whose} may use {} tokens a minute", limit.per_min());
        match retry_at {
            Some(retry_at) => keyed(
                format!("{rule}, and has no room for this request's {tokens} until {retry_at}"),
                limit.config_key(),
                "wait, or raise {}",
            ),
            None => keyed(
                format!("{rule}, and this request alone is estimated at {tokens}"),
                limit.config_key(),
                "waiting will not help: send less, lower the output cap, or raise {}",
            ),
        }
    }
}
