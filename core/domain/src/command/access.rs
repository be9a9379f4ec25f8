//! The decisions on the vault's entries and on people's credentials.

use super::Refusal;
use crate::access::{Credential, Secret};
use crate::event::Event;
use crate::ids::{CredentialId, Digest, SecretName};
use crate::state::{Rows, VaultEntry};

/// Sets a secret, provided that the vault still holds the sealed value `from` under its name.
pub(super) fn reseal_secret(
    from: Digest,
    to: Secret,
    state: &mut impl Rows,
) -> Result<Event, Refusal> {
    match state.get(&VaultEntry::key(&to.name)) {
        Some(entry) if entry.secret.sealed == from => Ok(Event::SecretSet(to)),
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
    state: &mut impl Rows,
) -> Result<Event, Refusal> {
    if credential.is_name_in_use(state) {
        return Err(Refusal::NameInUse(credential.name));
    }
    Ok(Event::CredentialIssued(credential))
}

/// Revokes a credential. One that is revoked already adds no event.
pub(super) fn revoke_credential(
    id: CredentialId,
    state: &mut impl Rows,
) -> Result<Option<Event>, Refusal> {
    let credential = state.get(&Credential::key(id)).ok_or(Refusal::CredentialNotFound)?;
    Ok(credential.is_active().then_some(Event::CredentialRevoked { id, name: credential.name }))
}
