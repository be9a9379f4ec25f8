//! The cosigned checkpoints that a signed export can carry, and what they tell a stranger.

use serde::{Deserialize, Serialize};
use talon_domain::ids::Seq;
use talon_domain::note_key::WitnessKey;
use talon_domain::time::Timestamp;
use talon_engine::{EngineError, Reader};
use talon_log::{Checkpoint, Cosignature, Prover, encode_hash};

use super::signed::decode_hashes;

/// An earlier checkpoint with its cosignatures, and the proof that the export's own continues it.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct WitnessedCheckpoint {
    checkpoint: String,
    consistency: Vec<String>,
}

/// What one witness vouches for.
#[derive(Debug, Serialize)]
pub struct Vouched {
    /// The witness's name.
    pub witness: String,
    /// It saw the history up to this record.
    pub through: Seq,
    /// When it did, by its own clock.
    pub at: Timestamp,
    /// How many of the export's records are that early.
    pub records: u64,
}

impl WitnessedCheckpoint {
    /// Each note must be of a tree that the reader's log begins with.
    pub(super) fn all_of(notes: &[String], reader: &Reader) -> Result<Vec<Self>, EngineError> {
        let mut prover = Prover::new(reader.log());
        let mut all = Vec::new();
        for note in notes {
            let proof = prover.consistency(Checkpoint::claimed_size(note), reader.last_seq()?)?;
            all.push(Self {
                checkpoint: note.clone(),
                consistency: proof.iter().map(encode_hash).collect(),
            });
        }
        Ok(all)
    }

    /// Gives the cosigned checkpoint, if the proof leads from it to `later`.
    fn proven_before(&self, later: &Checkpoint) -> Option<Checkpoint> {
        let witnessed = Checkpoint::unverified(&self.checkpoint)?;
        witnessed.is_continued_by(later, &decode_hashes(&self.consistency)?).then_some(witnessed)
    }
}

impl Vouched {
    /// Finds what a witness vouches for of the history that `checkpoint` signs. `seqs` are the numbers of the
    /// export's records, in order. The error is a message.
    pub(super) fn find(
        witness: &WitnessKey,
        carried: &[WitnessedCheckpoint],
        checkpoint: &Checkpoint,
        seqs: &[Seq],
    ) -> Result<Self, String> {
        let name = witness.name();
        if carried.is_empty() {
            return Err(
                "the export carries no cosignature; ask for one that is made with --witnessed"
                    .into(),
            );
        }
        let with_its_cosignature = carried
            .iter()
            .find_map(|each| Some((each, Cosignature::in_note(&each.checkpoint, witness)?)));
        let Some((cosigned, cosignature)) = with_its_cosignature else {
            return Err(format!(
                "the export has no cosignature that holds under that key of {name}"
            ));
        };
        // Otherwise a rewritten history could be shown to the witness as the start of any other log.
        let origin = cosigned.checkpoint.lines().next().unwrap_or_default();
        if origin != checkpoint.origin {
            return Err(format!("{name} cosigned a checkpoint of another log, {origin}"));
        }
        let Some(Checkpoint { size, .. }) = cosigned.proven_before(checkpoint) else {
            return Err(format!(
                "the export's history does not continue the one that {name} cosigned: one of the two was rewritten"
            ));
        };
        let records = seqs.partition_point(|seq| *seq <= size) as u64;
        Ok(Self { witness: name.into(), through: size, at: cosignature.time, records })
    }
}
