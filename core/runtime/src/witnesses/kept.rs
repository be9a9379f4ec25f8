//! What each witness has last answered, in one file. It is no event, so that an idle log does not grow.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use talon_domain::note_key::WitnessKey;
use talon_domain::time::Timestamp;
use talon_engine::Reader;
use talon_log::{Checkpoint, Cosignature, LogError, Prover};

use crate::error::Fault;
use crate::storage::data_dir::DataDir;

/// The cosignatures of so many witnesses are kept after those have left the configuration. With the 8 that may be
/// configured, that leaves a note room for a signature of its log's.
const FORMER_WITNESSES_MAX: usize = 7;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct KeptAnswers(pub(super) BTreeMap<WitnessKey, KeptAnswer>);

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct KeptAnswer {
    pub(super) cosigned: Option<Cosigned>,
    /// Why the latest request got no cosignature, if it got none.
    pub(super) problem: Option<String>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Cosigned {
    /// The note as it was sent.
    pub(super) checkpoint: String,
    /// The witness's line.
    pub(super) cosignature: String,
    /// When it came, by this machine's clock.
    pub(super) received_at: Timestamp,
}

/// A cosignature that holds, on a checkpoint that the log continues.
pub(super) struct Vouching {
    pub(super) note: String,
    pub(super) checkpoint: Checkpoint,
    pub(super) cosignature: Cosignature,
    pub(super) received_at: Timestamp,
}

impl KeptAnswers {
    /// A file that cannot be parsed counts as empty, since the next round gets every answer again.
    pub(super) fn read(dir: &DataDir) -> Result<Self, LogError> {
        let bytes = dir.files().read(&dir.cosignatures())?.unwrap_or_default();
        Ok(serde_json::from_slice(&bytes).unwrap_or_default())
    }

    pub(super) fn write(&self, dir: &DataDir) -> Result<(), Fault> {
        let bytes = serde_json::to_vec_pretty(self).map_err(std::io::Error::from)?;
        Ok(dir.files().write(&dir.cosignatures(), bytes)?)
    }

    /// Keeps only the latest few of the witnesses that are no longer configured.
    pub(super) fn drop_oldest_former(&mut self, is_configured: impl Fn(&WitnessKey) -> bool) {
        let mut former = Vec::new();
        for (key, answer) in self.0.iter().filter(|(key, _)| !is_configured(key)) {
            former
                .push((answer.cosigned.as_ref().map(|cosigned| cosigned.received_at), key.clone()));
        }
        former.sort();
        for (_, key) in former.iter().rev().skip(FORMER_WITNESSES_MAX) {
            self.0.remove(key);
        }
    }

    /// What a witness vouches for of the reader's log. After a rollback or a restore, that can be nothing.
    pub(super) fn vouching(
        &self,
        witness: &WitnessKey,
        reader: &Reader,
    ) -> Result<Option<Vouching>, Fault> {
        let Some(cosigned) = self.0.get(witness).and_then(|answer| answer.cosigned.clone()) else {
            return Ok(None);
        };
        let Cosigned { checkpoint: note, cosignature: line, received_at } = cosigned;
        let Some(cosignature) = Cosignature::in_note(&format!("{note}{line}"), witness) else {
            return Ok(None);
        };
        let Some(checkpoint) = Checkpoint::unverified(&note) else { return Ok(None) };
        if checkpoint.size > reader.last_seq()?
            || !Prover::new(reader.log()).has_root_of(&checkpoint)?
        {
            return Ok(None);
        }
        Ok(Some(Vouching { note, checkpoint, cosignature, received_at }))
    }
}
