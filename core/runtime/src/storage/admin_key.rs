//! The key by which operators are known.

use std::sync::Arc;

use secrecy::{ExposeSecret, SecretString};
use talon_config::Installation;

use super::data_dir::{DataDir, SealedKind};
use super::keyring::Keyring;
use super::keys::{IfAbsent, find_key, new_credential, write_key_file};
use super::sealed::SealedStore;
use crate::error::Fault;
use crate::support::is_same_secret;

/// Authenticates operators. It protects no stored data, so a lost one is simply made again.
#[derive(Clone)]
pub struct AdminKey(SecretString);

impl AdminKey {
    fn find(installation: &Installation, if_absent: IfAbsent) -> Result<Self, Fault> {
        let key = find_key("admin", installation.admin_key.as_ref(), installation, if_absent)?;
        let text = key.expose_secret();
        if text.is_empty() || !text.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(Fault::Key("the admin key is ASCII text with no spaces".into()));
        }
        Ok(Self(key))
    }

    /// Finds the key for a server, and makes the key file if need be.
    pub fn to_serve(installation: &Installation) -> Result<Self, Fault> {
        Self::find(installation, IfAbsent::Create)
    }

    /// Finds the key for a command that calls a server, and fails if there is none.
    pub fn to_call(installation: &Installation) -> Result<Self, Fault> {
        Self::find(installation, IfAbsent::Fail)
    }

    /// Makes a key for a command that calls itself, having shown that it can read the data directory.
    pub fn for_one_command() -> Self {
        Self(new_credential(""))
    }

    /// Gives the key of the first node that was given none. All such nodes take that one, and keep it
    /// in their own file.
    pub(crate) fn agreed_with_other_nodes(
        self,
        dir: &DataDir,
        keyring: &Arc<Keyring>,
    ) -> Result<Self, Fault> {
        let store = SealedStore::new(dir, SealedKind::AdminKey, keyring);
        let first = store.put_first(SealedStore::ONLY, self.expose().as_bytes())?;
        let agreed = Self(String::from_utf8_lossy(&first).into_owned().into());
        if !self.matches(agreed.expose()) {
            write_key_file(dir, "admin", &agreed.0)?;
        }
        Ok(agreed)
    }

    /// The key as a caller presents it. It must never be logged.
    pub fn expose(&self) -> &str {
        self.0.expose_secret()
    }

    /// Whether this is the key. The answer takes the same time whatever the guess.
    pub fn matches(&self, presented: &str) -> bool {
        is_same_secret(presented, self.expose())
    }
}
