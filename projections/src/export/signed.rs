//! What the signed forms add to a record, and their manifest. docs/audit.md describes both.

use base64::prelude::{BASE64_STANDARD as BASE64, Engine};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use sha2::{Digest as _, Sha256};
use talon_domain::{Change, Digest, Entry, Event, InputDigest, Intent};
use talon_log::{Checkpoint, Hash, Record};

pub(super) const FORMAT: &str = "talon-signed-export";
pub(super) const VERSION: u64 = 1;
/// No origin has a space, so a manifest cannot pass for a checkpoint.
const MANIFEST_LINE: &str = "talon export manifest\n";

/// Sealed content that an event names.
#[derive(Clone, Copy)]
pub enum Sealed<'a> {
    Arguments(&'a Intent),
    Reason(&'a Intent, Digest),
}

impl<'a> Sealed<'a> {
    pub(super) fn named_by(entry: &'a Entry) -> Option<Self> {
        let Event::Operation(event) = &entry.event else { return None };
        match event.change {
            Change::Established { .. } => Some(Self::Arguments(&event.intent)),
            Change::ApprovalDecided { reason: Some(id), .. }
            | Change::Reconciled { reason: id, .. } => Some(Self::Reason(&event.intent, id)),
            _ => None,
        }
    }

    pub(super) fn is(self, Content { salt, arguments, reason }: &Content) -> bool {
        match (self, arguments, reason) {
            (Self::Arguments(it), Some(text), None) => {
                InputDigest::of(*salt, &it.action, text) == it.digest
            }
            (Self::Reason(_, id), None, Some(text)) => Digest::of_reason(*salt, text) == id,
            _ => false,
        }
    }
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Content {
    pub salt: Digest,
    /// JSON, as text: the digest is of exactly these bytes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub arguments: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Proof {
    /// One less than the record's number.
    pub(super) index: u64,
    pub(super) tree_size: u64,
    bytes: String,
    inclusion: Vec<String>,
}

impl Proof {
    pub(super) fn new(record: &Record, tree_size: u64, path: &[Hash]) -> Self {
        let inclusion = path.iter().map(|it| BASE64.encode(it)).collect();
        Self { index: record.seq - 1, tree_size, bytes: BASE64.encode(record.bytes()), inclusion }
    }

    /// The record's bytes, and the root that they lead to.
    pub(super) fn follow(&self) -> Option<(Vec<u8>, Hash)> {
        let path: Option<Vec<Hash>> =
            self.inclusion.iter().map(|it| BASE64.decode(it).ok()?.try_into().ok()).collect();
        let bytes = BASE64.decode(&self.bytes).ok()?;
        let root = talon_log::root_over(&bytes, (self.index, self.tree_size), &path?)?;
        Some((bytes, root))
    }
}

/// The digests of the records so far.
#[derive(Default)]
pub(super) struct Running {
    count: u64,
    indexes: Sha256,
    records: Sha256,
}

/// The same for any spelling of one JSON value, so that a file may be formatted anew.
fn feed(hash: &mut Sha256, value: &Value) {
    match value {
        Value::Object(members) => {
            let mut members: Vec<_> = members.iter().collect();
            members.sort_by_key(|it| it.0);
            hash.update(format!("{{{}:", members.len()));
            for (key, value) in members {
                hash.update(format!("\"{}:{key}", key.len()));
                feed(hash, value);
            }
        }
        Value::Array(items) => {
            hash.update(format!("[{}:", items.len()));
            items.iter().for_each(|it| feed(hash, it));
        }
        Value::String(text) => hash.update(format!("\"{}:{text}", text.len())),
        Value::Number(number) => {
            hash.update([&b"#"[..], &number.as_f64().unwrap_or(f64::NAN).to_be_bytes()].concat())
        }
        other => hash.update(other.to_string()),
    }
}

impl Running {
    pub(super) fn add(&mut self, index: u64, record: &Value) {
        self.count += 1;
        self.indexes.update(index.to_be_bytes());
        feed(&mut self.records, record);
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct Manifest {
    pub(super) checkpoint: Option<Checkpoint>,
    pub(super) filter: Map<String, Value>,
    pub(super) count: u64,
    pub(super) indexes: String,
    pub(super) records: String,
}

impl Manifest {
    pub(super) fn of(
        note: &str,
        filter: Map<String, Value>,
        Running { count, indexes, records }: Running,
    ) -> Self {
        let [indexes, records] = [indexes, records].map(|it| BASE64.encode(it.finalize()));
        Self { checkpoint: Checkpoint::unverified(note), filter, count, indexes, records }
    }

    pub(super) fn text(&self) -> String {
        format!("{MANIFEST_LINE}{}\n", serde_json::json!(self))
    }

    pub(super) fn in_text(text: &str) -> Option<Self> {
        serde_json::from_str(text.strip_prefix(MANIFEST_LINE)?).ok()
    }
}
