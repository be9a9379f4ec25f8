//! Finds the numbers at which the optional rules are tried, 64 bytes at a time.

use std::ops::Range;

use crate::blocks::{self, WINDOW_BYTES};
use crate::detect::context::Text;

/// How far the test of a place looks back.
const BEHIND_BYTES: usize = 3;
/// How far it looks ahead: from the day in `May 15, 1980` to the third digit of the year.
const AHEAD_BYTES: usize = 6;
/// No value begins with more letters than a licence that spells out its holder's name.
const LETTERS_MAX: usize = 8;

/// The first digits of a word.
pub(super) struct Number {
    /// Where the word begins, which is before the digits if it begins with letters.
    pub(super) word: usize,
    pub(super) digits: Range<usize>,
}

/// The numbers of one text, in order, without the later parts of decimals, dates and clock times.
pub(super) struct Numbers<'t> {
    text: Text<'t>,
    /// Numbers of one or two digits are given whatever follows them, since any could be a house's.
    has_house_numbers: bool,
    /// Where the window that was last tested ends.
    window_end: usize,
    /// A bit for each place in that window where a number begins that is yet to be given.
    places: u64,
    /// That window had several numbers.
    is_dense: bool,
}

impl<'t> Numbers<'t> {
    pub(super) fn new(text: Text<'t>, has_house_numbers: bool) -> Self {
        Self { text, has_house_numbers, window_end: 0, places: 0, is_dense: false }
    }

    #[inline(always)]
    fn next_place(&mut self) -> Option<usize> {
        let bytes = self.text.bytes();
        while self.places == 0 {
            let mut start = self.window_end.min(bytes.len());
            // Where numbers are dense, a search for the next digit would only delay its window.
            if !self.is_dense {
                start = blocks::position(bytes, start, |byte| byte.is_ascii_digit())?;
            }
            let mut spare = None;
            let window = blocks::around(bytes, start, BEHIND_BYTES, &mut spare);
            self.places = first_digits(window);
            self.is_dense = self.places.count_ones() > 1;
            if !self.has_house_numbers {
                self.places &= !small_numbers_in_code(window);
            }
            self.window_end = start + WINDOW_BYTES;
        }
        let place = self.places.trailing_zeros() as usize;
        self.places &= self.places - 1;
        Some(self.window_end - WINDOW_BYTES + place)
    }
}

impl Iterator for Numbers<'_> {
    type Item = Number;

    #[inline(always)]
    fn next(&mut self) -> Option<Number> {
        let bytes = self.text.bytes();
        loop {
            let digit = self.next_place()?;
            if is_log_field(bytes, digit) {
                continue;
            }
            let before = bytes[..digit].iter().rev().take(LETTERS_MAX);
            let mut word = digit - before.take_while(|byte| byte.is_ascii_alphabetic()).count();
            word += usize::from(self.text.is_escape_letter(word));
            if begins_word(self.text, word) {
                let end = digit + blocks::run_length(&bytes[digit..], |byte| byte.is_ascii_digit());
                return Some(Number { word, digits: digit..end });
            }
        }
    }
}

/// A window, and the bytes on either side that its tests read.
type Surrounded = [u8; BEHIND_BYTES + WINDOW_BYTES + AHEAD_BYTES];

/// A bit for each digit in the window that could be the first of a value.
#[inline(always)]
fn first_digits(bytes: &Surrounded) -> u64 {
    blocks::bits(
        #[inline(always)]
        |place| {
            let at = BEHIND_BYTES + place;
            let previous = bytes[at - 1];
            let joins = (b'-'..=b':').contains(&previous) | previous.is_ascii_alphabetic();
            // The digit of `CVV2:123` belongs to a label.
            let ends_label = (previous == b':') & (bytes[at - 3] >= b'A');
            let carries_on = joins & bytes[at - 2].is_ascii_digit() & !ends_label;
            bytes[at].is_ascii_digit() & !previous.is_ascii_digit() & !carries_on
        },
    )
}

/// A bit for each place where one or two digits would be followed by nothing that carries a labelled
/// value on, as in `items[0]`, `(1, 2)` and `0xFF`.
#[inline(always)]
fn small_numbers_in_code(bytes: &Surrounded) -> u64 {
    blocks::bits(
        #[inline(always)]
        |place| {
            let at = BEHIND_BYTES + place;
            let has_two_digits = bytes[at + 1].is_ascii_digit();
            let after = |distance: usize| {
                let after_one = bytes[at + 1 + distance];
                let after_two = bytes[at + 2 + distance];
                if has_two_digits { after_two } else { after_one }
            };
            let is_in_word = |byte: u8| byte.is_ascii_alphanumeric() | !byte.is_ascii();
            let follows_letter = bytes[at - 1].is_ascii_alphabetic();
            let is_hex_prefix = (bytes[at] == b'0') & (bytes[at + 1] == b'x') & !follows_letter;
            let is_joined = is_in_word(after(0)) | (b'-'..=b'/').contains(&after(0));
            let has_next_group = (after(0) == b' ') & is_in_word(after(1));
            let has_year =
                (after(0) == b',') & after(3).is_ascii_digit() & after(4).is_ascii_digit();
            is_hex_prefix | !(is_joined | has_next_group | has_year)
        },
    )
}

/// Whether the number at `digit` is one of those that fill logs: a timestamp, a duration or a counter.
#[inline(always)]
fn is_log_field(bytes: &[u8], digit: usize) -> bool {
    let (before, rest) = bytes.split_at(digit);
    match *rest {
        // Databases write a date of birth as its midnight.
        [_, _, _, _, b'-', _, _, b'-', _, _, b'T', tens, ones, ..] => [tens, ones] != *b"00",
        [_, b'm', b's', ..] | [_, _, b'm', b's', ..] | [_, _, _, b'm', b's', ..] => true,
        // Of short numbers, only a card's security code is a value, and it has three or four digits.
        [_, b' ', next, ..]
        | [_, _, b' ', next, ..]
        | [_, _, _, b'0'..=b'9', b'0'..=b'9', b' ', next, ..] => {
            before.ends_with(b"=") && !next.is_ascii_digit()
        }
        _ => false,
    }
}

/// Whether a word begins at `at`, as it does when no letter or digit comes straight before.
#[inline]
pub(super) fn begins_word(text: Text<'_>, at: usize) -> bool {
    // To the other rules an accented letter ends a value, so a capital one can begin the next.
    let is_accented_capital = matches!(text.bytes()[at..], [0xC3..=0xC5, ..])
        && text.text[at..].starts_with(char::is_uppercase);
    match text.bytes()[..at] {
        _ if is_accented_capital => true,
        [.., 0xC3..=0xC5, _] => false,
        [.., previous] => !previous.is_ascii_alphanumeric() || text.is_escape_letter(at - 1),
        [] => true,
    }
}

/// Those of the places where a word begins.
pub(super) fn word_starts(text: Text<'_>, places: Range<usize>) -> impl Iterator<Item = usize> {
    let bytes = text.bytes();
    places.filter(move |at| {
        let is_letter_or_digit =
            bytes[*at].is_ascii_alphanumeric() || matches!(bytes[*at], 0xC3..=0xC5);
        is_letter_or_digit && begins_word(text, *at)
    })
}
