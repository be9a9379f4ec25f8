//! Telephone numbers, which have no checksum and so are judged by their length and grouping.

use std::ops::RangeInclusive;

use super::proof::Proof;

/// The most digits that E.164 allows, and the fewest that anyone dials.
const DIGITS: RangeInclusive<usize> = 7..=15;

/// How many digits a number has, with its country code, going by its first digits.
fn international_lengths(digits: &[u8]) -> RangeInclusive<usize> {
    match digits {
        [1, 2..=9, ..] | [7, 3..=9, ..] | [3, 1 | 3 | 4, ..] | [2, 7, ..] | [4, 1 | 8, ..] => {
            11..=11
        }
        [3 | 4, 0, ..] | [4, 4, ..] | [9, 0 | 1, ..] => 11..=12,
        [4, 5 | 7, ..] | [6, 5, ..] => 10..=10,
        [4, 3 | 9, ..] => 10..=14,
        [1 | 7, ..] | [2, 1, 0 | 4 | 5 | 7 | 9, ..] | [2, 8, ..] | [4, 2, 2 | 4..=9, ..] => 0..=0,
        [9, 9, 0 | 7 | 9, ..] => 0..=0,
        _ => 10..=13,
    }
}

/// A number after `+`. Without groups it could be a signed integer, so it must be longer than those.
pub(super) fn international(written: &str, digits: &[u8]) -> Proof {
    let count = digits.len() - usize::from(written.contains("(0)"));
    let marks = written.len() - digits.len() - 1;
    let is_decimal = marks == 1 && written.contains('.');
    if international_lengths(digits).contains(&count) && (marks > 0 || count > 10) && !is_decimal {
        return Proof::Alone;
    }
    Proof::with_context(DIGITS.contains(&count))
}

/// A grouped number that begins with the trunk prefix 0.
pub(super) fn national(written: &str, digits: &[u8]) -> Proof {
    // France writes five pairs. So does a hex dump, whose bytes are mostly small or repeated.
    let (pairs, _) = digits.as_chunks::<2>();
    let could_be_bytes = written.matches(' ').count() == 4
        && (pairs.iter().filter(|pair| pair[0] == 0).count() > 2
            || pairs.windows(2).filter(|two| two[0] == two[1]).count() > 1);
    Proof::valid((10..=12).contains(&digits.len()), !could_be_bytes)
}

/// Any digits at all that are not a date, a span of years, a decimal or a Unix time.
pub(super) fn loose(written: &str, digits: &[u8]) -> Proof {
    let mut groups = written.split(['-', '/', '.', ' ']).map(str::len);
    let groups: [usize; 3] = std::array::from_fn(|_| groups.next().unwrap_or_default());
    let is_date = matches!(groups, [4, 2, 2] | [1 | 2, 1 | 2, 4])
        || (groups == [4, 4, 0]
            && matches!(digits, [1, 9, ..] | [2, 0, ..])
            && digits[4..6] == [2, 0]);
    let is_decimal = written.matches('.').count() == 1;
    let is_time = matches!((digits, written.len()), ([1, 5..=9, ..], 10 | 13));
    Proof::with_context(DIGITS.contains(&digits.len()) && !is_date && !is_decimal && !is_time)
}
