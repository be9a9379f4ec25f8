//! Checks a signed export with nothing but a verifier key.

use std::io::Read;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use talon_domain::custody::{CustodyEvent, ErasureSummary};
use talon_domain::encoding::is_default;
use talon_domain::event::{Entry, Event};
use talon_domain::ids::{Mac, Seq};
use talon_domain::note_key::WitnessKey;
use talon_engine::entry_of;
use talon_log::{Checkpoint, Hash, Record, VerifierKey};

use super::canonical::CompactJson;
use super::chosen::SALVAGED_FROM;
use super::continuity::{Continuity, Followed};
use super::read::{Object, for_each_object};
use super::signed;
use super::signed::{Content, Manifest, Proof, ProvenBytes, RecordDigests, Sealed};
use super::witnessed::Vouched;
use crate::evidence::Evidence;

const ENVELOPE_KEYS: [&str; 5] = ["format", "version", "checkpoint", "witnessed", "manifest"];

/// Why an export proves nothing.
#[derive(Debug, thiserror::Error)]
pub enum Invalid {
    /// One record is at fault. This holds its id or number, and the reason.
    #[error("record {0}: {1}")]
    Record(String, String),
    /// The file as a whole is at fault.
    #[error("{0}")]
    File(String),
}

fn invalid<T>(message: impl Into<String>) -> Result<T, Invalid> {
    Err(Invalid::File(message.into()))
}

/// What a valid export proves.
#[derive(Debug, Serialize)]
pub struct Proven {
    pub records: u64,
    /// The signed checkpoint that every record is proven against.
    pub checkpoint: Checkpoint,
    /// The operator's own word for what the export covers.
    pub filter: Object,
    /// The sessions that have every record here, from their first to their latest.
    pub whole_sessions: u64,
    /// The operations that have every record here, from their first to their latest.
    pub whole_operations: u64,
    /// The sessions and operations of which the filter leaves records out.
    pub partial: u64,
    /// How many arguments and reasons match their digests.
    pub contents: u64,
    /// How many records the lifecycle check followed.
    pub lifecycle_records: u64,
    /// What each witness that was asked about vouches for.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub witnessed: Vec<Vouched>,
    /// The erasures whose end is among the records.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub erasures: Vec<ErasureSummary>,
    /// How many of the records say that a witness has refused the log's history.
    #[serde(skip_serializing_if = "is_default")]
    pub witness_refusals: u64,
}

impl Proven {
    /// Whether the records come from a damaged store, so that any number of others may be missing.
    pub fn is_salvage(&self) -> bool {
        self.filter.contains_key(SALVAGED_FROM)
    }
}

/// The tree that the first record's proof leads to, and that every other proof must lead to too.
struct CommonTree {
    first_id: String,
    size: u64,
    root: Hash,
}

/// What is known of an export from the objects that have been read so far.
#[derive(Default)]
struct Checker<'a> {
    /// The members that are not records: the format, version, checkpoints and manifest.
    envelope: Object,
    digests: RecordDigests,
    tree: Option<CommonTree>,
    /// The numbers of the records, in order.
    seqs: Vec<Seq>,
    contents: u64,
    erasures: Vec<ErasureSummary>,
    witness_refusals: u64,
    continuity: Continuity<'a>,
}

/// The path to the first place at which `shown` says what `derived` does not, such as `.a.0.b`.
/// A member that only `derived` has is no difference, because a later Talon may derive more.
fn difference(shown: &Value, derived: &Value) -> Option<String> {
    match (shown, derived) {
        (Value::Object(members), Value::Object(_)) => members.iter().find_map(|(key, member)| {
            let rest = difference(member, &derived[key])?;
            Some(format!(".{key}{rest}"))
        }),
        (Value::Array(items), Value::Array(others)) if items.len() == others.len() => {
            items.iter().enumerate().find_map(|(index, item)| {
                let rest = difference(item, &others[index])?;
                Some(format!(".{index}{rest}"))
            })
        }
        (Value::Number(number), Value::Number(other)) => {
            (number.as_f64() != other.as_f64()).then(String::new)
        }
        _ => (shown != derived).then(String::new),
    }
}

