//! The one pass over text for everything but credentials. Each such value holds a digit or an `@`,
//! so the pass skips to those and tries the rules only there.

#[cfg(test)]
mod tests;

use super::anchors::{self, Anchors};
use super::context::Text;
use super::nearby::NearbyWords;
use super::prefilter::{is_date, may_be_identifier};
use super::rules::{BuiltIn, Match};
use super::{email, iban, identifiers, ip};
use crate::blocks;

/// The shortest value is as long as `a@b.eu`.
const VALUE_BYTES_MIN: usize = 6;

pub(super) fn find(text: Text<'_>, matches: &mut Vec<Match<'_>>) {
    if text.text.len() < VALUE_BYTES_MIN {
        return;
    }
    let mut anchors = Anchors::new(text.bytes());
    let mut words = NearbyWords::default();
    let next_anchor = |from| anchors.next(from);
    let identifier_at = |start| identifiers::at(text, start, &mut words);
    find_with(text, next_anchor, identifier_at, matches);
}

/// The two steps that rule out numbers are arguments, so that a test can do without their shortcuts.
fn find_with(
    text: Text<'_>,
    mut next_anchor: impl FnMut(usize) -> Option<usize>,
    mut identifier_at: impl FnMut(usize) -> Option<Match<'static>>,
    matches: &mut Vec<Match<'_>>,
) {
    let bytes = text.bytes();
    let mut from = 0;
    while let Some(anchor) = next_anchor(from) {
        let address = match bytes[anchor] {
            b'@' => email::around(text, anchor..anchor + 1),
            b'4' if anchor > 0 && bytes[anchor - 1..].starts_with(b"%40") => {
                email::around(text, anchor - 1..anchor + 2)
            }
            _ => None,
        };
        let found = match address {
            None if bytes[anchor] != b'@' => number(text, anchor, &mut identifier_at),
            address => address,
        };
        from = match &found {
            Some(found) => found.span.end.max(anchor + 1),
            None if bytes[anchor] == b'@' => anchor + 1,
            None => {
                anchor + blocks::run_length(&bytes[anchor..], |byte| byte.is_ascii_alphanumeric())
            }
        };
        if let Some(found) = found {
            matches.push(found);
        }
    }
}

/// The value that begins in, or just before, the word whose first digit is at `digit`.
fn number(
    text: Text<'_>,
    digit: usize,
    identifier_at: &mut impl FnMut(usize) -> Option<Match<'static>>,
) -> Option<Match<'static>> {
    let bytes = text.bytes();
    if !anchors::has_enough_digits(bytes, digit) {
        return None;
    }
    let letters =
        bytes[..digit].iter().rev().take_while(|byte| byte.is_ascii_alphanumeric()).count();
    let mut word = digit - letters;
    word += usize::from(text.is_escape_letter(word));
    // In a URL's path or query, the space before a number is `%20`.
    if word > 0 && bytes[word - 1..].starts_with(b"%20") {
        word += 2;
    }
    if let Some(span) = ip::at(text, word) {
        return Some(BuiltIn::Ip.at(span));
    }
    let mut value_at = |start| match iban::at(text, start) {
        Some(span) => Some(BuiltIn::Iban.at(span)),
        None => identifier_at(start),
    };
    let mut starts = earlier_starts(text, word, digit).into_iter().flatten();
    starts.find_map(&mut value_at).or_else(|| value_at(word))
}

/// The places before a word where its value may begin, in order: at the `+` or `(` of a telephone
/// number, or at letters that stand apart, as in `DE 136 695 976` and `ES B-58378431`.
fn earlier_starts(text: Text<'_>, word: usize, digit: usize) -> [Option<usize>; 2] {
    let bytes = text.bytes();
    let is_apart = |start: &usize| {
        *start == 0 || !bytes[start - 1].is_ascii_alphanumeric() || text.is_escape_letter(start - 1)
    };
    match bytes[..word] {
        [.., b'(', b'+'] => return [Some(word - 2).filter(is_apart), Some(word - 1)],
        [.., b'+' | b'('] => return [None, Some(word - 1).filter(is_apart)],
        _ => {}
    }
    // `Anchors` passes over dates, and over short numbers unless two capitals come before them.
    let follows_capitals = matches!(bytes[..word], [.., b'A'..=b'Z', b'A'..=b'Z', b' ']);
    let is_long = || may_be_identifier(&bytes[digit..]);
    let Some(nearer) = letters_before(text, word) else { return [None, None] };
    let follows_country = follows_capitals && nearer + 3 == word;
    if is_date(&bytes[digit..]) || !(follows_country || is_long()) {
        return [None, None];
    }
    let is_in_capitals = bytes[nearer].is_ascii_uppercase();
    let farther = letters_before(text, nearer).filter(|_| is_in_capitals && is_long());
    [farther, Some(nearer)]
}

/// The start of a word of up to three letters that only a space or a mark parts from `end`.
fn letters_before(text: Text<'_>, end: usize) -> Option<usize> {
    let bytes = text.bytes();
    let marks = match bytes[..end] {
        [.., b' ', b'-', b' '] => 3,
        [.., b' ', b'-'] | [.., b':' | b'-', b' '] => 2,
        [.., b' ' | b'-' | b'.' | b':'] => 1,
        _ => return None,
    };
    let end = end - marks;
    let is_in_word = |at: &usize| bytes[*at].is_ascii_alphanumeric() && !text.is_escape_letter(*at);
    let start = (end.saturating_sub(4)..end).rev().take_while(is_in_word).last()?;
    let word = &bytes[start..end];
    (word.len() <= 3 && word.iter().all(u8::is_ascii_alphabetic)).then_some(start)
}
