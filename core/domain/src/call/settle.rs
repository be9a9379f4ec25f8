//! Decides what a call cost, and records that a proxied call has failed for good.

use super::charges::CallPrices;
use super::reservation::DeferredCall;
use super::{
    CallFailed, CallSettled, Charge, CostBasis, Ending, FinishedWork, InSession, OpenCall,
    ReplyFacts, Reservation, Work,
};
use crate::ids::Seq;
use crate::money::{
    AskedPrice, BYTES_PER_TOKEN, Estimate, Money, Price, PricingBasis, ServiceTier, Usage,
};
use crate::policy::{Organization, Policy};
use crate::route::Billing;
use crate::state::{Rows, SessionState};

/// Works out what a call cost. The result is `None` if the call is settled already, or still waits
/// for its results.
///
/// A reply that holds finished work settles a deferred call, and any other an open one.
pub(crate) fn decide_settlement(
    policy: &Policy,
    call: Seq,
    reply: ReplyFacts,
    state: &mut impl Rows,
) -> Option<CallSettled> {
    let OpenCall(reservation, reserved_price, asked) = match reply.finished.first() {
        Some(_) => state.get(&DeferredCall::key(call))?.0,
        None => state.get(&OpenCall::key(call))?,
    };
    let asked = asked.map_or_else(|| as_reserved(&reservation, reserved_price), |asked| *asked);
    if asked.has_tool_fees && reply.finished.iter().any(FinishedWork::is_only_a_sum) {
        return None;
    }
    let provider = policy.providers.get(&reservation.provider);
    let provider = provider.filter(|_| policy.currency == reservation.currency);
    let prices = CallPrices { asked: &asked, provider };
    let terms = Terms { policy, reservation: &reservation, reserved_price, prices };
    let Cost { cost, basis, charges } = terms.cost_of(&reply);
    let session = next_place(&reservation, state);
    Some(CallSettled { reservation, session, reply, cost, basis, charges })
}

/// The terms on which one call was allowed.
struct Terms<'a> {
    policy: &'a Policy,
    reservation: &'a Reservation,
    reserved_price: Price,
    prices: CallPrices<'a>,
}

/// What a settlement says of a call's cost.
struct Cost {
    cost: Money,
    basis: CostBasis,
    charges: Vec<Charge>,
}

impl Cost {
    fn of(charges: Vec<Charge>, basis: CostBasis) -> Self {
        let cost = charges.iter().fold(Money::ZERO, |sum, charge| sum + charge.cost());
        Self { cost, basis, charges }
    }
}

impl Terms<'_> {
    fn cost_of(&self, reply: &ReplyFacts) -> Cost {
        if let Some(finished) = reply.finished.first() {
            return self.of_finished_work(finished);
        }
        // A gateway that has given up does not know whether the work goes on behind it.
        if self.reservation.may_be_deferred && matches!(reply.status, Some(502 | 504)) {
            return self.as_estimated();
        }
        let bill = Bill::of(&self.reservation.estimate, reply, &self.policy.organization);
        let has_count = reply.usage.is_some() && !reply.usage_is_partial;
        if has_count || bill.basis == CostBasis::Released {
            return self.of_tokens(&bill, reply);
        }
        if self.reservation.may_be_deferred && !reply.created.is_empty() {
            return Cost::of(Vec::new(), CostBasis::Deferred);
        }
        match self.reservation.route.billing() {
            Billing::Batch => self.as_estimated(),
            Billing::Fees | Billing::TokensOrUnits => self.of_units(&reply.work),
            Billing::Free | Billing::Tokens => self.of_tokens(&bill, reply),
        }
    }

    fn as_estimated(&self) -> Cost {
        let cost = self.reservation.estimate.cost;
        Cost { cost, basis: CostBasis::Estimated, charges: Vec::new() }
    }

    fn of_tokens(&self, bill: &Bill, reply: &ReplyFacts) -> Cost {
        let Self { reservation, reserved_price, .. } = *self;
        let mut charges = Vec::new();
        if bill.basis != CostBasis::Released && reservation.estimate.basis != PricingBasis::Free {
            charges = self.prices.charges(bill.usage, &reply.work);
            if reply.work.uncounted_advice > 0 {
                let usage = estimate_advice(&bill.usage, reply.work.uncounted_advice, self.policy);
                charges.push(at_reserved_price(usage, reservation, reserved_price));
            }
        }
        let mut cost = Cost::of(charges, bill.basis);
        let is_as_reserved = cost.charges.len() == 1
            && cost.cost == reserved_price.of(&bill.usage)
            && cost.charges[0].basis() == reservation.estimate.basis;
        if is_as_reserved {
            cost.charges.clear();
        }
        cost
    }

    /// A reply that counts neither tokens nor anything that has a fee costs what its request was
    /// estimated at.
    fn of_units(&self, work: &Work) -> Cost {
        let fees = self.prices.fees(work);
        if fees.is_empty() { self.as_estimated() } else { Cost::of(fees, CostBasis::Reported) }
    }

    fn of_finished_work(&self, finished: &FinishedWork) -> Cost {
        if self.reservation.estimate.basis == PricingBasis::Free {
            return Cost::of(Vec::new(), CostBasis::Reported);
        }
        let counted = Cost::of(self.prices.of_finished_work(finished), CostBasis::Reported);
        if !finished.is_uncounted {
            return counted;
        }
        if counted.cost > self.reservation.estimate.cost {
            return Cost { basis: CostBasis::Estimated, ..counted };
        }
        self.as_estimated()
    }
}

