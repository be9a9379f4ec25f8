//! What each pool has spent, and the check of a call against the pools' caps.

use serde::{Deserialize, Serialize};

use super::{Booking, BudgetPool, BudgetTime, Period, SharedLimit, Spender, Tallies};
use crate::ids::TenantId;
use crate::money::Money;
use crate::policy::Policy;
use crate::state::{Key, Row, Rows};
use crate::time::Timestamp;

/// What one pool has booked in one UTC day or month.
///
/// Every pool has these rows whether or not it has a cap, so that a new cap counts what came before it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PoolSpend {
    pub tallies: Tallies,
    tenants: SpendingTenants,
}

/// The tenants whose calls are in a sum.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
enum SpendingTenants {
    #[default]
    None,
    One(TenantId),
    Several,
}

impl Row for PoolSpend {
    const TABLE: u8 = b'+';
}

impl PoolSpend {
    /// The key of the day of `at` for a daily period, and otherwise of its month.
    pub fn of_window(pool: &BudgetPool, period: Period, at: Timestamp) -> Key<Self> {
        match period {
            Period::Daily => pool.key().text("day").time(at.day_start()),
            _ => pool.key().text("month").time(at.month_start()),
        }
    }

    /// Whether the sum holds another tenant's calls, so that this tenant must not be told it.
    pub fn includes_others_than(&self, tenant: &TenantId) -> bool {
        match &self.tenants {
            SpendingTenants::None => false,
            SpendingTenants::One(only) => only != tenant,
            SpendingTenants::Several => true,
        }
    }

    fn add(&mut self, tenant: &TenantId, booking: Booking<'_>) {
        booking.add_to_tallies(&mut self.tallies);
        if self.includes_others_than(tenant) {
            self.tenants = SpendingTenants::Several;
        } else {
            self.tenants = SpendingTenants::One(tenant.clone());
        }
    }
}

/// Adds a decision or a settlement to what its pools have spent in the day and the month of `at`.
pub(super) fn change_pools_spend(state: &mut impl Rows, at: Timestamp, booking: Booking<'_>) {
    let Some(spender) = booking.spender() else { return };
    for pool in spender.pools() {
        for period in Period::WINDOWS {
            for moment in booking.time(at).windows(period) {
                let key = PoolSpend::of_window(&pool, period, moment);
                state.upsert(key, PoolSpend::default, |spend| spend.add(spender.tenant, booking));
            }
        }
    }
}

/// A pool's cap that a call would have passed.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct SharedOverrun {
    pub cap: SharedLimit<Money>,
    pub period: Period,
    /// This is `None` if other tenants have spent a part of it, since the caller's tenant reads this record.
    pub spent: Option<Money>,
    pub estimate: Money,
    pub resets_at: Timestamp,
}

impl SharedOverrun {
    /// Each shared cap that a call with this estimate would pass.
    pub(crate) fn all_of(
        policy: &Policy,
        spender: Spender<'_>,
        estimate: Money,
        time: BudgetTime,
        state: &mut impl Rows,
    ) -> Vec<Self> {
        let mut overruns = Vec::new();
        // What costs nothing passes even when a lowered cap is already behind the spend.
        if estimate == Money::ZERO {
            return overruns;
        }
        for period in Period::WINDOWS {
            for cap in policy.organization.shared.caps(spender, period) {
                let cost_in = |spend: &PoolSpend| spend.tallies.of(&policy.currency).cost;
                let keys =
                    time.windows(period).map(|at| PoolSpend::of_window(&cap.pool, period, at));
                let spend =
                    keys.filter_map(|key| state.get(&key)).max_by_key(cost_in).unwrap_or_default();
                let spent = cost_in(&spend);
                if spent + estimate <= cap.amount {
                    continue;
                }
                let spent = (!spend.includes_others_than(spender.tenant)).then_some(spent);
                let resets_at = period.window_end(time.now);
                overruns.push(Self { cap, period, spent, estimate, resets_at });
            }
        }
        overruns
    }
}
