//! An operation's sealed content: its arguments, and its reviewers' reasons.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use talon_domain::{ActionName, Arguments, Digest, InputDigest, Operation, OperationRef, to_cbor};

use crate::keyring::Purpose;
use crate::sealed::Shelf;
use crate::{Fault, Talon, blocking};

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

impl Talon {
    pub(super) fn shelf_of(&self, reference: OperationRef) -> Shelf {
        self.operations.within(&hex::encode(&reference.0[..1])).within(&reference.to_string())
    }

    /// Derived, so that a replay can be recognised without the sealed content, and after it is gone.
    fn salt(&self, reference: OperationRef) -> Digest {
        self.keyring.digest(Purpose::OperationSalt, &reference.0)
    }

    pub(super) fn input_digest(
        &self,
        reference: OperationRef,
        action: &ActionName,
        arguments: &Arguments,
    ) -> InputDigest {
        let parts = [
            &self.salt(reference).0[..],
            action.as_str().as_bytes(),
            b"\n",
            arguments.as_str().as_bytes(),
        ];
        InputDigest::truncated(blake3::hash(&parts.concat()))
    }

    pub(super) async fn seal_arguments(
        &self,
        (reference, digest): (OperationRef, InputDigest),
        arguments: &Arguments,
        non_material: &[String],
    ) -> Result<(), Fault> {
        let (arguments, non_material) = (arguments.as_str().into(), non_material.to_vec());
        let (shelf, payload) = (
            self.shelf_of(reference),
            Payload { salt: self.salt(reference), arguments, non_material },
        );
        Ok(blocking(move || shelf.put(payload_id(digest), &to_cbor(&payload))).await?)
    }

    pub(super) async fn seal_reason(
        &self,
        reference: OperationRef,
        reason: String,
    ) -> Result<Digest, Fault> {
        let id = Digest::truncated(blake3::hash(
            &[&self.salt(reference).0[..], b"\n", reason.as_bytes()].concat(),
        ));
        let shelf = self.shelf_of(reference);
        blocking(move || shelf.put(id, reason.as_bytes())).await?;
        Ok(id)
    }

    /// The arguments, checked against the digest in the log, and which of them are not shown.
    pub(super) async fn arguments(
        &self,
        operation: &Operation,
    ) -> Result<Option<(Arguments, Vec<String>)>, Fault> {
        let intent = &operation.intent;
        let (shelf, id) = (self.shelf_of(intent.reference), payload_id(intent.digest));
        let path = shelf.dir.clone();
        let Some(bytes) =
            blocking(move || shelf.find(id)).await?.filter(|_| operation.erase_at.is_some())
        else {
            return Ok(None);
        };
        let opened = ciborium::from_reader(&bytes[..]).ok().and_then(|payload: Payload| {
            let arguments = Arguments::parse(&payload.arguments).ok()?;
            let is_bound =
                self.input_digest(intent.reference, &intent.action, &arguments) == intent.digest;
            is_bound.then_some((arguments, payload.non_material))
        });
        opened.map(Some).ok_or(Fault::Sealed(path))
    }

    pub async fn disclose(&self, operation: &Operation) -> Result<Disclosure, Fault> {
        let shown = |(arguments, hidden): (Arguments, Vec<String>)| {
            arguments.only(|key| !hidden.iter().any(|it| it == key))
        };
        let review = self.arguments(operation).await?.map(shown);
        let decisions =
            operation.approval.iter().flat_map(|it| &it.decisions).chain(&operation.reconciliation);
        let (ids, shelf): (Vec<_>, _) = (
            decisions.filter_map(|it| it.reason).collect(),
            self.shelf_of(operation.intent.reference),
        );
        let read = move |id| {
            shelf
                .find(id)
                .transpose()
                .map(|bytes| Ok((id, String::from_utf8_lossy(&bytes?).into())))
        };
        let reasons =
            blocking(move || ids.into_iter().filter_map(read).collect::<Result<_, Fault>>())
                .await?;
        Ok(Disclosure { review, reasons })
    }
}
