//! Weighs a text with symbols as random against source code, by the kinds of neighbouring characters.

use super::randomness::is_common_pair;

/// For each [`kind`] of character, the weight of each kind that follows it.
///
/// A weight is twice the natural logarithm of how much likelier the pair is in random text than in
/// code, kept between -6 and 6. The code was 37,000 assigned values in Rust, C, Python and JavaScript.
const WEIGHTS: [[i32; 10]; 10] = [
    [3, 4, 6, -2, -1, 1, 1, 1, 3, 6],
    [4, 3, 6, -1, 4, 2, 1, 4, 3, 6],
    [4, 5, -3, -4, -1, -3, -2, -1, 1, 5],
    [-2, 2, 3, 0, 6, 4, 5, 6, 6, 6],
    [-1, 2, 1, 0, 0, -4, 6, 5, 1, 4],
    [6, 6, 6, -4, 1, -2, -6, 0, 2, 2],
    [-2, 4, 1, 3, 0, 0, 6, 6, 2, 2],
    [-1, 0, 5, 1, 3, 6, 6, 6, 0, 6],
    [-1, 0, 2, 0, -2, 2, -1, 1, 2, 5],
    [0, 3, 1, -1, -4, -1, -4, -2, 0, 4],
];

/// Above zero if the text is more like noise, and below zero if it is more like code.
pub(super) fn evidence(text: &[u8]) -> i32 {
    text.windows(2).map(|pair| weight(pair[0], pair[1])).sum()
}

fn weight(first: u8, second: u8) -> i32 {
    match (first, second) {
        (b'a'..=b'z', b'a'..=b'z') if is_common_pair(first, second) => -4,
        (b'A'..=b'Z', b'a'..=b'z') if is_common_pair(first, second) => -3,
        (b'A'..=b'Z', b'A'..=b'Z') if is_common_pair(first, second) => -2,
        // Code doubles its symbols, as in `::` and `&&`.
        _ if first == second && !first.is_ascii_alphanumeric() => -4,
        _ => WEIGHTS[kind(first)][kind(second)],
    }
}

/// The row and the column of the byte in [`WEIGHTS`].
fn kind(byte: u8) -> usize {
    match byte {
        b'a'..=b'z' => 0,
        b'A'..=b'Z' => 1,
        b'0'..=b'9' => 2,
        b'.' | b'_' => 3,
        b'(' | b'[' => 4,
        b')' | b']' | b'}' => 5,
        b',' | b';' => 6,
        b':' | b'=' => 7,
        b'-' | b'/' | b'<' | b'>' | b'&' | b'|' | b'{' => 8,
        _ => 9,
    }
}
