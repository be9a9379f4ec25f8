//! Replaces keys. At every moment, the files on disk open with a key that the operator has.
//!
//! A file of keys is therefore replaced in three steps. It is written under the operator's old and new key, then the
//! operator's key file is replaced, and then it is written under the new key alone.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use secrecy::SecretString;
use serde::{Deserialize, Serialize};
use talon_domain::access::Administrator;
use talon_domain::command::Command;
use talon_domain::event::{KeyKind, Rotation};
use talon_log::{LogError, create_private_dir, write_durably};

use super::service::Audit;
use crate::error::Fault;
use crate::permits::rules::AdminPermit;
use crate::storage::cipher::Cipher;
use crate::storage::data_dir::{SealedKind, time_for_file_name};
use crate::storage::keyring::KEYRING_LABEL;
use crate::storage::keys::{CHAIN_LABEL, OperatorKey, cipher_of, new_credential, write_key_file};
use crate::storage::sealed::SealedStore;
use crate::support::{blocking, locked, now, random, to_the_end};

/// New keys from an operator who keeps them outside the data directory.
#[derive(Default)]
pub struct NewKeys {
    /// It replaces the signing key when the chain's keys are rotated.
    pub signing: Option<SecretString>,
    /// It replaces the secrets key when the vault's keys are rotated.
    pub secrets: Option<SecretString>,
}

#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Rotated {
    #[serde(flatten)]
    pub rotation: Rotation,
    /// `signing`, `secrets` or both: the operator's keys that are new too.
    pub replaced: Vec<String>,
    /// Where the old ones went. Earlier backups need them.
    pub retired: Vec<PathBuf>,
}

impl Audit {
    /// Makes new keys of these kinds, records that, and puts what is sealed under the new ones. Old keys
    /// are kept for verifying. It goes on to its end even if this future is dropped.
    pub async fn rotate_keys(
        self: &Arc<Self>,
        permit: &AdminPermit,
        kinds: BTreeSet<KeyKind>,
        given: NewKeys,
    ) -> Result<Rotated, Fault> {
        self.rotate(permit.administrator(), kinds, given).await
    }

    pub(crate) async fn rotate(
        self: &Arc<Self>,
        by: Administrator,
        kinds: BTreeSet<KeyKind>,
        given: NewKeys,
    ) -> Result<Rotated, Fault> {
        let audit = self.clone();
        to_the_end(async move {
            let _rotating = audit.rotating.lock().await;
            let on_a_thread = audit.clone();
            let rotated = blocking(move || on_a_thread.write_keys(kinds, given)).await?;
            audit.ledger.submit_by(by, Command::RecordRotation(rotated.rotation.clone())).await?;
            if rotated.rotation.rotated.contains(&KeyKind::Vault) {
                audit.reseal_everything().await?;
            }
            Ok(rotated)
        })
        .await
    }

    async fn reseal_everything(&self) -> Result<(), Fault> {
        let settings_held = self.policy.hold().await;
        let secrets_held = self.secrets.hold().await;
        reseal(self.secrets.store().clone()).await?;
        reseal(self.policy.sealed_settings().clone()).await?;
        reseal(SealedStore::new(&self.dir, SealedKind::AdminKey, &self.keyring)).await?;
        drop(secrets_held);
        drop(settings_held);
        let pseudonyms = self.pseudonyms.clone();
        blocking(move || pseudonyms.reseal()).await?;
        reseal(SealedStore::new(&self.dir, SealedKind::People, &self.keyring)).await?;
        reseal(self.contents.whole_store().clone()).await
    }

    fn write_keys(&self, kinds: BTreeSet<KeyKind>, given: NewKeys) -> Result<Rotated, Fault> {
        let NewKeys { signing, secrets } = self.operator_keys_for(&kinds, given);
        // Both are checked before anything is written.
        let as_invalid = |fault: Fault| Fault::invalid_request(fault.to_string());
        let next_signing = match &signing {
            Some(key) => OperatorKey::of(key).map_err(as_invalid)?,
            None => locked(&self.operator_key).clone(),
        };
        let next_secrets = match &secrets {
            Some(key) => cipher_of(key).map_err(as_invalid)?,
            None => self.keyring.secrets_key(),
        };

        let mut retired = Vec::new();
        let for_file = secrets.as_ref().filter(|_| self.key_files.secrets);
        retired.extend(self.rotate_keyring(&kinds, &next_secrets, for_file)?);
        if kinds.contains(&KeyKind::Chain) {
            let for_file = signing.as_ref().filter(|_| self.key_files.signing);
            retired.extend(self.rotate_chain(&next_signing, for_file)?);
        }
        let rotation = self.start_signing(&next_signing, kinds)?;

        let mut replaced = Vec::new();
        if signing.is_some() {
            replaced.push("signing".into());
        }
        if secrets.is_some() {
            replaced.push("secrets".into());
        }
        Ok(Rotated { rotation, replaced, retired })
    }

