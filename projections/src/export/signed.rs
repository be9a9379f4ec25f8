//! What the signed forms add to a record, and their manifest. docs/log-format.md describes both.

use base64::prelude::{BASE64_STANDARD as BASE64, Engine};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use sha2::{Digest as _, Sha256};
use talon_domain::action::{Change, Intent};
use talon_domain::event::Entry;
use talon_domain::ids::{Digest, InputDigest};
use talon_log::{Checkpoint, Hash, Record, decode_hash, encode_hash};

pub(super) const FORMAT: &str = "talon-signed-export";
pub(super) const VERSION: u64 = 1;
/// No origin has a space, so a manifest cannot pass for a checkpoint.
const MANIFEST_LINE: &str = "talon export manifest\n";

/// Sealed content that an event names.
#[derive(Clone, Copy)]
pub enum Sealed<'a> {
    /// The arguments of this operation.
    Arguments(&'a Intent),
    /// A reviewer's reason on this operation, and the digest that names it.
    Reason(&'a Intent, Digest),
}

impl<'a> Sealed<'a> {
    #[deny(clippy::wildcard_enum_match_arm, clippy::match_wildcard_for_single_variants)]
    pub(super) fn named_by(entry: &'a Entry) -> Option<Self> {
        let event = entry.event.operation()?;
        match event.change {
            Change::Established { .. } => Some(Self::Arguments(&event.intent)),
            Change::ApprovalDecided { reason: Some(id), .. }
            | Change::Reconciled { reason: id, .. } => Some(Self::Reason(&event.intent, id)),
            Change::Joined(_)
            | Change::Conflicted { .. }
            | Change::ApprovalRequested { .. }
            | Change::ApprovalDecided { .. }
            | Change::ApprovalEnded { .. }
            | Change::Cancelled
            | Change::Refused { .. }
            | Change::AttemptClaimed { .. }
            | Change::AttemptArmed { .. }
            | Change::AttemptCompleted { .. }
            | Change::Released
            | Change::Erased => None,
        }
    }

    /// Whether `content` has the digest that the event holds.
    pub(super) fn matches(self, content: &Content) -> bool {
        let Content { salt, arguments, reason } = content;
        match (self, arguments, reason) {
            (Self::Arguments(intent), Some(text), None) => {
                InputDigest::of(*salt, &intent.action, text) == intent.digest
            }
            (Self::Reason(_, id), None, Some(text)) => Digest::of_reason(*salt, text) == id,
            _ => false,
        }
    }
}

/// Sealed content that an export discloses, with the salt that lets an auditor check its digest.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Content {
    pub salt: Digest,
    /// The arguments as JSON text. The digest is of exactly these bytes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub arguments: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

/// A record's stored bytes, and the hashes that lead from them to a checkpoint's root.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Proof {
    /// The leaf's index, which is one less than the record's number.
    pub(super) index: u64,
    pub(super) tree_size: u64,
    bytes: String,
    inclusion: Vec<String>,
}

impl Proof {
    pub(super) fn new(record: &Record, tree_size: u64, path: &[Hash]) -> Self {
        let inclusion = path.iter().map(encode_hash).collect();
        Self { index: record.seq - 1, tree_size, bytes: BASE64.encode(record.bytes()), inclusion }
    }

    /// Decodes the record's bytes and follows their path up the tree, unless either is malformed.
    pub(super) fn follow(&self) -> Option<ProvenBytes> {
        let path = decode_hashes(&self.inclusion)?;
        let bytes = BASE64.decode(&self.bytes).ok()?;
        let root = talon_log::root_over(&bytes, (self.index, self.tree_size), &path)?;
        Some(ProvenBytes { bytes, root })
    }
}

/// It is `None` if any of them is no hash in base64.
pub(super) fn decode_hashes(hashes: &[String]) -> Option<Vec<Hash>> {
    hashes.iter().map(|hash| decode_hash(hash)).collect()
}

/// A record's bytes, and the root that their proof leads to.
pub(super) struct ProvenBytes {
    pub(super) bytes: Vec<u8>,
    pub(super) root: Hash,
}

/// The digests of the records so far.
#[derive(Default)]
pub(super) struct RecordDigests {
    count: u64,
    indexes: Sha256,
    records: Sha256,
}

impl RecordDigests {
    pub(super) fn add(&mut self, index: u64, canonical_form: &[u8]) {
        self.count += 1;
        self.indexes.update(index.to_be_bytes());
        self.records.update(canonical_form);
    }
}

/// What the operator signs at the end of an export: which records it has, and what they show.
#[derive(Serialize, Deserialize)]
pub(super) struct Manifest {
    pub(super) checkpoint: Option<Checkpoint>,
    pub(super) filter: Map<String, Value>,
    pub(super) count: u64,
    pub(super) indexes: String,
    pub(super) records: String,
}

impl Manifest {
    pub(super) fn of(note: &str, filter: Map<String, Value>, digests: RecordDigests) -> Self {
        Self {
            checkpoint: Checkpoint::unverified(note),
            filter,
            count: digests.count,
            indexes: BASE64.encode(digests.indexes.finalize()),
            records: BASE64.encode(digests.records.finalize()),
        }
    }

    pub(super) fn text(&self) -> String {
        format!("{MANIFEST_LINE}{}\n", serde_json::json!(self))
    }

    pub(super) fn in_text(text: &str) -> Option<Self> {
        serde_json::from_str(text.strip_prefix(MANIFEST_LINE)?).ok()
    }
}
