//! The keys that an operator holds. They come from the environment, or from files made on first
//! start, and are never made anew for an existing log.

use secrecy::{ExposeSecret, SecretString};
use serde_bytes::ByteBuf;
use talon_config::Installation;
use talon_log::{DamageKind, LogError, SigningKey, create_private_dir, write_durably};

use super::cipher::Cipher;
use super::data_dir::DataDir;
use super::files::directory::read_if_present;
use crate::error::Fault;
use crate::support::random;

const KEY_BYTES: usize = 32;
pub(crate) const CHAIN_LABEL: &[u8] = b"chain";

/// Makes a secret of 256 random bits, in hex after `prefix`.
pub fn new_credential(prefix: &str) -> SecretString {
    format!("{prefix}{}", hex::encode(random::<KEY_BYTES>())).into()
}

/// What to do about a key that is given nowhere.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum IfAbsent {
    Fail,
    /// Make one, and keep it in a file.
    Create,
    /// Make one for this process alone.
    Invent,
}

/// Finds a key by its name. `given` is the environment's, which wins over the file's.
pub(super) fn find_key(
    name: &str,
    given: Option<&SecretString>,
    installation: &Installation,
    if_absent: IfAbsent,
) -> Result<SecretString, Fault> {
    if let Some(key) = given {
        return Ok(key.clone());
    }
    let dir = DataDir::new(&installation.data_dir);
    let path = dir.key_file(name);
    if let Some(bytes) = read_if_present(&path)? {
        return Ok(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').trim().into());
    }
    let key = new_credential("");
    match if_absent {
        IfAbsent::Invent => {}
        IfAbsent::Create => write_key_file(&dir, name, &key)?,
        IfAbsent::Fail => {
            let variable = name.to_uppercase();
            let fix = format!("set TALON_{variable}_KEY, or put back {}", path.display());
            return Err(Fault::Key(format!("the {name} key is missing; {fix}")));
        }
    }
    Ok(key)
}

pub(crate) fn write_key_file(
    dir: &DataDir,
    name: &str,
    key: &SecretString,
) -> Result<(), LogError> {
    create_private_dir(&dir.keys())?;
    write_durably(&dir.key_file(name), format!("{}\n", key.expose_secret()).as_bytes())
}

/// A key of 64 or more hex digits is decoded, and any other is taken as it stands.
fn bytes_of(key: &SecretString) -> Vec<u8> {
    let key = key.expose_secret();
    match hex::decode(key) {
        Ok(bytes) if bytes.len() >= KEY_BYTES => bytes,
        _ => key.into(),
    }
}

/// The operator's signing key. It signs the chain until the first rotation, and from then on wraps
/// the file that holds the chain's keys.
#[derive(Clone)]
pub(crate) struct OperatorKey(Vec<u8>);

impl OperatorKey {
    pub(crate) fn find(installation: &Installation, if_absent: IfAbsent) -> Result<Self, Fault> {
        let given = installation.signing_key.as_ref();
        Self::of(&find_key("signing", given, installation, if_absent)?)
    }

    pub(crate) fn of(key: &SecretString) -> Result<Self, Fault> {
        let bytes = bytes_of(key);
        if bytes.len() < KEY_BYTES {
            let message = "the signing key needs 32 bytes or more, or 64 hex digits";
            return Err(Fault::Key(message.into()));
        }
        Ok(Self(bytes))
    }

    /// The cipher that wraps the chain's keys.
    pub(crate) fn cipher(&self) -> Cipher {
        Cipher::new(&blake3::derive_key("talon chain keys", &self.0))
    }

    /// The chain's keys, the oldest first. `wrapped` is their file, and empty if they were never rotated.
    pub(crate) fn chain_keys(&self, wrapped: &[u8]) -> Result<Vec<ByteBuf>, Fault> {
        if wrapped.is_empty() {
            return Ok(vec![ByteBuf::from(&self.0[..])]);
        }
        match self.cipher().unwrap::<Vec<ByteBuf>>(CHAIN_LABEL, wrapped) {
            Some(keys) if !keys.is_empty() => Ok(keys),
            _ => {
                let message = "the signing key does not open the chain's rotated keys";
                Err(DamageKind::WrongKey.at(1, message).into())
            }
        }
    }

    /// The same keys, ready to verify any record and to sign the next.
    pub(crate) fn chain(&self, wrapped: &[u8]) -> Result<SigningKey, Fault> {
        let keys = self.chain_keys(wrapped)?;
        let mut chain = SigningKey::new(&keys[0]);
        for later in &keys[1..] {
            chain = chain.followed_by(later);
        }
        Ok(chain)
    }

    pub(crate) fn chain_in(&self, dir: &DataDir) -> Result<SigningKey, Fault> {
        self.chain(&dir.read_chain_keys()?)
    }
}

/// Finds the operator's secrets key, which wraps the keyring.
pub(crate) fn secrets_key(
    installation: &Installation,
    if_absent: IfAbsent,
) -> Result<Cipher, Fault> {
    let given = installation.secrets_key.as_ref();
    cipher_of(&find_key("secrets", given, installation, if_absent)?)
}

pub(crate) fn cipher_of(secrets_key: &SecretString) -> Result<Cipher, Fault> {
    match bytes_of(secrets_key).try_into() {
        Ok(key) => Ok(Cipher::new(&key)),
        Err(_) => Err(Fault::Key("the secrets key is exactly 32 bytes, or 64 hex digits".into())),
    }
}
