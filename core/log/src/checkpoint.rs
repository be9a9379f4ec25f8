//! Checkpoints: the size and root of the tree, as a signed note.

use base64::prelude::{BASE64_STANDARD as BASE64, Engine};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::tree::{Frontier, Hash};
use crate::{CheckpointSigner, VerifierKey};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Checkpoint {
    pub origin: String,
    pub size: u64,
    /// In base64.
    pub root: String,
}

impl Checkpoint {
    /// What a note says, whoever signed it.
    pub fn unverified(note: &str) -> Option<Self> {
        let mut lines = note.lines();
        let (origin, size, root) = (lines.next()?, lines.next()?, lines.next()?);
        Some(Self { origin: origin.into(), size: size.parse().ok()?, root: root.into() })
    }

    pub fn verified(note: &str, key: &VerifierKey) -> Option<Self> {
        Self::unverified(key.open(note)?).filter(|checkpoint| checkpoint.origin == key.name)
    }

    pub fn has_root(&self, root: Hash) -> bool {
        self.root == BASE64.encode(root)
    }
}

impl CheckpointSigner {
    pub(crate) fn checkpoint(&self, tree: &Frontier) -> String {
        self.sign(&format!("{}\n{}\n{}\n", self.origin, tree.size(), BASE64.encode(tree.root())))
    }
}
