//! What a person who signs in through the identity provider may do, and for how long that is known.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Credential, Role};
use crate::encoding::is_default;
use crate::ids::{AgentName, CredentialId, Digest, Group, PersonId, TenantId};
use crate::state::{Key, Row};
use crate::time::Timestamp;

/// All that a person's groups at the identity provider map to. The groups themselves are not kept.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Rights {
    /// They may do what the admin key does, which does not include approving.
    #[serde(skip_serializing_if = "is_default")]
    pub admin: bool,
    /// They may read the views of every tenant.
    #[serde(skip_serializing_if = "is_default")]
    pub reads_all: bool,
    /// They may read the views of these tenants.
    #[serde(skip_serializing_if = "is_default")]
    pub reads: BTreeSet<TenantId>,
    /// They are an approver of these tenants, in these approver groups.
    #[serde(skip_serializing_if = "is_default")]
    pub approves: BTreeMap<TenantId, BTreeSet<Group>>,
    /// They may make keys for themselves for these agents.
    #[serde(skip_serializing_if = "is_default")]
    pub agents: BTreeSet<AgentName>,
}

impl Rights {
    /// Adds all of another set of rights to these.
    pub fn add(&mut self, more: &Self) {
        self.admin |= more.admin;
        self.reads_all |= more.reads_all;
        self.reads.extend(more.reads.iter().cloned());
        for (tenant, groups) in &more.approves {
            self.approves.entry(tenant.clone()).or_default().extend(groups.iter().cloned());
        }
        self.agents.extend(more.agents.iter().cloned());
    }

    /// Whether they allow nothing at all.
    pub fn is_empty(&self) -> bool {
        is_default(self)
    }

    /// The tenants in which they read or approve, not counting a right to read all.
    pub fn tenants(&self) -> BTreeSet<&TenantId> {
        self.reads.iter().chain(self.approves.keys()).collect()
    }

    /// The credential with which a person reviews one tenant's operations. Its name is their opaque id.
    pub fn approver_in(&self, tenant: &TenantId, person: PersonId) -> Option<Credential> {
        let groups = self.approves.get(tenant)?.iter().cloned().collect();
        Some(Credential {
            id: person.credential(),
            name: person.as_name(),
            role: Role::Approver { tenant: tenant.clone(), groups },
            // No key belongs to it, and it is never stored.
            fingerprint: Digest([0; 16]),
            issued_at: Timestamp::default(),
            revoked_at: None,
            expires_at: None,
        })
    }
}

impl fmt::Display for Rights {
    /// Says them in a line, for people.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut parts = Vec::new();
        if self.admin {
            parts.push("admin".to_owned());
        }
        if self.reads_all {
            parts.push("reader of all tenants".to_owned());
        } else if !self.reads.is_empty() {
            parts.push(format!("reader of {}", joined(&self.reads)));
        }
        for (tenant, groups) in &self.approves {
            parts.push(format!("approver of {tenant} in {}", joined(groups)));
        }
        if !self.agents.is_empty() {
            parts.push(format!("keys for {}", joined(&self.agents)));
        }
        f.pad(&parts.join("; "))
    }
}

fn joined(names: &BTreeSet<impl AsRef<str>>) -> String {
    names.iter().map(AsRef::as_ref).collect::<Vec<_>>().join(", ")
}

/// How long the identity provider's latest word on a person is relied on.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Confirmation {
    /// Their sign-ins work until then.
    pub sign_ins_until: Timestamp,
    /// The keys that they have made for themselves work until then.
    pub keys_until: Timestamp,
}

/// Where a person stands. One row serves all their sign-ins, so all gain and lose a right together.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Standing {
    pub person: PersonId,
    pub rights: Rights,
    pub confirmed: Confirmation,
    pub signed_in_at: Timestamp,
    /// The last of their sign-ins ends then.
    pub signed_in_until: Timestamp,
    /// How often all their sign-ins have been ended at once. Each sign-in names the count that it
    /// began under, and works only while that is the same.
    pub epoch: u32,
    /// Since when they have been in each of their approver groups without a break.
    pub(crate) approver_since: BTreeMap<TenantId, BTreeMap<Group, Timestamp>>,
}

impl Row for Standing {
    const TABLE: u8 = b'S';
}

impl Standing {
    /// The key of a person's row.
    pub fn key(person: PersonId) -> Key<Self> {
        Self::key_of_reviewer(person.credential())
    }

    pub(crate) fn key_of_reviewer(id: CredentialId) -> Key<Self> {
        Key::all().bytes(id)
    }

    /// Whether the person's sign-ins have any right now.
    pub fn is_confirmed(&self, now: Timestamp) -> bool {
        now < self.confirmed.sign_ins_until && !self.rights.is_empty()
    }

    /// Whether they have been in an approver group ever since this moment.
    pub(crate) fn has_approved_since(
        &self,
        tenant: &TenantId,
        group: &Group,
        at: Timestamp,
    ) -> bool {
        let since = self.approver_since.get(tenant).and_then(|groups| groups.get(group));
        since.is_some_and(|since| *since <= at)
    }

    /// Replaces their rights. With none left, their sign-ins end for good.
    pub(super) fn set_rights(&mut self, rights: &Rights, now: Timestamp) {
        let mut before = std::mem::take(&mut self.approver_since);
        for (tenant, groups) in &rights.approves {
            let before = before.remove(tenant).unwrap_or_default();
            let since = |group: &Group| (group.clone(), before.get(group).copied().unwrap_or(now));
            self.approver_since.insert(tenant.clone(), groups.iter().map(since).collect());
        }
        self.rights = rights.clone();
        if rights.is_empty() {
            self.confirmed = Confirmation::default();
            self.signed_in_until = Timestamp::default();
            self.epoch += 1;
        }
    }

    pub(super) fn may_use_own_key(&self, agent: &AgentName, now: Timestamp) -> bool {
        now < self.confirmed.keys_until && self.rights.agents.contains(agent)
    }
}
