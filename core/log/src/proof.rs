//! Inclusion and consistency proofs, as RFC 9162 defines them.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::tree::{self, Hash, Node};
use crate::{LogError, View};

/// Neighbouring records share nearly all of their proofs.
const REMEMBERED_MAX: usize = 4096;

type NodeOf<'a> = Box<dyn Fn(Node) -> Result<Hash, LogError> + 'a>;

pub struct Prover<'a> {
    node: NodeOf<'a>,
    roots: BTreeMap<(u64, u64), Hash>,
}

/// Where the left subtree ends, for more than one leaf.
fn split(leaves: &Range<u64>) -> u64 {
    leaves.start + (1 << (leaves.end - leaves.start - 1).ilog2())
}

/// The siblings on the way from the root down to a leaf.
fn siblings(index: u64, size: u64) -> Vec<Range<u64>> {
    let (mut leaves, mut siblings) = (0..size, Vec::new());
    while leaves.end - leaves.start > 1 {
        let (left, right) = (leaves.start..split(&leaves), split(&leaves)..leaves.end);
        let other;
        (leaves, other) = if index < left.end { (left, right) } else { (right, left) };
        siblings.push(other);
    }
    siblings
}

/// The root that a record's bytes and its proof lead to, if the proof has the right length.
pub fn root_over(bytes: &[u8], (index, size): (u64, u64), proof: &[Hash]) -> Option<Hash> {
    let siblings =
        Some(siblings(index, size)).filter(|it| index < size && it.len() == proof.len())?;
    Some(siblings.iter().rev().zip(proof).fold(tree::leaf(bytes), |hash, (leaves, sibling)| {
        if leaves.start > index {
            tree::parent(&hash, sibling)
        } else {
            tree::parent(sibling, &hash)
        }
    }))
}

impl<'a> Prover<'a> {
    pub fn new(view: &'a View) -> Self {
        Self::over(|node| view.node(node))
    }

    pub(crate) fn over(node: impl Fn(Node) -> Result<Hash, LogError> + 'a) -> Self {
        Self { node: Box::new(node), roots: BTreeMap::new() }
    }

    fn root(&mut self, leaves: Range<u64>) -> Result<Hash, LogError> {
        let (key, count) = ((leaves.start, leaves.end), leaves.end - leaves.start);
        if let Some(root) = self.roots.get(&key) {
            return Ok(*root);
        }
        let root = match count.is_power_of_two() {
            true => (self.node)(Node { level: count.ilog2(), index: leaves.start / count })?,
            false => tree::parent(
                &self.root(leaves.start..split(&leaves))?,
                &self.root(split(&leaves)..leaves.end)?,
            ),
        };
        if self.roots.len() >= REMEMBERED_MAX {
            self.roots.clear();
        }
        self.roots.insert(key, root);
        Ok(root)
    }

    /// `index` counts from 0, and is less than `size`.
    pub fn inclusion(&mut self, index: u64, size: u64) -> Result<Vec<Hash>, LogError> {
        siblings(index, size).into_iter().rev().map(|leaves| self.root(leaves)).collect()
    }

    /// `old` is at least 1, and at most `new`.
    pub fn consistency(&mut self, old: u64, new: u64) -> Result<Vec<Hash>, LogError> {
        let (mut leaves, mut parts) = (0..new, Vec::new());
        for sibling in siblings(old - 1, new) {
            if leaves.end == old {
                break;
            }
            leaves = if sibling.start >= old {
                leaves.start..sibling.start
            } else {
                sibling.end..leaves.end
            };
            parts.push(sibling);
        }
        // The verifier has the old root already.
        parts.extend((leaves.start > 0).then_some(leaves));
        parts.into_iter().rev().map(|leaves| self.root(leaves)).collect()
    }
}
