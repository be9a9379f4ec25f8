//! The sealed content of operations and runs: arguments, reviewers' reasons and checkpoints.
//!
//! Each operation and each run has a folder, so that it is erased in one step. A run's checkpoint holds
//! one item and names the one before. A step so writes only what is new, and the log's latest digest
//! vouches for them all.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;
use talon_domain::action::{Arguments, ExecutionProfile, Intent, Operation};
use talon_domain::encoding::to_cbor;
use talon_domain::ids::{ActionName, Digest, InputDigest, OperationRef, RunId};
use talon_domain::run::{Run, Said, Transcript};
use talon_log::LogError;

use super::data_dir::{DataDir, SealedKind};
use super::files::store::StoredFile;
use super::keyring::{DigestOf, Keyring};
use super::sealed::SealedStore;
use super::texts::{cbor_has_text, json_has_text};
use crate::error::Fault;

/// An operation's arguments as their file holds them.
#[derive(Serialize, Deserialize)]
struct Payload {
    /// With the salt, one operation's arguments can be shown to match their digest.
    salt: Digest,
    arguments: String,
    non_material: Vec<String>,
    /// The arguments with their pseudonyms, if they had any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    as_written: Option<String>,
}

impl Payload {
    /// The names of the arguments themselves are the schema's and no one's data, so they are not tested.
    fn has_text(&self, test: &dyn Fn(&str) -> bool) -> bool {
        let mut spellings = std::iter::once(&self.arguments).chain(&self.as_written);
        spellings.any(|arguments| match serde_json::from_str(arguments) {
            Ok(Value::Object(members)) => members.values().any(|value| json_has_text(value, test)),
            _ => test(arguments),
        })
    }
}

/// Who is shown an operation's arguments.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Audience {
    /// A reviewer or an operator sees what will be sent.
    People,
    /// The agent sees what it wrote. Otherwise it could have any pseudonym turned back into its value.
    Owner,
}

/// What those who may review an operation are shown.
#[derive(Default)]
pub struct Disclosure {
    /// The arguments that matter to a reviewer. They are `None` once they are erased.
    pub review: Option<Box<RawValue>>,
    /// The reviewers' reasons, by the digests that the log has of them.
    pub reasons: BTreeMap<Digest, String>,
    /// The names of the arguments that `review` leaves out, and that are sent all the same.
    pub left_out: Vec<String>,
}

/// A file that is ready to be sealed.
pub(crate) struct NewContent {
    pub(crate) store: SealedStore,
    pub(crate) id: Digest,
    pub(crate) bytes: Vec<u8>,
}

/// Whose a folder of content is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum ContentOwner {
    Operation(OperationRef),
    Run(RunId),
}

pub(crate) struct ContentFolder {
    pub(crate) owner: ContentOwner,
    /// How long ago its newest file was written.
    pub(crate) age: Duration,
}

/// Reads what is sealed for operations and runs. Its methods wait for the disk.
#[derive(Clone)]
pub struct Contents {
    store: SealedStore,
    keyring: Arc<Keyring>,
}

impl Contents {
    pub(crate) fn new(dir: &DataDir, keyring: Arc<Keyring>) -> Self {
        Self { store: SealedStore::new(dir, SealedKind::Operations, &keyring), keyring }
    }

    /// The store that holds every folder.
    pub(crate) fn whole_store(&self) -> &SealedStore {
        &self.store
    }

    pub(crate) fn store_of(&self, owner: ContentOwner) -> SealedStore {
        let (first_byte, name) = match owner {
            ContentOwner::Operation(reference) => (reference.0[0], reference.to_string()),
            ContentOwner::Run(id) => (id.0[0], id.to_string()),
        };
        self.store.within(&hex::encode([first_byte])).within(&name)
    }

    /// Lists each operation and run that has content.
    pub(crate) fn folders(&self) -> impl Iterator<Item = Result<ContentFolder, LogError>> + use<> {
        let mut files = self.store.everything().peekable();
        std::iter::from_fn(move || {
            loop {
                let StoredFile { path, mut age, .. } = match files.next()? {
                    Ok(file) => file,
                    Err(error) => return Some(Err(error)),
                };
                let is_beside = |next: &Result<StoredFile, LogError>| {
                    next.as_ref().is_ok_and(|next| next.path.parent() == path.parent())
                };
                while let Some(Ok(next)) = files.next_if(is_beside) {
                    age = age.min(next.age);
                }
                if let Some(owner) = owner_of(&path) {
                    return Some(Ok(ContentFolder { owner, age }));
                }
            }
        })
    }

