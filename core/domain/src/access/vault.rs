//! The vault's entries as the log knows them, which is without their values.

use serde::{Deserialize, Serialize};

use crate::command::Refusal;
use crate::event::Event;
use crate::ids::{AgentName, Digest, Owner, SecretName, TenantId};
use crate::state::{Rows, VaultEntry};

/// A vault entry, without its value.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Secret {
    pub name: SecretName,
    /// The digest that names the sealed value.
    pub sealed: Digest,
    /// A keyed digest of the value, by which a presented agent key is recognised.
    pub fingerprint: Digest,
    /// The tenants that may use the secret. An empty list sets no limit.
    pub tenants: Vec<TenantId>,
    /// The agents that may use the secret. An empty list sets no limit.
    pub agents: Vec<AgentName>,
}

impl Secret {
    /// Whether both lists let this agent use the secret.
    pub fn permits(&self, owner: &Owner) -> bool {
        (self.tenants.is_empty() || self.tenants.contains(&owner.tenant))
            && (self.agents.is_empty() || self.agents.contains(&owner.agent))
    }

    /// Sets this secret, provided that the vault still holds the sealed value `from` under its
    /// name.
    pub(crate) fn reseal(self, from: Digest, state: &mut impl Rows) -> Result<Event, Refusal> {
        match state.get(&VaultEntry::key(&self.name)) {
            Some(entry) if entry.secret.sealed == from => Ok(Event::SecretSet(self)),
            _ => Err(Refusal::InspectAgain { agent: None }),
        }
    }

    pub(crate) fn delete(name: SecretName, state: &mut impl Rows) -> Result<Event, Refusal> {
        match state.get(&VaultEntry::key(&name)) {
            Some(_) => Ok(Event::SecretDeleted { name }),
            None => Err(Refusal::SecretNotFound(name)),
        }
    }
}
