//! C2SP signed notes, under Ed25519.

use std::fmt;
use std::str::FromStr;

use base64::prelude::{BASE64_STANDARD as BASE64, Engine};
use ed25519_dalek::{Signature, Signer, SigningKey, VerifyingKey};
use sha2::{Digest, Sha256};
use talon_domain::LogId;

const ED25519: u8 = 1;
/// As many as every verifier must accept.
const SIGNATURES_MAX: usize = 16;

/// All that an auditor needs to check a log's notes. It is no secret.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct VerifierKey {
    /// The origin of the checkpoints that it signs.
    pub name: String,
    key: VerifyingKey,
}

impl VerifierKey {
    fn typed(&self) -> Vec<u8> {
        [&[ED25519], &self.key.as_bytes()[..]].concat()
    }

    fn id(&self) -> [u8; 4] {
        let hash = Sha256::new()
            .chain_update(&self.name)
            .chain_update("\n")
            .chain_update(self.typed())
            .finalize();
        std::array::from_fn(|at| hash[at])
    }

    /// The text of a note that bears this key's signature.
    pub fn open<'n>(&self, note: &'n str) -> Option<&'n str> {
        let (text, signatures) = note.split_at(note.rfind("\n\n")? + 1);
        let signature = signatures.strip_suffix('\n')?.split('\n').find_map(|line| {
            let encoded = line.strip_prefix("— ")?.strip_prefix(&self.name)?.strip_prefix(' ')?;
            Signature::from_slice(BASE64.decode(encoded).ok()?.strip_prefix(&self.id())?).ok()
        })?;
        self.key.verify_strict(text.as_bytes(), &signature).ok().map(|()| text)
    }
}

impl fmt::Display for VerifierKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}+{}+{}", self.name, hex::encode(self.id()), BASE64.encode(self.typed()))
    }
}

impl FromStr for VerifierKey {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let read = || {
            let (name, rest) = text.trim().split_once('+')?;
            let (id, key) = rest.split_once('+')?;
            let key =
                VerifyingKey::try_from(BASE64.decode(key).ok()?.strip_prefix(&[ED25519])?).ok()?;
            Some(Self { name: name.into(), key })
                .filter(|it| hex::encode(it.id()).eq_ignore_ascii_case(id))
        };
        read().ok_or("expected a verifier key, as `talon log verifier-key` prints it")
    }
}

/// Signs with earlier keys too, so that whoever holds one of them can still verify.
#[derive(Clone)]
pub struct CheckpointSigner {
    pub(crate) origin: String,
    /// The newest first.
    keys: Vec<SigningKey>,
}

pub(crate) fn origin_of(log: LogId) -> String {
    format!("talon/{log}")
}

impl CheckpointSigner {
    /// `seeds` has at least one, and the newest last.
    pub fn new(log: LogId, seeds: &[[u8; 32]]) -> Self {
        let later = seeds[1..].iter().rev().take(SIGNATURES_MAX - 1);
        Self {
            origin: origin_of(log),
            keys: later.chain(&seeds[..1]).map(SigningKey::from_bytes).collect(),
        }
    }

    fn verifier(&self, key: &SigningKey) -> VerifierKey {
        VerifierKey { name: self.origin.clone(), key: key.verifying_key() }
    }

    pub fn verifier_key(&self) -> VerifierKey {
        self.verifier(&self.keys[0])
    }

    pub fn signs_for(&self, verifier_key: &VerifierKey) -> bool {
        self.keys.iter().any(|key| self.verifier(key) == *verifier_key)
    }

    /// `text` ends in a line feed. Its first line must tell it from any other kind of note.
    pub fn sign(&self, text: &str) -> String {
        let line = |key: &SigningKey| {
            let signed =
                [&self.verifier(key).id()[..], &key.sign(text.as_bytes()).to_bytes()].concat();
            format!("— {} {}\n", self.origin, BASE64.encode(signed))
        };
        format!("{text}\n{}", self.keys.iter().map(line).collect::<String>())
    }
}
