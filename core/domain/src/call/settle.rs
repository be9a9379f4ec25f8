//! Decides what a call cost, and records that a proxied call has failed for good.

use super::{
    CallFailed, CallSettled, CostBasis, Ending, InSession, OpenCall, ReplyFacts, Reservation,
};
use crate::ids::Seq;
use crate::money::{BYTES_PER_TOKEN, Estimate, Money, Usage};
use crate::policy::Organization;
use crate::state::{Rows, SessionState};

/// Works out what a call cost. The result is `None` if the call is settled already.
pub(crate) fn decide_settlement(
    organization: &Organization,
    call: Seq,
    reply: ReplyFacts,
    state: &mut impl Rows,
) -> Option<CallSettled> {
    let OpenCall(reservation, price) = state.get(&OpenCall::key(call))?;
    let bill = Bill::of(&reservation.estimate, &reply, organization);
    let session = next_place(&reservation, state);
    Some(CallSettled {
        reservation,
        session,
        reply,
        cost: price.of(&bill.usage),
        basis: bill.basis,
    })
}

/// The failure of the call whose last try this was.
pub(crate) fn give_up(last: CallSettled, state: &mut impl Rows) -> CallFailed {
    CallFailed {
        session: next_place(&last.reservation, state),
        reservation: last.reservation,
        ending: last.reply.ending,
        status: last.reply.status,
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
            || reply.status.is_some_and(|status| status >= 300);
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
