//! The values behind the pseudonyms that an agent was given in the replies to its operations. They are
//! kept so that a later call of the same session can name them.
//!
//! Each session has one sealed file. No event names it: a value that is lost only leaves a placeholder,
//! and a call that holds one is refused or flagged.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use talon_domain::action::Intent;
use talon_domain::encoding::to_cbor;
use talon_domain::ids::{Digest, Owner, Token};
use talon_domain::time::Timestamp;
use talon_inspect::{Original, Pseudonyms};

use super::data_dir::{DataDir, SealedKind};
use super::keyring::{DigestOf, Keyring};
use super::sealed::{SealedStore, Update};
use crate::error::Fault;
use crate::support::{locked, now};

/// A value is kept for this long, or for `content_retention_days` if that is shorter.
const LIFETIME: Duration = Duration::from_secs(7 * 86_400);
/// Past this many bytes in one session, the oldest values go. One reply's always fit.
const SESSION_BYTES_MAX: usize = 4 * 1024 * 1024;
/// What a value takes in its file besides its own bytes.
const BYTES_PER_VALUE: usize = 32;
/// Files take turns at these locks, so that sessions seldom wait for each other.
const LOCKS: usize = 16;

/// Whose values they are. An agent's calls that name no session count as one session.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct ValueScope {
    pub(crate) owner: Owner,
    pub(crate) session: Option<Token>,
}

impl ValueScope {
    pub(crate) fn of(intent: &Intent) -> Self {
        Self { owner: intent.owner.clone(), session: intent.session.clone() }
    }
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(from = "StoredValue", into = "StoredValue")]
pub(crate) struct KeptValue {
    pub(crate) original: Original,
    erase_at: Timestamp,
}

/// A file holds thousands of values, so it does not repeat the names of their fields.
type StoredValue = (String, String, bool, Option<String>, Timestamp);

impl From<StoredValue> for KeptValue {
    fn from((entity, value, is_number, spelling, erase_at): StoredValue) -> Self {
        Self { original: Original { entity, value, is_number, spelling }, erase_at }
    }
}

impl From<KeptValue> for StoredValue {
    fn from(KeptValue { original, erase_at }: KeptValue) -> Self {
        (original.entity, original.value, original.is_number, original.spelling, erase_at)
    }
}

/// What replies have shown to a session.
pub(crate) struct ShownValues {
    pub(crate) pseudonyms: Pseudonyms,
    /// Texts like `[EMAIL]` that a reply held before it was redacted, and that may so be written back.
    pub(crate) literals: BTreeSet<String>,
}

impl ShownValues {
    pub(crate) fn is_empty(&self) -> bool {
        self.pseudonyms.is_empty() && self.literals.is_empty()
    }

    /// A literal is kept as a value of no entity.
    fn into_originals(self) -> impl Iterator<Item = Original> {
        let as_original =
            |value| Original { entity: String::new(), value, is_number: false, spelling: None };
        self.pseudonyms.into_originals().chain(self.literals.into_iter().map(as_original))
    }

    fn add(&mut self, original: Original) {
        if original.entity.is_empty() {
            self.literals.insert(original.value);
        } else {
            self.pseudonyms.issue(original);
        }
    }
}

#[derive(Serialize, Deserialize)]
struct SessionFile {
    scope: ValueScope,
    /// The oldest comes first.
    values: Vec<KeptValue>,
}

/// Its methods wait for the disk.
#[derive(Clone)]
pub(crate) struct PseudonymStore {
    store: SealedStore,
    keyring: Arc<Keyring>,
    locks: Arc<[Mutex<()>; LOCKS]>,
}

impl PseudonymStore {
    pub(crate) fn new(dir: &DataDir, keyring: Arc<Keyring>) -> Self {
        let store = SealedStore::new(dir, SealedKind::Pseudonyms, &keyring);
        Self { store, keyring, locks: Arc::default() }
    }

    /// An empty set, whose pseudonyms are those that the agent's model calls have too.
    pub(crate) fn empty_set_for(&self, owner: &Owner) -> ShownValues {
        let pseudonyms =
            Pseudonyms::for_tools(self.keyring.pseudonym_key(&owner.tenant, &owner.agent));
        ShownValues { pseudonyms, literals: BTreeSet::new() }
    }

    /// Gives the pseudonyms that a session may name.
    pub(crate) fn of_session(&self, scope: &ValueScope) -> Result<ShownValues, Fault> {
        let mut shown = self.empty_set_for(&scope.owner);
        let Some(bytes) = self.store.find(self.id_of(scope))? else { return Ok(shown) };
        let now = now();
        for kept in self.decode(&bytes)?.values {
            if now < kept.erase_at {
                shown.add(kept.original);
            }
        }
        Ok(shown)
    }

