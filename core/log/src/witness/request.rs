//! The body of `add-checkpoint`, with which a log asks a witness for its cosignature.

use std::fmt;

use crate::tree::{Hash, decode_hash, encode_hash};

/// The protocol's own limit.
const PROOF_HASHES_MAX: usize = 63;

/// A checkpoint, and the proof that it continues the one that the witness is thought to have.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct CosignRequest {
    /// The size of that earlier checkpoint, or 0 if there is none.
    pub old_size: u64,
    pub proof: Vec<Hash>,
    /// The new checkpoint, signed by its log.
    pub note: String,
}

impl CosignRequest {
    /// Reads what a request displays. The note is not looked at.
    pub(super) fn parse(body: &str) -> Option<Self> {
        let (head, note) = body.split_once("\n\n")?;
        let mut lines = head.split('\n');
        let old_size = parse_size(lines.next()?.strip_prefix("old ")?)?;
        let proof = lines.map(decode_hash).collect::<Option<Vec<_>>>()?;
        (proof.len() <= PROOF_HASHES_MAX).then(|| Self { old_size, proof, note: note.into() })
    }
}

/// A size has no sign and no leading zero, and fits in 63 bits.
pub(super) fn parse_size(text: &str) -> Option<u64> {
    let size = u64::try_from(text.parse::<i64>().ok()?).ok()?;
    (size.to_string() == text).then_some(size)
}

impl fmt::Display for CosignRequest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "old {}", self.old_size)?;
        for hash in &self.proof {
            writeln!(f, "{}", encode_hash(hash))?;
        }
        write!(f, "\n{}", self.note)
    }
}
