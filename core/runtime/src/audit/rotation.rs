//! Replaces keys. At every moment, the files on disk open with a key that the operator has.

use std::collections::BTreeSet;
use std::path::Path;
use std::path::PathBuf;
use std::sync::Arc;

use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};
use talon_config::Installation;
use talon_domain::{Command, KeyKind, Rotation};
use talon_log::{LogError, create_private_dir, write_durably};

use crate::keys::{CHAIN_LABEL, OperatorKey, cipher_of};
use crate::sealed::Cipher;
use crate::{Fault, Talon, blocking, joined, keyring, locked, new_credential, now, random};

/// The operator's two keys, each with whether Talon keeps it in a file.
#[derive(Clone)]
pub(crate) struct HeldKeys {
    signing: (OperatorKey, bool),
    secrets: (Cipher, bool),
}

impl HeldKeys {
    pub(crate) fn new(installation: &Installation, signing: OperatorKey, secrets: Cipher) -> Self {
        Self {
            signing: (signing, installation.signing_key.is_none()),
            secrets: (secrets, installation.secrets_key.is_none()),
        }
    }
}

/// For an operator who keeps the two keys outside the data directory.
#[derive(Default)]
pub struct NewKeys {
    pub signing: Option<SecretString>,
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

impl Talon {
    pub async fn rotate_keys(
        self: &Arc<Self>,
        kinds: BTreeSet<KeyKind>,
        new: NewKeys,
    ) -> Result<Rotated, Fault> {
        let talon = self.clone();
        joined(tokio::spawn(async move {
            let mut held = talon.held_keys.lock().await;
            let (own, mut keys) = (talon.clone(), held.clone());
            let (keys, rotated) = blocking(move || {
                let rotated = own.write_keys(&mut keys, kinds, new);
                (keys, rotated)
            })
            .await;
            *held = keys;
            let rotated = rotated?;
            talon.engine.submit(Command::RecordRotation(rotated.rotation.clone())).await?;
            if rotated.rotation.rotated.contains(&KeyKind::Vault) {
                let (files, vault) = (talon.files.lock().await, talon.vault.lock().await);
                let shelves = [
                    vault.clone(),
                    talon.sealed_settings.clone(),
                    talon.keyring.shelf(&talon.dir, "admin"),
                ];
                blocking(move || shelves.iter().try_for_each(|it| it.reseal())).await?;
                drop((files, vault));
                let operations = talon.contents.shelf.clone();
                blocking(move || operations.reseal()).await?;
            }
            Ok(rotated)
        }))
        .await
    }

    fn write_keys(
        &self,
        held: &mut HeldKeys,
        kinds: BTreeSet<KeyKind>,
        new: NewKeys,
    ) -> Result<Rotated, Fault> {
        let or_made = |given: Option<SecretString>, is_in_file: bool, kind| {
            given
                // The other nodes would not have a key that this one made.
                .or_else(|| (is_in_file && !self.is_shared()).then(|| new_credential("")))
                .filter(|_| kinds.contains(&kind))
        };
        let (signing, secrets) = (
            or_made(new.signing, held.signing.1, KeyKind::Chain),
            or_made(new.secrets, held.secrets.1, KeyKind::Vault),
        );
        let refused = |fault: Fault| Fault::refused(fault.to_string());
        let next_signing = signing
            .as_ref()
            .map_or(Ok(held.signing.0.clone()), OperatorKey::of)
            .map_err(refused)?;
        let next_secrets =
            secrets.as_ref().map_or(Ok(held.secrets.0.clone()), cipher_of).map_err(refused)?;
        let mut retired = Vec::new();

        let swap = |path: &Path, old: &mut Vec<u8>, new: Vec<u8>| {
            let swapped = self.dir.swap(
                path,
                Some(std::mem::replace(old, new.clone())).filter(|it| !it.is_empty()),
                new,
            )?;
            swapped
                .then_some(())
                .ok_or_else(|| Fault::refused("another node is rotating the keys; try again"))
        };
        let (mut wrapped, mut stored) = (self.keyring.refresh()?, self.keyring.stored());
        stored.checkpoint.extend(kinds.contains(&KeyKind::Checkpoint).then(random));
        stored.seal.extend(kinds.contains(&KeyKind::Vault).then(random));
        let mut write = |under: &[&Cipher]| {
            swap(&self.dir.keyring(), &mut wrapped, Cipher::wrap(under, keyring::LABEL, &stored))
        };
        write(&[&held.secrets.0, &next_secrets])?;
        retired
            .extend(self.replace_key_file("secrets", secrets.as_ref().filter(|_| held.secrets.1))?);
        held.secrets.0 = next_secrets;
        self.keyring.adopt(stored.clone(), &held.secrets.0);
        write(&[&held.secrets.0])?;

        if kinds.contains(&KeyKind::Chain) {
            let mut wrapped = self.dir.read_chain_keys()?;
            let mut keys = held.signing.0.chain_keys(&wrapped)?;
            keys.push(random::<32>().to_vec().into());
            let mut write = |under: &[&Cipher]| {
                swap(&self.dir.chain_keys(), &mut wrapped, Cipher::wrap(under, CHAIN_LABEL, &keys))
            };
            write(&[&held.signing.0.cipher(), &next_signing.cipher()])?;
            retired.extend(
                self.replace_key_file("signing", signing.as_ref().filter(|_| held.signing.1))?,
            );
            (*locked(&self.operator_key), held.signing.0) = (next_signing.clone(), next_signing);
            write(&[&held.signing.0.cipher()])?;
        }
        let (key, signer) = (
            held.signing.0.chain_in(&self.dir)?,
            self.keyring.signer(self.engine.durable_head().log()),
        );
        let rotation = Rotation {
            rotated: kinds,
            chain_key: key.id(),
            verifier_key: signer.verifier_key().to_string(),
        };

        if self.is_shared() {
            self.dir.copy_keys_to(&self.dir.spare_keys())?;
        }
        self.engine.sign_with(key, signer);
        let replaced = [signing.map(|_| "signing".into()), secrets.map(|_| "secrets".into())];
        Ok(Rotated { rotation, replaced: replaced.into_iter().flatten().collect(), retired })
    }

    fn replace_key_file(
        &self,
        name: &str,
        key: Option<&SecretString>,
    ) -> Result<Option<PathBuf>, LogError> {
        let Some(key) = key else { return Ok(None) };
        let (file, folder) = (self.dir.key_file(name), self.dir.keys().join("retired"));
        let retired = folder.join(format!("{name}-until-{}.key", super::successor::stamp(now())));
        create_private_dir(&folder)?;
        write_durably(&retired, &std::fs::read(&file).map_err(LogError::io(&file))?)?;
        write_durably(&file, format!("{}\n", key.expose_secret()).as_bytes())?;
        Ok(Some(retired))
    }
}
