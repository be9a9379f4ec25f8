//! The vault: sealed values, with their names and limits in the log. No adapter can get a value out.

use std::collections::BTreeSet;
use std::sync::Arc;

use quick_cache::sync::Cache;
use secrecy::{ExposeSecret, SecretString};
use talon_domain::access::{Administrator, Secret};
use talon_domain::command::{Command, Refusal};
use talon_domain::event::Event;
use talon_domain::ids::{AgentName, Digest, Owner, SecretName, TenantId};
use talon_domain::policy::Policy;
use talon_domain::state::{Key, VaultEntry};
use talon_engine::{EngineError, FoldView, SubmitError};

use crate::error::Fault;
use crate::ledger::service::Ledger;
use crate::permits::rules::AdminPermit;
use crate::storage::data_dir::{DataDir, SealedKind};
use crate::storage::keyring::{DigestOf, Keyring};
use crate::storage::sealed::SealedStore;
use crate::support::{blocking, random, to_the_end};

/// The longest value that the vault takes.
pub const SECRET_BYTES_MAX: usize = 64 * 1024;
/// An agent's key with fewer characters, or fewer different ones, is taken for guessable.
const KEY_CHARACTERS_MIN: usize = 20;
const KEY_DISTINCT_CHARACTERS_MIN: usize = 8;
const REMEMBERED_VALUES_MAX: usize = 4096;

/// A value for the vault, and who may use it.
pub struct SecretToStore {
    pub value: SecretString,
    /// Only the agents of these tenants may use it. An empty list sets no limit.
    pub tenants: Vec<TenantId>,
    /// Only these agents may use it. An empty list sets no limit.
    pub agents: Vec<AgentName>,
}

pub(crate) enum VaultChange {
    Set(SecretToStore),
    Reseal,
    Delete,
}

/// The service for the vault.
pub struct Secrets {
    ledger: Arc<Ledger>,
    keyring: Arc<Keyring>,
    store: SealedStore,
    /// The lock is held from sealing a value until the one that it replaces is erased.
    changing: tokio::sync::Mutex<()>,
    /// These are the providers' keys, by the id of their sealed value, which never changes.
    provider_keys: Cache<Digest, SecretString>,
}

impl Secrets {
    pub(crate) fn new(ledger: Arc<Ledger>, dir: &DataDir, keyring: Arc<Keyring>) -> Self {
        Self {
            ledger,
            store: SealedStore::new(dir, SealedKind::Secrets, &keyring),
            keyring,
            changing: Default::default(),
            provider_keys: Cache::new(REMEMBERED_VALUES_MAX),
        }
    }

    /// Every secret's name and limits, in the order of the names.
    pub async fn list(&self, _: &AdminPermit) -> Result<Vec<VaultEntry>, Fault> {
        self.ledger.query(|state| Ok(entries_in(state)?)).await
    }

    /// Stores a value. One that had the name before is erased by the time this returns.
    pub async fn set(
        self: &Arc<Self>,
        permit: &AdminPermit,
        name: SecretName,
        secret: SecretToStore,
    ) -> Result<(), Fault> {
        self.change(permit.administrator(), name, VaultChange::Set(secret)).await
    }

    /// Encrypts the same value again, and erases the old copy.
    pub async fn reseal(
        self: &Arc<Self>,
        permit: &AdminPermit,
        name: SecretName,
    ) -> Result<(), Fault> {
        self.change(permit.administrator(), name, VaultChange::Reseal).await
    }

    /// Erases a value for good. Its name stays in the log.
    pub async fn delete(
        self: &Arc<Self>,
        permit: &AdminPermit,
        name: SecretName,
    ) -> Result<(), Fault> {
        self.change(permit.administrator(), name, VaultChange::Delete).await
    }

    /// The agents' and providers' keys that a policy names and the vault lacks.
    pub(crate) async fn missing(&self, policy: &Policy) -> Result<Vec<SecretName>, Fault> {
        let of_agents = policy.agents.values().filter_map(|agent| agent.key.clone());
        let of_providers = policy.providers.values().filter_map(|provider| provider.secret.clone());
        let needed: Vec<SecretName> = of_agents.chain(of_providers).collect();
        let missing = self.ledger.query(move |state| {
            let mut missing = Vec::new();
            for name in needed {
                if state.get(&VaultEntry::key(&name))?.is_none() {
                    missing.push(name);
                }
            }
            Ok(missing)
        });
        missing.await
    }

    /// The agents' keys in the vault that are short or repetitive enough to be guessed.
    pub(crate) async fn guessable_keys(&self, policy: &Policy) -> Vec<SecretName> {
        let mut guessable = Vec::new();
        for name in policy.agents.values().filter_map(|agent| agent.key.as_ref()) {
            // A key that is missing or lost has a warning of its own.
            if let Ok(key) = self.value_for(name, None).await
                && is_guessable(key.expose_secret())
            {
                guessable.push(name.clone());
            }
        }
        guessable
    }

    /// The secrets that the log names, and whose sealed values are gone.
    pub(crate) async fn lost(&self) -> Result<Vec<SecretName>, Fault> {
        let _changing = self.changing.lock().await;
        let store = self.store.clone();
        let lost = self.ledger.query(move |state| {
            let mut present = BTreeSet::new();
            for file in store.files() {
                present.insert(file?.id);
            }
            let secrets = entries_in(state)?.into_iter().map(|entry| entry.secret);
            let lost = secrets.filter(|secret| !present.contains(&secret.sealed));
            Ok(lost.map(|secret| secret.name).collect())
        });
        lost.await
    }

