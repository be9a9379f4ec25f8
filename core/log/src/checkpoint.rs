//! Checkpoints: the size and root of the tree, as a signed note.

use base64::prelude::{BASE64_STANDARD as BASE64, Engine};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::proof::is_consistent;
use crate::tree::{Frontier, Hash, decode_hash};
use crate::{CheckpointSigner, VerifierKey};

/// What a signed note says of a log: its name, how many records it had, and their Merkle root.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Checkpoint {
    /// The log's name, which is `talon/` and its id.
    pub origin: String,
    /// How many records it covers.
    pub size: u64,
    /// The root of the Merkle tree over those records, in base64.
    pub root: String,
}

impl Checkpoint {
    /// Reads what a note says, whoever signed it. It is `None` if the note is no checkpoint.
    pub fn unverified(note: &str) -> Option<Self> {
        let mut lines = note.lines();
        let origin = lines.next()?.to_owned();
        let size = lines.next()?.parse().ok()?;
        let root = lines.next()?.to_owned();
        Some(Self { origin, size, root })
    }

    /// How many records a note claims to cover, whoever signed it. It is 0 for any other text.
    pub fn claimed_size(note: &str) -> u64 {
        Self::unverified(note).map_or(0, |checkpoint| checkpoint.size)
    }

    /// Reads a note only if `key` signed it, and it is about that key's log.
    pub fn verified(note: &str, key: &VerifierKey) -> Option<Self> {
        Self::unverified(key.open(note)?).filter(|checkpoint| checkpoint.origin == key.name)
    }

    /// Whether this is the root that the checkpoint states.
    pub fn has_root(&self, root: Hash) -> bool {
        self.root == BASE64.encode(root)
    }

    /// The root as a hash, or `None` if it is none.
    pub(crate) fn root_hash(&self) -> Option<Hash> {
        decode_hash(&self.root)
    }

    /// Whether `proof` shows that the tree of `later` begins with this checkpoint's.
    pub fn is_continued_by(&self, later: &Self, proof: &[Hash]) -> bool {
        let (Some(old_root), Some(new_root)) = (self.root_hash(), later.root_hash()) else {
            return false;
        };
        is_consistent((self.size, old_root), (later.size, new_root), proof)
    }

    pub(crate) fn sign(tree: &Frontier, signer: &CheckpointSigner) -> String {
        let root = BASE64.encode(tree.root());
        signer.sign(&format!("{}\n{}\n{root}\n", signer.origin, tree.size()))
    }
}
