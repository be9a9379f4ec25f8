//! The Merkle tree of RFC 6962 over the records' bytes.

use base64::prelude::{BASE64_STANDARD as BASE64, Engine};
use sha2::{Digest, Sha256};

use crate::LogError;

/// A SHA-256 hash of a leaf, or of a subtree.
pub type Hash = [u8; 32];

/// A lower subtree has fewer than 16 records, and is cheaper to hash again than to store.
pub(crate) const STORED_LEVEL_MIN: u32 = 4;

/// The complete subtree over the leaves from `index << level` up to `(index + 1) << level`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Subtree {
    pub(crate) level: u32,
    pub(crate) index: u64,
}

impl Subtree {
    /// Keys sort in the order in which subtrees are completed, so the store only ever appends.
    pub(crate) fn key(self) -> Vec<u8> {
        let end = (self.index + 1) << self.level;
        [&end.to_be_bytes()[..], &[self.level as u8]].concat()
    }

    /// Records count from 1, and leaves from 0.
    pub(crate) fn first_record(self) -> u64 {
        (self.index << self.level) + 1
    }
}

/// Reads a hash from base64, as notes and proofs write it.
pub fn decode_hash(text: &str) -> Option<Hash> {
    BASE64.decode(text).ok()?.try_into().ok()
}

/// Writes a hash in base64.
pub fn encode_hash(hash: &Hash) -> String {
    BASE64.encode(hash)
}

pub(crate) fn leaf(bytes: &[u8]) -> Hash {
    Sha256::new().chain_update([0]).chain_update(bytes).finalize().into()
}

pub(crate) fn parent(left: &Hash, right: &Hash) -> Hash {
    Sha256::new().chain_update([1]).chain_update(left).chain_update(right).finalize().into()
}

/// The tree's right edge: one complete subtree for each set bit of its size, the largest first.
#[derive(Debug, Clone, Default)]
pub(crate) struct Frontier {
    size: u64,
    subtrees: Vec<Hash>,
}

impl Frontier {
    /// Gives the edge that the tree had with `size` leaves.
    pub(crate) fn at(
        size: u64,
        mut hash_of: impl FnMut(Subtree) -> Result<Hash, LogError>,
    ) -> Result<Self, LogError> {
        let mut subtrees = Vec::new();
        for level in (0..u64::BITS).rev() {
            if (size >> level) & 1 == 1 {
                subtrees.push(hash_of(Subtree { level, index: (size >> level) - 1 })?);
            }
        }
        Ok(Self { size, subtrees })
    }

    pub(crate) fn size(&self) -> u64 {
        self.size
    }

    /// Adds a leaf, and reports each subtree that it completes and that the store keeps.
    pub(crate) fn push(&mut self, mut hash: Hash, mut completed: impl FnMut(Subtree, Hash)) {
        self.size += 1;
        for level in 1..=self.size.trailing_zeros() {
            let left = self.subtrees.pop().expect("each set bit of the size has a subtree");
            hash = parent(&left, &hash);
            if level >= STORED_LEVEL_MIN {
                completed(Subtree { level, index: (self.size >> level) - 1 }, hash);
            }
        }
        self.subtrees.push(hash);
    }

    pub(crate) fn root(&self) -> Hash {
        let smallest_first = self.subtrees.iter().copied().rev();
        let root = smallest_first.reduce(|right, left| parent(&left, &right));
        root.unwrap_or_else(|| Sha256::digest([]).into())
    }
}
