//! Each person's account at the identity provider, with the token by which Talon asks about it again.

use std::sync::{Arc, Mutex};

use serde::{Deserialize, Serialize};
use talon_domain::encoding::to_cbor;
use talon_domain::ids::{Digest, PersonId};

use super::data_dir::{DataDir, SealedKind};
use super::keyring::Keyring;
use super::sealed::{SealedStore, Update};
use crate::error::Fault;
use crate::support::locked;

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Account {
    pub(crate) issuer: String,
    pub(crate) subject: String,
    /// This is `None` if the provider gave none.
    pub(crate) refresh_token: Option<String>,
}

/// Every method blocks.
pub(crate) struct Accounts {
    store: SealedStore,
    changing: Mutex<()>,
}

impl Accounts {
    pub(crate) fn new(dir: &DataDir, keyring: &Arc<Keyring>) -> Self {
        let store = SealedStore::new(dir, SealedKind::People, keyring).within("accounts");
        Self { store, changing: Mutex::default() }
    }

    pub(crate) fn find(&self, person: PersonId) -> Result<Option<Account>, Fault> {
        self.store.find_value(file_of(person))
    }

    /// Keeps a person's account, and says whether it did. It does not if they have another account at the
    /// same provider, which would otherwise come to share this one's rights.
    pub(crate) fn keep(&self, person: PersonId, account: &Account) -> Result<bool, Fault> {
        let is_another =
            |kept: &Account| kept.issuer == account.issuer && kept.subject != account.subject;
        self.replace_if(person, account, |kept| !kept.is_some_and(is_another))?;
        Ok(self.find(person)?.is_some_and(|kept| !is_another(&kept)))
    }

    /// Keeps a new refresh token, unless a sign-in or an offboarding has replaced the old one meanwhile.
    pub(crate) fn renew(
        &self,
        person: PersonId,
        old: &Account,
        new: &Account,
    ) -> Result<(), Fault> {
        self.replace_if(person, new, |kept| kept == Some(old))
    }

    fn replace_if(
        &self,
        person: PersonId,
        new: &Account,
        may_replace: impl Fn(Option<&Account>) -> bool,
    ) -> Result<(), Fault> {
        let _changing = locked(&self.changing);
        self.store.update(file_of(person), |content| {
            let kept = self.store.decode(content)?;
            Ok(if may_replace(kept.as_ref()) { Update::Write(to_cbor(new)) } else { Update::Keep })
        })
    }

    pub(crate) fn erase(&self, person: PersonId) -> Result<(), Fault> {
        let _changing = locked(&self.changing);
        Ok(self.store.erase(file_of(person))?)
    }
}

fn file_of(person: PersonId) -> Digest {
    Digest::truncated(blake3::hash(&person.0))
}
