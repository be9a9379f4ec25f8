//! The credentials of people and dashboards. The log holds a keyed digest of each, never its
//! secret.

use serde::{Deserialize, Serialize};

use crate::choices::choices;
use crate::encoding::is_default;
use crate::ids::{CredentialId, Digest, Group, PersonName, TenantId};
use crate::state::{Key, Row, Rows};
use crate::time::Timestamp;

/// What the log knows of a person's or a dashboard's key.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Credential {
    pub id: CredentialId,
    pub name: PersonName,
    pub role: Role,
    /// A keyed digest of the key, by which it is recognised when it is presented.
    pub fingerprint: Digest,
    /// The fold sets this from the time of the event. The event itself leaves it out.
    #[serde(default, skip_serializing_if = "is_default")]
    pub issued_at: Timestamp,
    /// The fold sets this from the time of the revocation.
    #[serde(default, skip_serializing_if = "is_default")]
    pub revoked_at: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub expires_at: Option<Timestamp>,
}

/// What the holder of a credential may do.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// An approver decides and reconciles the operations of one tenant, for these groups.
    Approver { tenant: TenantId, groups: Vec<Group> },
    /// A reader sees the views, of one tenant or of all, and changes nothing.
    Reader { tenant: Option<TenantId> },
}

impl Role {
    /// The tenant that the role is confined to, or `None` for a reader of all tenants.
    pub fn tenant(&self) -> Option<&TenantId> {
        match self {
            Self::Approver { tenant, .. } => Some(tenant),
            Self::Reader { tenant } => tenant.as_ref(),
        }
    }
}

impl Row for Credential {
    const TABLE: u8 = b'c';
}

/// A name is one person, whatever its letter case, so that no one makes a quorum alone.
#[derive(Debug, Clone, Serialize, Deserialize)]
struct NameInUse(CredentialId);

impl Row for NameInUse {
    const TABLE: u8 = b'n';
}

impl Credential {
    /// The key of the credential's row, which stays after a revocation.
    pub fn key(id: CredentialId) -> Key<Self> {
        Key::all().bytes(id)
    }

    /// Whether the credential has not been revoked.
    pub fn is_active(&self) -> bool {
        self.revoked_at.is_none()
    }

    fn name_key(&self) -> Key<NameInUse> {
        let kind = [u8::from(matches!(self.role, Role::Approver { .. }))];
        let tenant = self.role.tenant().map_or("", TenantId::as_str);
        Key::all().bytes(kind).text(tenant).text(self.name.as_str().to_lowercase())
    }

    /// Whether the credential is neither revoked nor expired.
    pub fn works_at(&self, now: Timestamp) -> bool {
        self.is_active() && self.expires_at.is_none_or(|at| now < at)
    }

    /// Whether a working credential of the same role and tenant has this one's name.
    pub(crate) fn is_name_in_use(&self, now: Timestamp, state: &mut impl Rows) -> bool {
        let Some(NameInUse(latest)) = state.get(&self.name_key()) else { return false };
        state.get(&Self::key(latest)).is_some_and(|other| other.works_at(now))
    }

    /// Writes the credential's row. A new one takes its name.
    pub(crate) fn store(self, state: &mut impl Rows) {
        if self.is_active() {
            state.put(self.name_key(), NameInUse(self.id));
        }
        state.put(Self::key(self.id), self);
    }
}

choices! {
    /// The kind of credential behind a command.
    Actor {
        #[default]
        Admin = "admin",
        Agent = "agent",
    }
}
