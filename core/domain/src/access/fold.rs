//! Folds the events of keys and sign-ins into the state.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::agent_key::{AgentOfKey, HeldKeys};
use super::{AccessEvent, AgentKey, Confirmation, NewSignIn, Rights, Standing, UsedKey};
use crate::ids::{Digest, OpaqueId, Owner, PersonId};
use crate::state::{Key, Row, Rows};
use crate::time::Timestamp;

/// Marks a cookie or token that has been signed out.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct SignedOut;

impl Row for SignedOut {
    const TABLE: u8 = b'X';
}

impl SignedOut {
    /// The key of the mark of the sign-in with this digest.
    pub fn key(sign_in: Digest) -> Key<Self> {
        Key::all().bytes(sign_in)
    }
}

/// Marks a nonce that has signed someone in.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct UsedNonce;

impl Row for UsedNonce {
    const TABLE: u8 = b'U';
}

impl UsedNonce {
    pub(super) fn key(nonce: Digest) -> Key<Self> {
        Key::all().bytes(nonce)
    }
}

/// Marks an id whose name has been erased.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ErasedName;

impl Row for ErasedName {
    const TABLE: u8 = b'Z';
}

impl ErasedName {
    /// The key of an id's mark.
    pub fn key(id: OpaqueId) -> Key<Self> {
        Key::all().text(id.to_string())
    }
}

pub(crate) fn apply_access(state: &mut impl Rows, event: &AccessEvent, time: Timestamp) {
    match event {
        AccessEvent::KeyIssued(key) => remember_key(state, key, time),
        AccessEvent::KeyRevoked { owner, key } => revoke_key(state, owner, *key, time),
        AccessEvent::SignedIn(sign_in) => remember_sign_in(state, sign_in, time),
        AccessEvent::SignedOut { sign_in, .. } => state.put(SignedOut::key(*sign_in), SignedOut),
        AccessEvent::RightsChanged { person, rights } => {
            change_standing(state, *person, |standing| standing.set_rights(rights, time));
        }
        AccessEvent::RightsConfirmed { people, confirmed } => {
            for person in people {
                change_standing(state, *person, |standing| standing.confirmed = *confirmed);
            }
        }
        AccessEvent::RightsLapsed { person } | AccessEvent::Offboarded { person } => {
            change_standing(state, *person, |standing| {
                standing.set_rights(&Rights::default(), time)
            });
        }
        AccessEvent::NameErased { id } => state.put(ErasedName::key(*id), ErasedName),
    }
}

fn remember_key(state: &mut impl Rows, key: &AgentKey, time: Timestamp) {
    let id = key.id();
    if let Some(holder) = key.holder {
        // Leaving the expired ones out keeps this row small, however many keys a person goes through.
        let mut held: Vec<_> =
            AgentKey::held_by(holder, time, state).iter().map(AgentKey::id).collect();
        held.push(id);
        state.put(HeldKeys::key(holder), HeldKeys(held));
    }
    state.put(AgentOfKey::key(id), AgentOfKey(key.owner.agent.clone()));
    state.put(AgentKey::key(&key.owner.agent, id), AgentKey { issued_at: time, ..key.clone() });
}

fn revoke_key(state: &mut impl Rows, owner: &Owner, revoked: UsedKey, time: Timestamp) {
    let row = AgentKey::key(&owner.agent, revoked.id);
    if let Some(key) = state.get(&row) {
        state.put(row, AgentKey { revoked_at: Some(time), ..key });
    }
    if let Some(holder) = revoked.holder {
        state.upsert(HeldKeys::key(holder), HeldKeys::default, |HeldKeys(held)| {
            held.retain(|id| *id != revoked.id);
        });
    }
}

fn remember_sign_in(state: &mut impl Rows, sign_in: &NewSignIn, time: Timestamp) {
    state.put(UsedNonce::key(sign_in.nonce), UsedNonce);
    let first = || Standing {
        person: sign_in.person,
        rights: Rights::default(),
        confirmed: Confirmation::default(),
        signed_in_at: time,
        signed_in_until: time,
        epoch: 0,
        approver_since: BTreeMap::new(),
    };
    state.upsert(Standing::key(sign_in.person), first, |standing| {
        standing.set_rights(&sign_in.rights, time);
        standing.confirmed = sign_in.confirmed;
        standing.signed_in_at = time;
        standing.signed_in_until = standing.signed_in_until.max(sign_in.expires_at);
    });
}

fn change_standing(state: &mut impl Rows, person: PersonId, change: impl FnOnce(&mut Standing)) {
    if let Some(mut standing) = state.get(&Standing::key(person)) {
        change(&mut standing);
        state.put(Standing::key(person), standing);
    }
}
