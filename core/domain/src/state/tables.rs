//! The rows of the state that several topics read.

use serde::{Deserialize, Serialize};

use super::{Key, Row, Rows};
use crate::access::Secret;
use crate::call::BindingSource;
use crate::call::InSession;
use crate::denial::Denial;
use crate::encoding::is_default;
use crate::event::Rejection;
use crate::ids::{AgentName, Digest, Owner, SecretName, Seq, SessionId, Subject, Token};
use crate::limits::Tallies;
use crate::policy::Agent;
use crate::time::Timestamp;

/// The generation in force, and where the log holds it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct InForce {
    pub generation: Digest,
    /// The record that holds the generation's first part.
    pub first_part: Seq,
    /// The record that put the generation in force.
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
    /// The sandbox's label asked for it, and no operator did.
    #[serde(default, skip_serializing_if = "is_default")]
    pub by_label: bool,
}

impl Binding {
    /// How the binding came about.
    pub fn source(&self) -> BindingSource {
        if self.by_label { BindingSource::SandboxLabel } else { BindingSource::Command }
    }
}

/// A binding made by command, filed under its agent. [`BoundSubject::key`] is the prefix of one
/// agent's rows.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct BoundSubject(pub Subject);

/// A secret that the vault holds.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct VaultEntry {
    pub secret: Secret,
    pub set_at: Timestamp,
}

/// The names of the secrets that share one value, filed under that value's fingerprint.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SameValue(pub Vec<SecretName>);

/// What decisions need to know of a session.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct SessionState {
    pub owner: Owner,
    /// The id that the caller gave it, as the log holds that.
    pub asserted: Token,
    pub(crate) events: u64,
    pub(crate) spent: Tallies,
    pub(crate) completed: bool,
}

/// Whether a session has been closed to new work.
pub fn is_session_completed(state: &mut impl Rows, id: SessionId) -> bool {
    state.get(&SessionState::key(id)).is_some_and(|session| session.completed)
}

/// Gives each row type its table's byte, and a `key` function with the listed parts.
macro_rules! tables {
    ($($visibility:vis $row:ident = $table:literal ($($part:ident: $kind:ty => $add:ident),*);)*) => {$(
        impl Row for $row {
            const TABLE: u8 = $table;
        }

        impl $row {
            /// The key of one row of this table.
            $visibility fn key($($part: $kind),*) -> Key<Self> {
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

    /// The place of a session's next event. A session that has no row yet starts at 1.
    pub(crate) fn next_place(state: &mut impl Rows, owner: &Owner, asserted: &Token) -> InSession {
        let id = SessionId::of(&owner.tenant, &owner.agent, asserted);
        InSession { id, ordinal: state.get(&Self::key(id)).map_or(0, |row| row.events) + 1 }
    }
}

/// Whether an agent may work. An operator's command comes before the agent's file.
pub(crate) fn is_enabled(state: &mut impl Rows, name: &AgentName, agent: &Agent) -> bool {
    check_enabled(state, name, agent).is_ok()
}

/// Fails with the denial of an agent that a command or its file has disabled.
pub(crate) fn check_enabled(
    state: &mut impl Rows,
    name: &AgentName,
    agent: &Agent,
) -> Result<(), Denial> {
    match state.get(&Switch::key(name)) {
        Some(Switch { enabled: false }) => Err(Denial::AgentDisabled { by_command: true }),
        None if agent.disabled => Err(Denial::AgentDisabled { by_command: false }),
        Some(Switch { enabled: true }) | None => Ok(()),
    }
}
