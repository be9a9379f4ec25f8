//! What a sandbox's runtime says that it denied by itself. Talon neither decided nor saw it.

use serde::{Deserialize, Serialize};

use crate::ids::{Digest, Host, InputDigest, Owner, RuntimeRef, Subject};
use crate::policy::Generation;
use crate::state::{Binding, Key, Row, Rows};
use crate::time::Timestamp;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ExternalDenial {
    /// The same for every copy of the runtime's event.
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

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Attribution {
    To(Owner),
    ImportedBefore,
    NeverBound,
}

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

/// Whose a subject was, when its latest binding ended.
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
    pub fn attribute(&self, generation: &Generation, state: &mut impl Rows) -> Attribution {
        if state.get(&Imported::key(self.id)).is_some() {
            return Attribution::ImportedBefore;
        }
        let subject = Subject::of_sandbox(&self.sandbox);
        let owner = (generation.bound_in_file(&subject).and_then(|agent| generation.owner(agent)))
            .or_else(|| Some(state.get(&Binding::key(&subject))?.owner))
            .or_else(|| Some(state.get(&FormerOwner::key(&subject))?.0));
        owner.map_or(Attribution::NeverBound, Attribution::To)
    }
}
