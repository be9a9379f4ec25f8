//! Announces that a budget is running out: each threshold once in a window, and once more for each
//! time that the cap is raised.

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::{Period, SpendByCurrency, Tally};
use crate::call::{CallDecided, CallSettled, Caller};
use crate::denial::Denial;
use crate::encoding::is_default;
use crate::ids::Owner;
use crate::money::Money;
use crate::policy::Generation;
use crate::state::{Key, Row, Rows};
use crate::time::Timestamp;

const PERCENTS: [u8; 3] = [80, 95, 100];

/// An announcement that an agent has used a large part of its daily or monthly cap.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Threshold {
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
}

/// What has been announced of one agent's day or month.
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
    fn key(owner: &Owner, period: Period, at: Timestamp, currency: &str) -> Key<Self> {
        Key::all().bytes(SpendByCurrency::of_window(owner, period, at).as_bytes()).text(currency)
    }

    /// A cap that has been raised since has had none of its thresholds announced.
    fn percent_of(&self, cap: Money) -> u8 {
        if cap > self.cap { 0 } else { self.percent }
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
        // A call can be settled after its agent has left the tenant, and the caps have gone with
        // it.
        let Some(agent) = generation.agent_of_owner(&owner) else { return crossed };
        let policy = generation.policy();
        // The caps have changed their currency since this call was allowed.
        if booking.currency() != policy.currency {
            return crossed;
        }
        for period in [Period::Daily, Period::Monthly] {
            let Some((cap, _)) = policy.organization.cap(agent, period) else { continue };
            let Some(spent) = booking.spent_after(&owner, period, now, state) else { continue };
            let reached = highest_percent_reached(spent, cap);
            let is_denied = booking.is_denied_by(period);
            if reached.is_none() && !is_denied {
                continue;
            }

            let key = Announced::key(&owner, period, now, &policy.currency);
            let announced = state.get(&key).unwrap_or_default();
            let mut announce = |percent, denied| {
                let owner = owner.clone();
                let currency = policy.currency.clone();
                crossed.push(Self { owner, period, percent, cap, spent, currency, denied });
            };
            if let Some(percent) = reached
                && percent > announced.percent_of(cap)
            {
                announce(percent, false);
            }
            if is_denied && announced.denying_cap != Some(cap) {
                announce(100, true);
            }
        }
        crossed
    }

    /// Notes that this has been announced, so that it is not announced again.
    pub(crate) fn apply(&self, state: &mut impl Rows, at: Timestamp) {
        // A record that is older than `denied` shows a denial by saying 100 below the cap.
        let is_a_denial = self.denied || (self.percent == 100 && self.spent < self.cap);
        let key = Announced::key(&self.owner, self.period, at, &self.currency);
        state.upsert(key, Announced::default, |announced| {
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

/// A change to an agent's spend that is about to be recorded.
#[derive(Clone, Copy)]
pub(crate) enum Booking<'a> {
    Decided(&'a CallDecided),
    Settled(&'a CallSettled),
}

impl<'a> Booking<'a> {
    pub(super) fn add_to(self, tally: &mut Tally) {
        match self {
            Self::Decided(decided) => tally.book(&decided.verdict),
            Self::Settled(settled) => tally.settle(settled),
        }
    }

    fn currency(self) -> &'a str {
        match self {
            Self::Decided(decided) => decided.verdict.currency(),
            Self::Settled(settled) => &settled.reservation.currency,
        }
    }

    fn owner(self) -> Option<Owner> {
        match self {
            Self::Decided(decided) => decided.caller.as_ref().map(Caller::owner),
            Self::Settled(settled) => Some(settled.reservation.owner.clone()),
        }
    }

    /// What is settled in the present window once this is applied. The result is `None` for the
    /// settlement of a call from another window.
    fn spent_after(
        self,
        owner: &Owner,
        period: Period,
        now: Timestamp,
        state: &mut impl Rows,
    ) -> Option<Money> {
        let window = SpendByCurrency::of_window(owner, period, now);
        if let Self::Settled(settled) = self {
            let reserved_in = SpendByCurrency::of_window(owner, period, settled.reservation.at);
            if reserved_in.as_bytes() != window.as_bytes() {
                return None;
            }
        }
        let SpendByCurrency(tallies) = state.get(&window).unwrap_or_default();
        let mut tally = tallies.of(self.currency());
        self.add_to(&mut tally);
        Some(tally.settled())
    }

    fn is_denied_by(self, period: Period) -> bool {
        let Self::Decided(decided) = self else { return false };
        let is_this_cap =
            |denial: &Denial| matches!(denial, Denial::Budget(overrun) if overrun.period == period);
        decided.verdict.denials.iter().any(is_this_cap)
    }
}
