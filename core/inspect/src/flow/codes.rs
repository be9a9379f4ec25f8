//! Finds a phone's, an account's or a card's number, in whichever groups it is written.

use std::ops::Range;

use super::boundaries::{is_a_whole_word, is_whole};
use crate::blocks::{self, WINDOW_BYTES};
use crate::detect::mod_97;

/// A phone's, an account's or a card's number has at least so many digits, and at most so many characters.
const CODE_DIGITS_MIN: usize = 7;
const CODE_BYTES_MAX: usize = 48;
/// The most marks between two groups of such a number, as in `(030) 123`.
const GAP_CHARACTERS_MAX: usize = 2;
/// So many of a code's characters, from its first digit on, are looked for in many places at once.
const ANCHOR_BYTES: usize = 3;

/// The letters and digits of a phone's, an account's or a card's number, after any `+`. A value with a dot
/// is none, since `1.23` is not `12.3`.
pub(super) fn code_in(written: &str) -> Option<String> {
    let digits = written.bytes().filter(u8::is_ascii_digit).count();
    let letters = written.bytes().filter(u8::is_ascii_alphabetic).count();
    let unsigned = written.strip_prefix('+').unwrap_or(written);
    let is_a_code = digits >= CODE_DIGITS_MIN
        && letters <= digits
        && written.len() <= CODE_BYTES_MAX
        && !written.starts_with('-')
        && unsigned.chars().all(|mark| mark.is_ascii_alphanumeric() || is_a_gap(mark));
    is_a_code.then(|| written.replace(is_a_gap, "").to_ascii_lowercase())
}

fn is_a_gap(mark: char) -> bool {
    matches!(mark, ' ' | '-' | '(' | ')' | '\u{A0}' | '\u{202F}' | '\u{2011}')
}

/// Where a text in lower case first holds the whole of a code that [`code_in`] has given.
pub(super) fn first_in_groups(text: &str, code: &str) -> Option<usize> {
    let is_an_iban =
        matches!(code.as_bytes(), [b'a'..=b'z', b'a'..=b'z', b'0'..=b'9', b'0'..=b'9', _, ..])
            && mod_97(code[4..].chars().chain(code[..4].chars()));
    let is_the_code = |span: &Range<usize>| {
        // A number after a `+` is one with a calling code, and so another than the same digits without.
        let is_another_number = text[..span.start].ends_with('+');
        if is_an_iban {
            is_a_whole_word(text, span.clone())
        } else {
            !is_another_number && is_whole(text, span.clone())
        }
    };
    // The search goes by the digits, since an IBAN's first letters are all over any prose.
    let first_digit = code.find(|mark: char| mark.is_ascii_digit())?;
    let anchor = *code.as_bytes()[first_digit..].first_chunk()?;
    let places = possible_places(text.as_bytes(), anchor);
    let mut spans = places.filter_map(|place| span_around(text, place, code, first_digit));
    spans.find(is_the_code).map(|span| span.start)
}

/// The offsets at which the anchor stands, or a beginning of it and then what may be a gap.
fn possible_places(bytes: &[u8], anchor: [u8; ANCHOR_BYTES]) -> impl Iterator<Item = usize> {
    let may_be_a_gap = |byte: u8| (b' '..=b'/').contains(&byte) | !byte.is_ascii();
    (0..bytes.len()).step_by(WINDOW_BYTES).flat_map(move |window_start| {
        let mut spare = None;
        let window: &[u8; WINDOW_BYTES + ANCHOR_BYTES] =
            blocks::around(bytes, window_start, 0, &mut spare);
        let mut places = blocks::bits(|place| window[place] == anchor[0]);
        if places != 0 {
            places &= blocks::bits(|place| {
                let second = window[place + 1];
                let third = window[place + 2];
                let goes_on = (third == anchor[2]) | may_be_a_gap(third);
                ((second == anchor[1]) & goes_on) | may_be_a_gap(second)
            });
        }
        std::iter::from_fn(move || {
            let place = (places != 0).then(|| places.trailing_zeros() as usize)?;
            places &= places - 1;
            Some(window_start + place)
        })
    })
}

/// The span of the code, if its character at `index` stands at this place of the text.
fn span_around(text: &str, place: usize, code: &str, index: usize) -> Option<Range<usize>> {
    let is_a_phone = code.starts_with('+');
    let is_between = |mark| is_a_gap(mark) || (is_a_phone && matches!(mark, '.' | '/'));
    let (mut before, mut after) = text.split_at(place);
    for wanted in code[index..].chars() {
        for _ in 0..GAP_CHARACTERS_MAX {
            after = after.strip_prefix(is_between).unwrap_or(after);
        }
        after = after.strip_prefix(|mark| mark == wanted)?;
    }
    for wanted in code[..index].chars().rev() {
        for _ in 0..GAP_CHARACTERS_MAX {
            before = before.strip_suffix(is_between).unwrap_or(before);
        }
        before = before.strip_suffix(|mark| mark == wanted)?;
    }
    Some(before.len()..text.len() - after.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_code_is_found_wherever_it_lies_in_a_window() {
        for (written, code) in [
            ("de89 3704 0044 0532 0130 00", "de89370400440532013000"),
            ("de 8\u{A0}9370400440532013000", "de89370400440532013000"),
            ("+1 (415) 555.0132", "+14155550132"),
            ("4155550132", "4155550132"),
        ] {
            for offset in 0..3 * WINDOW_BYTES {
                let text = format!("{}{written}", "\n".repeat(offset));
                assert_eq!(first_in_groups(&text, code), Some(offset), "{written} at {offset}");
                assert_eq!(first_in_groups(&text[..text.len() - 1], code), None);
                assert_eq!(first_in_groups(&text[offset + 1..], code), None);
            }
        }
    }
}
