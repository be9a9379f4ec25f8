//! What a sandbox's runtime says that it denied by itself. Talon neither decided nor saw it.

use serde::{Deserialize, Serialize};

use crate::ids::{Digest, Host, InputDigest, Owner, RuntimeRef, Subject};
use crate::policy::Generation;
use crate::state::{Binding, Key, Row, Rows};
use crate::time::Timestamp;

/// One denial from a runtime's own log. Nothing signs it, so it is only the runtime's word.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ExternalDenial {
    /// This is the same for every copy of the runtime's event.
    pub id: Digest,
    /// The SHA-256 of the line, which holds a random id.
    pub receipt: InputDigest,
    pub runtime: Option<RuntimeRef>,
    pub sandbox: RuntimeRef,
    pub occurred_at: Timestamp,
    pub host: Option<Host>,
    pub port: Option<u16>,
    pub process: Option<RuntimeRef>,
    pub rule: Option<RuntimeRef>,
}

/// Whose an external denial is.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Attribution {
    /// The sandbox is bound to this agent, or was when its latest binding ended.
    To(Owner),
    ImportedBefore,
    NeverBound,
}

/// Marks an external denial as recorded.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Imported;

impl Row for Imported {
    const TABLE: u8 = b'm';
}

impl Imported {
    pub(crate) fn key(id: Digest) -> Key<Self> {
        Key::all().bytes(id)
    }
}

/// The agent that a subject belonged to when its latest binding ended.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct FormerOwner(pub(crate) Owner);

impl Row for FormerOwner {
    const TABLE: u8 = b'h';
}

impl FormerOwner {
    pub(crate) fn key(subject: &Subject) -> Key<Self> {
        Key::all().text(subject)
    }
}

impl ExternalDenial {
    /// Says whether importing this denial would record it, and under which agent.
    pub fn attribute(&self, generation: &Generation, state: &mut impl Rows) -> Attribution {
        if state.get(&Imported::key(self.id)).is_some() {
            return Attribution::ImportedBefore;
        }
        let subject = Subject::of_sandbox(&self.sandbox);
        if let Some(agent) = generation.bound_in_file(&subject)
            && let Some(owner) = generation.owner(agent)
        {
            return Attribution::To(owner);
        }
        if let Some(Binding { owner, .. }) = state.get(&Binding::key(&subject)) {
            return Attribution::To(owner);
        }
        match state.get(&FormerOwner::key(&subject)) {
            Some(FormerOwner(owner)) => Attribution::To(owner),
            None => Attribution::NeverBound,
        }
    }
}
