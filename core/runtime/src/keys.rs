//! The keys that an operator holds. They come from the environment, or from files made on first
//! start, and are never made anew for an existing log.

use secrecy::{ExposeSecret, SecretString};
use talon_config::Installation;
use talon_log::{SigningKey, create_private_dir, write_durably};

use crate::data_dir::read_if_present;
use crate::sealed::Cipher;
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
    let path = dir.keys().join(format!("{name}.key"));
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

pub(crate) fn signing_key(
    installation: &Installation,
    if_absent: IfAbsent,
) -> Result<SigningKey, Fault> {
    let dir = DataDir::new(&installation.data_dir);
    let key = bytes_of(&find("signing", installation.signing_key.as_ref(), &dir, if_absent)?);
    match key.len() >= KEY_BYTES {
        true => Ok(SigningKey::new(&key)),
        false => Err(Fault::Key("the signing key needs 32 bytes or more, or 64 hex digits".into())),
    }
}

pub(crate) fn secrets_key(
    installation: &Installation,
    if_absent: IfAbsent,
) -> Result<Cipher, Fault> {
    let dir = DataDir::new(&installation.data_dir);
    let key = bytes_of(&find("secrets", installation.secrets_key.as_ref(), &dir, if_absent)?);
    let wrong = |_| Fault::Key("the secrets key is exactly 32 bytes, or 64 hex digits".into());
    Ok(Cipher::new(&key.try_into().map_err(wrong)?))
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
