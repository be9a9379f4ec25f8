//! Rules out the numbers that fill logs and code, before any automaton reads them.
//!
//! It must never rule out what a shape in `identifiers` would accept, so a new shape that begins
//! with a digit has to pass these tests.

/// The fewest digits in a value without letters, which is a local telephone number.
pub(super) const PLAIN_DIGITS_MIN: usize = 7;
/// The length of a passport or identity card number, whose letters may be anywhere.
const CODE_BYTES: usize = 9;

/// Whether an identifier could begin at the digit that begins `rest`.
#[inline]
pub(super) fn may_be_identifier(rest: &[u8]) -> bool {
    (has_enough_digits(rest) && !is_date(rest)) || is_code(rest)
}

fn has_enough_digits(rest: &[u8]) -> bool {
    let mut digits = 0;
    let mut marks = 0;
    for byte in rest {
        match byte {
            b'0'..=b'9' if digits + 1 == PLAIN_DIGITS_MIN => return true,
            b'0'..=b'9' => {
                digits += 1;
                marks = 0;
            }
            // No shape has more marks in a row than `1 (234) 567-8901`.
            b' ' | b'.' | b'-' | b'/' | b'+' | b'(' | b')' if marks < 2 => marks += 1,
            // Corsica's `2A` or `2B`, in a French social security number.
            b'A' | b'B' => return digits == 6,
            _ => return false,
        }
    }
    false
}

/// Only the loosest telephone shape begins like `2026-03-14`, and its check refuses dates.
fn is_date(rest: &[u8]) -> bool {
    let groups = rest.split(|byte| !byte.is_ascii_digit());
    matches!(rest, [_, _, _, _, b'-' | b'/', _, _, b'-' | b'/', ..])
        && groups.take(3).map(<[u8]>::len).eq([4, 2, 2])
}

fn is_code(rest: &[u8]) -> bool {
    let is_part = |byte: &u8| byte.is_ascii_digit() || byte.is_ascii_uppercase();
    rest.first_chunk::<CODE_BYTES>().is_some_and(|code| code.iter().all(is_part))
}