    /// Gives a secret's value, for an agent that it permits or, with no `user`, for Talon's own use.
    pub(crate) async fn value_for(
        &self,
        name: &SecretName,
        user: Option<&Owner>,
    ) -> Result<SecretString, Fault> {
        let _changing = self.changing.lock().await;
        match self.ledger.row(VaultEntry::key(name)).await? {
            Some(entry) if user.is_none_or(|user| entry.secret.permits(user)) => {
                self.unseal(entry.secret.sealed).await
            }
            _ => Err(Fault::SecretUnavailable(name.clone())),
        }
    }

    /// Gives the provider's key that the writer has chosen for a call, by the id of its sealed value.
    pub(crate) async fn provider_key(&self, sealed: Digest) -> Result<SecretString, Fault> {
        if let Some(key) = self.provider_keys.get(&sealed) {
            return Ok(key);
        }
        let _changing = self.changing.lock().await;
        let key = self.unseal(sealed).await?;
        self.provider_keys.insert(sealed, key.clone());
        Ok(key)
    }

    async fn unseal(&self, sealed: Digest) -> Result<SecretString, Fault> {
        let store = self.store.clone();
        let bytes = blocking(move || store.get(sealed)).await?;
        Ok(String::from_utf8_lossy(&bytes).into_owned().into())
    }

    /// The change goes on even if its caller leaves, so that no replaced value stays behind.
    pub(crate) async fn change(
        self: &Arc<Self>,
        by: Administrator,
        name: SecretName,
        change: VaultChange,
    ) -> Result<(), Fault> {
        let secrets = self.clone();
        to_the_end(async move {
            let _changing = secrets.changing.lock().await;
            let entry = secrets.ledger.row(VaultEntry::key(&name)).await?;
            let current = entry.map(|entry| entry.secret);
            let replaced = current.as_ref().map(|secret| secret.sealed);
            let command = secrets.command_for(name, change, current).await?;
            let submitted = secrets.ledger.submit_by(by, command).await;
            if matches!(submitted, Err(SubmitError::Refused(_))) {
                // The value was sealed before the writer had its say.
                secrets.erase_unnamed().await?;
            }
            submitted?;
            secrets.provider_keys.clear();
            if let Some(replaced) = replaced {
                let store = secrets.store.clone();
                blocking(move || store.erase(replaced)).await?;
            }
            secrets.erase_unnamed().await
        })
        .await
    }

    /// Seals the new value, if there is one, and gives the command that names it.
    async fn command_for(
        &self,
        name: SecretName,
        change: VaultChange,
        current: Option<Secret>,
    ) -> Result<Command, Fault> {
        match change {
            VaultChange::Delete => Ok(Command::DeleteSecret(name)),
            VaultChange::Set(new) => Ok(Command::SetSecret(self.seal(name, new).await?)),
            VaultChange::Reseal => {
                let Some(Secret { sealed, tenants, agents, .. }) = current else {
                    return Err(Refusal::SecretNotFound(name).into());
                };
                let same = SecretToStore { value: self.unseal(sealed).await?, tenants, agents };
                // The writer refuses this if another node has set a new value meanwhile.
                Ok(Command::ResealSecret { from: sealed, to: self.seal(name, same).await? })
            }
        }
    }

    async fn seal(&self, name: SecretName, new: SecretToStore) -> Result<Secret, Fault> {
        let SecretToStore { value, tenants, agents } = new;
        let sealed = Digest(random());
        let fingerprint = self.keyring.digest(DigestOf::Secret, value.expose_secret().as_bytes());
        let store = self.store.clone();
        blocking(move || store.put(sealed, value.expose_secret().as_bytes())).await?;
        Ok(Secret { name, sealed, fingerprint, tenants, agents, resealed: false })
    }

    /// Erases the values that the log does not name. The caller holds the lock.
    async fn erase_unnamed(&self) -> Result<(), Fault> {
        let store = self.store.clone();
        let erased = self.ledger.query(move |state| {
            let named = sealed_ids_in(state)?;
            Ok(store.keep_only(|id| named.contains(&id))?)
        });
        erased.await
    }

    /// Erases the values that were too new to be erased when they were replaced.
    pub(crate) async fn erase_replaced(&self) -> Result<(), Fault> {
        let _changing = self.changing.lock().await;
        self.erase_unnamed().await
    }

    /// Keeps this process from replacing any value for as long as the result lives.
    pub(crate) async fn hold(&self) -> impl Send + '_ {
        self.changing.lock().await
    }

    pub(crate) fn store(&self) -> &SealedStore {
        &self.store
    }

    /// Makes a key that another node has erased leave this one's memory too. It never ends.
    pub(crate) async fn keep_forgetting_replaced(&self) {
        let mut changes = self.ledger.changes();
        loop {
            let may_be_replaced = match changes.recv().await {
                Ok(entry) => {
                    matches!(entry.event, Event::SecretSet(_) | Event::SecretDeleted { .. })
                }
                // Some changes were missed.
                Err(_) => true,
            };
            if may_be_replaced {
                self.provider_keys.clear();
            }
        }
    }
}

fn is_guessable(key: &str) -> bool {
    let distinct: BTreeSet<char> = key.chars().collect();
    key.chars().count() < KEY_CHARACTERS_MIN || distinct.len() < KEY_DISTINCT_CHARACTERS_MIN
}

fn entries_in(state: FoldView<'_>) -> Result<Vec<VaultEntry>, EngineError> {
    state.under(Key::<VaultEntry>::all()).collect()
}

/// The ids of the sealed values that the log names.
pub(crate) fn sealed_ids_in(state: FoldView<'_>) -> Result<BTreeSet<Digest>, EngineError> {
    Ok(entries_in(state)?.iter().map(|entry| entry.secret.sealed).collect())
}
