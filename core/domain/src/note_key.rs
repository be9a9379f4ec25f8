//! The public keys of signed notes, in the text form that C2SP calls a verifier key.

use std::fmt;
use std::str::FromStr;

use base64::prelude::{BASE64_STANDARD as BASE64, Engine};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

/// A longer name is refused, since a record must be able to hold it.
const NAME_BYTES_MAX: usize = 256;

/// What an Ed25519 key signs. The numbers are the format's own.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum KeyUse {
    /// A log signs its notes with it.
    Log = 1,
    /// A witness signs a log's checkpoint and the time with it.
    Witness = 4,
}

/// A named public key. It is no secret.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct NoteKey {
    pub name: String,
    pub used_by: KeyUse,
    pub public_key: [u8; 32],
}

impl NoteKey {
    /// Whether a key may have this name.
    pub fn is_valid_name(name: &str) -> bool {
        let is_barred =
            |letter: char| letter == '+' || letter.is_whitespace() || letter.is_control();
        (1..=NAME_BYTES_MAX).contains(&name.len()) && !name.contains(is_barred)
    }

    /// The four bytes with which each of its signatures begins.
    pub fn id(&self) -> [u8; 4] {
        let hash = Sha256::new()
            .chain_update(&self.name)
            .chain_update("\n")
            .chain_update(self.use_and_key())
            .finalize();
        std::array::from_fn(|at| hash[at])
    }

    fn use_and_key(&self) -> Vec<u8> {
        [&[self.used_by as u8], &self.public_key[..]].concat()
    }

    /// Reads what a key displays. It is `None` for any other text, and for a key of another use.
    pub fn parse(text: &str, used_by: KeyUse) -> Option<Self> {
        let (name, rest) = text.trim().split_once('+')?;
        let (id, encoded) = rest.split_once('+')?;
        let decoded = BASE64.decode(encoded).ok()?;
        let public_key = decoded.strip_prefix(&[used_by as u8])?.try_into().ok()?;
        let key = Self { name: name.into(), used_by, public_key };
        let has_its_id = hex::encode(key.id()).eq_ignore_ascii_case(id);
        (has_its_id && Self::is_valid_name(name)).then_some(key)
    }

    /// Makes a note's line for one of this key's signatures.
    pub fn signature_line(&self, signature: &[u8]) -> String {
        let id_and_signature = [&self.id()[..], signature].concat();
        format!("— {} {}\n", self.name, BASE64.encode(id_and_signature))
    }

    /// Gives the signature in a note's line, unverified, if the line claims to be this key's.
    pub fn signature_in(&self, line: &str) -> Option<Vec<u8>> {
        let encoded = line.strip_prefix("— ")?.strip_prefix(&self.name)?.strip_prefix(' ')?;
        let decoded = BASE64.decode(encoded).ok()?;
        Some(decoded.strip_prefix(&self.id())?.to_vec())
    }
}

impl fmt::Display for NoteKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let key = BASE64.encode(self.use_and_key());
        write!(f, "{}+{}+{key}", self.name, hex::encode(self.id()))
    }
}

/// The key that verifies a witness's cosignatures. It parses from what it displays.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct WitnessKey(NoteKey);

impl WitnessKey {
    /// `name` must be [valid](NoteKey::is_valid_name).
    pub fn new(name: String, public_key: [u8; 32]) -> Self {
        Self(NoteKey { name, used_by: KeyUse::Witness, public_key })
    }

    /// The witness's name.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// The same key, for finding its lines in a note.
    pub fn as_note_key(&self) -> &NoteKey {
        &self.0
    }
}

impl fmt::Display for WitnessKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl FromStr for WitnessKey {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if NoteKey::parse(text, KeyUse::Log).is_some() {
            return Err("this is a log's verifier key; ask the witness for its cosignature key");
        }
        let key = NoteKey::parse(text, KeyUse::Witness);
        key.map(Self).ok_or("expected a witness's Ed25519 verifier key, as name+id+base64")
    }
}

impl TryFrom<String> for WitnessKey {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl From<WitnessKey> for String {
    fn from(key: WitnessKey) -> Self {
        key.to_string()
    }
}
