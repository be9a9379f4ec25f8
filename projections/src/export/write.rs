//! Writes an export: an opening, one record at a time, and an ending.

use std::io::{self, Write};
use std::ops::ControlFlow;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use talon_domain::event::Entry;
use talon_domain::ids::Seq;
use talon_engine::{EngineError, Reader};
use talon_log::{CheckpointSigner, Prover};

use super::signed::{Content, Manifest, Proof, RecordDigests, Sealed};
use super::{html, signed, table};
use crate::evidence::{Evidence, Filter, Index};
use crate::page::Cursor;
use crate::text::list;

/// The kind of file that an export is.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum Format {
    #[default]
    Csv,
    Json,
    Ndjson,
    Html,
    SignedJson,
    SignedNdjson,
}

impl Format {
    /// The value of `Content-Type` for a file of this format.
    pub fn media_type(self) -> &'static str {
        match self {
            Self::Csv => "text/csv; charset=utf-8",
            Self::Html => "text/html; charset=utf-8",
            Self::Json | Self::SignedJson => "application/json",
            Self::Ndjson | Self::SignedNdjson => "application/x-ndjson",
        }
    }

    fn is_signed(self) -> bool {
        matches!(self, Self::SignedJson | Self::SignedNdjson)
    }

    /// Whether the records are the elements of one JSON array.
    fn is_array(self) -> bool {
        matches!(self, Self::Json | Self::SignedJson)
    }
}

/// What to export, and how. `E` is the caller's error type.
pub struct Export<'a, E> {
    pub format: Format,
    pub filter: Filter,
    /// The most records to write, counted from the oldest.
    pub limit: Option<u64>,
    pub signer: &'a CheckpointSigner,
    /// Gives what is sealed for a record, if it is to be disclosed and has not been erased.
    pub content: &'a dyn Fn(Sealed<'_>) -> Result<Option<Content>, E>,
}

/// The parts of a filter that are set.
fn stated(filter: &Filter, limit: Option<u64>) -> Map<String, Value> {
    let parts = [
        ("tenant_id", json!(filter.scope.tenant)),
        ("agent_id", json!(filter.scope.agent)),
        ("session_id", json!(filter.session)),
        ("operation_id", json!(filter.operation)),
        ("sandbox_id", json!(filter.sandbox)),
        ("invocation_type", json!(filter.invocation_type)),
        ("violations_only", json!(filter.denials_only.then_some(true))),
        ("from", json!(filter.from.map(|day| day.date().to_string()))),
        ("to", json!(filter.to.map(|day| day.date().to_string()))),
        ("reason", json!(filter.reason)),
        ("model", json!(filter.model)),
        ("data_kind", json!(filter.data_kind)),
        ("handling", json!(filter.handling)),
        ("person", json!((!filter.person.is_empty()).then(|| list(&filter.person)))),
        ("limit", json!(limit)),
    ];
    let set = parts.into_iter().filter(|(_, value)| !value.is_null());
    set.map(|(name, value)| (name.into(), value)).collect()
}

impl<E: From<EngineError> + From<io::Error>> Export<'_, E> {
    /// Writes the records that match, the oldest first, and flushes `output`. After an error the
    /// output is incomplete, and the caller must not let it pass for a whole export.
    pub fn write(&self, reader: &Reader, mut output: impl Write) -> Result<(), E> {
        let head = reader.log().head().map_err(EngineError::from)?;
        let note = head.checkpoint(self.signer);
        let filter = stated(&self.filter, self.limit);
        output.write_all(self.opening(&note, &filter).as_bytes())?;

        let mut proofs = ProofWriter {
            reader,
            prover: Prover::new(reader.log()),
            tree_size: head.seq(),
            digests: RecordDigests::default(),
        };
        let mut totals = html::Totals::default();
        Index::each::<E>(reader, &self.filter, Cursor::default(), |entry| {
            let record = match Evidence::of(entry) {
                Some(record) if self.limit != Some(totals.records) => record,
                _ => return Ok(ControlFlow::Break(())),
            };
            let is_first = totals.records == 0;
            totals.add(&record);
            self.write_record(entry, &record, is_first, &mut proofs, &mut output)?;
            Ok(ControlFlow::Continue(()))
        })?;

        let manifest = Manifest::of(&note, filter, proofs.digests);
        output.write_all(self.ending(&totals, &manifest).as_bytes())?;
        Ok(output.flush()?)
    }

    fn opening(&self, note: &str, filter: &Map<String, Value>) -> String {
        let envelope = format!(
            r#"{{"format":"{}","version":{},"checkpoint":{}"#,
            signed::FORMAT,
            signed::VERSION,
            json!(note)
        );
        match self.format {
            Format::Csv => table::header(),
            Format::Json => "[\n".into(),
            Format::Ndjson => String::new(),
            Format::Html => html::start(filter, note),
            Format::SignedJson => envelope + ",\"records\":[\n",
            Format::SignedNdjson => envelope + "}\n",
        }
    }

    fn write_record(
        &self,
        entry: &Entry,
        record: &Evidence,
        is_first: bool,
        proofs: &mut ProofWriter<'_>,
        output: &mut impl Write,
    ) -> Result<(), E> {
        let content = match Sealed::named_by(entry) {
            Some(sealed) => (self.content)(sealed)?,
            None => None,
        };
        match self.format {
            Format::Csv => table::write_row(record, output)?,
            Format::Html => output.write_all(html::row(record, content.as_ref()).as_bytes())?,
            Format::Json | Format::Ndjson | Format::SignedJson | Format::SignedNdjson => {
                let mut object = json!(record);
                if let Some(content) = content {
                    object["content"] = json!(content);
                }
                if self.format.is_signed() {
                    proofs.add_proof(entry.seq, &mut object)?;
                }
                let comma = if self.format.is_array() && !is_first { "," } else { "" };
                output.write_all(format!("{comma}{object}\n").as_bytes())?;
            }
        }
        Ok(())
    }

    fn ending(&self, totals: &html::Totals, manifest: &Manifest) -> String {
        let signed = || json!(self.signer.sign(&manifest.text()));
        match self.format {
            Format::Csv | Format::Ndjson => String::new(),
            Format::Json => "]\n".into(),
            Format::Html => html::end(totals),
            Format::SignedJson => format!("],\"manifest\":{}}}\n", signed()),
            Format::SignedNdjson => format!("{{\"manifest\":{}}}\n", signed()),
        }
    }
}

/// Proves the records of a signed export against one checkpoint, and digests them for its manifest.
struct ProofWriter<'a> {
    reader: &'a Reader,
    prover: Prover<'a>,
    tree_size: u64,
    digests: RecordDigests,
}

impl ProofWriter<'_> {
    fn add_proof(&mut self, seq: Seq, object: &mut Value) -> Result<(), EngineError> {
        let index = seq - 1;
        let path = self.prover.inclusion(index, self.tree_size)?;
        object["proof"] = json!(Proof::new(&self.reader.record(seq)?, self.tree_size, &path));
        self.digests.add(index, object);
        Ok(())
    }
}
