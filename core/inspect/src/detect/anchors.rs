//! Finds the places where the scan tries its rules: each `@`, and the first digit of a word.
//!
//! Where numbers are dense, it looks at 64 bytes at once and leaves out those that are too short to
//! be a value. It must never leave out a place where a rule would match. The tests of `scan` check that.

use super::prefilter::{PLAIN_DIGITS_MIN, is_date, may_be_identifier};
use crate::blocks::{self, WINDOW_BYTES};

/// A value of any rule has `DIGITS_MIN` digits within this many bytes of its first.
pub(super) const LOOKAHEAD_BYTES: usize = 16;
const DIGITS_MIN: u8 = 3;

/// How far the test of a place looks back.
const BEHIND_BYTES: usize = 4;
/// A window, and the bytes on either side that its tests read, in whole vectors.
const SURROUNDED_BYTES: usize = WINDOW_BYTES + 16;

/// The anchors of one text, in order.
pub(super) struct Anchors<'t> {
    bytes: &'t [u8],
    /// Where the window that was last tested ends.
    window_end: usize,
    /// A bit for each place in that window where a value may have its `@` or its first digit.
    candidates: u64,
}

impl<'t> Anchors<'t> {
    pub(super) fn new(bytes: &'t [u8]) -> Self {
        Self { bytes, window_end: 0, candidates: 0 }
    }

    /// The first anchor from `from` on that could belong to a value. `from` must never go back.
    #[inline]
    pub(super) fn next(&mut self, from: usize) -> Option<usize> {
        let bytes = self.bytes;
        // The windows assume that they see whole words, but a match can end inside one.
        if from > 0
            && bytes[from - 1].is_ascii_alphanumeric()
            && bytes.get(from)?.is_ascii_alphanumeric()
        {
            return blocks::position(bytes, from, is_anchor);
        }
        let candidate = self.next_candidate(from)?;
        if bytes[candidate] == b'@' {
            return Some(candidate);
        }
        let mut first_digit = candidate;
        for at in (from..candidate).rev().take_while(|at| bytes[*at].is_ascii_alphanumeric()) {
            if bytes[at].is_ascii_digit() {
                first_digit = at;
            }
        }
        Some(first_digit)
    }

    #[inline]
    fn next_candidate(&mut self, mut from: usize) -> Option<usize> {
        let bytes = self.bytes;
        loop {
            if from < self.window_end {
                let window_start = self.window_end - WINDOW_BYTES;
                from = from.max(window_start);
                let left = self.candidates >> (from - window_start);
                if left != 0 {
                    return Some(from + left.trailing_zeros() as usize);
                }
                from = self.window_end.min(bytes.len());
            }
            let anchor = blocks::position(bytes, from, is_anchor)?;
            if may_be_at_sign(bytes, anchor) {
                return Some(anchor);
            }
            // Prose and code have few digits, and testing a whole window for each would be slower.
            if has_enough_digits(bytes, anchor) {
                blocks::with_wide_vectors(
                    #[inline(always)]
                    || self.test_windows(anchor),
                );
            } else {
                // A second digit begins no word, so it is passed over too.
                from = anchor + 1;
                from += usize::from(bytes.get(from).is_some_and(u8::is_ascii_digit));
            }
        }
    }

    /// Tests windows until one has a candidate or numbers thin out. The last one is kept.
    #[inline(always)]
    fn test_windows(&mut self, mut start: usize) {
        let bytes = self.bytes;
        loop {
            let promising = promising_places(bytes, start);
            let mut candidates = 0;
            let mut unchecked = promising;
            while unchecked != 0 {
                let place = unchecked.trailing_zeros();
                unchecked &= unchecked - 1;
                let (before, rest) = bytes.split_at(start + place as usize);
                if !is_ruled_out(before, rest) {
                    candidates |= 1 << place;
                }
            }
            let end = start + WINDOW_BYTES;
            if candidates != 0 || promising == 0 || end >= bytes.len() {
                self.candidates = candidates;
                self.window_end = end;
                return;
            }
            start = end;
        }
    }
}

/// Whether the scan could find anything at an anchor from `from` on.
pub(super) fn may_find_from(bytes: &[u8], mut from: usize) -> bool {
    while let Some(anchor) = blocks::position(bytes, from, is_anchor) {
        if may_be_at_sign(bytes, anchor) || has_enough_digits(bytes, anchor) {
            return true;
        }
        from = anchor + 1;
    }
    false
}

/// In a URL, the sign is written `%40`.
fn may_be_at_sign(bytes: &[u8], anchor: usize) -> bool {
    bytes[anchor] == b'@' || bytes[..anchor].ends_with(b"%")
}

pub(super) fn is_anchor(byte: u8) -> bool {
    byte.is_ascii_digit() | (byte == b'@')
}

/// Whether enough digits follow closely for a value to have its first digit at `digit`.
#[inline(always)]
pub(super) fn has_enough_digits(bytes: &[u8], digit: usize) -> bool {
    let count = |ahead: &[u8]| ahead.iter().map(|byte| u8::from(byte.is_ascii_digit())).sum::<u8>();
    let digits = match bytes[digit..].first_chunk::<LOOKAHEAD_BYTES>() {
        Some(ahead) => count(ahead),
        None => count(&bytes[digit..]),
    };
    digits >= DIGITS_MIN
}

