//! The one pass over text for everything but credentials. Each such value holds a digit or an `@`,
//! so the pass skips to those and tries the rules only there.

use super::context::Text;
use super::rules::{BuiltIn, Match};
use super::{email, identifiers, ip};

/// The shortest value is as long as `a@b.eu`.
const VALUE_BYTES_MIN: usize = 6;
/// A value of any rule has `DIGITS_MIN` digits within this many bytes of its first.
const LOOKAHEAD_BYTES: usize = 16;
const DIGITS_MIN: usize = 3;

pub(super) fn find(text: Text<'_>, matches: &mut Vec<Match<'_>>) {
    let bytes = text.bytes();
    if bytes.len() < VALUE_BYTES_MIN {
        return;
    }
    let mut from = 0;
    while let Some(anchor) = next_anchor(bytes, from) {
        let found = match bytes[anchor] {
            b'@' => email::around(text, anchor..anchor + 1),
            b'4' if anchor > 0 && bytes[anchor - 1..].starts_with(b"%40") => {
                email::around(text, anchor - 1..anchor + 2).or_else(|| number(text, anchor))
            }
            _ => number(text, anchor),
        };
        from = match &found {
            Some(found) => found.span.end.max(anchor + 1),
            None if bytes[anchor] == b'@' => anchor + 1,
            None => anchor + word_length(bytes[anchor..].iter()),
        };
        matches.extend(found);
    }
}

/// The offset of the next digit or `@`.
#[inline]
fn next_anchor(bytes: &[u8], mut at: usize) -> Option<usize> {
    let is_anchor = |byte: &u8| byte.is_ascii_digit() | (*byte == b'@');
    // Without an early exit, the test of a block compiles to a few vector instructions.
    while let Some(block) = bytes[at..].first_chunk::<16>() {
        let marks = u128::from_le_bytes(block.map(|byte| if is_anchor(&byte) { 0xFF } else { 0 }));
        if marks != 0 {
            return Some(at + marks.trailing_zeros() as usize / 8);
        }
        at += block.len();
    }
    bytes[at..].iter().position(is_anchor).map(|offset| at + offset)
}

fn word_length<'b>(bytes: impl Iterator<Item = &'b u8>) -> usize {
    bytes.take_while(|byte| byte.is_ascii_alphanumeric()).count()
}

/// The value that begins in, or just before, the word whose first digit is at `digit`.
fn number(text: Text<'_>, digit: usize) -> Option<Match<'static>> {
    let bytes = text.bytes();
    let count = |ahead: &[u8]| ahead.iter().map(|byte| u8::from(byte.is_ascii_digit())).sum::<u8>();
    let digits = match bytes[digit..].first_chunk::<LOOKAHEAD_BYTES>() {
        Some(ahead) => count(ahead),
        None => count(&bytes[digit..]),
    };
    if usize::from(digits) < DIGITS_MIN {
        return None;
    }
    let mut word = digit - word_length(bytes[..digit].iter().rev());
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
    (word - lead..=word).find_map(|start| {
        let joined = start > 0 && start < word && bytes[start - 1].is_ascii_alphanumeric();
        let is_start = !joined || text.is_escape_letter(start - 1);
        if is_start { identifiers::at(text, start) } else { None }
    })
}
