//! Keyed placeholders. One value always gets the same one, so no turn changes and nothing is stored.

use std::collections::BTreeMap;

/// Letters alone, so that no detector matches one. Ten give 47 bits.
const TAG_LETTERS: usize = 10;

/// The pseudonyms of one request, with the values that they stand for.
pub struct Pseudonyms {
    key: [u8; 32],
    originals: BTreeMap<String, String>,
}

impl Pseudonyms {
    pub fn new(key: [u8; 32]) -> Self {
        Self { key, originals: BTreeMap::new() }
    }

    pub fn is_empty(&self) -> bool {
        self.originals.is_empty()
    }

    pub(crate) fn issue(&mut self, entity: &str, value: String) -> String {
        let hash = blake3::keyed_hash(&self.key, value.as_bytes());
        let letters = hash.as_bytes()[..TAG_LETTERS].iter().map(|it| char::from(b'a' + it % 26));
        let pseudonym = format!("[{entity}_{}]", letters.collect::<String>());
        self.originals.insert(pseudonym.clone(), value);
        pseudonym
    }

    pub(crate) fn original(&self, pseudonym: &str) -> Option<&str> {
        self.originals.get(pseudonym).map(String::as_str)
    }
}

pub(crate) fn is_tag(text: &str) -> bool {
    text.len() == TAG_LETTERS && text.bytes().all(|byte| byte.is_ascii_lowercase())
}
