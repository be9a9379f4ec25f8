//! What surrounds a candidate: the words near it, and whether it stands apart from its neighbours.

use std::cmp::Reverse;
use std::ops::Range;

use regex::bytes::{Regex, RegexBuilder};

use super::known::HistoryIndex;

/// How far from a candidate, in bytes, a built-in rule looks for a word. About half a log line.
pub(super) const REACH_BYTES: usize = 48;

/// Normalised text, and the JSON key whose value it is.
#[derive(Clone, Copy)]
pub(super) struct Text<'t> {
    pub(super) text: &'t str,
    pub(super) key: &'t str,
    /// A stream goes on after the text, so a word that is near may be yet to come.
    pub(super) goes_on: bool,
    /// Where the text stands in its conversation, which decides the values that are known by then.
    pub(super) place: HistoryIndex,
}

impl<'t> Text<'t> {
    pub(super) fn new(text: &'t str, key: &'t str) -> Self {
        Self { text, key, goes_on: false, place: HistoryIndex::END }
    }

    pub(super) fn bytes(self) -> &'t [u8] {
        self.text.as_bytes()
    }

    pub(super) fn part(self, span: Range<usize>) -> Self {
        let goes_on = self.goes_on && span.end == self.text.len();
        Self { text: &self.text[span], goes_on, ..self }
    }

    /// Whether a word that lies before `end` may be yet to come. A word ends only with the bytes after it.
    pub(super) fn may_go_on_within(self, end: usize) -> bool {
        self.goes_on && end + 3 > self.text.len()
    }

    /// Whether the byte at `at` is the letter of `\n`, `\r` or `\t`. Code and logs are full of
    /// escapes that nothing has decoded, and the letter belongs to no word after it.
    pub(super) fn is_escape_letter(self, at: usize) -> bool {
        matches!(self.bytes()[..=at], [.., b'\\', b'n' | b'r' | b't'])
    }

    /// Whether what begins at `start` is only the tail of a decimal, a version or a UUID.
    pub(super) fn continues_a_number(self, start: usize) -> bool {
        matches!(self.bytes()[..start], [.., b'0'..=b'9', b'.' | b'-' | b'_'])
    }

    pub(super) fn is_continued_by_a_number(self, end: usize) -> bool {
        matches!(self.bytes()[end..], [b'.' | b'-' | b'_', b'0'..=b'9', ..])
    }

    /// Whether the span is an integer in code: negated, multiplied, or a line of an indented array.
    pub(super) fn is_operand(self, span: &Range<usize>) -> bool {
        let before = &self.bytes()[..span.start];
        let after = &self.bytes()[span.end..];
        let is_indented = matches!(before, [.., b' ', b' ' | b'\t'] | [.., b'\n' | b'\t', b'\t']);
        let follows_a_number = || matches!(before.trim_ascii_end(), [.., b'0'..=b'9', b',']);
        let precedes_a_number = || {
            let next_line = after.strip_prefix(b",\n").unwrap_or_default();
            next_line.trim_ascii_start().first().is_some_and(u8::is_ascii_digit)
        };
        let is_element = is_indented && (follows_a_number() || precedes_a_number());
        let is_computed = matches!(before, [.., b' ' | b'(' | b'=', b'-'])
            || matches!(after, [b'*', b'a'..=b'z' | b'0'..=b'9', ..]);
        (is_element || is_computed) && self.bytes()[span.clone()].iter().all(u8::is_ascii_digit)
    }

    /// Whether the span's groups go on to either side, as in a table or a hex dump.
    pub(super) fn is_inside_row(self, span: &Range<usize>) -> bool {
        let mut groups = self.text[span.clone()].split(' ');
        let Some(first) = groups.next() else { return false };
        let Some(last) = groups.next_back() else { return false };
        let is_like = |group: &str, other: &mut dyn Iterator<Item = &u8>| {
            let is_spaced = other.next() == Some(&b' ');
            let word = other.take_while(|byte| byte.is_ascii_alphanumeric()).take(group.len() + 1);
            let word: Vec<_> = word.collect();
            is_spaced
                && word.len() == group.len()
                && word.iter().all(|byte| byte.is_ascii_hexdigit())
                && word.iter().any(|byte| byte.is_ascii_digit())
        };
        is_like(first, &mut self.bytes()[..span.start].iter().rev())
            || is_like(last, &mut self.bytes()[span.end..].iter())
    }
}

/// Words that say what a value near them is.
#[derive(Debug, Clone)]
pub(super) struct Words {
    any: Regex,
    reach_bytes: usize,
}

impl Words {
    /// A space in a word also stands for `_`, `-` or nothing, as in `tax_id` and `taxId`.
    pub(super) fn new<'w>(
        words: impl Iterator<Item = &'w str>,
        reach_bytes: usize,
    ) -> Result<Self, regex::Error> {
        let mut words: Vec<_> = words.map(regex::escape).collect();
        words.sort_by_key(|word| Reverse(word.len()));
        let any = words.join("|").replace(' ', "[ _-]?");
        Ok(Self { any: RegexBuilder::new(&any).case_insensitive(true).build()?, reach_bytes })
    }

    /// The words are separated by commas.
    pub(super) fn built_in(words: &str) -> Self {
        Self::new(words.split(',').map(str::trim), REACH_BYTES).expect("built-in words compile")
    }

    /// Whether one of the words is on either side of the span, or ends the JSON key.
    pub(super) fn are_near(&self, text: Text<'_>, span: &Range<usize>) -> bool {
        let key = text.key.as_bytes();
        text.may_go_on_within(span.end + self.reach_bytes)
            || self.precede(text, span.start, self.reach_bytes)
            || self.lie_in(text.bytes(), span.end..span.end + self.reach_bytes)
            || self.lie_in(key, key.len().saturating_sub(self.reach_bytes)..key.len())
    }

    pub(super) fn precede(&self, text: Text<'_>, at: usize, reach_bytes: usize) -> bool {
        self.lie_in(text.bytes(), at.saturating_sub(reach_bytes)..at)
    }

    /// Only whole words count, or `className` would hold `ssn`.
    fn lie_in(&self, bytes: &[u8], window: Range<usize>) -> bool {
        let splits_words = |at: usize| match (&bytes[..at], &bytes[at..]) {
            ([.., b'\\', b'n' | b'r' | b't'], _) => true,
            ([.., before], [after, ..]) if before.is_ascii_alphabetic() => {
                !after.is_ascii_alphabetic()
                    || (before.is_ascii_lowercase() && after.is_ascii_uppercase())
            }
            _ => true,
        };
        self.any.find_iter(&bytes[window.start..window.end.min(bytes.len())]).any(|word| {
            let start = window.start + word.start();
            let end = window.start + word.end();
            let is_plural = bytes.get(end) == Some(&b's') && splits_words(end + 1);
            splits_words(start) && (splits_words(end) || is_plural)
        })
    }
}
