//! Exports the records that match a filter. Several threads turn them into text.

use std::io::{self, Write};
use std::ops::ControlFlow;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use talon_domain::event::Entry;
use talon_domain::ids::Seq;
use talon_engine::{EngineError, Reader, entry_of, in_chunks, map_in_order, yield_to_calls};
use talon_log::{CheckpointSigner, LogError, Prover, Record};

use super::file::{ExportFile, Opening, RecordText};
use super::signed::{Content, Proof, Sealed};
use super::witnessed::WitnessedCheckpoint;
use crate::evidence::{Evidence, Filter, Index};
use crate::history::with_asserted_session;
use crate::text::list;

/// A worker takes so many records at a time. A few such chunks of text wait for a slow reader.
const CHUNK_RECORDS: usize = 64;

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

    /// Whether a file of this format has proofs and a manifest.
    pub fn is_signed(self) -> bool {
        matches!(self, Self::SignedJson | Self::SignedNdjson)
    }

    /// Whether the records are the elements of one JSON array.
    pub(super) fn is_array(self) -> bool {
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
    pub fn write(&self, reader: &Reader, output: impl Write) -> Result<(), E> {
        self.write_witnessed(reader, &[], output)
    }

    /// The same, with cosigned checkpoints that this log continues. Only a signed format shows them.
    pub fn write_witnessed(
        &self,
        reader: &Reader,
        cosigned_notes: &[String],
        output: impl Write,
    ) -> Result<(), E> {
        let head = reader.log().head().map_err(EngineError::from)?;
        let opening = Opening {
            format: self.format,
            note: head.checkpoint(self.signer),
            filter: stated(&self.filter, self.limit),
            witnessed: WitnessedCheckpoint::all_of(cosigned_notes, reader)?,
        };
        let mut file = ExportFile::begin(opening, output)?;

        let filter = &with_asserted_session(reader, self.filter.clone())?;
        let format = self.format;
        let tree_size = head.seq();
        let new_worker = || {
            yield_to_calls();
            let mut worker =
                Worker { reader, filter, format, tree_size, prover: Prover::new(reader.log()) };
            move |seqs: Result<Vec<Seq>, EngineError>| worker.prepare(&seqs?)
        };
        map_in_order(chunks_of_candidates(reader, filter)?, new_worker, |chunk| {
            for prepared in chunk? {
                if self.limit == Some(file.records) {
                    return Ok::<_, E>(ControlFlow::Break(()));
                }
                file.add(self.text_of(prepared)?)?;
            }
            Ok(ControlFlow::Continue(()))
        })?;
        Ok(file.end(self.signer)?)
    }

    fn text_of(&self, prepared: Prepared) -> Result<RecordText, E> {
        let Unfinished { entry, evidence, proof } = match prepared {
            Prepared::Text(text) => return Ok(text),
            Prepared::NamesContent(unfinished) => *unfinished,
        };
        let content = Sealed::named_by(&entry).map(self.content).transpose()?.flatten();
        Ok(RecordText::new(self.format, evidence, content, proof)?)
    }
}

impl Filter {
    /// No more records than this match. It reads only the index, and serves to show an export's progress.
    pub fn matches_at_most(&self, reader: &Reader) -> Result<u64, EngineError> {
        let filter = with_asserted_session(reader, self.clone())?;
        let mut count = 0;
        for seqs in Index::candidates(reader, &filter)? {
            count += seqs?.len() as u64;
        }
        Ok(count)
    }
}

fn chunks_of_candidates<'a>(
    reader: &'a Reader,
    filter: &'a Filter,
) -> Result<impl Iterator<Item = Result<Vec<Seq>, EngineError>> + Send + 'a, EngineError> {
    Ok(Index::candidates(reader, filter)?.flat_map(|seqs| match seqs {
        Ok(seqs) => in_chunks(seqs.into_iter(), CHUNK_RECORDS).map(Ok).collect(),
        Err(error) => vec![Err(error)],
    }))
}

/// As much of a record's text as a worker can make. Only the caller's thread can ask for sealed content.
enum Prepared {
    Text(RecordText),
    NamesContent(Box<Unfinished>),
}

struct Unfinished {
    entry: Entry,
    evidence: Evidence,
    proof: Option<Proof>,
}

struct Worker<'a> {
    reader: &'a Reader,
    filter: &'a Filter,
    format: Format,
    tree_size: u64,
    prover: Prover<'a>,
}

impl Worker<'_> {
    fn prepare(&mut self, seqs: &[Seq]) -> Result<Vec<Prepared>, EngineError> {
        let records = self.reader.records_at(seqs)?;
        if self.format.is_signed() {
            for record in &records {
                self.prover.learn(record);
            }
        }
        let mut chunk = Vec::new();
        for record in &records {
            let entry = entry_of(record)?;
            let Some(evidence) = Evidence::of(&entry).filter(|_| self.filter.admits(&entry)) else {
                continue;
            };
            let proof = self.proof_of(record)?;
            chunk.push(if Sealed::named_by(&entry).is_some() {
                Prepared::NamesContent(Box::new(Unfinished { entry, evidence, proof }))
            } else {
                Prepared::Text(
                    RecordText::new(self.format, evidence, None, proof).map_err(LogError::from)?,
                )
            });
        }
        Ok(chunk)
    }

    fn proof_of(&mut self, record: &Record) -> Result<Option<Proof>, LogError> {
        if !self.format.is_signed() {
            return Ok(None);
        }
        let path = self.prover.inclusion(record.seq - 1, self.tree_size)?;
        Ok(Some(Proof::new(record, self.tree_size, &path)))
    }
}
