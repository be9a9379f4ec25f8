//! All the text of one class of authors, laid end to end so that it can be searched in one pass.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::history::Content;
use crate::json::{Document, Duplicates, Kind, Value};

/// No value that is looked up holds this, so no match spans two texts.
pub(super) const SEPARATOR: char = '\0';
/// A result is often JSON in a string, and now and then JSON in a string in that.
const NESTED_JSON_MAX: usize = 3;
/// The keys of the blocks that wrap a result, which are no part of what its tool has said.
const WRAPPING_KEYS: [&str; 4] = ["type", "text", "json", "content"];

/// The escapes that JSON and Python have in their strings.
static ESCAPE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"\\(?:u([[:xdigit:]]{4})|x([[:xdigit:]]{2})|([/\\'"])|[nrt])"#)
        .expect("a built-in pattern compiles")
});

#[derive(Default)]
pub(super) struct Corpus {
    pub(super) text: String,
    /// The same text with its ASCII letters in lower case, so that an offset holds for both.
    pub(super) folded: String,
    /// Where each part begins in the text, with its place in the conversation.
    starts: Vec<(usize, usize)>,
}

impl Corpus {
    /// Takes each part with its place in the conversation, in that order.
    pub(super) fn of<'d>(parts: impl Iterator<Item = (usize, Content<'d>)>) -> Self {
        let parts: Vec<_> = parts.collect();
        let mut corpus = Self::default();
        corpus.text.reserve(parts.iter().map(|(_, content)| bytes_of(*content) + 1).sum());
        for (place, content) in parts {
            corpus.starts.push((corpus.text.len(), place));
            match content {
                Content::None => {}
                Content::Text(text) => corpus.add_text(text, 0),
                Content::Json(value) => corpus.add_json(value, 0),
            }
        }
        corpus.folded = corpus.text.to_ascii_lowercase();
        corpus
    }

    /// The place in the conversation of the part that holds this offset.
    pub(super) fn place_at(&self, offset: usize) -> usize {
        let begun = self.starts.partition_point(|(start, _)| *start <= offset);
        self.starts[..begun].last().map_or(0, |(_, place)| *place)
    }

    /// The offset at which the parts before this place end.
    pub(super) fn end_before(&self, place: usize) -> usize {
        let earlier = self.starts.partition_point(|(_, other)| *other < place);
        self.starts.get(earlier).map_or(self.text.len(), |(start, _)| *start)
    }

    /// JSON is taken apart, since its escapes would hide a value or glue it to the letter before it.
    fn add_text(&mut self, text: &str, nesting: usize) {
        let may_be_json = nesting < NESTED_JSON_MAX && text.trim_start().starts_with(['{', '[']);
        if may_be_json && let Ok(document) = Document::parse(text, 0, Duplicates::Allowed) {
            return self.add_json(document.root(), nesting + 1);
        }
        self.text.push_str(text);
        self.text.push(SEPARATOR);
        // JSON that was cut short, or Python's `str` of a result, has the same escapes.
        if may_be_json && let Cow::Owned(unescaped) = ESCAPE.replace_all(text, meaning_of_escape) {
            self.text.push_str(&unescaped);
            self.text.push(SEPARATOR);
        }
    }

    fn add_json(&mut self, value: Value<'_>, nesting: usize) {
        match value.kind() {
            Kind::Null => {}
            Kind::Bool | Kind::Number | Kind::String => self.add_text(value.text(), nesting),
            Kind::Array => value.children().for_each(|item| self.add_json(item, nesting)),
            Kind::Object => {
                for (key, member) in value.members() {
                    if !WRAPPING_KEYS.contains(&key.text()) {
                        self.add_json(key, nesting);
                    }
                    self.add_json(member, nesting);
                }
            }
        }
    }
}

/// About the most text that a part adds to a corpus.
fn bytes_of(content: Content<'_>) -> usize {
    match content {
        Content::None => 0,
        Content::Text(text) => text.len(),
        Content::Json(value) => value.source().len(),
    }
}

/// What one escape stands for. Any white space becomes a space.
fn meaning_of_escape(escape: &Captures<'_>) -> String {
    if let Some(mark) = escape.get(3) {
        return mark.as_str().into();
    }
    let digits = escape.get(1).or(escape.get(2));
    let code = digits.and_then(|digits| u32::from_str_radix(digits.as_str(), 16).ok());
    code.and_then(char::from_u32).unwrap_or(' ').into()
}
