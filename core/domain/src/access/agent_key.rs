//! The keys that are issued for an agent, and what a presented key turns out to be.

use serde::{Deserialize, Serialize};

use super::{AccessRefusal, Standing};
use crate::choices::choices;
use crate::encoding::is_default;
use crate::ids::{AgentKeyId, AgentName, Digest, Owner, PersonId};
use crate::policy::Generation;
use crate::state::{Key, Row, Rows};
use crate::time::Timestamp;

/// What the log knows of a key that was issued for an agent.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct AgentKey {
    /// A keyed digest of the key, by which it is recognised when it is presented.
    pub fingerprint: Digest,
    /// The key works only while its agent is in this tenant.
    pub owner: Owner,
    #[serde(default, skip_serializing_if = "is_default")]
    pub holder: Option<PersonId>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub expires_at: Option<Timestamp>,
    /// Its holder made it, so it works only while their groups may use the agent.
    #[serde(default, skip_serializing_if = "is_default")]
    pub self_issued: bool,
    /// The fold sets these two from the times of the events, which leave them out.
    #[serde(default, skip_serializing_if = "is_default")]
    pub issued_at: Timestamp,
    #[serde(default, skip_serializing_if = "is_default")]
    pub revoked_at: Option<Timestamp>,
}

choices! {
    /// Whether an agent's key works, or why it does not.
    KeyStatus {
        #[default]
        Active = "active",
        Expired = "expired",
        Revoked = "revoked",
        /// Its agent has gone from the tenant, or its holder's right to it is not confirmed.
        Suspended = "suspended",
    }
}

/// The key behind a call, an operation or a run.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct UsedKey {
    pub id: AgentKeyId,
    #[serde(default, skip_serializing_if = "is_default")]
    pub holder: Option<PersonId>,
}

/// A key that works, with its agent.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct PresentedKey {
    pub owner: Owner,
    pub key: UsedKey,
}

impl AgentKeyId {
    /// The id of the key with this fingerprint, whether it was issued or is in the vault.
    pub fn of(fingerprint: Digest) -> Self {
        Self(std::array::from_fn(|index| fingerprint.0[index]))
    }
}

impl Row for AgentKey {
    const TABLE: u8 = b'k';
}

/// The agent that an issued key is filed under.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct AgentOfKey(pub(super) AgentName);

impl Row for AgentOfKey {
    const TABLE: u8 = b'j';
}

impl AgentOfKey {
    pub(super) fn key(id: AgentKeyId) -> Key<Self> {
        Key::all().bytes(id)
    }
}

/// A person's keys that are neither revoked nor known to have expired.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct HeldKeys(pub(super) Vec<AgentKeyId>);

impl Row for HeldKeys {
    const TABLE: u8 = b'l';
}

impl HeldKeys {
    pub(super) fn key(holder: PersonId) -> Key<Self> {
        Key::all().bytes(holder)
    }
}

impl AgentKey {
    /// The prefix of the rows of one agent's keys, which stay after a revocation.
    pub fn keys_of(agent: &AgentName) -> Key<Self> {
        Key::all().text(agent)
    }

    /// The key of one key's row.
    pub fn key(agent: &AgentName, id: AgentKeyId) -> Key<Self> {
        Self::keys_of(agent).bytes(id)
    }

    /// The id by which it is listed, revoked and named in evidence.
    pub fn id(&self) -> AgentKeyId {
        AgentKeyId::of(self.fingerprint)
    }

    pub(crate) fn as_used(&self) -> UsedKey {
        UsedKey { id: self.id(), holder: self.holder }
    }

    pub(super) fn find(id: AgentKeyId, state: &mut impl Rows) -> Option<Self> {
        let AgentOfKey(agent) = state.get(&AgentOfKey::key(id))?;
        state.get(&Self::key(&agent, id))
    }

    /// The key that was issued with this fingerprint, whether or not it still works.
    pub(crate) fn with_fingerprint(fingerprint: Digest, state: &mut impl Rows) -> Option<Self> {
        Self::find(AgentKeyId::of(fingerprint), state).filter(|key| key.fingerprint == fingerprint)
    }

    /// A person's keys that are neither revoked nor expired.
    pub fn held_by(holder: PersonId, now: Timestamp, state: &mut impl Rows) -> Vec<Self> {
        let HeldKeys(ids) = state.get(&HeldKeys::key(holder)).unwrap_or_default();
        let keys = ids.into_iter().filter_map(|id| Self::find(id, state));
        keys.filter(|key| !key.has_expired(now)).collect()
    }

    /// Whether its time is over, revoked or not.
    pub fn has_expired(&self, now: Timestamp) -> bool {
        self.expires_at.is_some_and(|at| now >= at)
    }

    /// Whether the key works now, or why it does not.
    pub fn status(
        &self,
        generation: &Generation,
        now: Timestamp,
        state: &mut impl Rows,
    ) -> KeyStatus {
        if self.revoked_at.is_some() {
            return KeyStatus::Revoked;
        }
        if self.has_expired(now) {
            return KeyStatus::Expired;
        }
        if generation.agent_of_owner(&self.owner).is_none() {
            return KeyStatus::Suspended;
        }
        if self.self_issued && !self.holder_may_use_it(now, state) {
            return KeyStatus::Suspended;
        }
        KeyStatus::Active
    }

    pub(super) fn holder_may_use_it(&self, now: Timestamp, state: &mut impl Rows) -> bool {
        let standing = self.holder.and_then(|holder| state.get(&Standing::key(holder)));
        standing.is_some_and(|standing| standing.may_use_own_key(&self.owner.agent, now))
    }
}

impl Generation {
    /// Refuses an issued key that has ended since its request began. A slow body can take that long.
    pub(crate) fn check_key(
        &self,
        key: Option<UsedKey>,
        now: Timestamp,
        state: &mut impl Rows,
    ) -> Result<(), AccessRefusal> {
        match key.and_then(|key| AgentKey::find(key.id, state)) {
            Some(issued) if issued.status(self, now, state) != KeyStatus::Active => {
                Err(AccessRefusal::KeyEnded)
            }
            _ => Ok(()),
        }
    }

    /// The agent whose key has this fingerprint, if that key works now.
    pub fn presented_key(
        &self,
        fingerprint: Digest,
        now: Timestamp,
        state: &mut impl Rows,
    ) -> Option<PresentedKey> {
        if let Some(owner) = self.agent_of_key(fingerprint, state) {
            let key = UsedKey { id: AgentKeyId::of(fingerprint), holder: None };
            return Some(PresentedKey { owner, key });
        }
        let issued = AgentKey::with_fingerprint(fingerprint, state)?;
        let is_active = issued.status(self, now, state) == KeyStatus::Active;
        is_active.then(|| PresentedKey { key: issued.as_used(), owner: issued.owner })
    }
}
