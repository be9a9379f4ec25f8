//! Announces that a budget is running out: each threshold once in a window, and once more for each
//! time that the cap is raised.

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::{Booking, BudgetPool, Period, PoolSpend, SpendByCurrency};
use crate::denial::Denial;
use crate::encoding::is_default;
use crate::ids::Owner;
use crate::money::Money;
use crate::policy::Generation;
use crate::state::{Key, Row, Rows};
use crate::time::Timestamp;

const PERCENTS: [u8; 3] = [80, 95, 100];

/// An announcement that an agent or a pool has used a large part of its daily or monthly cap.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Threshold {
    /// The agent whose call reached the threshold.
    pub owner: Owner,
    pub period: Period,
    /// The threshold that was reached: 80, 95 or 100.
    pub percent: u8,
    pub cap: Money,
    /// What is settled in the window. Open reservations are left out.
    pub spent: Money,
    pub currency: SmolStr,
    /// The cap has denied its first call. `percent` is then 100, whatever has been spent.
    #[serde(default, skip_serializing_if = "is_default")]
    pub denied: bool,
    /// The pool whose cap it is, or `None` for the agent's own.
    #[serde(default, skip_serializing_if = "is_default")]
    pub pool: Option<BudgetPool>,
    /// Other tenants have spent a part of `spent`, so the owner's tenant is not shown this record.
    #[serde(default, skip_serializing_if = "is_default")]
    pub spans_tenants: bool,
}

/// What has been announced of one agent's or pool's day or month.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
struct Announced {
    /// The highest threshold that spend has reached, and the cap that it was a part of.
    percent: u8,
    cap: Money,
    /// The cap whose first denial was announced last.
    denying_cap: Option<Money>,
}

impl Row for Announced {
    const TABLE: u8 = b'%';
}

impl Announced {
    /// A cap that has been raised since has had none of its thresholds announced.
    fn percent_of(&self, cap: Money) -> u8 {
        if cap > self.cap { 0 } else { self.percent }
    }
}

/// How one cap stands after a booking.
struct Standing {
    pool: Option<BudgetPool>,
    spans_tenants: bool,
    cap: Money,
    spent: Money,
    /// The cap has denied the booking's call.
    is_denying: bool,
}

impl Standing {
    fn of_agent(
        booking: Booking<'_>,
        owner: &Owner,
        generation: &Generation,
        period: Period,
        now: Timestamp,
        state: &mut impl Rows,
    ) -> Option<Self> {
        // A call can be settled after its agent has left the tenant, and the caps have gone with it.
        let agent = generation.agent_of_owner(owner)?;
        let (cap, _) = generation.policy().organization.cap(agent, period)?;
        let window = SpendByCurrency::of_window(owner, period, now);
        let SpendByCurrency(tallies) = state.get(&window).unwrap_or_default();
        let is_by_this_cap =
            |denial: &Denial| matches!(denial, Denial::Budget(overrun) if overrun.period == period);
        Some(Self {
            pool: None,
            spans_tenants: false,
            cap,
            spent: booking.settled_after(&tallies),
            is_denying: booking.denials().iter().any(is_by_this_cap),
        })
    }

    fn of_pools(
        booking: Booking<'_>,
        generation: &Generation,
        period: Period,
        now: Timestamp,
        state: &mut impl Rows,
    ) -> Vec<Self> {
        let mut standings = Vec::new();
        let Some(spender) = booking.spender() else { return standings };
        for cap in generation.policy().organization.shared.caps(spender, period) {
            let spend =
                state.get(&PoolSpend::of_window(&cap.pool, period, now)).unwrap_or_default();
            let is_by_this_cap = |denial: &Denial| match denial {
                Denial::SharedBudget(overrun) => overrun.period == period && overrun.cap == cap,
                _ => false,
            };
            standings.push(Self {
                is_denying: booking.denials().iter().any(is_by_this_cap),
                spans_tenants: spend.includes_others_than(spender.tenant),
                spent: booking.settled_after(&spend.tallies),
                cap: cap.amount,
                pool: Some(cap.pool),
            });
        }
        standings
    }

    /// The thresholds that this standing has reached, whether or not they have been announced.
    fn thresholds(self, owner: &Owner, period: Period, currency: &SmolStr) -> Vec<Threshold> {
        let threshold = |percent, denied| Threshold {
            owner: owner.clone(),
            period,
            percent,
            cap: self.cap,
            spent: self.spent,
            currency: currency.clone(),
            denied,
            pool: self.pool.clone(),
            spans_tenants: self.spans_tenants,
        };
        let mut thresholds = Vec::new();
        if let Some(percent) = highest_percent_reached(self.spent, self.cap) {
            thresholds.push(threshold(percent, false));
        }
        if self.is_denying {
            thresholds.push(threshold(100, true));
        }
        thresholds
    }
}

impl Threshold {
    /// The announcements that a decision or a settlement causes. Call it before that is applied.
    pub(crate) fn crossed(
        booking: Booking<'_>,
        generation: &Generation,
        now: Timestamp,
        state: &mut impl Rows,
    ) -> Vec<Self> {
        let mut crossed = Vec::new();
        let Some(owner) = booking.owner() else { return crossed };
        let currency = &generation.policy().currency;
        // The caps have changed their currency since this call was allowed.
        if booking.currency() != currency {
            return crossed;
        }
        for period in Period::WINDOWS {
            if !booking.is_in_window(period, now) {
                continue;
            }
            let of_agent = Standing::of_agent(booking, &owner, generation, period, now, state);
            let of_pools = Standing::of_pools(booking, generation, period, now, state);
            for standing in of_agent.into_iter().chain(of_pools) {
                crossed.extend(standing.thresholds(&owner, period, currency));
            }
        }
        crossed.retain(|threshold| threshold.is_new(state, now));
        crossed
    }

    fn key(&self, at: Timestamp) -> Key<Announced> {
        let Some(pool) = &self.pool else {
            let window = SpendByCurrency::of_window(&self.owner, self.period, at);
            return Key::all().bytes(window.as_bytes()).text(&self.currency);
        };
        // A holder can have another cap in each team. With one row for all, each would rearm the others.
        let window = PoolSpend::of_window(pool, self.period, at);
        Key::all().bytes(window.as_bytes()).text(&self.currency).text(self.cap.to_string())
    }

    fn is_new(&self, state: &mut impl Rows, now: Timestamp) -> bool {
        let announced = state.get(&self.key(now)).unwrap_or_default();
        if self.denied {
            announced.denying_cap != Some(self.cap)
        } else {
            self.percent > announced.percent_of(self.cap)
        }
    }

    /// Notes that this has been announced, so that it is not announced again.
    pub(crate) fn apply(&self, state: &mut impl Rows, at: Timestamp) {
        // A record that is older than `denied` shows a denial by saying 100 below the cap.
        let is_a_denial = self.denied || (self.percent == 100 && self.spent < self.cap);
        state.upsert(self.key(at), Announced::default, |announced| {
            if is_a_denial {
                announced.denying_cap = Some(self.cap);
            } else {
                announced.percent = self.percent;
                announced.cap = self.cap;
            }
        });
    }
}

/// The highest threshold of a cap that this spend has reached.
fn highest_percent_reached(spent: Money, cap: Money) -> Option<u8> {
    PERCENTS.into_iter().rfind(|percent| spent >= cap.per_million(u64::from(*percent) * 10_000))
}
