//! The keys that an operator holds. They come from the environment, or from files made on first
//! start, and are never made anew for an existing log.

use secrecy::{ExposeSecret, SecretString};
use serde_bytes::ByteBuf;
use talon_config::Installation;
use talon_log::{DamageKind, SigningKey, create_private_dir, write_durably};

use crate::data_dir::read_if_present;
use crate::sealed::Cipher;
use crate::sealed::Shelf;
use crate::{DataDir, Fault, random};

const KEY_BYTES: usize = 32;

/// 256 random bits, in hex after `prefix`.
pub fn new_credential(prefix: &str) -> SecretString {
    format!("{prefix}{}", hex::encode(random::<KEY_BYTES>())).into()
}

/// What to do about a key that is given nowhere.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum IfAbsent {
    Fail,
    Create,
    /// Make one for this process alone.
    Invent,
}

fn find(
    name: &str,
    given: Option<&SecretString>,
    dir: &DataDir,
    if_absent: IfAbsent,
) -> Result<SecretString, Fault> {
    let path = dir.key_file(name);
    if let Some(key) = given {
        return Ok(key.clone());
    }
    if let Some(bytes) = read_if_present(&path)? {
        return Ok(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').trim().into());
    }
    let key = new_credential("");
    match if_absent {
        IfAbsent::Invent => {}
        IfAbsent::Create => {
            create_private_dir(&dir.keys())?;
            write_durably(&path, format!("{}\n", key.expose_secret()).as_bytes())?;
        }
        IfAbsent::Fail => {
            let (variable, path) = (name.to_uppercase(), path.display());
            let fix = format!("set TALON_{variable}_KEY, or put back {path}");
            return Err(Fault::Key(format!("the {name} key is missing; {fix}")));
        }
    }
    Ok(key)
}

/// 64 or more hex digits are decoded, and anything else is taken as it stands.
fn bytes_of(key: &SecretString) -> Vec<u8> {
    let key = key.expose_secret();
    hex::decode(key).ok().filter(|bytes| bytes.len() >= KEY_BYTES).unwrap_or_else(|| key.into())
}

/// The operator's signing key. It signs the chain until the first rotation, and from then on wraps
/// the file that holds the chain's keys.
#[derive(Clone)]
pub(crate) struct OperatorKey(Vec<u8>);

pub(crate) const CHAIN_LABEL: &[u8] = b"chain";

impl OperatorKey {
    pub(crate) fn find(installation: &Installation, if_absent: IfAbsent) -> Result<Self, Fault> {
        let dir = DataDir::new(&installation.data_dir);
        Self::of(&find("signing", installation.signing_key.as_ref(), &dir, if_absent)?)
    }

    pub(crate) fn of(key: &SecretString) -> Result<Self, Fault> {
        let key = Some(bytes_of(key)).filter(|it| it.len() >= KEY_BYTES);
        key.map(Self).ok_or_else(|| {
            Fault::Key("the signing key needs 32 bytes or more, or 64 hex digits".into())
        })
    }

    pub(crate) fn cipher(&self) -> Cipher {
        Cipher::new(&blake3::derive_key("talon chain keys", &self.0))
    }

    /// The oldest first. `wrapped` is empty if they were never rotated.
    pub(crate) fn chain_keys(&self, wrapped: &[u8]) -> Result<Vec<ByteBuf>, Fault> {
        let keys = if wrapped.is_empty() {
            Some(vec![ByteBuf::from(&self.0[..])])
        } else {
            self.cipher().unwrap(CHAIN_LABEL, wrapped)
        };
        let wrong =
            || DamageKind::WrongKey.at(1, "the signing key does not open the chain's rotated keys");
        Ok(keys.filter(|it| !it.is_empty()).ok_or_else(wrong)?)
    }

    pub(crate) fn chain(&self, wrapped: &[u8]) -> Result<SigningKey, Fault> {
        let keys = self.chain_keys(wrapped)?;
        Ok(keys[1..].iter().fold(SigningKey::new(&keys[0]), |all, key| all.followed_by(key)))
    }

    pub(crate) fn chain_in(&self, dir: &DataDir) -> Result<SigningKey, Fault> {
        self.chain(&dir.read_chain_keys()?)
    }
}

pub(crate) fn secrets_key(
    installation: &Installation,
    if_absent: IfAbsent,
) -> Result<Cipher, Fault> {
    let dir = DataDir::new(&installation.data_dir);
    cipher_of(&find("secrets", installation.secrets_key.as_ref(), &dir, if_absent)?)
}

pub(crate) fn cipher_of(secrets_key: &SecretString) -> Result<Cipher, Fault> {
    let wrong = |_| Fault::Key("the secrets key is exactly 32 bytes, or 64 hex digits".into());
    Ok(Cipher::new(&bytes_of(secrets_key).try_into().map_err(wrong)?))
}

/// Authenticates operators. It protects no stored data, so a lost one is simply made again.
#[derive(Clone)]
pub struct AdminKey(SecretString);

impl AdminKey {
    fn find(installation: &Installation, if_absent: IfAbsent) -> Result<Self, Fault> {
        let dir = DataDir::new(&installation.data_dir);
        let key = find("admin", installation.admin_key.as_ref(), &dir, if_absent)?;
        let text = key.expose_secret();
        if text.is_empty() || !text.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(Fault::Key("the admin key is ASCII text with no spaces".into()));
        }
        Ok(Self(key))
    }

    /// For a server, which makes the key file if need be.
    pub fn to_serve(installation: &Installation) -> Result<Self, Fault> {
        Self::find(installation, IfAbsent::Create)
    }

    /// All nodes take the key of the first that was given none, and keep it in their own file.
    pub(crate) fn shared_on(self, shelf: &Shelf) -> Result<Self, Fault> {
        let key = String::from_utf8_lossy(&shelf.put_first(Shelf::ONLY, self.expose().as_bytes())?)
            .into_owned();
        if key != self.expose() {
            write_durably(&shelf.home.key_file("admin"), format!("{key}\n").as_bytes())?;
        }
        Ok(Self(key.into()))
    }

    /// For a command that calls a server.
    pub fn to_call(installation: &Installation) -> Result<Self, Fault> {
        Self::find(installation, IfAbsent::Fail)
    }

    /// For a command that calls itself, having shown that it can read the data directory.
    pub fn for_one_command() -> Self {
        Self(new_credential(""))
    }

    pub fn expose(&self) -> &str {
        self.0.expose_secret()
    }

    /// Comparing digests takes the same time whatever the guess.
    pub fn matches(&self, presented: &str) -> bool {
        blake3::hash(presented.as_bytes()) == blake3::hash(self.expose().as_bytes())
    }
}
