//! What the signed forms add to a record, and their manifest. docs/audit.md describes both.

use base64::prelude::{BASE64_STANDARD as BASE64, Engine};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use sha2::{Digest as _, Sha256};
use talon_domain::action::{Change, Intent};
use talon_domain::event::Entry;
use talon_domain::ids::{Digest, InputDigest};
use talon_log::{Checkpoint, Hash, Record};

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
        let inclusion = path.iter().map(|hash| BASE64.encode(hash)).collect();
        Self { index: record.seq - 1, tree_size, bytes: BASE64.encode(record.bytes()), inclusion }
    }

    /// Decodes the record's bytes and follows their path up the tree, unless either is malformed.
    pub(super) fn follow(&self) -> Option<ProvenBytes> {
        let mut path: Vec<Hash> = Vec::new();
        for hash in &self.inclusion {
            path.push(BASE64.decode(hash).ok()?.try_into().ok()?);
        }
        let bytes = BASE64.decode(&self.bytes).ok()?;
        let root = talon_log::root_over(&bytes, (self.index, self.tree_size), &path)?;
        Some(ProvenBytes { bytes, root })
    }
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

/// Hashes a JSON value the same way however it is spelled, so that a file may be formatted anew.
fn feed(hash: &mut Sha256, value: &Value) {
    match value {
        Value::Object(members) => {
            let mut members: Vec<_> = members.iter().collect();
            members.sort_by_key(|(key, _)| *key);
            hash.update(format!("{{{}:", members.len()));
            for (key, value) in members {
                hash.update(format!("\"{}:{key}", key.len()));
                feed(hash, value);
            }
        }
        Value::Array(items) => {
            hash.update(format!("[{}:", items.len()));
            for item in items {
                feed(hash, item);
            }
        }
        Value::String(text) => hash.update(format!("\"{}:{text}", text.len())),
        Value::Number(number) => {
            hash.update([&b"#"[..], &number.as_f64().unwrap_or(f64::NAN).to_be_bytes()].concat())
        }
        other => hash.update(other.to_string()),
    }
}

impl RecordDigests {
    pub(super) fn add(&mut self, index: u64, record: &Value) {
        self.count += 1;
        self.indexes.update(index.to_be_bytes());
        feed(&mut self.records, record);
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
