//! Signs and opens notes: texts with Ed25519 signatures, in the C2SP signed-note format.

use std::fmt;
use std::str::FromStr;

use base64::prelude::{BASE64_STANDARD as BASE64, Engine};
use ed25519_dalek::{Signature, Signer, SigningKey, VerifyingKey};
use sha2::{Digest, Sha256};
use talon_domain::ids::LogId;

/// The format's number for the algorithm.
const ED25519: u8 = 1;
/// The format requires every verifier to accept this many signatures on one note.
const SIGNATURES_MAX: usize = 16;

/// All that an auditor needs to check a log's notes. It is no secret. It parses from what it displays.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct VerifierKey {
    /// The origin of the checkpoints that it signs.
    pub name: String,
    key: VerifyingKey,
}

impl VerifierKey {
    fn algorithm_and_key(&self) -> Vec<u8> {
        [&[ED25519], &self.key.as_bytes()[..]].concat()
    }

    fn id(&self) -> [u8; 4] {
        let hash = Sha256::new()
            .chain_update(&self.name)
            .chain_update("\n")
            .chain_update(self.algorithm_and_key())
            .finalize();
        std::array::from_fn(|at| hash[at])
    }

    /// Gives the text of a note, only if the note bears this key's signature.
    pub fn open<'n>(&self, note: &'n str) -> Option<&'n str> {
        let (text, signatures) = note.split_at(note.rfind("\n\n")? + 1);
        let mut lines = signatures.strip_suffix('\n')?.split('\n');
        let signature = lines.find_map(|line| self.own_signature_in(line))?;
        self.key.verify_strict(text.as_bytes(), &signature).ok()?;
        Some(text)
    }

    fn own_signature_in(&self, line: &str) -> Option<Signature> {
        let encoded = line.strip_prefix("— ")?.strip_prefix(&self.name)?.strip_prefix(' ')?;
        let decoded = BASE64.decode(encoded).ok()?;
        Signature::from_slice(decoded.strip_prefix(&self.id())?).ok()
    }

    fn parse(text: &str) -> Option<Self> {
        let (name, rest) = text.trim().split_once('+')?;
        let (id, encoded) = rest.split_once('+')?;
        let decoded = BASE64.decode(encoded).ok()?;
        let key = VerifyingKey::try_from(decoded.strip_prefix(&[ED25519])?).ok()?;
        let parsed = Self { name: name.into(), key };
        hex::encode(parsed.id()).eq_ignore_ascii_case(id).then_some(parsed)
    }
}

impl fmt::Display for VerifierKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let key = BASE64.encode(self.algorithm_and_key());
        write!(f, "{}+{}+{key}", self.name, hex::encode(self.id()))
    }
}

impl FromStr for VerifierKey {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Self::parse(text).ok_or("expected a verifier key, as `talon log verifier-key` prints it")
    }
}

/// Signs a log's notes. It signs with the original key and with the 15 newest, so an auditor who
/// holds any of those can go on verifying after a rotation.
#[derive(Clone)]
pub struct CheckpointSigner {
    pub(crate) origin: String,
    /// The newest key comes first.
    keys: Vec<SigningKey>,
}

pub(crate) fn origin_of(log: LogId) -> String {
    format!("talon/{log}")
}

impl CheckpointSigner {
    /// `seeds` are the private keys, the newest last. This panics if there is none.
    pub fn new(log: LogId, seeds: &[[u8; 32]]) -> Self {
        let (original, later) = seeds.split_at(1);
        let newest = later.iter().rev().take(SIGNATURES_MAX - 1);
        let keys = newest.chain(original).map(SigningKey::from_bytes).collect();
        Self { origin: origin_of(log), keys }
    }

    fn verifier_of(&self, key: &SigningKey) -> VerifierKey {
        VerifierKey { name: self.origin.clone(), key: key.verifying_key() }
    }

    /// The public half of the newest key.
    pub fn verifier_key(&self) -> VerifierKey {
        self.verifier_of(&self.keys[0])
    }

    /// Whether `verifier_key` opens the notes that this signs.
    pub fn signs_for(&self, verifier_key: &VerifierKey) -> bool {
        self.keys.iter().any(|key| self.verifier_of(key) == *verifier_key)
    }

    /// Makes a note of `text`, which must end in a line feed. Its first line must tell it from any
    /// other kind of note.
    pub fn sign(&self, text: &str) -> String {
        let mut note = format!("{text}\n");
        for key in &self.keys {
            let signature = key.sign(text.as_bytes()).to_bytes();
            let id_and_signature = [&self.verifier_of(key).id()[..], &signature].concat();
            note += &format!("— {} {}\n", self.origin, BASE64.encode(id_and_signature));
        }
        note
    }
}