impl Checker<'_> {
    /// Takes the next object of the file, which is a record or a part of the envelope.
    fn take(&mut self, object: Object) -> Result<(), Invalid> {
        check_format(&object)?;
        let Some(id) = object.get("id") else { return self.take_envelope(object) };
        let id = id.as_str().unwrap_or_default().to_owned();
        if self.envelope.is_empty() && !object.contains_key("proof") {
            return invalid("this export is not signed; make one with `--format signed-json`");
        }
        self.take_record(&id, object.into()).map_err(|why| Invalid::Record(id, why))
    }

    fn take_envelope(&mut self, mut members: Object) -> Result<(), Invalid> {
        for key in members.keys() {
            let is_known = ENVELOPE_KEYS.contains(&key.as_str());
            if !is_known || self.envelope.contains_key(key) {
                return invalid(format!(
                    "`{key}` is no part of a signed export, or is there twice"
                ));
            }
        }
        self.envelope.append(&mut members);
        Ok(())
    }

    /// Checks that a record shows only what follows from its proven bytes.
    fn take_record(&mut self, id: &str, mut shown: Value) -> Result<(), String> {
        let bytes = self.check_proof(id, &shown)?;
        let entry = decode(&bytes, &shown["signature"], self.last_seq())?;

        // The export added these two members, so the bytes do not give them.
        let mut content = None;
        if let Some(members) = shown.as_object_mut() {
            members.remove("proof");
            content = members.remove("content");
        }
        if let Some(path) = difference(&shown, &json!(Evidence::of(&entry))) {
            let path = path.trim_start_matches('.');
            return Err(format!("`{path}` does not follow from its signed bytes"));
        }
        if let Some(content) = content {
            if !is_sealed_content(&entry, content) {
                return Err("its content does not match the digest in its signed bytes".into());
            }
            self.contents += 1;
        }
        if let Event::Custody(event) = &entry.event {
            match &**event {
                CustodyEvent::ErasureFinished(summary) => self.erasures.push(summary.clone()),
                CustodyEvent::WitnessRefused(_) => self.witness_refusals += 1,
                _ => {}
            }
        }
        self.continuity.take(&entry)
    }

    fn last_seq(&self) -> Seq {
        self.seqs.last().copied().unwrap_or(0)
    }

    /// Checks that a record comes next, and belongs to the same tree as the others. The result is
    /// its bytes.
    fn check_proof(&mut self, id: &str, shown: &Value) -> Result<Vec<u8>, String> {
        let proof =
            Proof::deserialize(&shown["proof"]).map_err(|_| "its proof is missing or malformed")?;
        self.digests.add(proof.index, &CompactJson::of(shown).canonical_form());
        let ProvenBytes { bytes, root } = proof.follow().ok_or("its proof is malformed")?;
        let size = proof.tree_size;
        let tree = self.tree.get_or_insert_with(|| CommonTree { first_id: id.into(), size, root });
        if tree.size != size || tree.root != root {
            let first = &tree.first_id;
            return Err(format!(
                "its bytes and proof lead to another tree than those of {first}, so one of the two was changed"
            ));
        }
        if proof.index < self.last_seq() {
            return Err("it is out of order, or there twice".into());
        }
        self.seqs.push(proof.index + 1);
        Ok(bytes)
    }

    /// Holds all that was read to the checkpoint and the manifest that `key` signed.
    fn finish(self, key: &VerifierKey, witnesses: &[WitnessKey]) -> Result<Proven, Invalid> {
        let note = match self.envelope_text("checkpoint") {
            Some(note) if self.envelope_text("format") == Some(signed::FORMAT) => note.to_owned(),
            _ => return invalid("this is no signed export of Talon's"),
        };
        let checkpoint = verified_checkpoint(&note, key)?;
        if let Some(tree) = &self.tree
            && (tree.size != checkpoint.size || !checkpoint.has_root(tree.root))
        {
            let why = "its bytes and proof do not lead to the checkpoint";
            return Err(Invalid::Record(tree.first_id.clone(), why.into()));
        }
        let manifest = self.verified_manifest(key)?;
        let witnessed = self.vouched_by(witnesses, &checkpoint)?;
        let coverage = self.continuity.coverage(&manifest.filter).map_err(|dropped| {
            let why = format!("the record before it in its {} was dropped", dropped.series);
            Invalid::Record(dropped.before.to_string(), why)
        })?;
        check_manifest(&manifest, &Manifest::of(&note, Object::new(), self.digests))?;
        if self.continuity.missed_followed() {
            return invalid("the export has no record of that session or operation");
        }
        Ok(Proven {
            records: manifest.count,
            checkpoint,
            filter: manifest.filter,
            whole_sessions: coverage.whole_sessions,
            whole_operations: coverage.whole_operations,
            partial: coverage.partial,
            contents: self.contents,
            lifecycle_records: self.continuity.lifecycle_records,
            witnessed,
            erasures: self.erasures,
            witness_refusals: self.witness_refusals,
        })
    }

    fn vouched_by(
        &self,
        witnesses: &[WitnessKey],
        checkpoint: &Checkpoint,
    ) -> Result<Vec<Vouched>, Invalid> {
        let carried = self.envelope.get("witnessed").map(Vec::deserialize).transpose();
        let Ok(carried) = carried else {
            return invalid("its witnessed checkpoints are malformed");
        };
        let carried = carried.unwrap_or_default();
        let find = |witness| {
            Vouched::find(witness, &carried, checkpoint, &self.seqs).map_err(Invalid::File)
        };
        witnesses.iter().map(find).collect()
    }

    fn envelope_text(&self, name: &str) -> Option<&str> {
        self.envelope.get(name)?.as_str()
    }

    fn verified_manifest(&self, key: &VerifierKey) -> Result<Manifest, Invalid> {
        let Some(note) = self.envelope_text("manifest") else {
            return invalid("the export is cut short: it has no manifest");
        };
        match key.open(note).and_then(Manifest::in_text) {
            Some(manifest) => Ok(manifest),
            None => invalid("that key did not sign the manifest, or the manifest was changed"),
        }
    }
}