    /// Whether any file in a folder has a text that passes a test, whether or not an event names that file.
    pub(crate) fn has_text(
        &self,
        owner: ContentOwner,
        test: &dyn Fn(&str) -> bool,
    ) -> Result<bool, Fault> {
        self.store_of(owner).any_content(|bytes| match owner {
            ContentOwner::Operation(_) => match ciborium::from_reader::<Payload, _>(bytes) {
                Ok(payload) => payload.has_text(test),
                // Any other file of an operation's is a reviewer's reason.
                Err(_) => test(&String::from_utf8_lossy(bytes)),
            },
            ContentOwner::Run(_) => cbor_has_text(bytes, test),
        })
    }

    /// The salt of an operation's digests. It is derived, so that a replay can be recognised without the
    /// sealed content, and after that is gone.
    pub fn salt(&self, reference: OperationRef) -> Digest {
        self.keyring.digest(DigestOf::OperationSalt, &reference.0)
    }

    pub(crate) fn input_digest(
        &self,
        reference: OperationRef,
        action: &ActionName,
        arguments: &Arguments,
    ) -> InputDigest {
        InputDigest::of(self.salt(reference), action, arguments.as_str())
    }

    pub(crate) fn new_arguments(
        &self,
        reference: OperationRef,
        digest: InputDigest,
        arguments: &Arguments,
        non_material: &[String],
        as_written: Option<&Arguments>,
    ) -> NewContent {
        let payload = Payload {
            salt: self.salt(reference),
            arguments: arguments.as_str().into(),
            non_material: non_material.to_vec(),
            as_written: as_written.map(|arguments| arguments.as_str().into()),
        };
        let store = self.store_of(ContentOwner::Operation(reference));
        NewContent { store, id: payload_id(digest), bytes: to_cbor(&payload) }
    }

    /// Gives the arguments, checked against the digest in the log, and the names of those that reviewers
    /// are not shown. It gives `None` if their file is gone.
    pub fn arguments(&self, intent: &Intent) -> Result<Option<(Arguments, Vec<String>)>, Fault> {
        self.arguments_for(Audience::People, intent)
    }

    pub(crate) fn arguments_for(
        &self,
        audience: Audience,
        intent: &Intent,
    ) -> Result<Option<(Arguments, Vec<String>)>, Fault> {
        let store = self.store_of(ContentOwner::Operation(intent.reference));
        let Some(bytes) = store.find(payload_id(intent.digest))? else { return Ok(None) };
        let payload: Payload =
            ciborium::from_reader(&bytes[..]).map_err(|_| store.wrong_content())?;
        let arguments = Arguments::parse(&payload.arguments).map_err(|_| store.wrong_content())?;
        if self.input_digest(intent.reference, &intent.action, &arguments) != intent.digest {
            return Err(store.wrong_content());
        }
        let shown = match payload.as_written.filter(|_| audience == Audience::Owner) {
            Some(written) => Arguments::parse(&written).map_err(|_| store.wrong_content())?,
            None => arguments,
        };
        Ok(Some((shown, payload.non_material)))
    }

    /// Its id is the digest by which the log names the reason.
    pub(crate) fn new_reason(&self, reference: OperationRef, reason: &str) -> NewContent {
        let store = self.store_of(ContentOwner::Operation(reference));
        let id = Digest::of_reason(self.salt(reference), reason);
        NewContent { store, id, bytes: reason.into() }
    }

    /// Gives a reviewer's reason by its digest, or `None` if it is erased.
    pub fn reason(&self, reference: OperationRef, id: Digest) -> Result<Option<String>, Fault> {
        let bytes = self.store_of(ContentOwner::Operation(reference)).find(id)?;
        Ok(bytes.map(|bytes| String::from_utf8_lossy(&bytes).into()))
    }

    /// Gives what a reviewer of the operation is shown, as far as it is not erased.
    pub fn disclose(&self, operation: &Operation) -> Result<Disclosure, Fault> {
        self.disclose_to(Audience::People, operation)
    }

