//! Telephone numbers, which have no checksum and so are judged by their length and grouping.

use std::ops::RangeInclusive;

use super::proof::Proof;

/// The most digits that E.164 allows, and the fewest that anyone dials.
const DIGITS: RangeInclusive<usize> = 7..=15;

/// The words that come before an extension's number.
pub(super) const EXTENSION_WORDS: [&str; 9] =
    ["ext", "extn", "extension", "durchwahl", "dw", "poste", "anexo", "ramal", "wew"];

/// Matches an extension, such as `x12` or ` ext. 12`.
pub(super) fn extension_pattern() -> String {
    format!(r" ?(?i:x|(?:{})\.? ?)\d{{1,6}}", EXTENSION_WORDS.join("|"))
}

pub(super) fn without_extension(written: &str) -> &str {
    written.split(char::is_alphabetic).next().unwrap_or_default().trim_end()
}

fn groups(written: &str) -> impl Iterator<Item = &str> + Clone {
    written.split(|character: char| !character.is_ascii_digit()).filter(|group| !group.is_empty())
}

fn group_lengths(written: &str) -> Vec<usize> {
    groups(written).map(str::len).collect()
}

/// Whether the groups are all of one length, as in a table or a hex dump.
fn are_even(lengths: &[usize]) -> bool {
    lengths.iter().min() == lengths.iter().max()
}

fn is_year(group: &str) -> bool {
    matches!(group.as_bytes(), [b'1', b'9', _, _] | [b'2', b'0', _, _])
}

/// How many digits a number has, with its country code, going by its first digits.
fn international_lengths(digits: &[u8]) -> RangeInclusive<usize> {
    match digits {
        [1, 2..=9, ..] | [7, 3..=9, ..] | [3, 1 | 3 | 4, ..] | [2, 7, ..] | [4, 1 | 8, ..] => {
            11..=11
        }
        // The smallest countries and territories have the shortest numbers.
        [2, 9, 0 | 8 | 9, ..] | [3, 7, 6, ..] | [5, 0, 0 | 8, ..] | [6, 7..=9, ..] => 8..=12,
        [3 | 4, 0, ..] | [4, 4, ..] | [9, 0 | 1, ..] => 11..=12,
        [4, 5 | 7, ..] | [6, 5, ..] => 10..=10,
        [4, 6, ..] | [5, 9, 7, ..] | [9, 5, ..] => 9..=13,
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
    let exceeds_32_bits =
        count > 10 || (count == 10 && digits[..2] > [4, 2][..] && !written.ends_with("000"));
    let fits = international_lengths(digits).contains(&count) && !is_decimal;
    if fits && (marks > 0 || exceeds_32_bits) {
        return Proof::Alone;
    }
    if fits || (marks > 1 && DIGITS.contains(&count)) {
        return Proof::WithHint;
    }
    Proof::with_context(DIGITS.contains(&count))
}

/// A number after `00`, which stands for `+` in most countries.
pub(super) fn dialled_abroad(written: &str, digits: &[u8]) -> Proof {
    let count = digits.len() - "00".len() - usize::from(written.contains("(0)"));
    let fits = count >= 10 && international_lengths(&digits[2..]).contains(&count);
    let lengths = group_lengths(written);
    Proof::alone(fits && lengths.len() >= 3 && !are_even(&lengths))
}

/// An area code after the trunk prefix 0 or in brackets, and groups such as those of `0490 75 40 81`.
pub(super) fn unevenly_grouped(written: &str, digits: &[u8]) -> Proof {
    let lengths = group_lengths(written);
    let is_other_number = match lengths[..] {
        // A date begins or ends with two pairs.
        [2, 2, ..] => true,
        [_, 4, 2, 2] => groups(written).any(is_year),
        // Only the fields of a packet or a record have a long group between others.
        [_, middle, _, ..] => middle > 5,
        _ => false,
    };
    let is_padding = written.contains("00000");
    Proof::alone(
        (10..=12).contains(&digits.len()) && !are_even(&lengths) && !is_other_number && !is_padding,
    )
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
    let lengths = group_lengths(written);
    let is_date = match lengths[..] {
        [4, 2, 2, ..] => true,
        [1 | 2, 1 | 2, 4, ..] => groups(written).take(3).any(is_year),
        [4, 4] => groups(written).all(is_year),
        _ => false,
    };
    let is_decimal = written.matches('.').count() == 1;
    let is_time = matches!((digits, &lengths[..]), ([1, 5..=9, ..], [10 | 13]));
    if !DIGITS.contains(&digits.len()) || is_date || is_decimal || is_time {
        return Proof::None;
    }
    if looks_dialled(written, digits, &lengths) { Proof::WithHint } else { Proof::WithContext }
}

/// Whether the number has a trunk prefix or groups, and is none of the other things that have those.
fn looks_dialled(written: &str, digits: &[u8], lengths: &[usize]) -> bool {
    let has_trunk_prefix = (9..=12).contains(&digits.len()) && matches!(digits, [0, 1..=9, ..]);
    let is_sample = matches!(digits, [0, 1, 2, 3, 4, 5, 6, 7, 8, 9] | [1, 2, 3, 4, 5, 6, 7, 8, 9]);
    let is_round_or_padded = written.ends_with("000") || written.starts_with("00");
    match lengths {
        _ if is_sample => false,
        [_] => has_trunk_prefix,
        // An American postcode, or a standard such as `754-2008`.
        [5, 4] => false,
        [_, _] if groups(written).any(is_year) => false,
        _ if has_trunk_prefix => true,
        _ if is_round_or_padded || written.contains(['.', '/']) => false,
        // A range, such as `1024-65535`.
        [first, second] if written.contains('-') => matches!((first, second), (3, 4 | 7)),
        // A list of small numbers.
        _ if lengths.iter().all(|length| *length <= 2) => lengths.len() <= 5 && are_even(lengths),
        _ => true,
    }
}
