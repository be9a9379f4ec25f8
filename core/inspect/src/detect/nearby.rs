//! Tells whether any of a set of context words could be near a number, reading each byte once.
//!
//! Most long numbers in logs are a match only near such a word, and have none. This spares them every
//! pattern. It may err towards yes, and `Words` then gives the exact answer.

use std::ops::Range;

use super::context::{REACH_BYTES, Text};
use crate::blocks::{self, WINDOW_BYTES};

/// How far the test of a place looks back.
const BEHIND_BYTES: usize = 2;
const GROUPS: usize = 32 * 32;

/// The words that begin with the same two letters.
#[derive(Clone, Default)]
struct Group {
    words: Vec<&'static [u8]>,
    /// A bit for each byte that can come third. It rules out most other words at a glance.
    third_bytes: u32,
}

/// A set of words in lower case, by their first two letters.
pub(super) struct WordIndex {
    groups: Vec<Group>,
}

impl WordIndex {
    pub(super) fn new(words: impl Iterator<Item = &'static str>) -> Self {
        let mut groups = vec![Group::default(); GROUPS];
        for word in words.map(str::as_bytes) {
            let group = &mut groups[group_of(word[0], word[1])];
            if !group.words.contains(&word) {
                group.words.push(word);
            }
            group.third_bytes |= match word[2..] {
                [b' ', next, ..] => bit_of(b' ') | bit_of(b'_') | bit_of(b'-') | bit_of(next),
                [third, ..] => bit_of(third),
                [] => u32::MAX,
            };
        }
        Self { groups }
    }
}

/// What is known so far about the context words in one text.
#[derive(Default)]
pub(super) struct NearbyWords {
    searched_to: usize,
    /// The last place before `searched_to` where a word may be.
    last_word: Option<usize>,
    is_in_key: Option<bool>,
}

impl NearbyWords {
    /// Whether a word could be context for a value that lies within `value`.
    ///
    /// Values must be asked about in the order in which they begin, and with the same index.
    #[inline]
    pub(super) fn may_reach(
        &mut self,
        index: &WordIndex,
        text: Text<'_>,
        value: Range<usize>,
    ) -> bool {
        let end = value.end + REACH_BYTES;
        text.may_go_on_within(end)
            || self.may_begin_in(index, text, value.start.saturating_sub(REACH_BYTES)..end)
    }

    /// Whether a word could begin in the span, or be in the JSON key. Spans must come in order.
    #[inline]
    pub(super) fn may_begin_in(
        &mut self,
        index: &WordIndex,
        text: Text<'_>,
        span: Range<usize>,
    ) -> bool {
        if *self.is_in_key.get_or_insert_with(|| ends_in_word(index, text.key)) {
            return true;
        }
        self.searched_to = self.searched_to.max(span.start);
        while self.searched_to < span.end.min(text.text.len()) {
            let word = last_word_in_window(index, text.bytes(), self.searched_to);
            self.last_word = word.or(self.last_word);
            self.searched_to += WINDOW_BYTES;
        }
        self.last_word.is_some_and(|word| word >= span.start)
    }
}

fn ends_in_word(index: &WordIndex, key: &str) -> bool {
    const { assert!(REACH_BYTES <= WINDOW_BYTES) };
    last_word_in_window(index, key.as_bytes(), key.len().saturating_sub(REACH_BYTES)).is_some()
}

fn last_word_in_window(index: &WordIndex, text: &[u8], start: usize) -> Option<usize> {
    let mut spare = None;
    let bytes: &[u8; BEHIND_BYTES + WINDOW_BYTES + 2] =
        blocks::around(text, start, BEHIND_BYTES, &mut spare);
    let mut places = blocks::bits(|place| {
        let at = BEHIND_BYTES + place;
        let byte = bytes[at];
        let previous = bytes[at - 1];
        let is_camel_case = previous.is_ascii_lowercase() & byte.is_ascii_uppercase();
        let follows_escape = bytes[at - 2] == b'\\';
        let follows_break = !previous.is_ascii_alphabetic() | is_camel_case | follows_escape;
        byte.is_ascii_alphabetic() & follows_break
    });
    // Words match by Unicode's rules of case, so any other character could be part of one.
    if !bytes.is_ascii() {
        return Some(start + WINDOW_BYTES);
    }
    let groups = &index.groups[..GROUPS];
    while let Some(place) = places.checked_ilog2() {
        places ^= 1 << place;
        let at = BEHIND_BYTES + place as usize;
        let group = &groups[group_of(bytes[at], bytes[at + 1])];
        let word_start = start + place as usize;
        if group.third_bytes & bit_of(bytes[at + 2]) != 0
            && group.words.iter().any(|word| begins_with(&text[word_start..], word))
        {
            return Some(word_start);
        }
    }
    None
}

/// The low five bits of a letter are the same in both cases.
fn group_of(first: u8, second: u8) -> usize {
    usize::from(first % 32) * 32 + usize::from(second % 32)
}

fn bit_of(byte: u8) -> u32 {
    1 << (byte % 32)
}

/// A space in the word also stands for `_`, `-` or nothing. Only a plural's `s` may lengthen it.
fn begins_with(mut rest: &[u8], word: &[u8]) -> bool {
    for wanted in word {
        match (wanted, rest) {
            (b' ', [b' ' | b'_' | b'-', after @ ..]) => rest = after,
            (b' ', _) => {}
            (_, [byte, after @ ..]) if byte.to_ascii_lowercase() == *wanted => rest = after,
            _ => return false,
        }
    }
    !rest.first().is_some_and(|next| next.is_ascii_lowercase() && *next != b's')
}
