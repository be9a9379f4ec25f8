//! The rows that decisions read, and the fold that keeps them. It records and never judges.

use serde::{Deserialize, Serialize};

use crate::{
    AgentName, CallDecided, Digest, Entry, Event, Key, Money, Owner, Rejection, Row, Rows, Secret,
    SecretName, Seq, SessionId, Subject, Timestamp, Token, limits,
};

/// Raise it when `apply` or a row changes, and the rows are rebuilt from the log.
pub const STATE_VERSION: u32 = 1;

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
    pub(crate) spent: Money,
    pub(crate) completed: bool,
}

macro_rules! tables {
    ($($row:ident = $table:literal ($($part:ident: $kind:ty => $add:ident),*);)*) => {$(
        impl Row for $row {
            const TABLE: u8 = $table;
        }

        impl $row {
            pub fn key($($part: $kind),*) -> Key<Self> {
                Key::all()$(.$add($part))*
            }
        }
    )*};
}

tables! {
    InForce = b'g' ();
    Rejected = b'x' ();
    Switch = b'e' (agent: &AgentName => text);
    Binding = b'b' (subject: &Subject => text);
    BoundSubject = b'a' (agent: &AgentName => text);
    VaultEntry = b'v' (name: &SecretName => text);
    SameValue = b'f' (fingerprint: Digest => bytes);
}

impl Row for SessionState {
    const TABLE: u8 = b's';
}

impl SessionState {
    pub(crate) fn key(id: SessionId) -> Key<Self> {
        Key::all().bytes(id)
    }
}

pub fn apply(state: &mut impl Rows, entry: &Entry) {
    let Entry { seq, time, .. } = *entry;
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
        }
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
        Event::CallDecided(decided) => count_call(state, decided, time),
        Event::SessionCompleted { owner, session, asserted, .. } => {
            state.upsert(
                SessionState::key(session.id),
                || new_session(owner.clone(), asserted),
                |row| {
                    (row.events, row.completed) = (session.ordinal, true);
                },
            );
        }
        Event::LogCreated { .. }
        | Event::GenerationPart { .. }
        | Event::IdentityRefused { .. }
        | Event::IdentityRefusalsCounted { .. } => {}
    }
}

fn new_session(owner: Owner, asserted: &Token) -> SessionState {
    SessionState {
        owner,
        asserted: asserted.clone(),
        events: 0,
        spent: Money::ZERO,
        completed: false,
    }
}

fn forget_secret(state: &mut impl Rows, name: &SecretName) {
    let Some(VaultEntry { secret, .. }) = state.get(&VaultEntry::key(name)) else { return };
    state.remove(VaultEntry::key(name));
    let same_value = SameValue::key(secret.fingerprint);
    state.upsert(same_value, SameValue::default, |names| names.0.retain(|other| other != name));
}

fn count_call(state: &mut impl Rows, decided: &CallDecided, at: Timestamp) {
    let Some(caller) = &decided.caller else { return };
    let cost = decided.verdict.booked();
    if decided.verdict.allowed() {
        limits::book(state, &caller.agent, cost, decided.verdict.pace, at);
    }
    if let (Some(session), Some((asserted, _))) = (decided.session, &decided.call.claims.session) {
        let owner = || Owner { tenant: caller.tenant.clone(), agent: caller.agent.clone() };
        state.upsert(
            SessionState::key(session.id),
            || new_session(owner(), asserted),
            |row| {
                row.events = session.ordinal;
                row.spent += cost;
            },
        );
    }
}
