//! Rules out the numbers that fill logs and code, before any automaton reads them.
//!
//! It must never rule out what a shape in `identifiers` would accept, so a new shape that begins
//! with a digit has to pass these tests, and those of `anchors`.

use crate::blocks;

/// The fewest digits in a value without letters, which is a local telephone number.
pub(super) const PLAIN_DIGITS_MIN: usize = 7;
/// The length of a passport or identity card number, whose letters may be anywhere.
const CODE_BYTES: usize = 9;
/// The fewest digits of a card that is a match without context.
const CARD_DIGITS_MIN: usize = 14;

/// Whether an identifier could begin at the digit that begins `rest`.
#[inline]
pub(super) fn may_be_identifier(rest: &[u8]) -> bool {
    !is_date(rest) && (has_enough_digits(rest) || is_code(rest))
}

/// Whether `rest` begins with an integer or a decimal that is a match only with context, if at all.
#[inline]
pub(super) fn is_plain_number(rest: &[u8]) -> bool {
    let digits = leading_digits(rest);
    match &rest[digits..] {
        [b'.', b'0'..=b'9', fraction @ ..] => {
            !matches!(fraction.get(leading_digits(fraction)), Some(b'.' | b'-'))
        }
        // A check letter or another group follows.
        [b'A'..=b'Z' | b'a'..=b'z' | b'-' | b'(', ..] => false,
        [b' ' | b'.' | b'/' | b'+', b'0'..=b'9' | b'A'..=b'Z' | b'(' | b'/', ..] => false,
        // Only the numbers of payment cards and SIM cards prove themselves without groups.
        _ => digits < CARD_DIGITS_MIN || !matches!(rest, [b'2'..=b'6' | b'8', ..]),
    }
}

#[inline(always)]
fn leading_digits(bytes: &[u8]) -> usize {
    blocks::run_length(bytes, |byte| byte.is_ascii_digit())
}

fn has_enough_digits(rest: &[u8]) -> bool {
    if leading_digits(rest) >= PLAIN_DIGITS_MIN {
        return true;
    }
    let mut digits = 0;
    let mut marks = 0;
    for (place, byte) in rest.iter().enumerate() {
        match byte {
            b'0'..=b'9' if digits + 1 == PLAIN_DIGITS_MIN => return true,
            b'0'..=b'9' => {
                digits += 1;
                marks = 0;
            }
            // No shape has more marks in a row than `030 / 1234567`.
            b' ' | b'.' | b'-' | b'/' | b'+' | b'(' | b')' if marks < 3 => marks += 1,
            // Corsica's `2A` or `2B`, in a French social security number.
            b'A' | b'B' => return digits == 6,
            // The last letter of a National Insurance number, as in `ab 12 34 56 c`.
            b'C' | b'D' | b'a'..=b'd' => return digits == 6 && place >= PLAIN_DIGITS_MIN,
            _ => return false,
        }
    }
    false
}

/// No identifier may begin like `2026-03-14`.
#[inline]
pub(super) fn is_date(rest: &[u8]) -> bool {
    let [y1, y2, y3, y4, b'-' | b'/', m1, m2, b'-' | b'/', d1, d2, after @ ..] = rest else {
        return false;
    };
    [y1, y2, y3, y4, m1, m2, d1, d2].into_iter().all(u8::is_ascii_digit)
        && !after.first().is_some_and(u8::is_ascii_digit)
}

fn is_code(rest: &[u8]) -> bool {
    let is_part = |byte: &u8| byte.is_ascii_digit() || byte.is_ascii_uppercase();
    rest.first_chunk::<CODE_BYTES>().is_some_and(|code| code.iter().all(is_part))
}