    /// The operator's keys that change with these kinds: those given, or else new ones for Talon's files.
    fn operator_keys_for(&self, kinds: &BTreeSet<KeyKind>, given: NewKeys) -> NewKeys {
        // The other nodes would not have a key that this one made.
        let is_alone = !self.ledger.peers().may_exist();
        let next = |kind, given: Option<SecretString>, is_in_a_file: bool| {
            if !kinds.contains(&kind) {
                return None;
            }
            given.or_else(|| (is_in_a_file && is_alone).then(|| new_credential("")))
        };
        NewKeys {
            signing: next(KeyKind::Chain, given.signing, self.key_files.signing),
            secrets: next(KeyKind::Vault, given.secrets, self.key_files.secrets),
        }
    }

    /// Gives the place of the retired key file, if `for_file` has replaced one.
    fn rotate_keyring(
        &self,
        kinds: &BTreeSet<KeyKind>,
        next: &Cipher,
        for_file: Option<&SecretString>,
    ) -> Result<Option<PathBuf>, Fault> {
        let path = self.dir.keyring();
        let before = self.keyring.refresh()?;
        let mut versions = self.keyring.versions();
        if kinds.contains(&KeyKind::Checkpoint) {
            versions.checkpoint.push(random());
        }
        if kinds.contains(&KeyKind::Vault) {
            versions.seal.push(random());
        }
        let under_both =
            Cipher::wrap(&[&self.keyring.secrets_key(), next], KEYRING_LABEL, &versions);
        self.swap(&path, before, under_both.clone())?;
        let retired = self.replace_key_file("secrets", for_file)?;
        self.keyring.adopt(versions.clone(), next);
        self.swap(&path, under_both, Cipher::wrap(&[next], KEYRING_LABEL, &versions))?;
        Ok(retired)
    }

    /// Gives the place of the retired key file, if `for_file` has replaced one.
    fn rotate_chain(
        &self,
        next: &OperatorKey,
        for_file: Option<&SecretString>,
    ) -> Result<Option<PathBuf>, Fault> {
        let path = self.dir.chain_keys();
        let current = locked(&self.operator_key).clone();
        let before = self.dir.read_chain_keys()?;
        let mut keys = current.chain_keys(&before)?;
        keys.push(random::<32>().to_vec().into());
        let under_both = Cipher::wrap(&[&current.cipher(), &next.cipher()], CHAIN_LABEL, &keys);
        self.swap(&path, before, under_both.clone())?;
        let retired = self.replace_key_file("signing", for_file)?;
        *locked(&self.operator_key) = next.clone();
        self.swap(&path, under_both, Cipher::wrap(&[&next.cipher()], CHAIN_LABEL, &keys))?;
        Ok(retired)
    }

    /// Hands the writer the keys that are on disk now, and gives the event that says which those are.
    fn start_signing(
        &self,
        operator_key: &OperatorKey,
        rotated: BTreeSet<KeyKind>,
    ) -> Result<Rotation, Fault> {
        let engine = self.ledger.engine();
        let key = operator_key.chain_in(&self.dir)?;
        let signer = self.keyring.signer(engine.durable_head().log());
        let rotation = Rotation {
            rotated,
            chain_key: key.id(),
            verifier_key: signer.verifier_key().to_string(),
        };
        self.dir.keep_spare_keys()?;
        engine.sign_with(key, signer);
        Ok(rotation)
    }

    /// `before` is empty if there was no such file.
    fn swap(&self, path: &Path, before: Vec<u8>, after: Vec<u8>) -> Result<(), Fault> {
        let before = if before.is_empty() { None } else { Some(before) };
        if !self.dir.files().swap(path, before, after)? {
            return Err(Fault::invalid_request("another node is rotating the keys; try again"));
        }
        Ok(())
    }

    fn replace_key_file(
        &self,
        name: &str,
        key: Option<&SecretString>,
    ) -> Result<Option<PathBuf>, LogError> {
        let Some(key) = key else { return Ok(None) };
        let file = self.dir.key_file(name);
        let old_key = std::fs::read(&file).map_err(LogError::io(&file))?;
        let folder = self.dir.keys().join("retired");
        let retired = folder.join(format!("{name}-until-{}.key", time_for_file_name(now())));
        create_private_dir(&folder)?;
        write_durably(&retired, &old_key)?;
        write_key_file(&self.dir, name, key)?;
        Ok(Some(retired))
    }
}

async fn reseal(store: SealedStore) -> Result<(), Fault> {
    blocking(move || store.reseal()).await
}
