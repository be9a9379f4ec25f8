//! The decisions on the vault's entries and on people's credentials.

use super::Refusal;
use crate::access::{AccessRefusal, AgentKey, Credential, KeyStatus, Secret};
use crate::denial::IdentityFailure;
use crate::event::Event;
use crate::ids::{AgentName, CredentialId, Digest, SecretName};
use crate::policy::Generation;
use crate::state::{Rows, SameValue, VaultEntry};
use crate::time::Timestamp;

/// Sets a secret, unless that would give an agent a value that is a key already.
pub(super) fn set_secret(
    secret: Secret,
    generation: Option<&Generation>,
    state: &mut impl Rows,
) -> Result<Event, Refusal> {
    if let Some(generation) = generation
        && generation.key_holder(&secret.name).is_some()
        && let Some(other) = other_agent_with_value(&secret, generation, state)
    {
        return Err(AccessRefusal::KeyOfAnotherAgent(other).into());
    }
    Ok(Event::SecretSet(secret))
}

/// Files may not give an agent a secret whose value is a key already. Keys that were shared before stay
/// so, or an installation that has such keys could change nothing else.
pub(super) fn check_keys(
    next: &Generation,
    current: Option<&Generation>,
    state: &mut impl Rows,
) -> Result<(), Refusal> {
    for (name, agent) in &next.policy().agents {
        let Some(secret_name) = &agent.key else { continue };
        let was_a_key = current.is_some_and(|current| current.key_holder(secret_name).is_some());
        if !was_a_key
            && let Some(entry) = state.get(&VaultEntry::key(secret_name))
            && let Some(other) = other_agent_with_value(&entry.secret, next, state)
        {
            return Err(AccessRefusal::SharedKey(other, name.clone()).into());
        }
    }
    Ok(())
}

/// The agent that has this secret's value as a key under another name, or as an issued key. A revoked key
/// counts too, so that the vault cannot bring one back.
fn other_agent_with_value(
    secret: &Secret,
    generation: &Generation,
    state: &mut impl Rows,
) -> Option<AgentName> {
    let SameValue(names) = state.get(&SameValue::key(secret.fingerprint)).unwrap_or_default();
    let mut others = names.iter().filter(|name| **name != secret.name);
    let in_the_vault = others.find_map(|name| generation.key_holder(name).cloned());
    in_the_vault
        .or_else(|| Some(AgentKey::with_fingerprint(secret.fingerprint, state)?.owner.agent))
}

/// Sets a secret, provided that the vault still holds the sealed value `from` under its name.
pub(super) fn reseal_secret(
    from: Digest,
    to: Secret,
    state: &mut impl Rows,
) -> Result<Event, Refusal> {
    match state.get(&VaultEntry::key(&to.name)) {
        Some(entry) if entry.secret.sealed == from => {
            Ok(Event::SecretSet(Secret { resealed: true, ..to }))
        }
        _ => Err(Refusal::InspectAgain { agent: None }),
    }
}

pub(super) fn delete_secret(name: SecretName, state: &mut impl Rows) -> Result<Event, Refusal> {
    match state.get(&VaultEntry::key(&name)) {
        Some(_) => Ok(Event::SecretDeleted { name }),
        None => Err(Refusal::SecretNotFound(name)),
    }
}

pub(super) fn issue_credential(
    credential: Credential,
    now: Timestamp,
    state: &mut impl Rows,
) -> Result<Event, Refusal> {
    if credential.expires_at.is_some_and(|at| at <= now) {
        return Err(AccessRefusal::ExpiryInThePast.into());
    }
    if credential.is_name_in_use(now, state) {
        return Err(Refusal::NameInUse(credential.name));
    }
    Ok(Event::CredentialIssued(credential))
}

/// Records a refused key. A model call's record also says why an issued key no longer works.
pub(super) fn refuse_key(
    failure: IdentityFailure,
    fingerprint: Digest,
    generation: Option<&Generation>,
    now: Timestamp,
    state: &mut impl Rows,
) -> Event {
    let issued = AgentKey::with_fingerprint(fingerprint, state);
    let status =
        issued.as_ref().zip(generation).map(|(key, generation)| key.status(generation, now, state));
    let failure = match status.filter(|_| failure == IdentityFailure::AgentKey) {
        Some(KeyStatus::Revoked) => IdentityFailure::KeyRevoked,
        Some(KeyStatus::Expired) => IdentityFailure::KeyExpired,
        Some(KeyStatus::Suspended) => IdentityFailure::KeySuspended,
        Some(KeyStatus::Active) | None => failure,
    };
    Event::IdentityRefused { failure, sandbox: None, key: issued.map(|key| key.as_used()) }
}

/// Revokes a credential. One that is revoked already adds no event.
pub(super) fn revoke_credential(
    id: CredentialId,
    state: &mut impl Rows,
) -> Result<Option<Event>, Refusal> {
    let credential = state.get(&Credential::key(id)).ok_or(Refusal::CredentialNotFound)?;
    Ok(credential.is_active().then_some(Event::CredentialRevoked { id, name: credential.name }))
}
