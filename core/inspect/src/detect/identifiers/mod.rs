//! Numbers and codes with a fixed shape: accounts, cards, national identifiers and telephones.

mod shapes;
mod words;

use std::ops::Range;
use std::sync::{LazyLock, OnceLock};

use regex::bytes::{Regex, RegexSet, RegexSetBuilder};

use super::context::{Text, Words, listed};
use super::nearby::{NearbyWords, WordIndex};
use super::pattern::pattern;
use super::phone;
use super::prefilter::{is_date, is_plain_number, may_be_identifier};
use super::proof::{Proof, longest_value};
use super::rules::{BuiltIn, Match};
use crate::blocks;
use shapes::{SHAPES, Shape};
use words::{PHONE_HINTS, context_words};

pub(super) use shapes::prefix_pattern;

/// The context words of every shape, some more than once.
pub(super) fn all_context_words() -> impl Iterator<Item = &'static str> {
    let lists = SHAPES.iter().map(|shape| context_words(shape.rule));
    lists.chain([PHONE_HINTS]).flat_map(listed)
}

static WORD_INDEX: LazyLock<WordIndex> = LazyLock::new(|| WordIndex::new(all_context_words()));
static HINTS: LazyLock<Words> = LazyLock::new(|| Words::built_in(PHONE_HINTS));

/// A shape's own automata are built when a text first needs them, which keeps start-up short.
#[derive(Default)]
struct Compiled {
    shape: OnceLock<Regex>,
    words: OnceLock<Words>,
}

fn anchored(shape: &str) -> String {
    format!(r"^(?:{shape})\b")
}

static ANY_SHAPE: LazyLock<RegexSet> = LazyLock::new(|| {
    let shapes = SHAPES.iter().map(|shape| anchored(&shape.pattern));
    RegexSetBuilder::new(shapes).unicode(false).build().expect("the built-in shapes compile")
});
/// The shapes that can be a match with no word near them.
static ANY_DISTINCTIVE_SHAPE: LazyLock<Regex> = LazyLock::new(|| {
    let distinctive = SHAPES.iter().filter(|shape| shape.is_distinctive);
    let shapes: Vec<_> = distinctive.map(|shape| format!("(?:{})", shape.pattern)).collect();
    // It runs on text that is not cut to an `extent`, so `_` must end a value too.
    pattern(&anchored(&shapes.join("|")).replace(r"\b", "(?:[^[:alnum:]]|$)"))
});
static COMPILED: LazyLock<Vec<Compiled>> =
    LazyLock::new(|| SHAPES.iter().map(|_| Compiled::default()).collect());

/// No shape is longer.
pub(super) const VALUE_BYTES_MAX: usize = 48;
/// A passport number with letters in it has the fewest.
const DIGITS_MIN: usize = 4;

/// No word of a value that begins with letters is longer than a Swedish VAT id.
const CODE_BYTES_MAX: usize = 14;

/// The bytes that a value at the start of `rest` could take up. This keeps `_` from the automata,
/// since to `\b` it does not end a word.
fn extent(rest: &[u8]) -> &[u8] {
    let rest = &rest[..rest.len().min(VALUE_BYTES_MAX + 1)];
    &rest[..blocks::run_length(rest, |byte| byte != b'_')]
}

/// The identifier that begins at `start`. It is inlined, so that the many numbers that are ruled out cost no call.
#[inline]
pub(super) fn at(text: Text<'_>, start: usize, words: &mut NearbyWords) -> Option<Match<'static>> {
    if text.continues_a_number(start) {
        return None;
    }
    let rest = &text.bytes()[start..];
    let may_stand_alone = if rest.first()?.is_ascii_digit() {
        if !may_be_identifier(rest) {
            return None;
        }
        !is_plain_number(rest) && ANY_DISTINCTIVE_SHAPE.is_match(rest)
    } else {
        if blocks::run_length(rest, |byte| byte.is_ascii_alphanumeric()) > CODE_BYTES_MAX {
            return None;
        }
        ANY_DISTINCTIVE_SHAPE.is_match(rest)
    };
    let value = start..start + VALUE_BYTES_MAX;
    if !may_stand_alone && !words.may_reach(&WORD_INDEX, text, value) {
        return None;
    }
    first_shape(text, start)
}

/// The pattern of each shape, from which tests make values.
#[cfg(test)]
pub(super) fn shape_patterns() -> impl Iterator<Item = &'static str> {
    SHAPES.iter().map(|shape| shape.pattern.as_str())
}

/// What [`at`] must give, found by trying every shape on every number.
#[cfg(test)]
pub(super) fn unfiltered_at(text: Text<'_>, start: usize) -> Option<Match<'static>> {
    if text.continues_a_number(start) { None } else { first_shape(text, start) }
}

fn first_shape(text: Text<'_>, start: usize) -> Option<Match<'static>> {
    let rest = extent(&text.bytes()[start..]);
    let mut shapes = ANY_SHAPE.matches(rest).into_iter();
    shapes.find_map(|index| match_shape(index, text, start, rest))
}

/// Tries one of `SHAPES` on `rest`, which begins at `start` in the text.
fn match_shape(index: usize, text: Text<'_>, start: usize, rest: &[u8]) -> Option<Match<'static>> {
    let shape = &SHAPES[index];
    let compiled = &COMPILED[index];
    let regex = compiled.shape.get_or_init(|| pattern(&anchored(&shape.pattern)));
    let (span, proof) = longest_value(regex, text, start, rest, |span| judge(text, span, shape))?;
    let words = || compiled.words.get_or_init(|| Words::built_in(context_words(shape.rule)));
    let is_apart = || rest[0] == b'+' || !(text.is_inside_row(&span) || text.is_operand(&span));
    let is_match = match proof {
        Proof::None => false,
        Proof::WithLabel => words().label(text, start),
        Proof::Alone if shape.is_distinctive && is_apart() => true,
        Proof::WithHint if !text.is_among_numbers(&span) && HINTS.are_near(text, &span) => true,
        Proof::Alone | Proof::WithHint | Proof::WithContext => words().are_near(text, &span),
    };
    is_match.then(|| shape.rule.at(span))
}

fn judge(text: Text<'_>, span: &Range<usize>, shape: &Shape) -> Proof {
    if span.len() > VALUE_BYTES_MAX || text.is_continued_by_a_number(span.end) {
        return Proof::None;
    }
    let mut written = &text.text[span.clone()];
    if is_date(written.as_bytes()) {
        return Proof::None;
    }
    if shape.rule == BuiltIn::Phone {
        written = phone::without_extension(written);
    }
    let mut digits = [0; VALUE_BYTES_MAX];
    let mut count = 0;
    for digit in written.bytes().filter(u8::is_ascii_digit) {
        digits[count] = digit - b'0';
        count += 1;
    }
    if count < DIGITS_MIN { Proof::None } else { (shape.check)(written, &digits[..count]) }
}
