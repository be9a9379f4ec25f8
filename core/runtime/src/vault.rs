//! The vault: sealed values, with their names and limits in the log.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use secrecy::{ExposeSecret, SecretString};
use talon_domain::{
    AgentName, Command, Digest, Key, Owner, Refusal, Rows, Secret, SecretName, TenantId, VaultEntry,
};
use talon_engine::{State, SubmitError};

use crate::keyring::Purpose;
use crate::sealed::Shelf;
use crate::{Fault, Talon, blocking, joined, random};

pub const SECRET_BYTES_MAX: usize = 64 * 1024;

enum Change {
    Set { value: SecretString, tenants: Vec<TenantId>, agents: Vec<AgentName> },
    Reseal,
    Delete,
}

impl Talon {
    pub async fn set_secret(
        self: &Arc<Self>,
        name: SecretName,
        value: SecretString,
        (tenants, agents): (Vec<TenantId>, Vec<AgentName>),
    ) -> Result<(), Fault> {
        self.change_vault(name, Change::Set { value, tenants, agents }).await
    }

    /// Encrypts the same value again, and erases the old copy.
    pub async fn reseal_secret(self: &Arc<Self>, name: SecretName) -> Result<(), Fault> {
        self.change_vault(name, Change::Reseal).await
    }

    pub async fn delete_secret(self: &Arc<Self>, name: SecretName) -> Result<(), Fault> {
        self.change_vault(name, Change::Delete).await
    }

    /// A secret's value, for an agent that it permits or for Talon's own use.
    pub(crate) async fn secret(
        &self,
        name: &SecretName,
        user: Option<&Owner>,
    ) -> Result<SecretString, Fault> {
        let shelf = self.vault.lock().await;
        let key = VaultEntry::key(name);
        let entry = self.engine.peek(move |state| state.get(&key)).await?;
        let entry = entry.filter(|it| user.is_none_or(|user| it.secret.permits(user)));
        let sealed = entry.ok_or_else(|| Fault::SecretUnavailable(name.clone()))?.secret.sealed;
        let from = shelf.clone();
        Ok(String::from_utf8_lossy(&blocking(move || from.get(sealed)).await?).into_owned().into())
    }

    /// The agents' and providers' keys that the policy names and the vault lacks.
    pub async fn missing_secrets(&self) -> Result<Vec<SecretName>, Fault> {
        let (active, reader) = (self.active()?, self.engine.read().await?);
        let mut missing = Vec::new();
        let policy = active.generation.policy();
        let of_providers = policy.providers.values().filter_map(|it| it.secret.as_ref());
        for name in policy.agents.values().filter_map(|it| it.key.as_ref()).chain(of_providers) {
            if reader.fold::<State>().get(&VaultEntry::key(name))?.is_none() {
                missing.push(name.clone());
            }
        }
        Ok(missing)
    }

    /// Those that the log names, and whose sealed values are gone.
    pub async fn lost_secrets(&self) -> Result<Vec<SecretName>, Fault> {
        let vault = self.vault.lock().await;
        let (shelf, reader) = (vault.clone(), self.engine.read().await?);
        blocking(move || {
            let present =
                shelf.files().map(|it| it.map(|it| it.1)).collect::<Result<BTreeSet<_>, _>>()?;
            let entries = reader
                .fold::<State>()
                .under(Key::<VaultEntry>::all())
                .collect::<Result<Vec<_>, _>>()?;
            Ok(entries
                .into_iter()
                .filter(|it| !present.contains(&it.secret.sealed))
                .map(|it| it.secret.name)
                .collect())
        })
        .await
    }

    async fn change_vault(self: &Arc<Self>, name: SecretName, change: Change) -> Result<(), Fault> {
        let talon = self.clone();
        joined(tokio::spawn(async move {
            let held = talon.vault.lock().await;
            let key = VaultEntry::key(&name);
            let replaced = talon.engine.peek(move |state| state.get(&key)).await?;
            talon.engine.submit(talon.seal(&held, name, change).await?).await?;
            talon.calls.provider_keys.clear();
            talon.erase_secrets(held.clone(), replaced.map(|it| it.secret.sealed)).await
        }))
        .await
    }

    /// Those that the log does not name.
    pub(crate) async fn erase_secrets(
        &self,
        shelf: Shelf,
        replaced: Option<Digest>,
    ) -> Result<(), Fault> {
        let reader = self.engine.read().await?;
        blocking(move || {
            replaced
                .into_iter()
                .try_for_each(|id| shelf.home.remove(&shelf.path(id), Duration::ZERO))?;
            let entries = reader.fold::<State>().under(Key::<VaultEntry>::all());
            let live = entries.map(|entry| entry.map(|entry| entry.secret.sealed));
            let live = live.collect::<Result<BTreeSet<_>, _>>()?;
            Ok(shelf.keep_only(|id| live.contains(&id))?)
        })
        .await
    }

    async fn seal(
        &self,
        shelf: &Shelf,
        name: SecretName,
        change: Change,
    ) -> Result<Command, Fault> {
        let mut from = None;
        let (value, tenants, agents) = match change {
            Change::Delete => return Ok(Command::DeleteSecret(name)),
            Change::Set { value, tenants, agents } => {
                (value.expose_secret().into(), tenants, agents)
            }
            Change::Reseal => {
                let entry =
                    self.engine.read().await?.fold::<State>().get(&VaultEntry::key(&name))?;
                let absent = || SubmitError::from(Refusal::SecretNotFound(name.clone()));
                let Secret { sealed, tenants, agents, .. } = entry.ok_or_else(absent)?.secret;
                from = Some(sealed);
                (shelf.get(sealed)?, tenants, agents)
            }
        };
        let (sealed, fingerprint) =
            (Digest(random()), self.keyring.digest(Purpose::Secret, &value));
        let shelf = shelf.clone();
        blocking(move || shelf.put(sealed, &value)).await?;
        let to = Secret { name, sealed, fingerprint, tenants, agents };
        Ok(match from {
            Some(from) => Command::ResealSecret { from, to },
            None => Command::SetSecret(to),
        })
    }
}