/// Refuses an object that comes from another program, or from a newer format.
fn check_format(object: &Object) -> Result<(), Invalid> {
    let is_of_the_go_talon = object.contains_key("export_metadata")
        || (object.contains_key("signature") && !object.contains_key("log"));
    if is_of_the_go_talon {
        return invalid(
            "this is an export of the Go Talon, which has another format; verify it with that program and its signing key",
        );
    }
    let version = object.get("version").and_then(Value::as_u64);
    if version.is_some_and(|version| version > signed::VERSION) {
        return invalid("the export has a newer format; use a newer Talon");
    }
    Ok(())
}

/// Rebuilds an entry from a record's bytes and the MAC that its `signature` shows.
fn decode(bytes: &[u8], signature: &Value, seq: Seq) -> Result<Entry, &'static str> {
    let digits = signature.as_str().and_then(|text| text.strip_prefix("hmac-sha256:"));
    let Some(Ok(Mac(mac))) = digits.map(str::parse) else {
        return Err("its signature was changed");
    };
    let stored = [&mac[..], bytes].concat();
    let record = Record::unchecked(&stored, seq)
        .map_err(|_| "its bytes are not this record's, or have a newer format")?;
    entry_of(&record)
        .map_err(|_| "its bytes were changed, or hold an event that only a newer Talon knows")
}

/// Whether `shown` is the content whose digest the entry holds.
fn is_sealed_content(entry: &Entry, shown: Value) -> bool {
    let Some(sealed) = Sealed::named_by(entry) else { return false };
    Content::deserialize(shown).is_ok_and(|content| sealed.matches(&content))
}

fn verified_checkpoint(note: &str, key: &VerifierKey) -> Result<Checkpoint, Invalid> {
    if let Some(checkpoint) = Checkpoint::verified(note, key) {
        return Ok(checkpoint);
    }
    match Checkpoint::unverified(note) {
        Some(Checkpoint { origin, .. }) if origin != key.name => {
            invalid(format!("the export is of the log {origin}, and the key of {}", key.name))
        }
        _ => invalid(
            "the checkpoint was changed, or that key did not sign it; an export from before a rotation needs the earlier key",
        ),
    }
}

/// Compares the manifest that was signed with the one that the file's records give.
fn check_manifest(signed: &Manifest, found: &Manifest) -> Result<(), Invalid> {
    if signed.count != found.count
        || signed.indexes != found.indexes
        || signed.checkpoint != found.checkpoint
    {
        return invalid(format!(
            "the manifest signs {} records, and the file has {} that are not those: one was dropped or added",
            signed.count, found.count
        ));
    }
    if signed.records != found.records {
        return invalid(
            "the records are not as the manifest signs them: a field was taken out, or a signature changed",
        );
    }
    Ok(())
}

/// Checks a signed export in either form, reading one record at a time.
///
/// With `followed`, it also checks that the events of that session or operation are all there and
/// could have happened. Without a key the result is always an error, which names any other fault
/// first.
pub fn verify(
    input: impl Read,
    key: Option<&VerifierKey>,
    followed: Option<Followed<'_>>,
) -> Result<Proven, Invalid> {
    verify_with_witnesses(input, key, followed, &[])
}

/// Works as [`verify`], and also demands that each of these witnesses has cosigned a start of the export's history.
pub fn verify_with_witnesses(
    input: impl Read,
    key: Option<&VerifierKey>,
    followed: Option<Followed<'_>>,
    witnesses: &[WitnessKey],
) -> Result<Proven, Invalid> {
    let mut checker = Checker { continuity: Continuity::new(followed), ..Checker::default() };
    let mut failure = None;
    let read = for_each_object(input, &mut |object| {
        failure = checker.take(object).err();
        failure.is_none()
    });
    if let Some(failure) = failure {
        return Err(failure);
    }
    if let Err(error) = read {
        return Err(unreadable(&error, checker.last_seq()));
    }
    match key {
        Some(key) => checker.finish(key, witnesses),
        None => invalid("no key to hold it to; give --verifier-key"),
    }
}

fn unreadable(error: &serde_json::Error, last_seq: Seq) -> Invalid {
    if last_seq == 0 {
        return Invalid::File(format!(
            "this is no signed export, or it is damaged before its first record: {error}"
        ));
    }
    let what = if error.is_eof() { "cut short" } else { "damaged" };
    Invalid::File(format!("the export is {what} after record {last_seq}: {error}"))
}
