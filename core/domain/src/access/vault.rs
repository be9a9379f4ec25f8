//! The vault's entries as the log knows them, which is without their values.

use serde::{Deserialize, Serialize};

use crate::ids::{AgentName, Digest, Owner, SecretName, TenantId};

/// A vault entry, without its value.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Secret {
    pub name: SecretName,
    /// Names the sealed value.
    pub sealed: Digest,
    /// A keyed digest of the value, by which a presented agent key is recognised.
    pub fingerprint: Digest,
    /// Who may use it. An empty list sets no limit.
    pub tenants: Vec<TenantId>,
    pub agents: Vec<AgentName>,
}

impl Secret {
    pub fn permits(&self, owner: &Owner) -> bool {
        (self.tenants.is_empty() || self.tenants.contains(&owner.tenant))
            && (self.agents.is_empty() || self.agents.contains(&owner.agent))
    }
}
