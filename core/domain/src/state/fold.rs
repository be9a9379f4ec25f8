//! The rows that decisions read, and the fold that keeps them. It records and never judges.

use serde::{Deserialize, Serialize};

use super::{Key, Row, Rows};
use crate::access::{Credential, Secret};
use crate::action::{Change, apply_to_operation};
use crate::call::{InSession, Method, OpenCall, SocketClaims};
use crate::denial::{FormerOwner, Imported, SingleRecords};
use crate::event::{Delivered, Entry, Event, Notice, Rejection};
use crate::ids::{AgentName, Digest, Owner, SecretName, Seq, SessionId, Subject, Token};
use crate::limits::{Tally, change_spend, draw_on_rate_limits};
use crate::policy::Agent;
use crate::run::apply_to_run;
use crate::time::Timestamp;

/// Raise it when `apply` or a row changes, and the rows are rebuilt from the log.
pub const STATE_VERSION: u32 = 2;

/// The generation in force, and where the log holds it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct InForce {
    pub generation: Digest,
    pub first_part: Seq,
    pub activated: Seq,
    pub since: Timestamp,
}

/// The files as they last failed to load, until they load again.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rejected {
    pub rejection: Rejection,
    pub since: Timestamp,
}

/// The latest record at which a successor log began.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Continued(pub(crate) Seq);

/// When a checkpoint was last published.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Published(pub(crate) Timestamp);

/// An operator's command that overrides `agent.enabled`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Switch {
    pub enabled: bool,
}

/// A binding made by command.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Binding {
    pub owner: Owner,
}

/// The same binding, found by its agent.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct BoundSubject(pub Subject);

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct VaultEntry {
    pub secret: Secret,
    pub set_at: Timestamp,
}

/// The secrets that have one value.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SameValue(pub Vec<SecretName>);

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct SessionState {
    pub(crate) owner: Owner,
    pub(crate) asserted: Token,
    pub(crate) events: u64,
    pub(crate) spent: Tally,
    pub(crate) completed: bool,
}

macro_rules! tables {
    ($($seen:vis $row:ident = $table:literal ($($part:ident: $kind:ty => $add:ident),*);)*) => {$(
        impl Row for $row {
            const TABLE: u8 = $table;
        }

        impl $row {
            $seen fn key($($part: $kind),*) -> Key<Self> {
                Key::all()$(.$add($part))*
            }
        }
    )*};
}

tables! {
    pub InForce = b'g' ();
    pub Rejected = b'x' ();
    pub(crate) Continued = b'C' ();
    pub(crate) Published = b'P' ();
    pub Switch = b'e' (agent: &AgentName => text);
    pub Binding = b'b' (subject: &Subject => text);
    pub BoundSubject = b'a' (agent: &AgentName => text);
    pub VaultEntry = b'v' (name: &SecretName => text);
    pub SameValue = b'f' (fingerprint: Digest => bytes);
}

impl Row for SessionState {
    const TABLE: u8 = b's';
}

impl SessionState {
    pub(crate) fn key(id: SessionId) -> Key<Self> {
        Key::all().bytes(id)
    }

    pub(crate) fn next_place(state: &mut impl Rows, owner: &Owner, asserted: &Token) -> InSession {
        let id = SessionId::of(&owner.tenant, &owner.agent, asserted);
        InSession { id, ordinal: state.get(&Self::key(id)).map_or(0, |row| row.events) + 1 }
    }
}

