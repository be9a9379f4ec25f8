//! An operation's sealed content: its arguments, and its reviewers' reasons.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use talon_domain::{
    ActionName, Arguments, Digest, InputDigest, Intent, Operation, OperationRef, Rows, to_cbor,
};
use talon_log::LogError;

use crate::keyring::{Keyring, Purpose};
use crate::sealed::Shelf;
use crate::sealing::ToSeal;
use crate::{DataDir, Fault, Share, Talon, Work};

#[derive(Serialize, Deserialize)]
struct Payload {
    /// With it, one operation's arguments can be shown to match their digest.
    salt: Digest,
    arguments: String,
    non_material: Vec<String>,
}

/// What those who may review an operation are shown.
#[derive(Default)]
pub struct Disclosure {
    /// `None` once it is erased.
    pub review: Option<Box<RawValue>>,
    pub reasons: BTreeMap<Digest, String>,
}

fn payload_id(digest: InputDigest) -> Digest {
    Digest(std::array::from_fn(|at| digest.0[at]))
}

fn reasons_of(operation: &Operation) -> impl Iterator<Item = Digest> {
    let on_approval = operation.approval.iter().flat_map(|approval| &approval.decisions);
    on_approval.chain(&operation.reconciliation).filter_map(|decision| decision.reason)
}

/// Its methods wait for the disk.
#[derive(Clone)]
pub struct Contents {
    pub(crate) shelf: Shelf,
    pub(crate) keyring: Arc<Keyring>,
}

impl Contents {
    pub(crate) fn new(dir: &DataDir, keyring: Arc<Keyring>) -> Self {
        Self { shelf: keyring.shelf(dir, "operations"), keyring }
    }

    pub(crate) fn shelf_of(&self, reference: OperationRef) -> Shelf {
        self.shelf.within(&hex::encode(&reference.0[..1])).within(&reference.to_string())
    }

    /// Each operation or run that has content, with the age of its newest file.
    pub(crate) fn directories<Id: std::str::FromStr>(
        &self,
    ) -> impl Iterator<Item = Result<(Id, Duration), LogError>> {
        let mut files = self.shelf.home.files(&self.shelf.dir).peekable();
        let next = move || {
            Some(files.next()?.map(|(path, mut age)| {
                while let Some(Ok((_, other))) =
                    files.next_if(|it| it.as_ref().is_ok_and(|it| it.0.parent() == path.parent()))
                {
                    age = age.min(other);
                }
                Some((path.parent()?.file_name()?.to_str()?.parse().ok()?, age))
            }))
        };
        std::iter::from_fn(next).filter_map(Result::transpose)
    }

    /// Derived, so that a replay can be recognised without the sealed content, and after it is gone.
    pub fn salt(&self, reference: OperationRef) -> Digest {
        self.keyring.digest(Purpose::OperationSalt, &reference.0)
    }

    /// The arguments, checked against the digest in the log, and which of them are not shown.
    pub fn arguments(&self, intent: &Intent) -> Result<Option<(Arguments, Vec<String>)>, Fault> {
        let shelf = self.shelf_of(intent.reference);
        let Some(bytes) = shelf.find(payload_id(intent.digest))? else { return Ok(None) };
        let opened = ciborium::from_reader(&bytes[..]).ok().and_then(|payload: Payload| {
            let arguments = Arguments::parse(&payload.arguments).ok()?;
            let digest =
                InputDigest::of(self.salt(intent.reference), &intent.action, arguments.as_str());
            (digest == intent.digest).then_some((arguments, payload.non_material))
        });
        opened.map(Some).ok_or(Fault::Sealed(shelf.dir))
    }

    pub fn reason(&self, reference: OperationRef, id: Digest) -> Result<Option<String>, Fault> {
        Ok(self.shelf_of(reference).find(id)?.map(|it| String::from_utf8_lossy(&it).into()))
    }

    pub fn disclose(&self, operation: &Operation) -> Result<Disclosure, Fault> {
        let shown = |(arguments, hidden): (Arguments, Vec<String>)| {
            arguments.only(|key| !hidden.iter().any(|it| it == key))
        };
        let review =
            self.arguments(&operation.intent)?.filter(|_| operation.erase_at.is_some()).map(shown);
        let read = |id| {
            self.reason(operation.intent.reference, id).transpose().map(|text| Ok((id, text?)))
        };
        Ok(Disclosure {
            review,
            reasons: reasons_of(operation).filter_map(read).collect::<Result<_, Fault>>()?,
        })
    }
}

impl Talon {
    pub(super) fn input_digest(
        &self,
        reference: OperationRef,
        action: &ActionName,
        arguments: &Arguments,
    ) -> InputDigest {
        InputDigest::of(self.contents.salt(reference), action, arguments.as_str())
    }

    pub(super) fn arguments_to_seal(
        &self,
        (reference, digest): (OperationRef, InputDigest),
        arguments: &Arguments,
        non_material: &[String],
    ) -> ToSeal {
        let payload = Payload {
            salt: self.contents.salt(reference),
            arguments: arguments.as_str().into(),
            non_material: non_material.to_vec(),
        };
        ToSeal {
            shelf: self.contents.shelf_of(reference),
            id: payload_id(digest),
            content: to_cbor(&payload),
            is_named: Box::new(move |state| {
                let operation = state.get(&Operation::key(reference));
                operation.is_some_and(|operation| operation.intent.digest == digest)
            }),
        }
    }

    /// `id` is the reason's digest.
    pub(super) fn reason_to_seal(
        &self,
        reference: OperationRef,
        id: Digest,
        reason: &str,
    ) -> ToSeal {
        ToSeal {
            shelf: self.contents.shelf_of(reference),
            id,
            content: reason.into(),
            is_named: Box::new(move |state| {
                let operation = state.get(&Operation::key(reference));
                operation.is_some_and(|operation| reasons_of(&operation).any(|named| named == id))
            }),
        }
    }

    pub(super) async fn arguments(
        &self,
        share: &Share,
        operation: &Operation,
    ) -> Result<Option<(Arguments, Vec<String>)>, Fault> {
        let (contents, intent) = (self.contents.clone(), operation.intent.clone());
        let arguments = share.in_turn(Work::Storage, move || contents.arguments(&intent)).await??;
        Ok(arguments.filter(|_| operation.erase_at.is_some()))
    }

    pub async fn disclose(&self, operation: &Operation) -> Result<Disclosure, Fault> {
        let share = self.share_of_agent(&operation.intent.owner.agent);
        let (contents, operation) = (self.contents.clone(), operation.clone());
        share.in_turn(Work::Storage, move || contents.disclose(&operation)).await?
    }
}
