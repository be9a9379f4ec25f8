//! The decisions that put a generation of policy in force, or record that the files are broken.

use super::Refusal;
use super::access::check_keys;
use crate::access::bound_in_log;
use crate::event::{Delivered, Event, Rejection};
use crate::ids::{Digest, Owner};
use crate::policy::Generation;
use crate::state::{Rejected, Rows, Switch};

/// The size of one part of a generation, which leaves room for the envelope in a record of 64 KiB.
const PART_BYTES: usize = 60 * 1024;

/// Puts `next` in force. Doing so again adds no event, unless the files were broken in between.
pub(super) fn activate(
    next: &Generation,
    current: Option<&Generation>,
    state: &mut impl Rows,
) -> Result<Vec<Event>, Refusal> {
    let is_unchanged = current.is_some_and(|current| current.id() == next.id());
    if is_unchanged && state.get(&Rejected::key()).is_none() {
        return Ok(Vec::new());
    }
    check_bindings(next, state)?;
    check_keys(next, current, state)?;

    let mut events = activation(next);
    events.extend(added_webhooks(current, next, state));
    if let Some(current) = current {
        events.extend(ended_bindings(current, next));
        events.extend(ended_overrides(current, next, state));
    }
    Ok(events)
}

/// Puts `next` in force, provided that the generation which it was made from still is.
pub(super) fn amend(
    current: &Generation,
    made_from: Digest,
    next: &Generation,
    state: &mut impl Rows,
) -> Result<Vec<Event>, Refusal> {
    if made_from != current.id() {
        return Err(Refusal::InspectAgain { agent: None });
    }
    activate(next, Some(current), state)
}

/// Records that the files are broken, unless they were last found broken in the same way.
pub(super) fn reject(rejection: Rejection, state: &mut impl Rows) -> Option<Event> {
    match state.get(&Rejected::key()) {
        Some(known) if known.rejection == rejection => None,
        _ => Some(Event::GenerationRejected(rejection)),
    }
}

/// A file may not bind a subject that a command has bound to another agent.
fn check_bindings(next: &Generation, state: &mut impl Rows) -> Result<(), Refusal> {
    for (subject, agent_in_file) in next.subjects() {
        if let Some(agent) = bound_in_log(next, subject, state).map(|bound| bound.name)
            && agent != *agent_in_file
        {
            return Err(Refusal::BoundByCommand { subject: subject.clone(), agent });
        }
    }
    Ok(())
}

/// The events that store a generation and put it in force.
fn activation(generation: &Generation) -> Vec<Event> {
    let bytes = generation.stored_bytes();
    let part = |bytes: &[u8]| Event::GenerationPart { bytes: bytes.to_vec().into() };
    let mut events: Vec<Event> = bytes.chunks(PART_BYTES).map(part).collect();
    let parts = events.len() as u64;
    let agents = generation.policy().agents.len() as u64;
    events.push(Event::GenerationActivated { generation: generation.id(), parts, agents });
    events
}

fn added_webhooks(
    current: Option<&Generation>,
    next: &Generation,
    state: &mut impl Rows,
) -> Vec<Event> {
    let mut events = Vec::new();
    for name in &next.policy().webhooks {
        let is_known = current.is_some_and(|current| current.policy().webhooks.contains(name));
        let goes_on = next.policy().evidence_exporters.contains(name)
            && state.get(&Delivered::key(name)).is_some();
        if !is_known && !goes_on {
            events.push(Event::WebhookAdded { name: name.clone() });
        }
    }
    events
}

fn ended_bindings(current: &Generation, next: &Generation) -> Vec<Event> {
    let mut events = Vec::new();
    for (subject, agent) in current.subjects() {
        if next.bound_in_file(subject).is_none()
            && let Some(owner) = current.owner(agent)
        {
            events.push(Event::FileBindingEnded { owner, subject: subject.clone() });
        }
    }
    events
}

/// An override of `enabled: false` ends with that line, so that writing it again disables again.
fn ended_overrides(current: &Generation, next: &Generation, state: &mut impl Rows) -> Vec<Event> {
    let mut events = Vec::new();
    for (name, before) in &current.policy().agents {
        let is_line_gone = before.disabled && !next.agent(name).is_some_and(|after| after.disabled);
        if is_line_gone && state.get(&Switch::key(name)).is_some_and(|switch| switch.enabled) {
            let owner = Owner { tenant: before.tenant.clone(), agent: name.clone() };
            events.push(Event::AgentEnabled { owner, overrides_file: false });
        }
    }
    events
}
