//! Keyed placeholders. One value always gets the same one, so no turn changes and nothing is stored.

use std::collections::BTreeMap;

/// A tag has only letters, so that no detector matches one. Ten give 47 bits.
const TAG_LETTERS: usize = 10;

/// The pseudonyms of one request, with the values that they stand for.
pub struct Pseudonyms {
    key: [u8; 32],
    originals: BTreeMap<String, Original>,
    /// The request asks for an answer in JSON, where a value stands inside a string.
    pub(crate) is_answered_in_json: bool,
}

/// The value that a pseudonym stands for.
pub(crate) struct Original {
    pub(crate) value: String,
    /// It was a JSON number, and its pseudonym was put in quotes.
    pub(crate) is_number: bool,
}

impl Pseudonyms {
    /// An empty set. The same key gives the same value the same pseudonym in every request.
    pub fn new(key: [u8; 32]) -> Self {
        Self { key, originals: BTreeMap::new(), is_answered_in_json: false }
    }

    /// Whether none has been issued, so that a reply has nothing to restore.
    pub fn is_empty(&self) -> bool {
        self.originals.is_empty()
    }

    pub(crate) fn issue(&mut self, entity: &str, original: Original) -> String {
        let kind = [u8::from(original.is_number)];
        let hash = blake3::keyed_hash(&self.key, &[&kind, original.value.as_bytes()].concat());
        let letters =
            hash.as_bytes()[..TAG_LETTERS].iter().map(|byte| char::from(b'a' + byte % 26));
        let pseudonym = format!("[{entity}_{}]", letters.collect::<String>());
        self.originals.insert(pseudonym.clone(), original);
        pseudonym
    }

    pub(crate) fn original(&self, pseudonym: &str) -> Option<&Original> {
        self.originals.get(pseudonym)
    }
}

/// Whether the text could be the part of a pseudonym after its entity.
pub(crate) fn is_tag(text: &str) -> bool {
    text.len() == TAG_LETTERS && text.bytes().all(|byte| byte.is_ascii_lowercase())
}
