//! A decision or a settlement, as the budgets see it.

use super::{BudgetTime, Period, Spender, Tallies, Tally};
use crate::call::{CallDecided, CallSettled, Caller};
use crate::denial::Denial;
use crate::ids::Owner;
use crate::money::Money;
use crate::time::Timestamp;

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

    pub(super) fn add_to_tallies(self, tallies: &mut Tallies) {
        match self {
            Self::Decided(decided) => tallies.book(&decided.verdict),
            Self::Settled(settled) => tallies.settle(settled),
        }
    }

    /// When it counts, given the time of its decision.
    pub(super) fn time(self, decided_at: Timestamp) -> BudgetTime {
        let other_day = match self {
            Self::Decided(decided) => decided.verdict.other_day,
            Self::Settled(settled) => settled.reservation.other_day,
        };
        BudgetTime { now: decided_at, other_day }
    }

    pub(super) fn currency(self) -> &'a str {
        match self {
            Self::Decided(decided) => decided.verdict.currency(),
            Self::Settled(settled) => &settled.reservation.currency,
        }
    }

    pub(super) fn owner(self) -> Option<Owner> {
        match self {
            Self::Decided(decided) => decided.caller.as_ref().map(Caller::owner),
            Self::Settled(settled) => Some(settled.reservation.owner.clone()),
        }
    }

    pub(super) fn spender(self) -> Option<Spender<'a>> {
        match self {
            Self::Decided(decided) => decided.caller.as_ref().map(Caller::spender),
            Self::Settled(settled) => Some(settled.reservation.spender()),
        }
    }

    pub(super) fn denials(self) -> &'a [Denial] {
        match self {
            Self::Decided(decided) => &decided.verdict.denials,
            Self::Settled(_) => &[],
        }
    }

    /// Whether this changes the day or month of `now`. A settlement changes that of its decision.
    pub(super) fn is_in_window(self, period: Period, now: Timestamp) -> bool {
        let Self::Settled(settled) = self else { return true };
        period.window_end(settled.reservation.at) == period.window_end(now)
    }

    /// What is settled in these tallies once this is applied to them.
    pub(super) fn settled_after(self, tallies: &Tallies) -> Money {
        let mut tally = tallies.of(self.currency());
        self.add_to(&mut tally);
        tally.settled()
    }
}
