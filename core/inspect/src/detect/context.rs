//! What surrounds a candidate: the words near it, and whether it stands apart from its neighbours.

use std::cmp::Reverse;
use std::ops::Range;

use regex::bytes::{Regex, RegexBuilder};

use super::known::HistoryIndex;

/// How far from a candidate, in bytes, a built-in rule looks for a word. About half a log line.
pub(super) const REACH_BYTES: usize = 48;
/// How far a label may end from its value. It leaves room for ` number is: ` or ` (DD/MM/YYYY): `.
const LABEL_GAP_BYTES: usize = 24;
/// What may follow a label within one name, as in `passport_number` or `cvvCode`.
const LABEL_SUFFIXES: [&str; 8] = ["", "s", "number", "no", "nr", "num", "code", "value"];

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

    /// Whether only a space parts the span from another number.
    pub(super) fn is_among_numbers(self, span: &Range<usize>) -> bool {
        matches!(self.bytes()[..span.start], [.., b'0'..=b'9', b' '])
            || matches!(self.bytes()[span.end..], [b' ', b'0'..=b'9', ..])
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
        Ok(Self { any: Self::any_of(words)?, reach_bytes })
    }

    /// Matches each of the words, even inside a longer word.
    pub(super) fn any_of<'w>(words: impl Iterator<Item = &'w str>) -> Result<Regex, regex::Error> {
        let mut words: Vec<_> = words.map(regex::escape).collect();
        words.sort_by_key(|word| Reverse(word.len()));
        let any = words.join("|").replace(' ', "[ _-]?");
        RegexBuilder::new(&any).case_insensitive(true).build()
    }

    /// The words are separated by commas.
    pub(super) fn built_in(words: &str) -> Self {
        Self::new(listed(words), REACH_BYTES).expect("built-in words compile")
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

    /// Whether one of the words names the value that begins at `start`, or ends the JSON key.
    pub(super) fn label(&self, text: Text<'_>, start: usize) -> bool {
        let bytes = text.bytes();
        let key = text.key.as_bytes();
        let before = start.saturating_sub(self.reach_bytes)..start;
        let key_end = key.len().saturating_sub(self.reach_bytes)..key.len();
        self.ends_in(bytes, before).any(|end| leads_to_value(&bytes[end..start]))
            || self.ends_in(key, key_end).any(|end| ends_key(&key[end..]))
    }

    fn lie_in(&self, bytes: &[u8], window: Range<usize>) -> bool {
        self.ends_in(bytes, window).next().is_some()
    }

    /// Where each word in the window ends. Only whole words count, or `className` would hold `ssn`.
    fn ends_in(&self, bytes: &[u8], window: Range<usize>) -> impl Iterator<Item = usize> {
        let words = self.any.find_iter(&bytes[window.start..window.end.min(bytes.len())]);
        words.filter_map(move |word| {
            let start = window.start + word.start();
            let end = window.start + word.end();
            let is_plural = bytes.get(end) == Some(&b's') && splits_words(bytes, end + 1);
            // An accented letter belongs to its word, so `hôtel` does not hold `tel`.
            let follows_accent = matches!(bytes[..start], [.., 0xC3..=0xC5, _]);
            let begins_word = !follows_accent && splits_words(bytes, start);
            (begins_word && (splits_words(bytes, end) || is_plural)).then_some(end)
        })
    }
}

/// The words of a list that has commas between them.
pub(super) fn listed(words: &str) -> impl Iterator<Item = &str> {
    words.split(',').map(str::trim)
}

fn splits_words(bytes: &[u8], at: usize) -> bool {
    match (&bytes[..at], &bytes[at..]) {
        ([.., b'\\', b'n' | b'r' | b't'], _) => true,
        ([.., before], [after, ..]) if before.is_ascii_alphabetic() => {
            let is_letter = after.is_ascii_alphabetic() || matches!(after, 0xC3..=0xC5);
            !is_letter || (before.is_ascii_lowercase() && after.is_ascii_uppercase())
        }
        _ => true,
    }
}

/// What follows the name that holds a label, unless that name means something else, as `CVC_LENGTH` does.
fn after_label(rest: &[u8]) -> Option<&[u8]> {
    // The digit of `CVV2` belongs to the label.
    let rest = rest.strip_prefix(b"2").unwrap_or(rest);
    let name = rest.strip_prefix(b"_").unwrap_or(rest);
    let length =
        name.iter().take_while(|byte| byte.is_ascii_alphabetic() || **byte == b'_').count();
    let (suffix, after) = name.split_at(length);
    LABEL_SUFFIXES
        .iter()
        .any(|known| known.as_bytes().eq_ignore_ascii_case(suffix))
        .then_some(after)
}

/// Whether a key still names a value with this after its label, as `Passport No.` does.
fn ends_key(rest: &[u8]) -> bool {
    let rest = if let [b' ' | b'-', after @ ..] = rest { after } else { rest };
    after_label(rest).is_some_and(|after| !after.iter().any(u8::is_ascii_alphanumeric))
}

/// Whether this could stand between a label and its value: a few words, and then punctuation.
fn leads_to_value(gap: &[u8]) -> bool {
    let Some(gap) = after_label(gap) else { return false };
    let is_call = gap.starts_with(b"(") || matches!(gap, [b'.', b'a'..=b'z', ..]);
    let is_code = gap.windows(2).any(|pair| matches!(pair, b" >" | b"/*" | b"*/"));
    if gap.len() > LABEL_GAP_BYTES || is_call || is_code {
        return false;
    }
    let mut is_assigned = false;
    let mut previous = 0;
    for &byte in gap {
        match byte {
            b':' | b'=' => is_assigned = true,
            b'n' | b'r' | b't' if previous == b'\\' => {}
            // In `cvv = Field(size=100)`, the number is not the label's value.
            b'A'..=b'Z' | b'a'..=b'z' if is_assigned => return false,
            b'0'..=b'9' | b';' | b'{' | b'}' | b'<' | b'+' | b'&' | b'%' => return false,
            _ => {}
        }
        previous = byte;
    }
    true
}
