//! The sum of what calls have cost, which every budget and every view of spend uses.

use serde::{Deserialize, Serialize};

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
