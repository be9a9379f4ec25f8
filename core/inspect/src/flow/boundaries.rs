//! Tells a whole value from a part of a longer one: `ann@corp.com` is not in `joann@corp.com`, nor `13` in
//! `2024-05-13`.

use std::ops::Range;

/// These join what follows them to a word before them. `:` and `=` do not, since they end a label.
const JOINING_BEFORE: [char; 8] = ['.', '-', '_', '@', '/', '\\', '+', '\''];
/// These join what comes before them to a word after them.
const JOINING_AFTER: [char; 14] =
    ['.', '-', '_', '@', '/', '\\', '+', '?', '#', '&', '=', '%', '~', ':'];
/// No value has more of them in a row, as `../` has.
const JOINING_RUN_MAX: usize = 3;
/// An account's or a card's number is written in groups of at most so many digits.
const GROUP_DIGITS_MAX: usize = 4;
/// A comma beside a value of this length with no point or comma of its own ends a field, as in CSV.
const FIELD_BYTES_MIN: usize = 7;

/// Whether a character continues a word. Scripts that put no space between words do not.
pub(super) fn is_in_a_word(character: char) -> bool {
    let has_no_spaces = matches!(character, '\u{0E00}'..='\u{0EFF}' | '\u{2E80}'..);
    character.is_alphanumeric() && !has_no_spaces
}

/// Whether nothing before the value belongs to it.
pub(super) fn begins_whole(before: &str, value: &str) -> bool {
    let begins_with_a_mark = !value.starts_with(is_in_a_word);
    if begins_with_a_mark && before.ends_with(['.', '/', '\\', '~']) {
        return false;
    }
    !is_joined(before.chars().rev(), &JOINING_BEFORE)
}

/// Whether the text at this span is no part of a longer word, address, path or number.
pub(super) fn is_whole(text: &str, span: Range<usize>) -> bool {
    is_a_whole_word(text, span.clone()) && !continues_a_number(text, span)
}

/// The same for a value whose checksum shows where it ends, so that digits beside it do not matter.
pub(super) fn is_a_whole_word(text: &str, span: Range<usize>) -> bool {
    begins_whole(&text[..span.start], &text[span.clone()])
        && !is_joined(text[span.end..].chars(), &JOINING_AFTER)
}

/// `outward` is the text beside a value, beginning with its nearest character.
fn is_joined(outward: impl Iterator<Item = char>, joining: &[char]) -> bool {
    let mut nearby = outward.take(JOINING_RUN_MAX + 1);
    nearby.find(|character| !joining.contains(character)).is_some_and(is_in_a_word)
}

fn continues_a_number(text: &str, span: Range<usize>) -> bool {
    let value = &text[span.clone()];
    let is_in_groups = value.len() <= GROUP_DIGITS_MAX || value.contains(' ');
    let may_be_an_amount = value.len() < FIELD_BYTES_MIN || value.contains([',', '.']);
    let is_a_gap = |gap: u8| match gap {
        b':' => true,
        b',' => may_be_an_amount,
        b' ' => is_in_groups,
        _ => false,
    };
    let bytes = text.as_bytes();
    let goes_back = matches!(bytes[..span.start], [.., b'0'..=b'9', gap] if is_a_gap(gap));
    let goes_on = matches!(bytes[span.end..], [gap, b'0'..=b'9', ..] if is_a_gap(gap));
    let is_a_digit = |character: char| character.is_ascii_digit();
    (goes_back && value.starts_with(is_a_digit)) || (goes_on && value.ends_with(is_a_digit))
}
