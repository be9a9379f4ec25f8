//! The sum of what calls have cost, which every budget and every view of spend uses.

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use crate::call::{CallSettled, CostBasis, Verdict};
use crate::money::Money;

/// What counts against a budget. Every view of spend is this same sum.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tally {
    pub cost: Money,
    /// The part of `cost` that no provider reported.
    pub estimated: Money,
    /// The part of `estimated` that open calls hold.
    pub reserved: Money,
}

impl Tally {
    /// Adds the estimate of an allowed call. A denied call adds nothing.
    pub fn book(&mut self, verdict: &Verdict) {
        self.cost += verdict.booked();
        self.estimated += verdict.booked();
        if verdict.reserved_price().is_some() {
            self.reserved += verdict.booked();
        }
    }

    /// Replaces a call's estimate with its cost. The call must have been booked in this tally.
    pub fn settle(&mut self, settled: &CallSettled) {
        if settled.is_deferred() {
            return;
        }
        let held = settled.reservation.estimate.cost;
        let estimated =
            if settled.basis == CostBasis::Estimated { settled.cost } else { Money::ZERO };
        self.cost = self.cost - held + settled.cost;
        self.estimated = self.estimated - held + estimated;
        self.reserved = self.reserved - held;
    }

    /// The cost without the open reservations, most of which come back.
    pub fn settled(&self) -> Money {
        self.cost - self.reserved
    }
}

/// One [`Tally`] for each currency that calls were booked in. Amounts are never converted.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tallies(Vec<(SmolStr, Tally)>);

impl Tallies {
    /// Adds the estimate of an allowed call. A denied call adds nothing.
    pub fn book(&mut self, verdict: &Verdict) {
        if verdict.allowed() {
            self.entry(verdict.currency()).book(verdict);
        }
    }

    /// Replaces a call's estimate with its cost. The call must have been booked here.
    pub fn settle(&mut self, settled: &CallSettled) {
        self.entry(&settled.reservation.currency).settle(settled);
    }

    /// What was booked in one currency.
    pub fn of(&self, currency: &str) -> Tally {
        let found = self.iter().find(|(booked_in, _)| *booked_in == currency);
        found.map(|(_, tally)| tally).unwrap_or_default()
    }

    /// Each currency with its tally, in the order in which they were first used.
    pub fn iter(&self) -> impl Iterator<Item = (&str, Tally)> {
        self.0.iter().map(|(currency, tally)| (currency.as_str(), *tally))
    }

    /// The cost that a cap in this currency is held against, under a version of the rules.
    pub(crate) fn against_a_cap(&self, currency: &str, rules: u16) -> Money {
        if rules >= 3 {
            return self.of(currency).cost;
        }
        self.iter().fold(Money::ZERO, |sum, (_, tally)| sum + tally.cost)
    }

    fn entry(&mut self, currency: &str) -> &mut Tally {
        let known = self.0.iter().position(|(booked_in, _)| booked_in == currency);
        let index = known.unwrap_or(self.0.len());
        if known.is_none() {
            self.0.push((currency.into(), Tally::default()));
        }
        &mut self.0[index].1
    }
}
