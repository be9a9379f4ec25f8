//! Checkpoints: the size and root of the tree, as a C2SP signed note.

use base64::prelude::{BASE64_STANDARD as BASE64, Engine};
use ed25519_dalek::{Signature, Signer, SigningKey, VerifyingKey};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use talon_domain::LogId;

use crate::tree::Frontier;

const ED25519: u8 = 1;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Checkpoint {
    pub origin: String,
    pub size: u64,
    /// In base64.
    pub root: String,
}

impl Checkpoint {
    /// What a note says, whoever signed it.
    pub(crate) fn unverified(note: &str) -> Option<Self> {
        let mut lines = note.lines();
        let (origin, size, root) = (lines.next()?, lines.next()?, lines.next()?);
        Some(Self { origin: origin.into(), size: size.parse().ok()?, root: root.into() })
    }

    /// The checkpoint in a note that bears a valid signature of this verifier key.
    pub(crate) fn verified(note: &str, verifier_key: &str) -> Option<Self> {
        let (name, rest) = verifier_key.split_once('+')?;
        let key = BASE64.decode(rest.split_once('+')?.1).ok()?;
        let key = VerifyingKey::try_from(key.strip_prefix(&[ED25519])?).ok()?;
        let (text, signatures) = note.split_at(note.rfind("\n\n")? + 1);
        let signature = signatures.strip_suffix('\n')?.split('\n').find_map(|line| {
            let encoded = line.strip_prefix("— ")?.strip_prefix(name)?.strip_prefix(' ')?;
            let decoded = BASE64.decode(encoded).ok()?;
            Signature::from_slice(decoded.strip_prefix(&key_id(name, &key))?).ok()
        })?;
        key.verify_strict(text.as_bytes(), &signature).ok()?;
        Self::unverified(text).filter(|checkpoint| checkpoint.origin == name)
    }

    pub(crate) fn has_root_of(&self, tree: &Frontier) -> bool {
        self.root == BASE64.encode(tree.root())
    }
}

fn typed(key: &VerifyingKey) -> Vec<u8> {
    [&[ED25519], &key.as_bytes()[..]].concat()
}

fn key_id(name: &str, key: &VerifyingKey) -> [u8; 4] {
    let hash = Sha256::new().chain_update(name).chain_update("\n").chain_update(typed(key));
    let hash = hash.finalize();
    std::array::from_fn(|at| hash[at])
}

#[derive(Clone)]
pub struct CheckpointSigner {
    pub(crate) origin: String,
    key: SigningKey,
}

impl CheckpointSigner {
    pub fn new(log: LogId, seed: &[u8; 32]) -> Self {
        Self { origin: format!("talon/{log}"), key: SigningKey::from_bytes(seed) }
    }

    /// All that an auditor needs to check this log's checkpoints. It is no secret.
    pub fn verifier_key(&self) -> String {
        let (name, key) = (&self.origin, self.key.verifying_key());
        format!("{name}+{}+{}", hex::encode(key_id(name, &key)), BASE64.encode(typed(&key)))
    }

    pub(crate) fn sign(&self, tree: &Frontier) -> String {
        let name = &self.origin;
        let text = format!("{name}\n{}\n{}\n", tree.size(), BASE64.encode(tree.root()));
        let signature = self.key.sign(text.as_bytes()).to_bytes();
        let signed = [&key_id(name, &self.key.verifying_key())[..], &signature].concat();
        format!("{text}\n— {name} {}\n", BASE64.encode(signed))
    }
}
