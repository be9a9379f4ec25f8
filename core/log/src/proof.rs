//! Inclusion and consistency proofs, as RFC 9162 defines them.

use std::ops::Range;

use quick_cache::unsync::Cache;

use crate::tree::{self, Hash, STORED_LEVEL_MIN, Subtree};
use crate::{Checkpoint, LogError, Record, View, unless_damaged};

/// Neighbouring records share nearly all of their proofs, so a few thousand roots are enough.
const CACHED_ROOTS_MAX: usize = 4096;

type HashOfSubtree<'a> = Box<dyn Fn(Subtree) -> Result<Hash, LogError> + 'a>;

/// Makes proofs from a store's tree. Use one prover for many records, since it remembers hashes.
pub struct Prover<'a> {
    hash_of: HashOfSubtree<'a>,
    /// The roots over ranges of leaves.
    roots: Cache<Range<u64>, Hash>,
    /// The last inclusion proof from the root down. The next record's begins with nearly all of it.
    last_path: Vec<(Range<u64>, Hash)>,
}

/// Splits more than one leaf into the two subtrees of their root.
fn halves(leaves: &Range<u64>) -> (Range<u64>, Range<u64>) {
    let count = leaves.end - leaves.start;
    let middle = leaves.start + (1 << (count - 1).ilog2());
    (leaves.start..middle, middle..leaves.end)
}

/// Lists the siblings on the way from the root down to a leaf.
fn siblings(index: u64, size: u64) -> Vec<Range<u64>> {
    let mut leaves = 0..size;
    let mut siblings = Vec::with_capacity(u64::BITS as usize / 2);
    while leaves.end - leaves.start > 1 {
        let (left, right) = halves(&leaves);
        if index < left.end {
            leaves = left;
            siblings.push(right);
        } else {
            leaves = right;
            siblings.push(left);
        }
    }
    siblings
}

/// Gives the root that a record's bytes and its inclusion proof lead to, for the leaf `index` in a
/// tree of `size` leaves. It is `None` if the proof cannot belong to that place.
pub fn root_over(bytes: &[u8], (index, size): (u64, u64), proof: &[Hash]) -> Option<Hash> {
    let siblings = siblings(index, size);
    if index >= size || siblings.len() != proof.len() {
        return None;
    }
    let mut hash = tree::leaf(bytes);
    for (sibling, sibling_hash) in siblings.iter().rev().zip(proof) {
        hash = if sibling.start > index {
            tree::parent(&hash, sibling_hash)
        } else {
            tree::parent(sibling_hash, &hash)
        };
    }
    Some(hash)
}

impl<'a> Prover<'a> {
    /// The prover can speak of any size of the tree, up to the view's last record.
    pub fn new(view: &'a View) -> Self {
        Self::over(|subtree| view.subtree_hash(subtree))
    }

    pub(crate) fn over(hash_of: impl Fn(Subtree) -> Result<Hash, LogError> + 'a) -> Self {
        Self {
            hash_of: Box::new(hash_of),
            roots: Cache::new(CACHED_ROOTS_MAX),
            last_path: Vec::new(),
        }
    }

    fn root(&mut self, leaves: Range<u64>) -> Result<Hash, LogError> {
        if let Some(root) = self.roots.get(&leaves) {
            return Ok(*root);
        }
        let count = leaves.end - leaves.start;
        // A low subtree is not stored. Its halves are often remembered, and its records are slow to read.
        let is_low = count > 1 && count.ilog2() < STORED_LEVEL_MIN;
        let root = if count.is_power_of_two() && !is_low {
            (self.hash_of)(Subtree { level: count.ilog2(), index: leaves.start / count })?
        } else {
            let (left, right) = halves(&leaves);
            tree::parent(&self.root(left)?, &self.root(right)?)
        };
        self.roots.insert(leaves, root);
        Ok(root)
    }

