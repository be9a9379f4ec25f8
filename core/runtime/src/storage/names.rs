//! The sealed files that link names to opaque ids. Removing them is all that it takes to forget a name.
//!
//! An id is random, so without these files not even a holder of the keys can confirm a guess. Each id has
//! a file with its name. Each name has a file with its ids, which a keyed digest of the name finds.

use std::sync::{Arc, Mutex};

use serde::{Deserialize, Serialize};
use talon_domain::encoding::to_cbor;
use talon_domain::ids::{Digest, OpaqueId, PersonId, TagId, TenantId};
use unicode_normalization::UnicodeNormalization;

use super::data_dir::{DataDir, SealedKind};
use super::keyring::{DigestOf, Keyring};
use super::sealed::{SealedStore, Update};
use crate::error::Fault;
use crate::support::{locked, random};

/// Changes to different files seldom wait for each other with so many locks.
const LOCKS: usize = 64;

const PERSON_NAME_BYTES_MAX: usize = 256;

/// A person's name without the spaces around it, or `None` if it is empty, too long or not one line.
pub(crate) fn person_name(text: &str) -> Option<&str> {
    let name = text.trim();
    let fits = (1..=PERSON_NAME_BYTES_MAX).contains(&name.len());
    (fits && !name.contains(char::is_control)).then_some(name)
}

/// The one spelling by which names are compared. Neither letter case nor the way in which a keyboard
/// composes an accent tells them apart.
pub(crate) fn comparable(name: &str) -> String {
    name.to_lowercase().nfc().collect()
}

/// What a name is the name of. One name has a different id for each.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum NameKind {
    /// Someone who holds a key or signs in.
    Person,
    /// A user of one tenant's apps.
    EndUser(TenantId),
    Tag(TenantId),
    /// A person's account at the identity provider, which stays the same when their name changes.
    Account,
}

/// The file of one id.
#[derive(PartialEq, Serialize, Deserialize)]
struct NameOfId {
    name: String,
    /// The files that lead to the id, which an erasure must find.
    listed_in: Vec<Digest>,
}

/// The file of one name.
type IdsOfName = Vec<(NameKind, OpaqueId)>;

/// Every method blocks.
pub(crate) struct NameFiles {
    by_id: SealedStore,
    by_name: SealedStore,
    keyring: Arc<Keyring>,
    locks: [Mutex<()>; LOCKS],
}

impl NameFiles {
    pub(crate) fn new(dir: &DataDir, keyring: Arc<Keyring>) -> Self {
        let store = SealedStore::new(dir, SealedKind::People, &keyring);
        Self {
            by_id: store.within("ids"),
            by_name: store.within("names"),
            keyring,
            locks: std::array::from_fn(|_| Mutex::default()),
        }
    }

    /// The keyed digest that finds a name's file.
    pub(crate) fn digest_of(&self, name: &str) -> Digest {
        self.keyring.digest(DigestOf::Name, comparable(name).as_bytes())
    }

    fn file_of(&self, id: OpaqueId) -> Digest {
        self.keyring.digest(DigestOf::Name, id.to_string().as_bytes())
    }

    /// The name behind an id, unless it has been erased.
    pub(crate) fn name_of(&self, id: OpaqueId) -> Result<Option<String>, Fault> {
        let file: Option<NameOfId> = self.by_id.find_value(self.file_of(id))?;
        Ok(file.map(|file| file.name))
    }

    /// Every id that a name has.
    pub(crate) fn ids_of(&self, name: &str) -> Result<IdsOfName, Fault> {
        Ok(self.by_name.find_value(self.digest_of(name))?.unwrap_or_default())
    }

    /// Every id whose name passes a test. This reads all names.
    pub(crate) fn ids_of_names_that(
        &self,
        test: impl Fn(&str) -> bool,
    ) -> Result<IdsOfName, Fault> {
        let mut found = IdsOfName::new();
        for file in self.by_id.files() {
            let file = file?.id;
            let named: Option<NameOfId> = self.by_id.find_value(file)?;
            if let Some(NameOfId { name, .. }) = named.filter(|named| test(&named.name)) {
                found.extend(
                    self.ids_of(&name)?.into_iter().filter(|(_, id)| self.file_of(*id) == file),
                );
            }
        }
        Ok(found)
    }