/// A bit for each place in the window from `start` that could be an anchor of a value, at first sight.
#[inline(always)]
fn promising_places(text: &[u8], start: usize) -> u64 {
    let mut spare = None;
    let bytes: &[u8; SURROUNDED_BYTES] = blocks::around(text, start, BEHIND_BYTES, &mut spare);
    let digits = class_bits(bytes, |byte| byte.is_ascii_digit());
    let in_code = digits | class_bits(bytes, |byte| byte.is_ascii_uppercase());
    let in_number = class_bits(bytes, is_in_number);
    // Each of these has a place's bit set if the byte at that distance from it is in the class.
    let behind = |class: u128, distance: usize| (class >> (BEHIND_BYTES - distance)) as u64;
    let ahead = |class: u128, distance: usize| (class >> (BEHIND_BYTES + distance)) as u64;
    let previous = |place: usize| bytes[BEHIND_BYTES + place - 1];

    // A value that begins with a digit has seven bytes that all belong to a number or to a code.
    let goes_on = |class| (1..PLAIN_DIGITS_MIN).fold(u64::MAX, |all, at| all & ahead(class, at));
    let is_long = goes_on(in_number) | goes_on(in_code);
    // In `14T09`, the word's first digit came earlier.
    let follows_letter =
        blocks::bits(|place| previous(place).is_ascii_alphabetic()) & !behind(digits, 2);
    // In `NL 91 ABNA` and `FR 1A 345678901`, the first group is no long number or code.
    let capitals = in_code & !digits;
    let may_follow_country =
        blocks::bits(|place| previous(place) == b' ') & behind(capitals, 2) & !behind(capitals, 4);
    let is_url_escape_or_ipv6 =
        blocks::bits(|place| (previous(place) == b'%') | (bytes[BEHIND_BYTES + place + 4] == b':'));

    let begins_number = ahead(digits, 0) & !behind(digits, 1);
    let is_promising = is_long | follows_letter | may_follow_country | is_url_escape_or_ipv6;
    blocks::bits(|place| bytes[BEHIND_BYTES + place] == b'@') | (begins_number & is_promising)
}

/// A bit for each byte that passes the test.
#[inline(always)]
fn class_bits(bytes: &[u8; SURROUNDED_BYTES], test: impl Fn(u8) -> bool) -> u128 {
    const REST_BYTES: usize = SURROUNDED_BYTES - WINDOW_BYTES;
    let first = blocks::bits(|place| test(bytes[place]));
    let last = blocks::bits(|place| test(bytes[REST_BYTES + place]));
    u128::from(first) | (u128::from(last >> (WINDOW_BYTES - REST_BYTES)) << WINDOW_BYTES)
}

/// Whether the byte is a digit, or a mark that can stand between the groups of a number.
fn is_in_number(byte: u8) -> bool {
    // The range holds `(`, `)`, `+`, `-`, `.`, `/` and the digits. Its `*` does no harm.
    ((b'('..=b'9').contains(&byte) & (byte != b',')) | (byte == b' ')
}

/// A closer look at a candidate, for the kinds that are common in logs. `rest` begins with it.
#[inline(always)]
fn is_ruled_out(before: &[u8], rest: &[u8]) -> bool {
    match (before, rest) {
        (_, [b'@', ..]) | ([.., b'%'] | [.., b'\\', _], _) => false,
        ([.., b'A'..=b'Z' | b'a'..=b'z'], _) => !may_continue_letters(before, rest),
        (_, [_, _, _, _, b':', ..]) => false,
        // Of all values, only an IP address can follow a number and a hyphen.
        ([.., b'0'..=b'9', b'.'], _) | ([.., b'0'..=b'9', b'-'], [_, _, b'-' | b' ', ..]) => true,
        // A telephone number can begin with `+` or `(`.
        ([.., b'+' | b'('], _) => false,
        _ => is_date(rest),
    }
}

/// Whether the digit that begins `rest` could be the first of a value that begins with letters.
fn may_continue_letters(before: &[u8], rest: &[u8]) -> bool {
    // An IPv6 address can begin with letters, such as the `fd` of a unique local one.
    if matches!(rest, [_, b':', ..] | [_, _, b':', ..] | [_, _, _, b':', ..]) {
        return true;
    }
    if may_be_identifier(rest) {
        return true;
    }
    // Other values in lower case begin with at most two letters, perhaps after a `\n`.
    let ends_long_word = match before {
        [.., b'\\', _, _, _] => false,
        [.., first, second, b'a'..=b'z'] => {
            first.is_ascii_alphabetic() && second.is_ascii_alphabetic()
        }
        _ => false,
    };
    // An IBAN can wrap after its check digits, and every other value has at least four digits.
    let may_wrap =
        matches!(rest, [_, b'0'..=b'9', b'\t' | b'\n' | b'\r' | b'\\' | b' ' | b'.' | b'-', ..]);
    let is_part = |byte: &u8| byte.is_ascii_alphanumeric() || matches!(byte, b' ' | b'-' | b'.');
    let goes_on = rest.first_chunk::<4>().is_some_and(|start| start.iter().all(is_part));
    !ends_long_word && (may_wrap || goes_on)
}
