//! Checks a signed export with nothing but a verifier key.

use std::collections::BTreeMap;
use std::io::Read;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use talon_domain::{Entry, Event, Lifecycle, Mac, Seq};
use talon_engine::entry_of;
use talon_log::{Checkpoint, Hash, Record, VerifierKey};

use super::read::{Object, objects};
use super::signed::{self, Content, Manifest, Proof, Running, Sealed};
use crate::evidence::Evidence;

#[derive(Debug, thiserror::Error)]
pub enum Invalid {
    #[error("record {0}: {1}")]
    Record(String, String),
    #[error("{0}")]
    File(String),
}

fn invalid<T>(message: impl Into<String>) -> Result<T, Invalid> {
    Err(Invalid::File(message.into()))
}

/// Whose lifecycle to check, by the caller's id or by Talon's.
#[derive(Clone, Copy)]
pub enum Followed<'a> {
    Session(&'a str),
    Operation(&'a str),
}

#[derive(Debug, Serialize)]
pub struct Proven {
    pub records: u64,
    pub checkpoint: Checkpoint,
    /// The operator's own word for what the export covers.
    pub filter: Object,
    /// Those that have every record from their first to their latest here.
    pub whole_sessions: u64,
    pub whole_operations: u64,
    /// Those of which the filter leaves records out.
    pub partial: u64,
    /// Arguments and reasons that match their digests.
    pub contents: u64,
    /// How many records the lifecycle check followed.
    pub lifecycle_records: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Thread {
    Session([u8; 12]),
    Operation([u8; 10]),
}

/// The latest ordinal, and the first record that did not follow its predecessor.
#[derive(Default)]
struct Run(u64, Option<Gap>);

#[derive(Clone, Copy)]
struct Gap {
    before: Seq,
    is_at_start: bool,
}

#[derive(Default)]
struct Checker<'a> {
    envelope: Object,
    running: Running,
    /// The first record's id, and the tree that its proof leads to.
    tree: Option<(String, u64, Hash)>,
    last: Seq,
    runs: BTreeMap<Thread, Run>,
    contents: u64,
    followed: Option<Followed<'a>>,
    lifecycle: (Lifecycle, u64),
}

/// The first place at which `shown` says what `derived` does not. A later Talon may derive more.
fn difference(shown: &Value, derived: &Value) -> Option<String> {
    let at = |key: &dyn std::fmt::Display, rest: String| format!(".{key}{rest}");
    match (shown, derived) {
        (Value::Object(shown), Value::Object(_)) => {
            shown.iter().find_map(|(key, it)| Some(at(key, difference(it, &derived[key])?)))
        }
        (Value::Array(shown), Value::Array(all)) if shown.len() == all.len() => shown
            .iter()
            .zip(all)
            .zip(0..)
            .find_map(|((it, other), index)| Some(at(&index, difference(it, other)?))),
        (Value::Number(shown), Value::Number(other)) => {
            (shown.as_f64() != other.as_f64()).then(String::new)
        }
        _ => (shown != derived).then(String::new),
    }
}

impl Checker<'_> {
    fn take(&mut self, mut object: Object) -> Result<(), Invalid> {
        let is_anothers = object.contains_key("export_metadata")
            || (object.contains_key("signature") && !object.contains_key("log"));
        if is_anothers {
            return invalid(
                "this is an export of the Go Talon, which has another format; verify it with that program and its signing key",
            );
        }
        if object.get("version").and_then(Value::as_u64).is_some_and(|it| it > signed::VERSION) {
            return invalid("the export has a newer format; use a newer Talon");
        }
        if let Some(id) = object.get("id").map(|it| it.as_str().unwrap_or_default().to_owned()) {
            if self.envelope.is_empty() && !object.contains_key("proof") {
                return invalid("this export is not signed; make one with `--format signed-json`");
            }
            return self.record(&id, object.into()).map_err(|why| Invalid::Record(id, why));
        }
        let is_new = |key: &String| {
            ["format", "version", "checkpoint", "manifest"].contains(&&**key)
                && !self.envelope.contains_key(key)
        };
        if let Some(key) = object.keys().find(|key| !is_new(key)) {
            return invalid(format!("`{key}` is no part of a signed export, or is there twice"));
        }
        self.envelope.append(&mut object);
        Ok(())
    }

    fn record(&mut self, id: &str, mut shown: Value) -> Result<(), String> {
        let proof =
            Proof::deserialize(&shown["proof"]).or(Err("its proof is missing or malformed"))?;
        self.running.add(proof.index, &shown);
        let (bytes, root) = proof.follow().ok_or("its proof is malformed")?;
        let (first, size, common) = self.tree.get_or_insert((id.into(), proof.tree_size, root));
        if (*size, *common) != (proof.tree_size, root) {
            return Err(format!(
                "its bytes and proof lead to another tree than those of {first}, so one of the two was changed"
            ));
        }
        if proof.index < self.last {
            return Err("it is out of order, or there twice".into());
        }
        self.last = proof.index + 1;
        let mac = shown["signature"]
            .as_str()
            .and_then(|it| it.strip_prefix("hmac-sha256:")?.parse::<Mac>().ok());
        let stored = [&mac.ok_or("its signature was changed")?.0[..], &bytes].concat();
        let record = Record::unchecked(&stored, self.last)
            .or(Err("its bytes are not this record's, or have a newer format"))?;
        let entry = entry_of(&record)
            .or(Err("its bytes were changed, or hold an event that only a newer Talon knows"))?;

        let added =
            ["proof", "content"].map(|key| shown.as_object_mut().and_then(|it| it.remove(key)));
        if let Some(path) = difference(&shown, &json!(Evidence::of(&entry))) {
            return Err(format!(
                "`{}` does not follow from its signed bytes",
                path.trim_start_matches('.')
            ));
        }
        if let [_, Some(content)] = added {
            let pair = Sealed::named_by(&entry).zip(Content::deserialize(content).ok());
            pair.filter(|(sealed, content)| sealed.is(content))
                .ok_or("its content does not match the digest in its signed bytes")?;
            self.contents += 1;
        }
        self.follow(&entry)
    }

    fn follow(&mut self, entry: &Entry) -> Result<(), String> {
        let (session, operation) = (
            entry.event.about().session,
            if let Event::Operation(it) = &entry.event { Some(it) } else { None },
        );
        let of_session = session.map(|(it, id)| {
            let is_followed = matches!(self.followed, Some(Followed::Session(name)) if name == id.as_str() || name == it.id.to_string());
            (Thread::Session(it.id.0), it.ordinal, is_followed)
        });
        let of_operation = operation.map(|it| {
            let is_followed = matches!(self.followed, Some(Followed::Operation(name)) if name == it.intent.id.as_str() || name == it.intent.reference.to_string());
            (Thread::Operation(it.intent.reference.0), it.ordinal, is_followed)
        });
        for (thread, ordinal, is_followed) in of_session.into_iter().chain(of_operation) {
            let Run(latest, gap) = self.runs.entry(thread).or_default();
            if ordinal != *latest + 1 && is_followed {
                return Err(format!(
                    "it is step {ordinal}, and step {} is not in the export",
                    *latest + 1
                ));
            } else if ordinal != *latest + 1 && gap.is_none_or(|it| it.is_at_start) {
                *gap = Some(Gap { before: entry.seq, is_at_start: *latest == 0 });
            }
            *latest = ordinal;
            if is_followed {
                self.lifecycle
                    .0
                    .follow(entry)
                    .map_err(|why| format!("the lifecycle is impossible: {why}"))?;
                self.lifecycle.1 += 1;
            }
        }
        Ok(())
    }

    fn finish(self, key: &VerifierKey) -> Result<Proven, Invalid> {
        let text = |name| self.envelope.get(name).and_then(Value::as_str);
        let Some(note) = text("checkpoint").filter(|_| text("format") == Some(signed::FORMAT))
        else {
            return invalid("this is no signed export of Talon's");
        };
        let Some(checkpoint) = Checkpoint::verified(note, key) else {
            return invalid(
                match Checkpoint::unverified(note).filter(|it| it.origin != key.name) {
                    Some(it) => format!(
                        "the export is of the log {}, and the key of {}",
                        it.origin, key.name
                    ),
                    None => {
                        "the checkpoint was changed, or that key did not sign it; an export from before a rotation needs the earlier key".into()
                    }
                },
            );
        };
        if let Some((id, ..)) = self
            .tree
            .filter(|(_, size, root)| *size != checkpoint.size || !checkpoint.has_root(*root))
        {
            return Err(Invalid::Record(
                id,
                "its bytes and proof do not lead to the checkpoint".into(),
            ));
        }
        let Some(manifest) = text("manifest") else {
            return invalid("the export is cut short: it has no manifest");
        };
        let Some(signed) = key.open(manifest).and_then(Manifest::in_text) else {
            return invalid("that key did not sign the manifest, or the manifest was changed");
        };

        let has = |names: &[&str]| names.iter().any(|it| signed.filter.contains_key(*it));
        let picks = has(&["sandbox_id", "invocation_type", "violations_only"]);
        let (mut whole, mut partial) = ([0; 2], 0);
        for (thread, Run(_, gap)) in &self.runs {
            let (is_session, name) = if let Thread::Session(_) = thread {
                (true, "session")
            } else {
                (false, "operation")
            };
            match gap {
                None => whole[usize::from(is_session)] += 1,
                Some(it)
                    if picks
                        || (is_session && has(&["operation_id"]))
                        || (it.is_at_start && has(&["from"])) =>
                {
                    partial += 1
                }
                Some(it) => {
                    return Err(Invalid::Record(
                        it.before.to_string(),
                        format!("the record before it in its {name} was dropped"),
                    ));
                }
            }
        }
        let found = Manifest::of(note, Object::new(), self.running);
        if (signed.count, &signed.indexes, &signed.checkpoint)
            != (found.count, &found.indexes, &found.checkpoint)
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
        if self.followed.is_some() && self.lifecycle.1 == 0 {
            return invalid("the export has no record of that session or operation");
        }
        let ([whole_operations, whole_sessions], contents) = (whole, self.contents);
        Ok(Proven {
            records: found.count,
            checkpoint,
            filter: signed.filter,
            whole_sessions,
            whole_operations,
            partial,
            contents,
            lifecycle_records: self.lifecycle.1,
        })
    }
}

/// With no key it can only say what else is wrong.
pub fn verify(
    input: impl Read,
    key: Option<&VerifierKey>,
    followed: Option<Followed<'_>>,
) -> Result<Proven, Invalid> {
    let (mut checker, mut failure) = (Checker { followed, ..Checker::default() }, None);
    let read = objects(input, &mut |object| {
        failure = checker.take(object).err();
        failure.is_none()
    });
    match (failure, read) {
        (Some(failure), _) => Err(failure),
        (None, Ok(())) => key
            .map_or(invalid("no key to hold it to; give --verifier-key"), |it| checker.finish(it)),
        (None, Err(error)) if checker.last == 0 => invalid(format!(
            "this is no signed export, or it is damaged before its first record: {error}"
        )),
        (None, Err(error)) => {
            let what = if error.is_eof() { "cut short" } else { "damaged" };
            invalid(format!("the export is {what} after record {}: {error}", checker.last))
        }
    }
}