    pub(crate) fn find(&self, kind: &NameKind, name: &str) -> Result<Option<OpaqueId>, Fault> {
        let found = self.ids_of(name)?.into_iter().find(|(listed, _)| listed == kind);
        Ok(found.map(|(_, id)| id))
    }

    /// Gives a name's id, and makes one if it has none. Both files are durable when this returns.
    pub(crate) fn find_or_add(&self, kind: &NameKind, name: &str) -> Result<OpaqueId, Fault> {
        if let Some(id) = self.find(kind, name)? {
            return Ok(id);
        }
        let new_id: OpaqueId = match kind {
            NameKind::Person | NameKind::EndUser(_) | NameKind::Account => {
                PersonId(random()).into()
            }
            NameKind::Tag(_) => TagId(random()).into(),
        };
        // The name's file comes first. A crash then leaves an id with no name to show, and never a name
        // that an erasure cannot find.
        let id = self.list(kind, name, new_id)?;
        if id == new_id {
            let file = NameOfId { name: name.into(), listed_in: vec![self.digest_of(name)] };
            self.by_id.put(self.file_of(id), &to_cbor(&file))?;
        }
        Ok(id)
    }

    /// Makes a person's name and account lead to their id, in place of any earlier ones. It says whether it
    /// did, which it does not if the name is someone else's.
    pub(crate) fn name_person(
        &self,
        person: PersonId,
        name: &str,
        account: &str,
    ) -> Result<bool, Fault> {
        let id = person.into();
        let wanted = NameOfId {
            name: name.into(),
            listed_in: vec![self.digest_of(name), self.digest_of(account)],
        };
        let before: Option<NameOfId> = self.by_id.find_value(self.file_of(id))?;
        if before.as_ref() == Some(&wanted) {
            return Ok(true);
        }
        if self.list(&NameKind::Person, name, id)? != id {
            return Ok(false);
        }
        self.list(&NameKind::Account, account, id)?;
        for list in before.into_iter().flat_map(|before| before.listed_in) {
            if !wanted.listed_in.contains(&list) {
                self.unlist(list, id)?;
            }
        }
        self.by_id.put(self.file_of(id), &to_cbor(&wanted))?;
        Ok(true)
    }

    fn unlist(&self, list: Digest, id: OpaqueId) -> Result<(), Fault> {
        self.change_list(list, |ids| ids.retain(|(_, listed)| *listed != id))
    }

    /// Lists an id under a name unless one of this kind is there, and gives the one that is there then.
    fn list(&self, kind: &NameKind, name: &str, id: OpaqueId) -> Result<OpaqueId, Fault> {
        self.change_list(self.digest_of(name), |ids| {
            if !ids.iter().any(|(listed, _)| listed == kind) {
                ids.push((kind.clone(), id));
            }
        })?;
        Ok(self.find(kind, name)?.unwrap_or(id))
    }

    fn change_list(&self, file: Digest, change: impl Fn(&mut IdsOfName)) -> Result<(), Fault> {
        let _lock = locked(&self.locks[usize::from(file.0[0]) % LOCKS]);
        self.by_name.update(file, |content| {
            let before: IdsOfName = self.by_name.decode(content)?.unwrap_or_default();
            let mut ids = before.clone();
            change(&mut ids);
            Ok(match ids.as_slice() {
                same if same == before => Update::Keep,
                [] => Update::Erase,
                changed => Update::Write(to_cbor(&changed)),
            })
        })
    }

    /// Forgets an id's name. `known_name` is the name that it was found by, if it was. The id's own file
    /// goes last, so that an erasure which is cut short can be finished from the id alone.
    pub(crate) fn erase(&self, id: OpaqueId, known_name: Option<&str>) -> Result<(), Fault> {
        let file: Option<NameOfId> = self.by_id.find_value(self.file_of(id))?;
        let found_in = known_name.map(|name| self.digest_of(name));
        for list in file.into_iter().flat_map(|file| file.listed_in).chain(found_in) {
            self.unlist(list, id)?;
        }
        self.by_id.erase(self.file_of(id))?;
        Ok(())
    }
}
