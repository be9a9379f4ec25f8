//! The credentials of people and dashboards. The log holds a keyed digest of each, never its secret.

use serde::{Deserialize, Serialize};

use crate::choices::choices;
use crate::command::Refusal;
use crate::encoding::is_default;
use crate::event::Event;
use crate::ids::{CredentialId, Digest, Group, PersonName, TenantId};
use crate::state::{Key, Row, Rows};
use crate::time::Timestamp;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Credential {
    pub id: CredentialId,
    pub name: PersonName,
    pub role: Role,
    pub fingerprint: Digest,
    /// These two are the times of the events, and no part of them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub issued_at: Timestamp,
    #[serde(default, skip_serializing_if = "is_default")]
    pub revoked_at: Option<Timestamp>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Approver {
        tenant: TenantId,
        groups: Vec<Group>,
    },
    /// Reads the views, of one tenant or of all, and changes nothing.
    Reader {
        tenant: Option<TenantId>,
    },
}

impl Role {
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
struct NameInUse;

impl Row for NameInUse {
    const TABLE: u8 = b'n';
}

impl Credential {
    pub fn key(id: CredentialId) -> Key<Self> {
        Key::all().bytes(id)
    }

    pub fn is_active(&self) -> bool {
        self.revoked_at.is_none()
    }

    fn name_key(&self) -> Key<NameInUse> {
        let kind = [u8::from(matches!(self.role, Role::Approver { .. }))];
        let tenant = self.role.tenant().map_or("", TenantId::as_str);
        Key::all().bytes(kind).text(tenant).text(self.name.as_str().to_lowercase())
    }

    pub(crate) fn issue(self, state: &mut impl Rows) -> Result<Event, Refusal> {
        match state.get(&self.name_key()) {
            Some(NameInUse) => Err(Refusal::NameInUse(self.name)),
            None => Ok(Event::CredentialIssued(self)),
        }
    }

    pub(crate) fn revoke(
        id: CredentialId,
        state: &mut impl Rows,
    ) -> Result<Option<Event>, Refusal> {
        let credential = state.get(&Self::key(id)).ok_or(Refusal::CredentialNotFound)?;
        Ok(credential.is_active().then_some(Event::CredentialRevoked { id, name: credential.name }))
    }

    pub(crate) fn store(self, state: &mut impl Rows) {
        match self.is_active() {
            true => state.put(self.name_key(), NameInUse),
            false => state.remove(self.name_key()),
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