pub fn apply(state: &mut impl Rows, entry: &Entry) {
    let Entry { seq, time, .. } = *entry;
    if let Some(topic) = entry.event.topic() {
        state.put(Notice::key(seq), Notice(seq, topic));
    }
    count_in_session(state, &entry.event);
    SingleRecords::apply(state, &entry.event, time);
    if let Some(run) = entry.event.run() {
        apply_to_run(state, run, entry);
    }
    match &entry.event {
        Event::GenerationActivated { generation, parts, .. } => {
            let (generation, first_part) = (*generation, seq.saturating_sub(*parts));
            state.put(
                InForce::key(),
                InForce { generation, first_part, activated: seq, since: time },
            );
            state.remove(Rejected::key());
        }
        Event::GenerationRejected(rejection) => {
            state.put(Rejected::key(), Rejected { rejection: rejection.clone(), since: time });
        }
        Event::AgentDisabled { owner } => {
            state.put(Switch::key(&owner.agent), Switch { enabled: false });
        }
        Event::AgentEnabled { owner, overrides_file: true } => {
            state.put(Switch::key(&owner.agent), Switch { enabled: true });
        }
        Event::AgentEnabled { owner, overrides_file: false } => {
            state.remove(Switch::key(&owner.agent));
        }
        Event::SubjectBound { owner, subject } => {
            state.put(Binding::key(subject), Binding { owner: owner.clone() });
            state.put(BoundSubject::key(&owner.agent).text(subject), BoundSubject(subject.clone()));
        }
        Event::SubjectUnbound { owner, subject } => {
            state.remove(Binding::key(subject));
            state.remove(BoundSubject::key(&owner.agent).text(subject));
            state.put(FormerOwner::key(subject), FormerOwner(owner.clone()));
        }
        Event::FileBindingEnded { owner, subject } => {
            state.put(FormerOwner::key(subject), FormerOwner(owner.clone()))
        }
        Event::ExternalDenied { denial, .. } => state.put(Imported::key(denial.id), Imported),
        Event::LogContinued(_) => state.put(Continued::key(), Continued(seq)),
        Event::CheckpointPublished { .. } => state.put(Published::key(), Published(time)),
        Event::SecretSet(secret) => {
            forget_secret(state, &secret.name);
            let name = secret.name.clone();
            state.upsert(SameValue::key(secret.fingerprint), SameValue::default, |it| {
                it.0.push(name)
            });
            state.put(
                VaultEntry::key(&secret.name),
                VaultEntry { secret: secret.clone(), set_at: time },
            );
        }
        Event::SecretDeleted { name } => forget_secret(state, name),
        Event::CallDecided(decided) => {
            let (call, verdict) = (&decided.call, &decided.verdict);
            let Some(caller) = decided.caller.as_ref().filter(|_| verdict.allowed()) else {
                return;
            };
            change_spend(state, &caller.owner(), time, |it| it.book(verdict));
            draw_on_rate_limits(state, &caller.agent, verdict.pace, time);
            OpenCall::open(decided, (seq, time), state);
            if let Some(it) = call.delegation().filter(|_| call.method == Method::Upgrade) {
                state.put(SocketClaims::key(&it.sandbox), SocketClaims(call.claims.clone()));
            }
        }
        Event::CallSettled(settled) => {
            let reservation = &settled.reservation;
            change_spend(state, &reservation.owner, reservation.at, |it| it.settle(settled));
            OpenCall::close(reservation, state);
        }
        Event::BudgetThresholdCrossed(threshold) => threshold.apply(state, time),
        Event::Operation(event) => {
            if let Change::Established { pace, .. } = event.change {
                draw_on_rate_limits(state, &event.intent.owner.agent, pace, time);
            }
            apply_to_operation(state, event, entry);
        }
        Event::CredentialIssued(credential) => {
            Credential { issued_at: time, ..credential.clone() }.store(state)
        }
        Event::CredentialRevoked { id, .. } => {
            if let Some(credential) = state.get(&Credential::key(*id)) {
                Credential { revoked_at: Some(time), ..credential }.store(state);
            }
        }
        Event::WebhookAdded { name } => state.put(Delivered::key(name), Delivered(seq)),
        Event::WebhookDelivered { name, through } => {
            state.upsert(
                Delivered::key(name),
                || Delivered(*through),
                |it| it.0 = it.0.max(*through),
            );
        }
        Event::SessionCompleted { .. }
        | Event::CallFailed(_)
        | Event::Run(_)
        | Event::ToolCallRefused(_)
        | Event::StrayReply(_)
        | Event::SelfCallDecided(_)
        | Event::LogCreated { .. }
        | Event::KeysRotated(_)
        | Event::GenerationPart { .. }
        | Event::AgentRefusalsCounted(_)
        | Event::IdentityRefused { .. }
        | Event::IdentityRefusalsCounted { .. } => {}
    }
}

pub(crate) fn is_enabled(state: &mut impl Rows, name: &AgentName, agent: &Agent) -> bool {
    state.get(&Switch::key(name)).map_or(!agent.disabled, |switch| switch.enabled)
}

fn forget_secret(state: &mut impl Rows, name: &SecretName) {
    let Some(VaultEntry { secret, .. }) = state.get(&VaultEntry::key(name)) else { return };
    state.remove(VaultEntry::key(name));
    let same_value = SameValue::key(secret.fingerprint);
    state.upsert(same_value, SameValue::default, |names| names.0.retain(|other| other != name));
}

fn count_in_session(state: &mut impl Rows, event: &Event) {
    let about = event.about();
    let Some(((session, asserted), (tenant, agent))) = about.session.zip(about.owner) else {
        return;
    };
    let opened = || SessionState {
        owner: Owner { tenant: tenant.clone(), agent: agent.clone() },
        asserted: asserted.clone(),
        events: 0,
        spent: Tally::default(),
        completed: false,
    };
    state.upsert(SessionState::key(session.id), opened, |row| {
        row.events = session.ordinal;
        row.completed |= matches!(event, Event::SessionCompleted { .. });
        match event {
            Event::CallDecided(decided) => row.spent.book(&decided.verdict),
            Event::CallSettled(settled) => row.spent.settle(settled),
            _ => {}
        }
    });
}
