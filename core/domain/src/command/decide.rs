//! Sends each command to the rules that decide it.

use std::collections::BTreeSet;
use std::time::Duration;

use super::{Command, Refusal};
use crate::access::{Credential, bound_by_command};
use crate::action::{establish, step_operation};
use crate::call::{CallFailed, CallSettled, Caller, InSession, decide_call, decide_self_call};
use crate::denial::{Attribution, ExternalDenial, SingleRecords, is_unrecorded_self_call};
use crate::event::Event;
use crate::ids::{AgentName, Label, Owner, Subject};
use crate::limits::Threshold;
use crate::policy::{Agent, Generation};
use crate::run::{start_run, step_run};
use crate::state::{Binding, Published, Rejected, Rows, SessionState, Switch, VaultEntry};
use crate::time::Timestamp;

/// Adds no event if the command was already done. A refusal can come with events: of what had
/// lapsed by then, or of the refusal itself.
pub fn decide(
    command: Command,
    generation: Option<&Generation>,
    now: Timestamp,
    state: &mut impl Rows,
    events: &mut Vec<Event>,
) -> Result<(), Refusal> {
    let in_force = || generation.ok_or(Refusal::NoPolicy);
    let event = match command {
        Command::Amend { from, .. } if from != in_force()?.id() => {
            return Err(Refusal::InspectAgain { agent: None });
        }
        Command::Activate(next) | Command::Amend { to: next, .. } => {
            return activate(&next, generation, state).map(|it| events.extend(it));
        }
        Command::Bind { agent, subject } => {
            return bind(in_force()?, agent, subject, state).map(|it| events.extend(it));
        }
        Command::Establish(request) => {
            return establish(*request, (in_force()?, now), state, events);
        }
        Command::Operate(reference, step) => {
            return step_operation((reference, step), (in_force()?, now), state, events);
        }
        Command::StartRun(request) => start_run(*request, (in_force()?, now), state)?,
        Command::Run(id, step) => {
            return step_run((id, step), (in_force()?, now), state, events);
        }
        // With no event, the caller counts it.
        Command::RefuseToolCall(refused) => Some(Event::ToolCallRefused(refused))
            .filter(|event| !SingleRecords::exclude(event, now, state)),
        Command::AdmitSelfCall { delegation, route } => {
            let call = decide_self_call(in_force()?, delegation, route, state);
            let owner = call.caller.as_ref().map(Caller::owner);
            let event = Event::SelfCallDecided(Box::new(call));
            if let Some(owner) = owner
                && is_unrecorded_self_call(&event, in_force()?, now, state)
            {
                return Err(Refusal::SelfCallUnrecorded(owner));
            }
            Some(event)
        }
        Command::Import(denials) => {
            events.extend(import(in_force()?, denials, state));
            None
        }
        Command::RecordRotation(rotation) => Some(Event::KeysRotated(rotation)),
        Command::PublishCheckpoint(note) => {
            let is_recent = |Published(at)| at <= now && now < at + Duration::from_secs(86_400);
            (!state.get(&Published::key()).is_some_and(is_recent))
                .then_some(Event::CheckpointPublished { note })
        }
        Command::IssueCredential(credential) => Some(credential.issue(state)?),
        Command::RevokeCredential(id) => Credential::revoke(id, state)?,
        Command::MarkDelivered { webhook, through } => {
            Some(Event::WebhookDelivered { name: webhook, through })
        }
        Command::Reject(rejection) => {
            let known = state.get(&Rejected::key()).is_some_and(|it| it.rejection == rejection);
            (!known).then_some(Event::GenerationRejected(rejection))
        }
        Command::Switch { agent, enabled } => switch(in_force()?, agent, enabled, state)?,
        Command::Unbind { agent, subject } => unbind(in_force()?, agent, subject, state)?,
        Command::ResealSecret { from, to }
            if state.get(&VaultEntry::key(&to.name)).is_none_or(|it| it.secret.sealed != from) =>
        {
            return Err(Refusal::InspectAgain { agent: None });
        }
        Command::SetSecret(secret) | Command::ResealSecret { to: secret, .. } => {
            Some(Event::SecretSet(secret))
        }
        Command::DeleteSecret(name) => match state.get(&VaultEntry::key(&name)) {
            Some(_) => Some(Event::SecretDeleted { name }),
            None => return Err(Refusal::SecretNotFound(name)),
        },
        Command::DecideCall { generation, agent, key, call } => {
            let decided = decide_call(in_force()?, (generation, agent), (*call, key), now, state)?;
            Some(Event::CallDecided(Box::new(decided)))
        }
        Command::DenyUnread { generation, agent, key, call } => {
            let decided = decide_call(in_force()?, (generation, agent), (*call, key), now, state)?;
            decided.countable_denial().is_some().then(|| Event::CallDecided(Box::new(decided)))
        }
        Command::Settle { call, reply } => {
            let settled =
                CallSettled::decide(&in_force()?.policy().organization, (call, *reply), state);
            settled.map(|it| Event::CallSettled(Box::new(it)))
        }
        Command::GiveUp(last) => Some(Event::CallFailed(Box::new(CallFailed::after(*last, state)))),
        Command::RecordStrayReply(reply) => Some(Event::StrayReply(reply)),
        Command::RefuseIdentity { failure, sandbox } => {
            Some(Event::IdentityRefused { failure, sandbox })
        }
        Command::CountRefusals { since, counts } => {
            Some(Event::IdentityRefusalsCounted { since, counts })
        }
        Command::CountAgentRefusals(refusals) => {
            events.extend(refusals.into_events(state));
            None
        }
        Command::CompleteSession { id, by } => {
            let row = state.get(&SessionState::key(id)).ok_or(Refusal::SessionNotFound)?;
            let session = InSession { id, ordinal: row.events + 1 };
            let SessionState { owner, asserted, completed, .. } = row;
            (!completed).then_some(Event::SessionCompleted { owner, session, asserted, by })
        }
    };
    if let Some(event @ Event::CallDecided(decided)) = &event
        && let Some(denial) = decided.countable_denial()
        && SingleRecords::exclude(event, now, state)
    {
        return Err(Refusal::Unrecorded(denial.clone()));
    }
    if let Some(event @ (Event::CallDecided(_) | Event::CallSettled(_))) = &event {
        events.extend(Threshold::crossed(event, (in_force()?, now), state));
    }
    events.extend(event);
    Ok(())
}