    /// Adds the values of one reply. They are durable when this returns.
    pub(crate) fn keep(
        &self,
        scope: &ValueScope,
        issued: ShownValues,
        retention: Duration,
    ) -> Result<(), Fault> {
        let lifetime = LIFETIME.min(retention);
        let now = now();
        let erase_at = now + lifetime;
        let issued: Vec<_> =
            issued.into_originals().map(|original| KeptValue { original, erase_at }).collect();
        self.update(self.id_of(scope), |file| {
            let mut values = file.map(|file| file.values).unwrap_or_default();
            // Reading the same record again need not write the file, until its values are half spent.
            let fresh = values.iter().filter(|kept| kept.erase_at > now + lifetime / 2);
            let fresh: BTreeSet<_> = fresh.map(KeptValue::identity).collect();
            if issued.iter().all(|new| fresh.contains(&new.identity())) {
                return Update::Keep;
            }
            let renewed: BTreeSet<_> = issued.iter().map(KeptValue::identity).collect();
            values.retain(|kept| !renewed.contains(&kept.identity()));
            drop_oldest(&mut values, SESSION_BYTES_MAX.saturating_sub(bytes_of(&issued)));
            values.extend(issued.iter().cloned());
            Update::Write(to_cbor(&SessionFile { scope: scope.clone(), values }))
        })
    }

    /// Lists the files that have values which pass a test, each with how many.
    pub(crate) fn find(
        &self,
        is_wanted: impl Fn(&ValueScope, &KeptValue) -> bool,
    ) -> Result<Vec<(Digest, u64)>, Fault> {
        let mut found = Vec::new();
        for file in self.store.files() {
            let id = file?.id;
            let Some(bytes) = self.store.find(id)? else { continue };
            let SessionFile { scope, values } = self.decode(&bytes)?;
            let count = values.iter().filter(|kept| is_wanted(&scope, kept)).count();
            if count > 0 {
                found.push((id, count as u64));
            }
        }
        Ok(found)
    }

    /// Erases the values, of all sessions, that pass a test.
    pub(crate) fn erase(
        &self,
        is_wanted: impl Fn(&ValueScope, &KeptValue) -> bool,
    ) -> Result<(), Fault> {
        for file in self.store.files() {
            self.update(file?.id, |file| {
                let Some(mut file) = file else { return Update::Keep };
                let before = file.values.len();
                file.values.retain(|kept| !is_wanted(&file.scope, kept));
                match file.values.len() {
                    0 => Update::Erase,
                    left if left == before => Update::Keep,
                    _ => Update::Write(to_cbor(&file)),
                }
            })?;
        }
        Ok(())
    }

    /// Erases all values in one session's file.
    pub(crate) fn erase_file(&self, id: Digest) -> Result<(), Fault> {
        self.update(id, |_| Update::Erase)
    }

    pub(crate) fn erase_expired(&self, now: Timestamp) -> Result<(), Fault> {
        self.erase(|_, kept| kept.erase_at <= now)?;
        // A crash can leave a temporary file, which no erasure would read.
        let _writing: Vec<_> = self.locks.iter().map(locked).collect();
        Ok(self.store.keep_only(|_| true)?)
    }

    /// Puts every file under the newest key.
    pub(crate) fn reseal(&self) -> Result<(), Fault> {
        for file in self.store.files() {
            self.update(file?.id, |file| {
                file.map_or(Update::Keep, |file| Update::Write(to_cbor(&file)))
            })?;
        }
        Ok(())
    }

    fn update(
        &self,
        id: Digest,
        change: impl Fn(Option<SessionFile>) -> Update,
    ) -> Result<(), Fault> {
        let _writing = locked(&self.locks[usize::from(id.0[0]) % LOCKS]);
        self.store
            .update(id, |bytes| Ok(change(bytes.map(|bytes| self.decode(&bytes)).transpose()?)))
    }

    fn id_of(&self, scope: &ValueScope) -> Digest {
        self.keyring.digest(DigestOf::PseudonymScope, &to_cbor(scope))
    }

    fn decode(&self, bytes: &[u8]) -> Result<SessionFile, Fault> {
        ciborium::from_reader(bytes).map_err(|_| self.store.wrong_content())
    }
}

impl KeptValue {
    /// What its pseudonym is made from.
    fn identity(&self) -> (&str, bool, Option<&str>) {
        (&self.original.value, self.original.is_number, self.original.spelling.as_deref())
    }

    fn bytes(&self) -> usize {
        self.original.value.len()
            + self.original.spelling.as_ref().map_or(0, String::len)
            + BYTES_PER_VALUE
    }
}

fn bytes_of(values: &[KeptValue]) -> usize {
    values.iter().map(KeptValue::bytes).sum()
}

fn drop_oldest(values: &mut Vec<KeptValue>, bytes_max: usize) {
    let mut bytes = bytes_of(values);
    values.retain(|kept| {
        let is_over = bytes > bytes_max;
        if is_over {
            bytes -= kept.bytes();
        }
        !is_over
    });
}