/// What a call asked for, if its decision did not have to say.
fn as_reserved(reservation: &Reservation, price: Price) -> AskedPrice {
    AskedPrice {
        model: reservation.model.clone(),
        tier: ServiceTier::Standard,
        price,
        basis: reservation.estimate.basis,
        has_alternatives: false,
        longest_input: 0,
        has_tool_fees: false,
    }
}

/// An advisor reads the whole conversation each time that it is asked.
fn estimate_advice(main_usage: &Usage, times: u32, policy: &Policy) -> Usage {
    let input = main_usage.all_input().saturating_mul(times.into());
    let output = policy.organization.assumed_output_tokens.saturating_mul(times.into());
    Usage { input, output, ..Usage::default() }
}

/// The reserved price is that of the dearest model in the request, which an advisor is.
fn at_reserved_price(usage: Usage, reservation: &Reservation, price: Price) -> Charge {
    let basis = reservation.estimate.basis;
    Charge::Tokens {
        model: None,
        tier: ServiceTier::Standard,
        usage,
        basis,
        cost: price.of(&usage),
    }
}

/// The failure of the call whose last try this was.
pub(crate) fn give_up(last: CallSettled, state: &mut impl Rows) -> CallFailed {
    CallFailed {
        session: next_place(&last.reservation, state),
        reservation: last.reservation,
        ending: last.reply.ending,
        status: last.reply.meant_status(),
        connect_failure: last.reply.connect_failure,
    }
}

/// The place of the next event in the call's session, if it has one.
fn next_place(reservation: &Reservation, state: &mut impl Rows) -> Option<InSession> {
    Some(SessionState::next_place(state, &reservation.owner, reservation.session.as_ref()?))
}

/// The tokens that a call is charged for, and where that count comes from.
struct Bill {
    usage: Usage,
    basis: CostBasis,
}

impl Bill {
    fn of(estimate: &Estimate, reply: &ReplyFacts, organization: &Organization) -> Self {
        if let Some(usage) = reply.usage
            && !reply.usage_is_partial
        {
            return Self { usage, basis: CostBasis::Reported };
        }
        let did_no_work = matches!(reply.ending, Ending::NotSent | Ending::Withdrawn)
            || reply.meant_status().is_some_and(|status| status >= 300);
        if did_no_work {
            return Self { usage: Usage::default(), basis: CostBasis::Released };
        }
        if estimate.cost == Money::ZERO {
            return Self { usage: Usage::default(), basis: CostBasis::Reported };
        }

        let so_far =
            reply.usage.unwrap_or(Usage { input: estimate.input_tokens, ..Usage::default() });
        // Reasoning is billed and not shown, so what was seen is only a floor.
        let seen = reply.output_bytes.div_ceil(BYTES_PER_TOKEN);
        let assumed = estimate.output_tokens.min(organization.assumed_output_tokens);
        let output = so_far.output.max(seen).max(assumed);
        Self { usage: Usage { output, ..so_far }, basis: CostBasis::Estimated }
    }
}
