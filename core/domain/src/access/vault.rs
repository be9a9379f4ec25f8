//! The vault's entries as the log knows them, which is without their values.

use serde::{Deserialize, Serialize};

use crate::encoding::is_default;
use crate::ids::{AgentName, Digest, Owner, SecretName, TenantId};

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
    /// The value is the one that it had before, and has only been encrypted again.
    #[serde(default, skip_serializing_if = "is_default")]
    pub resealed: bool,
}

impl Secret {
    /// Whether both lists let this agent use the secret.
    pub fn permits(&self, owner: &Owner) -> bool {
        (self.tenants.is_empty() || self.tenants.contains(&owner.tenant))
            && (self.agents.is_empty() || self.agents.contains(&owner.agent))
    }
}
