//! The Merkle tree of RFC 6962 over the records' bytes.

use sha2::{Digest, Sha256};

use crate::LogError;

pub type Hash = [u8; 32];

/// Lower nodes are cheaper to compute from 16 records than to store.
pub(crate) const STORED_LEVEL_MIN: u32 = 4;

/// The complete subtree over leaves `index << level` up to `(index + 1) << level`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Node {
    pub(crate) level: u32,
    pub(crate) index: u64,
}

impl Node {
    /// Sorts in the order in which nodes are completed, so that the store only ever appends.
    pub(crate) fn key(self) -> Vec<u8> {
        [&((self.index + 1) << self.level).to_be_bytes()[..], &[self.level as u8]].concat()
    }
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
    pub(crate) fn at(
        size: u64,
        hash_of: impl FnMut(Node) -> Result<Hash, LogError>,
    ) -> Result<Self, LogError> {
        let levels = (0..u64::BITS).rev().filter(|level| size >> level & 1 == 1);
        let nodes = levels.map(|level| Node { level, index: (size >> level) - 1 });
        Ok(Self { size, subtrees: nodes.map(hash_of).collect::<Result<_, _>>()? })
    }

    pub(crate) fn size(&self) -> u64 {
        self.size
    }

    /// Adds a leaf, and reports each node that it completes and the store keeps.
    pub(crate) fn push(&mut self, mut hash: Hash, mut completed: impl FnMut(Node, Hash)) {
        self.size += 1;
        for level in 1..=self.size.trailing_zeros() {
            let left = self.subtrees.pop().expect("each set bit of the size has a subtree");
            hash = parent(&left, &hash);
            if level >= STORED_LEVEL_MIN {
                completed(Node { level, index: (self.size >> level) - 1 }, hash);
            }
        }
        self.subtrees.push(hash);
    }

    pub(crate) fn root(&self) -> Hash {
        let joined =
            self.subtrees.iter().copied().rev().reduce(|right, left| parent(&left, &right));
        joined.unwrap_or_else(|| Sha256::digest([]).into())
    }
}
