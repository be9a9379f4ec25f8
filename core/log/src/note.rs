//! Signs and opens notes: texts with Ed25519 signatures, in the C2SP signed-note format.

use std::fmt;
use std::str::FromStr;

use ed25519_dalek::{Signature, Signer, SigningKey, VerifyingKey};
use talon_domain::ids::LogId;
use talon_domain::note_key::{KeyUse, NoteKey};

/// The format requires every verifier to accept this many signatures on one note.
pub(crate) const SIGNATURES_MAX: usize = 16;

/// A note, taken apart and not verified.
pub(crate) struct NoteParts<'n> {
    /// It ends in a line feed.
    pub(crate) text: &'n str,
    pub(crate) signature_lines: Vec<&'n str>,
}

impl<'n> NoteParts<'n> {
    pub(crate) fn of(note: &'n str) -> Option<Self> {
        let (text, rest) = note.split_at(note.rfind("\n\n")? + 1);
        let lines = rest.strip_prefix('\n')?.strip_suffix('\n')?;
        Some(Self { text, signature_lines: lines.split('\n').collect() })
    }

    /// Gives the first signature that claims to be this key's.
    pub(crate) fn signature_of(&self, key: &NoteKey) -> Option<Vec<u8>> {
        self.signature_lines.iter().find_map(|line| key.signature_in(line))
    }
}

/// All that an auditor needs to check a log's notes. It is no secret. It parses from what it displays.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct VerifierKey {
    /// The origin of the checkpoints that it signs.
    pub name: String,
    key: VerifyingKey,
}

impl VerifierKey {
    pub(crate) fn to_note_key(&self) -> NoteKey {
        NoteKey { name: self.name.clone(), used_by: KeyUse::Log, public_key: self.key.to_bytes() }
    }

    /// Gives the text of a note, only if the note bears this key's signature.
    pub fn open<'n>(&self, note: &'n str) -> Option<&'n str> {
        let parts = NoteParts::of(note)?;
        let signature = Signature::from_slice(&parts.signature_of(&self.to_note_key())?).ok()?;
        self.key.verify_strict(parts.text.as_bytes(), &signature).ok()?;
        Some(parts.text)
    }

    fn parse(text: &str) -> Option<Self> {
        let NoteKey { name, public_key, .. } = NoteKey::parse(text, KeyUse::Log)?;
        Some(Self { name, key: VerifyingKey::from_bytes(&public_key).ok()? })
    }
}

impl fmt::Display for VerifierKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.to_note_key().fmt(f)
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

    /// The public half of the log's first key, which signs every note, whenever it was made.
    pub fn original_verifier_key(&self) -> VerifierKey {
        self.verifier_of(&self.keys[self.keys.len() - 1])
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
            note += &self.verifier_of(key).to_note_key().signature_line(&signature);
        }
        note
    }
}