    /// Proves that a leaf is in the tree of `size` leaves. `index` counts from 0, and is below `size`.
    pub fn inclusion(&mut self, index: u64, size: u64) -> Result<Vec<Hash>, LogError> {
        let siblings = siblings(index, size);
        let pairs = siblings.iter().zip(&self.last_path);
        let shared = pairs.take_while(|(leaves, (known, _))| *leaves == known).count();
        self.last_path.truncate(shared);
        for leaves in siblings.into_iter().skip(shared) {
            let root = self.root(leaves.clone())?;
            self.last_path.push((leaves, root));
        }
        Ok(self.last_path.iter().rev().map(|(_, root)| *root).collect())
    }

    /// Proves that the tree of `new` leaves begins with that of `old`, which is from 1 to `new`.
    pub fn consistency(&mut self, old: u64, new: u64) -> Result<Vec<Hash>, LogError> {
        consistency_parts(old, new).into_iter().map(|leaves| self.root(leaves)).collect()
    }

    /// Whether a checkpoint states the root that this tree had at its size. It must not be larger than the tree.
    pub fn has_root_of(&mut self, checkpoint: &Checkpoint) -> Result<bool, LogError> {
        Ok(checkpoint.size > 0 && checkpoint.has_root(self.root(0..checkpoint.size)?))
    }

    /// Proves that a checkpoint signs a record. It is `None` if it does not, or if the tree is too damaged to tell.
    pub fn inclusion_under(
        &mut self,
        record: &Record,
        checkpoint: &Checkpoint,
    ) -> Result<Option<Vec<Hash>>, LogError> {
        if record.seq > checkpoint.size {
            return Ok(None);
        }
        self.learn(record);
        let place = (record.seq - 1, checkpoint.size);
        let proof = unless_damaged(|| self.inclusion(place.0, place.1))?;
        let leads_to_the_root = |proof: &Vec<Hash>| {
            root_over(record.bytes(), place, proof).is_some_and(|root| checkpoint.has_root(root))
        };
        Ok(proof.filter(leads_to_the_root))
    }

    /// Remembers a record's leaf, which spares reading it again for the proofs of its neighbours.
    pub fn learn(&mut self, record: &Record) {
        self.roots.insert(record.seq - 1..record.seq, tree::leaf(record.bytes()));
    }
}

/// Lists the subtrees whose roots make a consistency proof, in the proof's order.
fn consistency_parts(old: u64, new: u64) -> Vec<Range<u64>> {
    // This walks down towards the old tree's last leaf, until a subtree ends with that leaf.
    let mut leaves = 0..new;
    let mut parts = Vec::new();
    while leaves.end > old {
        let (left, right) = halves(&leaves);
        if old <= left.end {
            leaves = left;
            parts.push(right);
        } else {
            leaves = right;
            parts.push(left);
        }
    }
    // A subtree that starts at 0 is the old tree itself, whose root the verifier has already.
    if leaves.start > 0 {
        parts.push(leaves);
    }
    parts.reverse();
    parts
}

/// Whether a proof leads to the roots of both trees. Each is given as its size and its root.
pub(crate) fn is_consistent(
    (old, old_root): (u64, Hash),
    (new, new_root): (u64, Hash),
    proof: &[Hash],
) -> bool {
    if old == 0 || old > new {
        return false;
    }
    let parts = consistency_parts(old, new);
    if parts.len() != proof.len() {
        return false;
    }
    // Both hashes begin at the subtree that ends the old tree. If the proof has none, that is the old tree.
    let mut old_hash = old_root;
    let mut new_hash = old_root;
    for (leaves, hash) in parts.iter().zip(proof) {
        if leaves.end == old {
            old_hash = *hash;
            new_hash = *hash;
        } else if leaves.end < old {
            old_hash = tree::parent(hash, &old_hash);
            new_hash = tree::parent(hash, &new_hash);
        } else {
            new_hash = tree::parent(&new_hash, hash);
        }
    }
    old_hash == old_root && new_hash == new_root
}
