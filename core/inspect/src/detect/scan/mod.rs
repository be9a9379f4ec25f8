//! The one pass over text for everything but credentials. Each such value holds a digit or an `@`,
//! so the pass skips to those and tries the rules only there.

#[cfg(test)]
mod tests;

use super::anchors::{self, Anchors};
use super::context::Text;
use super::nearby::NearbyWords;
use super::rules::{BuiltIn, Match};
use super::{email, identifiers, ip};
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
    let letters_before =
        bytes[..digit].iter().rev().take_while(|byte| byte.is_ascii_alphanumeric()).count();
    let mut word = digit - letters_before;
    word += usize::from(text.is_escape_letter(word));
    // In a URL's path or query, the space before a number is `%20`.
    if word > 0 && bytes[word - 1..].starts_with(b"%20") {
        word += 2;
    }
    if let Some(span) = ip::at(text, word) {
        return Some(BuiltIn::Ip.at(span));
    }
    // A telephone number may begin with `+` or `(`, and some identifiers with a country's letters.
    let lead = match bytes[..word] {
        [.., b'(', b'+'] => 2,
        [.., b'+' | b'('] => 1,
        [.., b'A'..=b'Z', b'A'..=b'Z', b' '] => 3,
        _ => 0,
    };
    for start in word - lead..=word {
        let joined = start > 0 && start < word && bytes[start - 1].is_ascii_alphanumeric();
        let is_start = !joined || text.is_escape_letter(start - 1);
        if is_start && let Some(found) = identifier_at(start) {
            return Some(found);
        }
    }
    None
}
