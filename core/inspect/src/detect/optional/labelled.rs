//! Finds the numbers and codes of the optional rules. Nearly all need a label straight before them,
//! which keeps them quiet in code, and means that a stream never waits for a word to come.

use std::ops::Range;
use std::sync::{LazyLock, OnceLock};

use regex::bytes::Regex;

use super::numbers::{Number, begins_word, word_starts};
use super::rules::RuleSet;
use super::shapes::{SHAPES, Shape};
use crate::detect::context::{REACH_BYTES, Text, Words, listed};
use crate::detect::custom::Unfinished;
use crate::detect::nearby::{NearbyWords, WordIndex};
use crate::detect::pattern::pattern;
use crate::detect::proof::{Proof, longest_value};
use crate::detect::rules::Match;

/// No value is longer.
const VALUE_BYTES_MAX: usize = 40;
/// How far before its first digit a value may begin, as `September the 5th, 1980` does.
const LEAD_BYTES_MAX: usize = 16;

static LABEL_INDEX: LazyLock<WordIndex> =
    LazyLock::new(|| WordIndex::new(SHAPES.iter().flat_map(|shape| listed(shape.labels))));
static ANY_LABEL: LazyLock<Regex> = LazyLock::new(|| {
    let labels = SHAPES.iter().flat_map(|shape| listed(shape.labels));
    Words::any_of(labels).expect("built-in words compile")
});
static SEARCHERS: LazyLock<Vec<Searcher>> =
    LazyLock::new(|| SHAPES.iter().map(Searcher::new).collect());

/// A shape and its automata, which are built when a text first needs them.
struct Searcher {
    shape: &'static Shape,
    value: OnceLock<Regex>,
    labels: OnceLock<Words>,
    unfinished: OnceLock<Unfinished>,
}

impl Searcher {
    fn new(shape: &'static Shape) -> Self {
        Self { shape, value: OnceLock::new(), labels: OnceLock::new(), unfinished: OnceLock::new() }
    }

    fn is_labelled(&self, text: Text<'_>, start: usize) -> bool {
        self.labels.get_or_init(|| Words::built_in(self.shape.labels)).label(text, start)
    }

    fn value_at(&self, text: Text<'_>, start: usize) -> Option<Range<usize>> {
        let value = self.value.get_or_init(|| pattern(&format!(r"^(?:{})\b", self.shape.pattern)));
        let rest = &text.bytes()[start..text.text.len().min(start + VALUE_BYTES_MAX + 1)];
        let (span, proof) = longest_value(value, text, start, rest, |span| self.judge(text, span))?;
        (proof == Proof::Alone || self.is_labelled(text, start)).then_some(span)
    }

    fn judge(&self, text: Text<'_>, span: &Range<usize>) -> Proof {
        if span.len() > VALUE_BYTES_MAX || text.is_continued_by_a_number(span.end) {
            return Proof::None;
        }
        let written = &text.text[span.clone()];
        let digits: Vec<_> =
            written.bytes().filter(u8::is_ascii_digit).map(|digit| digit - b'0').collect();
        (self.shape.check)(written, &digits)
    }

    fn is_open_at(&self, text: Text<'_>, start: usize) -> bool {
        let unfinished = self.unfinished.get_or_init(|| Unfinished::built_in(&self.shape.pattern));
        unfinished.first_among(text.text, [start]).is_some() && self.is_labelled(text, start)
    }
}

fn searchers(rules: RuleSet) -> impl Iterator<Item = &'static Searcher> {
    SEARCHERS.iter().filter(move |searcher| rules.contains(searcher.shape.rule))
}

/// The value whose first digits these are. Numbers must come in order.
#[inline]
pub(super) fn at(
    rules: RuleSet,
    text: Text<'_>,
    number: &Number,
    labels: &mut NearbyWords,
) -> Option<Match<'static>> {
    let bytes = text.bytes();
    if !may_begin_value(bytes, number) {
        return None;
    }
    let digit = number.digits.start;
    let before = digit.saturating_sub(LEAD_BYTES_MAX + REACH_BYTES)..digit;
    let may_be_match = may_stand_alone(bytes, number)
        || (labels.may_begin_in(&LABEL_INDEX, text, before.clone()) && holds_label(text, before));
    if may_be_match { first_shape(rules, text, number) } else { None }
}

