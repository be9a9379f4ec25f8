//! An operator's commands about one agent: switching it on or off, and binding sandboxes to it.

use super::Refusal;
use crate::access::bound_in_log;
use crate::event::Event;
use crate::ids::{AgentName, Owner, Subject};
use crate::policy::Generation;
use crate::state::{Binding, Rows, Switch, is_enabled};

pub(super) fn switch(
    generation: &Generation,
    name: AgentName,
    enable: bool,
    state: &mut impl Rows,
) -> Result<Option<Event>, Refusal> {
    let Some(agent) = generation.agent(&name) else { return Err(Refusal::AgentNotFound(name)) };
    let owner = Owner { tenant: agent.tenant.clone(), agent: name };
    if enable {
        if is_enabled(state, &owner.agent, agent) {
            return Ok(None);
        }
        return Ok(Some(Event::AgentEnabled { owner, overrides_file: agent.disabled }));
    }
    // The command is recorded even if the file disables the agent too, because the file may change.
    if state.get(&Switch::key(&owner.agent)) == Some(Switch { enabled: false }) {
        return Ok(None);
    }
    Ok(Some(Event::AgentDisabled { owner }))
}

pub(super) fn bind(
    generation: &Generation,
    name: AgentName,
    subject: Subject,
    state: &mut impl Rows,
) -> Result<Vec<Event>, Refusal> {
    let owner = generation.owner(&name).ok_or(Refusal::AgentNotFound(name))?;
    match generation.bound_in_file(&subject).cloned() {
        Some(agent) if agent == owner.agent => return Ok(Vec::new()),
        Some(agent) => return Err(Refusal::BoundInFile { subject, agent }),
        None => {}
    }
    match bound_in_log(generation, &subject, state).map(|bound| bound.name) {
        Some(agent) if agent == owner.agent => return Ok(Vec::new()),
        Some(agent) => return Err(Refusal::BoundByCommand { subject, agent }),
        None => {}
    }

    let mut events = Vec::new();
    // A binding that is still stored belongs to an agent that has left its tenant.
    if let Some(abandoned) = state.get(&Binding::key(&subject)) {
        events.push(Event::SubjectUnbound { owner: abandoned.owner, subject: subject.clone() });
    }
    events.push(Event::SubjectBound { owner, subject, by_label: false });
    Ok(events)
}

pub(super) fn unbind(
    generation: &Generation,
    name: AgentName,
    subject: Subject,
    state: &mut impl Rows,
) -> Result<Option<Event>, Refusal> {
    // Saying "unbound" while the file still binds the sandbox would be a false comfort.
    if let Some(agent) = generation.bound_in_file(&subject).cloned() {
        return Err(Refusal::BoundInFile { subject, agent });
    }
    match state.get(&Binding::key(&subject)) {
        Some(Binding { owner, .. }) if owner.agent == name => {
            Ok(Some(Event::SubjectUnbound { owner, subject }))
        }
        Some(Binding { owner, .. }) => Err(Refusal::BoundByCommand { subject, agent: owner.agent }),
        None if generation.agent(&name).is_none() => Err(Refusal::AgentNotFound(name)),
        None => Ok(None),
    }
}
