//! Turns the decisions on calls into events, and adds the announcements that they cause.

use super::Refusal;
use crate::call::{
    AgentRoute, CallDecided, Delegation, ReplyFacts, decide_self_call, decide_settlement,
};
use crate::denial::SingleRecords;
use crate::event::{Event, ToolCallRefused};
use crate::ids::{AgentName, Seq};
use crate::limits::{Booking, Limits, Threshold};
use crate::policy::Generation;
use crate::state::{Rows, is_enabled};
use crate::time::Timestamp;

/// Records a decision, unless it is a denial that must be counted instead.
pub(super) fn record_call(
    decided: CallDecided,
    generation: &Generation,
    now: Timestamp,
    state: &mut impl Rows,
    events: &mut Vec<Event>,
) -> Result<(), Refusal> {
    if let Some(denial) = decided.countable_denial()
        && let Some(caller) = &decided.caller
        && SingleRecords::refusals_are_used_up(&caller.agent, now, state)
    {
        return Err(Refusal::Unrecorded(denial.clone()));
    }
    let crossed = Threshold::crossed(Booking::Decided(&decided), generation, now, state);
    events.extend(crossed.into_iter().map(Event::BudgetThresholdCrossed));
    events.push(Event::CallDecided(Box::new(decided)));
    Ok(())
}

/// Records what a call cost. A call that is settled already adds no event.
pub(super) fn settle_call(
    call: Seq,
    reply: ReplyFacts,
    generation: &Generation,
    now: Timestamp,
    state: &mut impl Rows,
    events: &mut Vec<Event>,
) {
    if let Some(settled) = decide_settlement(generation.policy(), call, reply, state) {
        let crossed = Threshold::crossed(Booking::Settled(&settled), generation, now, state);
        events.extend(crossed.into_iter().map(Event::BudgetThresholdCrossed));
        events.push(Event::CallSettled(Box::new(settled)));
    }
}

/// Decides a sandbox's call to Talon's own routes.
///
/// An agent that is disabled or over its rate limit gets only so many records of such calls. Later
/// ones are admitted without a record, since one may be a report or a cancellation. What such a
/// call goes on to do is recorded, or counted if it is refused.
pub(super) fn admit_self_call(
    delegation: Delegation,
    route: Option<AgentRoute>,
    generation: &Generation,
    now: Timestamp,
    state: &mut impl Rows,
) -> Result<Event, Refusal> {
    let call = decide_self_call(generation, delegation, route, state);
    if let Some(caller) = call.admitted_caller()
        && is_held_back(&caller.agent, generation, now, state)
        && SingleRecords::self_calls_are_used_up(&caller.agent, now, state)
    {
        return Err(Refusal::SelfCallUnrecorded(caller.owner()));
    }
    Ok(Event::SelfCallDecided(Box::new(call)))
}

/// Whether the agent is disabled or over its rate limit.
fn is_held_back(
    name: &AgentName,
    generation: &Generation,
    now: Timestamp,
    state: &mut impl Rows,
) -> bool {
    let Some(agent) = generation.agent(name) else { return false };
    let limits = Limits { organization: &generation.policy().organization, name, agent, now };
    !is_enabled(state, name, agent) || limits.pace(state).is_err()
}

/// Records a refused MCP message. A caller that gets no event counts the refusal instead.
pub(super) fn refuse_tool_call(
    refused: ToolCallRefused,
    now: Timestamp,
    state: &mut impl Rows,
) -> Option<Event> {
    if refused.is_countable()
        && SingleRecords::refusals_are_used_up(&refused.owner.agent, now, state)
    {
        return None;
    }
    Some(Event::ToolCallRefused(refused))
}
