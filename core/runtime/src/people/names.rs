//! Gives people, end users and tags their opaque ids, and keeps the recent ones in memory.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use quick_cache::sync::Cache;
use talon_domain::access::{AccessCommand, AccessEvent, Administrator, ErasedName};
use talon_domain::command::Command;
use talon_domain::event::Event;
use talon_domain::ids::{Digest, OpaqueId, PersonId};

use crate::error::Fault;
use crate::ledger::service::Ledger;
use crate::storage::accounts::Accounts;
use crate::storage::data_dir::DataDir;
use crate::storage::keyring::Keyring;
use crate::storage::names::{NameFiles, NameKind};
use crate::support::blocking;

const REMEMBERED_IDS_MAX: usize = 262_144;

/// The names behind some opaque ids. An id whose name has been erased is not in it.
#[derive(Debug, Clone, Default)]
pub struct NameBook(BTreeMap<OpaqueId, String>);

impl NameBook {
    /// The name behind an id.
    pub fn get(&self, id: impl Into<OpaqueId>) -> Option<&str> {
        self.0.get(&id.into()).map(String::as_str)
    }

    /// The name behind an id, or else the id itself.
    pub fn name_or_id(&self, id: impl Into<OpaqueId>) -> String {
        let id = id.into();
        self.get(id).map_or_else(|| id.to_string(), str::to_owned)
    }
}

pub(crate) struct Names {
    ledger: Arc<Ledger>,
    files: Arc<NameFiles>,
    accounts: Arc<Accounts>,
    /// Its keys are digests, so that no name lingers in memory.
    remembered: Cache<(NameKind, Digest), OpaqueId>,
}

impl Names {
    pub(crate) fn new(ledger: Arc<Ledger>, dir: &DataDir, keyring: &Arc<Keyring>) -> Self {
        Self {
            ledger,
            files: Arc::new(NameFiles::new(dir, keyring.clone())),
            accounts: Arc::new(Accounts::new(dir, keyring)),
            remembered: Cache::new(REMEMBERED_IDS_MAX),
        }
    }

    pub(crate) fn accounts(&self) -> &Arc<Accounts> {
        &self.accounts
    }

    /// The id of a name that was used a short while ago. This reads no file and never waits.
    pub(crate) fn remembered(&self, kind: &NameKind, name: &str) -> Option<OpaqueId> {
        self.remembered.get(&(kind.clone(), self.files.digest_of(name)))
    }

    /// The id of a name, if it has one. This writes nothing.
    pub(crate) async fn find(
        &self,
        kind: &NameKind,
        name: &str,
    ) -> Result<Option<OpaqueId>, Fault> {
        // A person's name can pass to someone else with no event, so it is always read from its file.
        let may_be_remembered = matches!(kind, NameKind::EndUser(_) | NameKind::Tag(_));
        if may_be_remembered && let Some(id) = self.remembered(kind, name) {
            return Ok(Some(id));
        }
        let wanted = (kind.clone(), name.to_owned());
        let found = self.on_files(move |files| files.find(&wanted.0, &wanted.1)).await?;
        let Some(id) = found else { return Ok(None) };

        // The id is remembered before the look at the log, so that an erasure which that look misses
        // still finds it in memory.
        let key = (kind.clone(), self.files.digest_of(name));
        self.remembered.insert(key.clone(), id);
        if self.ledger.row(ErasedName::key(id)).await?.is_none() {
            return Ok(Some(id));
        }
        // An erasure has been logged, and has not reached the files yet.
        self.remembered.remove(&key);
        let name = name.to_owned();
        self.on_files(move |files| files.erase(id, Some(&name))).await?;
        Ok(None)
    }

    /// The id of a name, which is sealed first if it is new.
    pub(crate) async fn find_or_add(&self, kind: &NameKind, name: &str) -> Result<OpaqueId, Fault> {
        if let Some(id) = self.find(kind, name).await? {
            return Ok(id);
        }
        let (kind, name) = (kind.clone(), name.to_owned());
        self.on_files(move |files| files.find_or_add(&kind, &name)).await
    }

    /// The id of someone who holds a key or signs in, if they have one.
    pub(crate) async fn find_person(
        &self,
        kind: &NameKind,
        name: &str,
    ) -> Result<Option<PersonId>, Fault> {
        Ok(self.find(kind, name).await?.and_then(OpaqueId::person))
    }

    /// The id of the person with this name, which is sealed first if it is new.
    pub(crate) async fn find_or_add_person(&self, name: &str) -> Result<PersonId, Fault> {
        let id = self.find_or_add(&NameKind::Person, name).await?;
        Ok(id.person().expect("a person's name has a person's id"))
    }

    /// The name behind an id, unless it has been erased.
    pub(crate) async fn name_of(&self, person: PersonId) -> Result<Option<String>, Fault> {
        self.on_files(move |files| files.name_of(person.into())).await
    }

    /// Reads the names behind some ids. It blocks, so it belongs in its caller's turn.
    pub(crate) fn read(&self, ids: BTreeSet<OpaqueId>) -> Result<NameBook, Fault> {
        let mut book = NameBook::default();
        for id in ids {
            if let Some(name) = self.files.name_of(id)? {
                book.0.insert(id, name);
            }
        }
        Ok(book)
    }

    /// The ids of everyone who has this name, in any tenant. It blocks, as [`read`](Self::read) does.
    pub(crate) fn people_named(&self, name: &str) -> Result<Vec<PersonId>, Fault> {
        let ids = self.files.ids_of(name)?.into_iter();
        let of_names = ids.filter(|(kind, _)| *kind != NameKind::Account);
        Ok(of_names.filter_map(|(_, id)| id.person()).collect())
    }

    pub(crate) async fn on_files<T: Send + 'static>(
        &self,
        work: impl FnOnce(&NameFiles) -> Result<T, Fault> + Send + 'static,
    ) -> Result<T, Fault> {
        let files = self.files.clone();
        blocking(move || work(&files)).await
    }

    /// Forgets for good whose an id is. `known_name` is the name that it was found by, if it was.
    ///
    /// The event comes before the files go, since it also ends the person's keys and sign-ins.
    pub(crate) async fn erase(
        &self,
        by: Administrator,
        id: OpaqueId,
        known_name: Option<String>,
    ) -> Result<(), Fault> {
        self.ledger.submit_by(by, Command::Access(AccessCommand::EraseName(id))).await?;
        self.forget_all();
        let accounts = self.accounts.clone();
        self.on_files(move |files| {
            if let Some(person) = id.person() {
                accounts.erase(person)?;
            }
            files.erase(id, known_name.as_deref())
        })
        .await
    }

    /// Empties this process's memory of ids. The files stay.
    fn forget_all(&self) {
        self.remembered.clear();
    }

    /// Makes an id that any node has erased leave this one's memory. It never ends.
    pub(crate) async fn keep_forgetting_erased(&self) {
        let mut changes = self.ledger.changes();
        loop {
            let may_be_erased = match changes.recv().await {
                Ok(entry) => matches!(
                    &entry.event,
                    Event::Access(event) if matches!(**event, AccessEvent::NameErased { .. })
                ),
                // Some changes were missed.
                Err(_) => true,
            };
            if may_be_erased {
                self.forget_all();
            }
        }
    }
}
