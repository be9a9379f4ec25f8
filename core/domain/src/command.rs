//! What the writer can be asked, and how it answers: with events, or with a refusal.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use crate::counted::{SingleRecords, is_unrecorded_self_call};
use crate::state::{Published, SessionState};
use crate::{
    Actor, Agent, AgentName, AgentRoute, Attribution, Binding, Call, CallFailed, CallSettled,
    Caller, Credential, CredentialId, Delegation, Denial, Digest, Establish, Event, ExternalDenial,
    Generation, IdentityFailure, InSession, Label, OperationRef, OperationRefusal, Owner,
    PersonName, Rejected, Rejection, ReplyFacts, Rotation, Rows, RunId, RunRefusal, RunStep,
    RuntimeRef, Secret, SecretName, Seq, SessionId, StartRun, Step, StrayReply, Subject, Switch,
    Threshold, Timestamp, ToolCallRefused, UnrecordedRefusals, VaultEntry, action, admit, run,
};

#[derive(Debug, Clone)]
pub enum Command {
    Activate(Arc<Generation>),
    /// The same, unless another generation has replaced the one that it was made from.
    Amend {
        from: Digest,
        to: Arc<Generation>,
    },
    Reject(Rejection),
    Switch {
        agent: AgentName,
        enabled: bool,
    },
    Bind {
        agent: AgentName,
        subject: Subject,
    },
    Unbind {
        agent: AgentName,
        subject: Subject,
    },
    SetSecret(Secret),
    /// The same, unless the sealed value that it was read from has been replaced.
    ResealSecret {
        from: Digest,
        to: Secret,
    },
    DeleteSecret(SecretName),
    /// `generation` and `agent` say under which policy the body was inspected.
    DecideCall {
        generation: Digest,
        agent: Option<AgentName>,
        /// On the proxy, the fingerprint of the key that the caller presented.
        key: Option<Digest>,
        call: Box<Call>,
    },
    /// A call whose body is not read yet. It is denied if its agent is disabled or over its rate
    /// limit. If not, there is no event, and the call has yet to be decided.
    DenyUnread {
        generation: Digest,
        agent: Option<AgentName>,
        key: Option<Digest>,
        call: Box<Call>,
    },
    Settle {
        call: Seq,
        reply: Box<ReplyFacts>,
    },
    /// No try follows this failed one.
    GiveUp(Box<CallSettled>),
    RecordStrayReply(Box<StrayReply>),
    RefuseIdentity {
        failure: IdentityFailure,
        sandbox: Option<RuntimeRef>,
    },
    CountRefusals {
        since: Timestamp,
        counts: BTreeMap<IdentityFailure, u64>,
    },
    CountAgentRefusals(UnrecordedRefusals),
    CompleteSession {
        id: SessionId,
        by: Actor,
    },
    Establish(Box<Establish>),
    Operate(OperationRef, Step),
    StartRun(Box<StartRun>),
    Run(RunId, RunStep),
    RefuseToolCall(ToolCallRefused),
    AdmitSelfCall {
        delegation: Delegation,
        route: Option<AgentRoute>,
    },
    IssueCredential(Credential),
    RevokeCredential(CredentialId),
    MarkDelivered {
        webhook: Label,
        through: Seq,
    },
    Import(Vec<ExternalDenial>),
    RecordRotation(Rotation),
    /// Unless one was published within a day.
    PublishCheckpoint(String),
}

impl Command {
    /// Whether it records what has happened already, and so is kept until the log takes it.
    pub fn is_an_outcome(&self) -> bool {
        matches!(self, Self::Settle { .. } | Self::Operate(_, Step::Observe { .. }))
    }

    /// Whether this asks for new work, which may be shed or dropped once its caller has gone.
    pub fn is_new_work(&self) -> bool {
        matches!(
            self,
            Self::DecideCall { .. }
                | Self::DenyUnread { .. }
                | Self::RefuseIdentity { .. }
                | Self::Establish(_)
                | Self::StartRun(_)
                | Self::RefuseToolCall(_)
                | Self::AdmitSelfCall { .. }
                | Self::Operate(_, Step::Claim(_))
        )
    }
}

/// A command that was not carried out. A denied call is no refusal: it is an event.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("no policy is in force yet; run `talon validate` and mend the files")]
    NoPolicy,
    #[error("there is no agent named {0}; `talon agents list` shows the agents")]
    AgentNotFound(AgentName),
    #[error("there is no such session")]
    SessionNotFound,
    #[error("there is no secret named {0}; `talon secrets list` shows the secrets")]
    SecretNotFound(SecretName),
    #[error("{subject} is bound to agent {agent} in that agent's file; remove it there")]
    BoundInFile { subject: Subject, agent: AgentName },
    #[error("{subject} is bound to agent {agent}; run `talon agents unbind {agent} {subject}`")]
    BoundByCommand { subject: Subject, agent: AgentName },
    /// The generation or the caller's binding is not the one that the body was inspected under.
    #[error("policy changed while the request was inspected")]
    InspectAgain { agent: Option<AgentName> },
    #[error("the event is larger than a record may be")]
    EventTooLarge,
    #[error(transparent)]
    Operation(#[from] OperationRefusal),
    #[error(transparent)]
    Run(#[from] RunRefusal),
    #[error("{0} has an active credential; revoke it first")]
    NameInUse(PersonName),
    #[error("there is no such credential")]
    CredentialNotFound,
    /// The call is denied, and the agent has had its share of records for that. The caller counts it.
    #[error("{}", .0.message(None, ""))]
    Unrecorded(Denial),
    /// A sandbox of this agent may call Talon's own routes, but its agent has had its share of records
    /// for that.
    #[error("the call is admitted without a record of its own")]
    SelfCallUnrecorded(Owner),
}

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
            return action::establish(*request, (in_force()?, now), state, events);
        }
        Command::Operate(reference, step) => {
            return action::step((reference, step), (in_force()?, now), state, events);
        }
        Command::StartRun(request) => run::start_run(*request, (in_force()?, now), state)?,
        Command::Run(id, step) => {
            return run::step_run((id, step), (in_force()?, now), state, events);
        }
        // With no event, the caller counts it.
        Command::RefuseToolCall(refused) => Some(Event::ToolCallRefused(refused))
            .filter(|event| !SingleRecords::exclude(event, now, state)),
        Command::AdmitSelfCall { delegation, route } => {
            let call = admit::self_call(in_force()?, delegation, route, state);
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
            let decided =
                admit::decide(in_force()?, (generation, agent), (*call, key), now, state)?;
            Some(Event::CallDecided(Box::new(decided)))
        }
        Command::DenyUnread { generation, agent, key, call } => {
            let decided =
                admit::decide(in_force()?, (generation, agent), (*call, key), now, state)?;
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

/// The agent that a command bound a subject to, unless that agent has gone from its tenant.
pub(crate) fn bound_by_command(
    generation: &Generation,
    subject: &Subject,
    state: &mut impl Rows,
) -> Option<AgentName> {
    let Binding { owner } = state.get(&Binding::key(subject))?;
    generation.agent(&owner.agent).filter(|it| it.tenant == owner.tenant).map(|_| owner.agent)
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
