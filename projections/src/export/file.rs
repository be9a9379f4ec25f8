//! The text of an export: an opening, one record at a time, and an ending.

use std::io::{self, Write};

use serde::Serialize;
use serde_json::{Map, Value, json};
use talon_domain::ids::Seq;
use talon_log::CheckpointSigner;

use super::canonical::CompactJson;
use super::signed::{Content, Manifest, Proof, RecordDigests};
use super::witnessed::WitnessedCheckpoint;
use super::{Format, html, signed, table};
use crate::evidence::Evidence;

/// One record as a file of some format shows it. Making this is most of an export's work, and any thread
/// can do it.
pub(super) struct RecordText {
    seq: Seq,
    text: Vec<u8>,
    /// Only the signed formats have this.
    canonical_form: Option<Vec<u8>>,
    /// Only HTML has this.
    for_totals: Option<Box<Evidence>>,
}

#[derive(Serialize)]
struct JsonRecord<'a> {
    #[serde(flatten)]
    evidence: &'a Evidence,
    #[serde(skip_serializing_if = "Option::is_none")]
    content: Option<Content>,
    #[serde(skip_serializing_if = "Option::is_none")]
    proof: Option<Proof>,
}

impl RecordText {
    /// `proof` must be given exactly if the format is signed.
    pub(super) fn new(
        format: Format,
        evidence: Evidence,
        content: Option<Content>,
        proof: Option<Proof>,
    ) -> io::Result<Self> {
        let seq = evidence.log.sequence;
        let mut record = Self { seq, text: Vec::new(), canonical_form: None, for_totals: None };
        match format {
            Format::Csv => table::write_row(&evidence, &mut record.text)?,
            Format::Html => {
                record.text = html::row(&evidence, content.as_ref()).into();
                record.for_totals = Some(Box::new(evidence));
            }
            Format::Json | Format::Ndjson | Format::SignedJson | Format::SignedNdjson => {
                let json = CompactJson::of(&JsonRecord { evidence: &evidence, content, proof });
                record.canonical_form = format.is_signed().then(|| json.canonical_form());
                record.text = json.into_line();
            }
        }
        Ok(record)
    }
}

/// What an export says before its first record.
pub(super) struct Opening {
    pub(super) format: Format,
    /// The checkpoint that the records are proven against.
    pub(super) note: String,
    /// The parts of the filter that are set.
    pub(super) filter: Map<String, Value>,
    pub(super) witnessed: Vec<WitnessedCheckpoint>,
}

impl Opening {
    fn text(&self) -> String {
        let mut envelope = format!(
            r#"{{"format":"{}","version":{},"checkpoint":{}"#,
            signed::FORMAT,
            signed::VERSION,
            json!(self.note)
        );
        if !self.witnessed.is_empty() {
            envelope += &format!(r#","witnessed":{}"#, json!(self.witnessed));
        }
        match self.format {
            Format::Csv => table::header(),
            Format::Json => "[\n".into(),
            Format::Ndjson => String::new(),
            Format::Html => html::start(&self.filter, &self.note),
            Format::SignedJson => envelope + ",\"records\":[\n",
            Format::SignedNdjson => envelope + "}\n",
        }
    }
}

/// An export that is being written. One that never reaches [`end`](Self::end) is incomplete.
pub(super) struct ExportFile<W> {
    output: W,
    opening: Opening,
    pub(super) records: u64,
    digests: RecordDigests,
    totals: html::Totals,
}

impl<W: Write> ExportFile<W> {
    pub(super) fn begin(opening: Opening, mut output: W) -> io::Result<Self> {
        output.write_all(opening.text().as_bytes())?;
        let digests = RecordDigests::default();
        Ok(Self { output, opening, records: 0, digests, totals: html::Totals::default() })
    }

    pub(super) fn add(&mut self, record: RecordText) -> io::Result<()> {
        if self.opening.format.is_array() && self.records > 0 {
            self.output.write_all(b",")?;
        }
        self.records += 1;
        if let Some(canonical_form) = &record.canonical_form {
            self.digests.add(record.seq - 1, canonical_form);
        }
        if let Some(evidence) = &record.for_totals {
            self.totals.add(evidence);
        }
        self.output.write_all(&record.text)
    }

    /// Writes the ending, and flushes the output.
    pub(super) fn end(mut self, signer: &CheckpointSigner) -> io::Result<()> {
        let Opening { format, note, filter, .. } = self.opening;
        let manifest = Manifest::of(&note, filter, self.digests);
        let signed = || json!(signer.sign(&manifest.text()));
        let ending = match format {
            Format::Csv | Format::Ndjson => String::new(),
            Format::Json => "]\n".into(),
            Format::Html => html::end(&self.totals),
            Format::SignedJson => format!("],\"manifest\":{}}}\n", signed()),
            Format::SignedNdjson => format!("{{\"manifest\":{}}}\n", signed()),
        };
        self.output.write_all(ending.as_bytes())?;
        self.output.flush()
    }
}