fn import(
    generation: &Generation,
    denials: Vec<ExternalDenial>,
    state: &mut impl Rows,
) -> impl Iterator<Item = Event> {
    let mut seen = BTreeSet::new();
    denials.into_iter().filter_map(move |denial| {
        let Attribution::To(owner) = denial.attribute(generation, state) else { return None };
        seen.insert(denial.id).then(|| Event::ExternalDenied { owner, denial: denial.into() })
    })
}

fn find(generation: &Generation, name: AgentName) -> Result<(Owner, &Agent), Refusal> {
    match generation.agent(&name) {
        Some(agent) => Ok((Owner { tenant: agent.tenant.clone(), agent: name }, agent)),
        None => Err(Refusal::AgentNotFound(name)),
    }
}

fn activate(
    next: &Generation,
    current: Option<&Generation>,
    state: &mut impl Rows,
) -> Result<Vec<Event>, Refusal> {
    let unchanged = current.is_some_and(|current| current.id() == next.id());
    if unchanged && state.get(&Rejected::key()).is_none() {
        return Ok(Vec::new());
    }
    for (subject, in_file) in next.subjects() {
        if let Some(agent) = bound_by_command(next, subject, state).filter(|it| it != in_file) {
            return Err(Refusal::BoundByCommand { subject: subject.clone(), agent });
        }
    }
    let mut events = next.events();
    let is_new = |name: &&Label| !current.is_some_and(|it| it.policy().webhooks.contains(*name));
    events.extend(
        next.policy()
            .webhooks
            .iter()
            .filter(is_new)
            .map(|name| Event::WebhookAdded { name: name.clone() }),
    );
    let ended =
        current.iter().flat_map(|it| it.subjects()).filter(|it| next.bound_in_file(it.0).is_none());
    events.extend(ended.filter_map(|(subject, agent)| {
        Some(Event::FileBindingEnded { owner: current?.owner(agent)?, subject: subject.clone() })
    }));
    // An override of `enabled: false` ends with that line, so that writing it again disables again.
    let agents = current.iter().flat_map(|current| &current.policy().agents);
    for (name, before) in agents.filter(|(_, before)| before.disabled) {
        let overridden = state.get(&Switch::key(name)).is_some_and(|switch| switch.enabled);
        if overridden && !next.agent(name).is_some_and(|after| after.disabled) {
            let owner = Owner { tenant: before.tenant.clone(), agent: name.clone() };
            events.push(Event::AgentEnabled { owner, overrides_file: false });
        }
    }
    Ok(events)
}

fn switch(
    generation: &Generation,
    name: AgentName,
    enabled: bool,
    state: &mut impl Rows,
) -> Result<Option<Event>, Refusal> {
    let (owner, agent) = find(generation, name)?;
    let switched = state.get(&Switch::key(&owner.agent)).map(|switch| switch.enabled);
    Ok(match enabled {
        false => (switched != Some(false)).then_some(Event::AgentDisabled { owner }),
        true => (!switched.unwrap_or(!agent.disabled))
            .then_some(Event::AgentEnabled { owner, overrides_file: agent.disabled }),
    })
}

fn bind(
    generation: &Generation,
    name: AgentName,
    subject: Subject,
    state: &mut impl Rows,
) -> Result<Vec<Event>, Refusal> {
    let (owner, _) = find(generation, name)?;
    match generation.bound_in_file(&subject).cloned() {
        Some(agent) if agent == owner.agent => return Ok(Vec::new()),
        Some(agent) => return Err(Refusal::BoundInFile { subject, agent }),
        None => {}
    }
    match bound_by_command(generation, &subject, state) {
        Some(agent) if agent == owner.agent => return Ok(Vec::new()),
        Some(agent) => return Err(Refusal::BoundByCommand { subject, agent }),
        None => {}
    }
    let abandoned = state.get(&Binding::key(&subject));
    let ended =
        abandoned.map(|it| Event::SubjectUnbound { owner: it.owner, subject: subject.clone() });
    Ok(ended.into_iter().chain([Event::SubjectBound { owner, subject }]).collect())
}

fn unbind(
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
        Some(Binding { owner }) if owner.agent == name => {
            Ok(Some(Event::SubjectUnbound { owner, subject }))
        }
        Some(Binding { owner }) => Err(Refusal::BoundByCommand { subject, agent: owner.agent }),
        None => find(generation, name).map(|_| None),
    }
}
