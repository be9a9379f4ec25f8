//! What the log says of an erasure. It never holds the value that was looked for.

use serde::{Deserialize, Serialize};

use crate::choices::choices;
use crate::encoding::is_default;
use crate::ids::{Digest, ErasureId, OpaqueId, OperationId, OperationRef, RunId};
use crate::time::Timestamp;

/// So many of each kind of target fit in one record together.
const TARGETS_IN_A_RECORD_MAX: usize = 512;

choices! {
    /// How an erasure's targets were chosen.
    ChosenBy {
        #[default]
        Value = "value",
        Operation = "operation",
        Session = "session",
        Person = "person",
    }
}

/// What an operator asked for.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ErasureRequest {
    pub id: ErasureId,
    pub chosen_by: ChosenBy,
    /// The operator's own id for the request, such as a ticket's.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reference: Option<OperationId>,
}

/// What an erasure destroys.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ErasureTargets {
    #[serde(skip_serializing_if = "is_default")]
    pub operations: Vec<OperationRef>,
    #[serde(skip_serializing_if = "is_default")]
    pub runs: Vec<RunId>,
    /// The ids that lose their names.
    #[serde(skip_serializing_if = "is_default")]
    pub names: Vec<OpaqueId>,
    /// The sealed files that lose values behind pseudonyms, each with how many.
    #[serde(skip_serializing_if = "is_default")]
    pub pseudonym_files: Vec<(Digest, u64)>,
}

impl ErasureTargets {
    /// How many values behind pseudonyms go.
    pub fn pseudonym_values(&self) -> u64 {
        self.pseudonym_files.iter().map(|(_, values)| values).sum()
    }

    /// Splits the targets into parts that each fit in a record. There is always at least one.
    pub(super) fn in_parts(&self) -> Vec<Self> {
        let mut parts = Vec::new();
        loop {
            let index = parts.len();
            let part = Self {
                operations: part_of(&self.operations, index),
                runs: part_of(&self.runs, index),
                names: part_of(&self.names, index),
                pseudonym_files: part_of(&self.pseudonym_files, index),
            };
            if index > 0 && is_default(&part) {
                return parts;
            }
            parts.push(part);
        }
    }

    pub(super) fn add(&mut self, part: &Self) {
        self.operations.extend(&part.operations);
        self.runs.extend(&part.runs);
        self.names.extend(&part.names);
        self.pseudonym_files.extend(&part.pseudonym_files);
    }
}

fn part_of<T: Clone>(all: &[T], index: usize) -> Vec<T> {
    all.chunks(TARGETS_IN_A_RECORD_MAX).nth(index).unwrap_or_default().to_vec()
}

/// An erasure that has destroyed all of its targets, and how many those were.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ErasureSummary {
    pub request: ErasureRequest,
    pub begun_at: Timestamp,
    pub operations: u64,
    pub runs: u64,
    pub names: u64,
    pub pseudonym_values: u64,
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::encoding::to_cbor;
    use crate::ids::PersonId;

    #[test]
    fn the_parts_of_a_large_erasure_each_fit_in_a_record_and_lose_no_target() {
        let all = ErasureTargets {
            operations: vec![OperationRef([1; 10]); 1025],
            runs: vec![RunId([2; 10]); 512],
            names: vec![PersonId([3; 12]).into(); 600],
            pseudonym_files: vec![(Digest([4; 16]), u64::MAX); 513],
        };
        let parts = all.in_parts();
        let mut joined = ErasureTargets::default();
        for part in &parts {
            assert!(to_cbor(part).len() < 60_000);
            joined.add(part);
        }
        assert_eq!((parts.len(), joined), (3, all));
    }
}
