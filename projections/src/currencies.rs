//! Spend that was booked in several currencies, which no total may mix or leave out.

use talon_domain::limits::{Tallies, Tally};
use talon_domain::money::Money;

use crate::views::views;

views! {
    /// What was spent in one currency. Amounts are never converted.
    struct CurrencyTotal {
        currency: String,
        cost: Money,
        /// The part of it that no provider reported.
        estimated_cost: Money,
    }
}

impl CurrencyTotal {
    pub(crate) fn of(currency: &str, tally: Tally) -> Self {
        Self { currency: currency.into(), cost: tally.cost, estimated_cost: tally.estimated }
    }

    /// What was spent in any currency but this one.
    pub(crate) fn besides(currency: &str, tallies: &Tallies) -> Vec<Self> {
        let others =
            tallies.iter().filter(|(other, tally)| *other != currency && tally.cost > Money::ZERO);
        others.map(|(other, tally)| Self::of(other, tally)).collect()
    }

    /// Adds this to the total of its currency in a list.
    pub(crate) fn add_to(self, totals: &mut Vec<Self>) {
        match totals.iter_mut().find(|total| total.currency == self.currency) {
            Some(total) => {
                total.cost += self.cost;
                total.estimated_cost += self.estimated_cost;
            }
            None => totals.push(self),
        }
    }
}