    pub(crate) fn disclose_to(
        &self,
        audience: Audience,
        operation: &Operation,
    ) -> Result<Disclosure, Fault> {
        let mut disclosure = Disclosure::default();
        // A held call must not reach its agent by this way either.
        let is_held_from_it = audience == Audience::Owner
            && operation.intent.profile == ExecutionProfile::HeldInReply;
        if !is_held_from_it
            && let Some((arguments, non_material)) =
                self.arguments_for(audience, &operation.intent)?
            && operation.erase_at.is_some()
        {
            disclosure.review = Some(shown_to_reviewers(&arguments, &non_material));
            let is_given = |name: &String| arguments.value().get(name).is_some();
            disclosure.left_out = non_material.into_iter().filter(is_given).collect();
        }
        for id in reasons_of(operation) {
            if let Some(reason) = self.reason(operation.intent.reference, id)? {
                disclosure.reasons.insert(id, reason);
            }
        }
        Ok(disclosure)
    }

    /// Its id is the digest by which the log names the checkpoint.
    pub(crate) fn new_checkpoint(
        &self,
        run: RunId,
        previous: Option<Digest>,
        said: &Said,
    ) -> NewContent {
        let bytes = to_cbor(&(run, previous, said));
        let id = self.keyring.digest(DigestOf::Checkpoint, &bytes);
        NewContent { store: self.store_of(ContentOwner::Run(run)), id, bytes }
    }

    /// Gives all that was said in a run up to its latest checkpoint, or `None` once it is erased.
    pub fn transcript(&self, run: &Run) -> Result<Option<Transcript>, Fault> {
        if run.erase_at.is_none() {
            return Ok(None);
        }
        let store = self.store_of(ContentOwner::Run(run.task.id));
        let mut items = Vec::new();
        let mut next = Some(run.checkpoint);
        while let Some(id) = next {
            let Some(bytes) = store.find(id)? else { return Ok(None) };
            let (_, previous, said): (RunId, Option<Digest>, Said) =
                ciborium::from_reader(&bytes[..]).map_err(|_| store.wrong_content())?;
            items.push(said);
            next = previous;
        }
        items.reverse();
        Ok(Some(Transcript(items)))
    }
}

/// The arguments without those that the action's definition calls not material.
pub(crate) fn shown_to_reviewers(arguments: &Arguments, non_material: &[String]) -> Box<RawValue> {
    arguments.only(|key| !non_material.iter().any(|hidden| hidden == key))
}

/// The digests of the reasons that an operation names.
pub(crate) fn reasons_of(operation: &Operation) -> impl Iterator<Item = Digest> {
    let on_approval = operation.approval.iter().flat_map(|approval| &approval.decisions);
    on_approval.chain(&operation.reconciliation).filter_map(|decision| decision.reason)
}

/// The file of an operation's arguments is named by the start of their digest.
fn payload_id(digest: InputDigest) -> Digest {
    Digest(std::array::from_fn(|index| digest.0[index]))
}

fn owner_of(file: &Path) -> Option<ContentOwner> {
    let folder = file.parent()?.file_name()?.to_str()?;
    match folder.parse() {
        Ok(reference) => Some(ContentOwner::Operation(reference)),
        Err(_) => folder.parse().ok().map(ContentOwner::Run),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::storage::cipher::Cipher;
    use crate::storage::keys::IfAbsent;

    #[test]
    fn a_folder_in_which_a_crash_left_only_a_temporary_file_is_listed() {
        let root = tempfile::tempdir().unwrap();
        let dir = DataDir::new(root.path());
        let keyring = Keyring::open(&dir, &Cipher::new(&[7; 32]), IfAbsent::Invent).unwrap();
        let contents = Contents::new(&dir, Arc::new(keyring));
        let owner = ContentOwner::Operation(OperationRef(Default::default()));
        let left_behind = contents.store_of(owner).path(SealedStore::ONLY).with_file_name(".tmp1");
        dir.files().write(&left_behind, b"sealed".into()).unwrap();

        let owners: Vec<_> = contents.folders().map(|folder| folder.unwrap().owner).collect();
        assert_eq!(owners, [owner]);
    }
}
