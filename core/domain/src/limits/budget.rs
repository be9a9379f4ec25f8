//! Which cap applies to an agent, and the rows that say how much of it is spent.

use serde::{Deserialize, Serialize};

use super::shared_budget::change_pools_spend;
use super::{Booking, CapSource, Period, Tallies, Tally};
use crate::ids::{AgentName, Owner};
use crate::money::Money;
use crate::policy::{Agent, Caps, Organization};
use crate::state::{Key, Row, Rows};
use crate::time::Timestamp;

impl Caps {
    fn of(&self, period: Period) -> Option<Money> {
        match period {
            Period::Request => self.request,
            Period::Session => self.session,
            Period::Daily => self.daily,
            Period::Monthly => self.monthly,
            Period::Run => self.run,
        }
    }
}

impl Organization {
    /// The cap that binds an agent for a period, and where it is set. An agent's own cap replaces
    /// the default, up or down, and a ceiling bounds either.
    pub fn cap(&self, agent: &Agent, period: Period) -> Option<(Money, CapSource)> {
        let own = agent.caps.of(period).map(|cap| (cap, CapSource::Agent));
        let default = self.default_caps.of(period).map(|cap| (cap, CapSource::Default));
        let ceiling = self.ceilings.of(period).map(|cap| (cap, CapSource::Ceiling));
        // On a tie the ceiling is named, since raising the other would change nothing.
        [ceiling, own.or(default)].into_iter().flatten().min_by_key(|(cap, _)| *cap)
    }
}

/// What one agent has booked for one tenant in one UTC day or month.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SpendByCurrency(pub Tallies);

impl Row for SpendByCurrency {
    const TABLE: u8 = b'&';
}

impl SpendByCurrency {
    /// The key of the day of `at` for a daily period, and otherwise of its month.
    pub fn of_window(owner: &Owner, period: Period, at: Timestamp) -> Key<Self> {
        Key::all().bytes(Spend::of_window(owner, period, at).as_bytes())
    }
}

/// What one agent has booked in one UTC day or month, with all currencies added up as if they were
/// one. Only version 1 of the rules decides by it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Spend {
    pub tally: Tally,
}

impl Row for Spend {
    const TABLE: u8 = b'$';
}

impl Spend {
    /// The key of what an agent has booked for one tenant: in the day of `at` for a daily period,
    /// and otherwise in its month. Each window has its own row, so that a clock that steps back
    /// finds the old figure and not zero.
    pub fn of_window(owner: &Owner, period: Period, at: Timestamp) -> Key<Self> {
        let in_any_tenant = match period {
            Period::Daily => Self::of_day(&owner.agent, at),
            _ => Self::of_month(&owner.agent, at),
        };
        in_any_tenant.text(&owner.tenant)
    }

    /// The key of what was booked in a day under this name, in all tenants together. Only version 1
    /// of the rules decides by it.
    pub fn of_day(agent: &AgentName, at: Timestamp) -> Key<Self> {
        Key::all().text(agent).text("day").time(at.day_start())
    }

    /// The key of what was booked in a month under this name, in all tenants together.
    pub fn of_month(agent: &AgentName, at: Timestamp) -> Key<Self> {
        Key::all().text(agent).text("month").time(at.month_start())
    }
}

/// Adds a decision or a settlement to what an agent and its pools have spent in the day and the month of `at`.
pub(crate) fn change_spend(
    state: &mut impl Rows,
    owner: &Owner,
    at: Timestamp,
    booking: Booking<'_>,
) {
    change_pools_spend(state, at, booking);
    for period in Period::WINDOWS {
        for moment in booking.time(at).windows(period) {
            let key = SpendByCurrency::of_window(owner, period, moment);
            state.upsert(key, SpendByCurrency::default, |spend| {
                booking.add_to_tallies(&mut spend.0)
            });
        }
    }
    let keys = [
        Spend::of_window(owner, Period::Daily, at),
        Spend::of_window(owner, Period::Monthly, at),
        Spend::of_day(&owner.agent, at),
        Spend::of_month(&owner.agent, at),
    ];
    for key in keys {
        state.upsert(key, Spend::default, |spend| booking.add_to(&mut spend.tally));
    }
}
