//! Keyed placeholders. One value always gets the same one, so no turn changes and a model call stores nothing.

mod mangled;
mod mentions;
mod reader;
mod symbols;
mod tools;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::{Range, RangeInclusive};

pub(crate) use mangled::has_mangled_pseudonym;
pub(crate) use mentions::Mention;
pub use tools::{Echoes, RestoredArguments};

/// A tag has only letters, so that no detector matches one. Ten give 47 bits.
pub(crate) const TAG_LETTERS: usize = 10;

/// The letters that identify a pseudonym, in lower case.
type Tag = [u8; TAG_LETTERS];

/// The pseudonyms of one request, with the values that they stand for.
pub struct Pseudonyms {
    key: [u8; 32],
    originals: BTreeMap<Tag, Original>,
    /// Each tag backwards, so that a misspelt one can be found by either of its ends.
    reversed_tags: BTreeSet<Tag>,
    /// The entity types that the pseudonyms name, in capitals.
    entities: BTreeSet<String>,
    /// The request asks for an answer in JSON, where a value stands inside a string.
    pub(crate) is_answered_in_json: bool,
    /// They stand in tools' results. What is around one may then be a file's own, as the backslash in
    /// `CORP\[EMAIL_qhxkzmwdrt]` is, and no escape of the model's.
    pub(crate) is_for_tools: bool,
}

/// The value that a pseudonym stands for.
#[derive(Clone)]
pub struct Original {
    /// The entity type that the pseudonym names, in capitals.
    pub entity: String,
    pub value: String,
    /// It was a JSON number, and its pseudonym was put in quotes.
    pub is_number: bool,
    /// How a tool's result spelt it, if that was JSON text and had escapes in it.
    pub spelling: Option<String>,
}

impl Pseudonyms {
    /// An empty set. The same key gives the same value the same pseudonym in every request.
    pub fn new(key: [u8; 32]) -> Self {
        Self {
            key,
            originals: BTreeMap::new(),
            reversed_tags: BTreeSet::new(),
            entities: BTreeSet::new(),
            is_answered_in_json: false,
            is_for_tools: false,
        }
    }

    /// Whether none has been issued, so that a reply has nothing to restore.
    pub fn is_empty(&self) -> bool {
        self.originals.is_empty()
    }

    /// About how much memory it takes.
    pub fn bytes(&self) -> usize {
        let per_value = 2 * size_of::<Tag>() + size_of::<Original>();
        self.originals.values().map(|original| per_value + original.value.len()).sum()
    }

    /// The values of the pseudonyms that have been issued.
    pub fn into_originals(self) -> impl Iterator<Item = Original> {
        self.originals.into_values()
    }

    /// Gives a value its pseudonym, and keeps the value so that it can be restored.
    pub fn issue(&mut self, original: Original) -> String {
        let tag = self.tag_of(&original);
        let mut reversed = tag;
        reversed.reverse();
        let pseudonym = pseudonym_text(&original.entity, &tag);
        self.entities.insert(original.entity.clone());
        self.originals.insert(tag, original);
        self.reversed_tags.insert(reversed);
        pseudonym
    }

    /// The pseudonym that this very value has been given, if it has one.
    pub(crate) fn pseudonym_of_value(&self, value: &str) -> Option<String> {
        let (tag, original) =
            self.originals.iter().find(|(_, original)| original.value == value)?;
        Some(pseudonym_text(&original.entity, tag))
    }

    fn pseudonym_of(&self, original: &Original) -> String {
        pseudonym_text(&original.entity, &self.tag_of(original))
    }

    fn tag_of(&self, original: &Original) -> Tag {
        let (kind, text) = match &original.spelling {
            Some(spelling) => (2, spelling),
            None => (u8::from(original.is_number), &original.value),
        };
        let hash = blake3::keyed_hash(&self.key, &[&[kind], text.as_bytes()].concat());
        std::array::from_fn(|index| b'a' + hash.as_bytes()[index] % 26)
    }

    /// The value whose tag these letters are, in any case.
    fn original(&self, letters: &[u8]) -> Option<&Original> {
        let tag = Tag::try_from(letters).ok()?;
        self.originals.get(&tag.map(|letter| letter.to_ascii_lowercase()))
    }

    /// Whether some tag begins with these letters, in any case.
    fn has_tag_beginning(&self, letters: &[u8]) -> bool {
        self.originals.range(tags_beginning(letters)).next().is_some()
    }
}

fn pseudonym_text(entity: &str, tag: &Tag) -> String {
    format!("[{entity}_{}]", String::from_utf8_lossy(tag))
}

/// Every tag that begins with these letters, in any case.
fn tags_beginning(letters: &[u8]) -> RangeInclusive<Tag> {
    let padded = |filler: u8| {
        std::array::from_fn(|index| letters.get(index).map_or(filler, u8::to_ascii_lowercase))
    };
    padded(b'a')..=padded(b'z')
}

/// The runs of ASCII letters in the text that are at least this long.
fn words(text: &str, letters_min: usize) -> impl Iterator<Item = Range<usize>> {
    let mut start = 0;
    text.as_bytes().split(|byte| !byte.is_ascii_alphabetic()).filter_map(move |word| {
        let span = start..start + word.len();
        start = span.end + 1;
        (word.len() >= letters_min).then_some(span)
    })
}

/// Whether the text could be the part of a pseudonym after its entity.
pub(crate) fn is_tag(text: &str) -> bool {
    text.len() == TAG_LETTERS && text.bytes().all(|byte| byte.is_ascii_lowercase())
}
