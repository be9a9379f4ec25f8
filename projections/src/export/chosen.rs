//! Exports records that no filter selects: those of one erasure, and those that follow damage.

use std::io::{self, Write};

use serde_json::{Map, json};
use talon_domain::ids::{ErasureId, Seq};
use talon_engine::{EngineError, entry_of};
use talon_log::{Checkpoint, CheckpointSigner, LogError, Prover, Record, View};

use super::Format;
use super::file::{ExportFile, Opening, RecordText};
use super::signed::Proof;
use crate::evidence::Evidence;

/// The name of [`Choice::SalvagedFrom`] in a manifest's filter.
pub(super) const SALVAGED_FROM: &str = "salvaged_from";

/// Which records they are. The manifest states it in place of a filter.
#[derive(Debug, Clone, Copy)]
pub enum Choice {
    Erasure(ErasureId),
    /// The intact records of a damaged store, from this one on.
    SalvagedFrom(Seq),
}

/// An export of records that its caller hands over.
pub struct ChosenRecords<'a> {
    pub format: Format,
    pub choice: Choice,
    /// The checkpoint that a signed format proves the records against.
    pub note: &'a str,
    /// The store with that checkpoint's tree, as far as it can be read.
    pub tree: Option<&'a View>,
    pub signer: &'a CheckpointSigner,
}

/// How many records an export has, and how many a signed one had to leave out.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Written {
    pub records: u64,
    pub unproven: u64,
}

impl ChosenRecords<'_> {
    /// Writes those of the records that have evidence, and flushes `output`.
    pub fn write<E: From<EngineError> + From<LogError> + From<io::Error>>(
        &self,
        records: impl Iterator<Item = Result<Record, LogError>>,
        output: impl Write,
    ) -> Result<Written, E> {
        let (name, value) = match self.choice {
            Choice::Erasure(id) => ("erasure_id", json!(id)),
            Choice::SalvagedFrom(first) => (SALVAGED_FROM, json!(first)),
        };
        let filter = Map::from_iter([(name.into(), value)]);
        let opening =
            Opening { format: self.format, note: self.note.into(), filter, witnessed: Vec::new() };
        let mut file = ExportFile::begin(opening, output)?;
        let mut prover = self.tree.map(Prover::new).zip(Checkpoint::unverified(self.note));
        let mut unproven = 0;
        for record in records {
            let record = record?;
            let Some(evidence) = Evidence::of(&entry_of(&record)?) else { continue };
            let mut proof = None;
            if self.format.is_signed() {
                if let Some((prover, checkpoint)) = &mut prover {
                    let path = prover.inclusion_under(&record, checkpoint)?;
                    proof = path.map(|path| Proof::new(&record, checkpoint.size, &path));
                }
                if proof.is_none() {
                    unproven += 1;
                    continue;
                }
            }
            file.add(RecordText::new(self.format, evidence, None, proof)?)?;
        }
        let written = Written { records: file.records, unproven };
        file.end(self.signer)?;
        Ok(written)
    }
}