/// The index errs towards yes, and always does in text that is not ASCII.
fn holds_label(text: Text<'_>, before: Range<usize>) -> bool {
    let key = text.key.as_bytes();
    ANY_LABEL.is_match(&text.bytes()[before])
        || ANY_LABEL.is_match(&key[key.len().saturating_sub(REACH_BYTES)..])
}

fn first_shape(rules: RuleSet, text: Text<'_>, number: &Number) -> Option<Match<'static>> {
    // Words of letters may come first: a month, or the groups of a code.
    let is_lead = |at: &usize| {
        let byte = text.bytes()[*at];
        byte.is_ascii_alphabetic() || !byte.is_ascii() || b" .-".contains(&byte)
    };
    let earliest = number.digits.start.saturating_sub(LEAD_BYTES_MAX);
    let lead = (earliest..number.word).rev().take_while(is_lead).last().unwrap_or(number.word);
    let starts = (lead..=number.word)
        .filter(|at| text.bytes()[*at].is_ascii_alphanumeric() && begins_word(text, *at));
    for start in starts {
        for searcher in searchers(rules) {
            if let Some(span) = searcher.value_at(text, start) {
                return Some(searcher.shape.rule.at(span));
            }
        }
    }
    None
}

/// Rules out most numbers by their length and by what follows them.
#[inline]
fn may_begin_value(bytes: &[u8], number: &Number) -> bool {
    let after = &bytes[number.digits.end..];
    if number.word < number.digits.start {
        let is_part = |byte: &u8| byte.is_ascii_alphanumeric() || b" -".contains(byte);
        return bytes[number.word..]
            .first_chunk::<7>()
            .is_some_and(|code| code.iter().all(is_part));
    }
    match (number.digits.len(), after) {
        (6.., _) | (_, [b'A'..=b'Z', ..]) => true,
        (3 | 4, _) => !after.first().is_some_and(u8::is_ascii_lowercase),
        (_, [b' ' | b'.' | b'/' | b'-', b'0'..=b'9', ..]) => true,
        (5, _) => false,
        // The rest could only be the day of a date with the month's name.
        (_, [b's', b't', ..] | [b'n' | b'r', b'd', ..] | [b't', b'h', ..] | [b'e', b'r', ..]) => {
            true
        }
        (_, [b' ' | b'.' | b',' | b'/' | b'-' | 0xC2, ..]) => true,
        _ => false,
    }
}

/// Whether this could be an Italian, a Finnish or a Brazilian id that proves itself without a label.
#[inline]
fn may_stand_alone(bytes: &[u8], number: &Number) -> bool {
    let letters = number.digits.start - number.word;
    match (letters, number.digits.len(), &bytes[number.digits.end..]) {
        (6, _, _) => bytes[number.word].is_ascii_uppercase(),
        (0, 6, [b'-' | b'A', ..]) | (0, 3, [b'.', _, _, _, b'.', _, _, _, b'-', ..]) => true,
        _ => false,
    }
}

/// The first of these places where a labelled value starts that more text could complete or lengthen.
/// A value that needs no label is one word, which a stream holds anyway.
pub(super) fn open_among(rules: RuleSet, text: &str, places: Range<usize>) -> Option<usize> {
    let text = Text::new(text, "");
    let earliest = places.start.max(text.text.len().saturating_sub(VALUE_BYTES_MAX + 1));
    let mut starts = word_starts(text, earliest..places.end).peekable();
    let before = starts.peek()?.saturating_sub(REACH_BYTES)..places.end;
    if !NearbyWords::default().may_begin_in(&LABEL_INDEX, text, before.clone())
        || !holds_label(text, before)
    {
        return None;
    }
    starts.find(|start| searchers(rules).any(|searcher| searcher.is_open_at(text, *start)))
}
