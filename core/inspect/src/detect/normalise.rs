//! Folds what looks like ASCII, or like nothing, so that it cannot hide a value: Unicode's
//! look-alikes, a terminal's control sequences and HTML's character references.

use std::ops::Range;

use super::encoded;
use crate::blocks;
use crate::escapes::terminal::{self, Code};
use crate::escapes::{Cursor, html};
use crate::offsets::OffsetMap;

/// Text with its look-alikes folded.
pub(super) struct Normalised {
    pub(super) text: String,
    /// Leads from that text back to the original.
    pub(super) offsets: OffsetMap,
    /// The places in `text`, in order, where a control sequence was taken out.
    pub(super) seams: Vec<usize>,
}

/// What becomes of a character or a sequence.
#[derive(Clone, Copy)]
enum Folded {
    Dropped,
    /// It is dropped too, but is no part of a value that it stands beside.
    Code,
    Into(char),
}

/// `None` if the text is already normal, as nearly all is.
pub(super) fn normalised(text: &str) -> Option<Normalised> {
    if has_one_reading(text, 0) {
        return None;
    }
    let mut normal = String::new();
    let mut offsets = OffsetMap::default();
    let mut seams = Vec::new();
    let mut copied = 0;
    for (span, folded) in Folds::new(text) {
        normal.push_str(&text[copied..span.start]);
        match folded {
            Folded::Dropped => {}
            Folded::Code if seams.last() == Some(&normal.len()) => {}
            Folded::Code => {
                offsets.align(normal.len(), span.start);
                seams.push(normal.len());
            }
            Folded::Into(character) => normal.push(character),
        }
        offsets.align(normal.len(), span.end);
        copied = span.end;
    }
    (copied > 0).then(|| Normalised { text: normal + &text[copied..], offsets, seams })
}

/// The text without a sequence or an escape at its end that more text could complete or change.
pub(crate) fn without_unfinished(text: &str) -> &str {
    if is_short_and_ordinary(text.as_bytes()) {
        return text;
    }
    let mut folds = Folds::new(text);
    while folds.unfinished.is_none() && folds.next().is_some() {}
    encoded::without_unfinished(&text[..folds.unfinished.unwrap_or(text.len())])
}

/// Whether the text has nothing to fold and no percent-encoding, from this place on.
#[inline]
pub(super) fn has_one_reading(text: &str, from: usize) -> bool {
    is_short_and_ordinary(&text.as_bytes()[from..]) || !has_fold_or_escape(text, from)
}

/// Source code is full of `&`, `%` and `\`, so this takes few passes and does little at each of those.
fn has_fold_or_escape(text: &str, from: usize) -> bool {
    let bytes = text.as_bytes();
    let is_escape = |at: usize| match bytes[at] {
        b'&' => {
            html::may_be_name(&bytes[at + 1..])
                && html::reference(&mut Cursor::new(text, at)).is_some()
        }
        _ => encoded::escape_at(text, at).is_some(),
    };
    let is_code = |at: usize| match bytes[at..] {
        [b'\\', b'n' | b'"' | b't' | b'\\', ..] => false,
        // Tables of data are full of these, and none spells `\x1b`, `\u001b` or `\u{1b}`.
        [b'\\', b'x', first_digit, ..] if first_digit != b'1' => false,
        [b'\\', b'u', _, _, third, ..] if !matches!(third, b'1' | b'b' | b'B') => false,
        _ => terminal::code(&mut Cursor::new(text, at), false).is_some(),
    };
    has_look_alike(&text[from..])
        || memchr::memchr3_iter(0x1B, b'\\', b'^', &bytes[from..]).any(|at| is_code(from + at))
        || memchr::memchr3_iter(b'&', b'%', b'+', &bytes[from..]).any(|at| is_escape(from + at))
}

/// Most keys, and most pieces of a stream, are too short to repay a search with vector instructions.
#[inline]
fn is_short_and_ordinary(bytes: &[u8]) -> bool {
    const SHORT_BYTES_MAX: usize = 32;
    const IS_ORDINARY: [bool; 256] = {
        let mut table = [false; 256];
        let mut byte = 0_u8;
        while byte.is_ascii() {
            table[byte as usize] = !matches!(byte, 0x1B | b'\\' | b'^' | b'&' | b'%' | b'+');
            byte += 1;
        }
        table
    };
    bytes.len() <= SHORT_BYTES_MAX && bytes.iter().all(|byte| IS_ORDINARY[usize::from(*byte)])
}

fn has_look_alike(text: &str) -> bool {
    if text.is_ascii() {
        return false;
    }
    let mut at = 0;
    while let Some(start) = blocks::position(text.as_bytes(), at, may_begin_look_alike) {
        let Some(character) = text[start..].chars().next() else { break };
        if fold(character).is_some() {
            return true;
        }
        at = start + character.len_utf8();
    }
    false
}

/// Whether some character that is [folded](fold) begins with this byte. Most of the world's letters do not.
#[inline(always)]
fn may_begin_look_alike(byte: u8) -> bool {
    let of_two_bytes = (byte == 0xC2) | (byte == 0xCD) | (byte == 0xD9) | (byte == 0xDB);
    of_two_bytes | (0xE0..=0xE3).contains(&byte) | (byte == 0xEF)
}

/// The parts of a text that are folded, in order.
struct Folds<'t> {
    text: &'t str,
    at: usize,
    /// A link's URL, or another string for the terminal, has begun and not ended.
    is_in_string: bool,
    /// Where the first sequence starts that could not be judged without the text that follows.
    unfinished: Option<usize>,
}

impl<'t> Folds<'t> {
    fn new(text: &'t str) -> Self {
        Self { text, at: 0, is_in_string: false, unfinished: None }
    }

    fn read(&mut self, cursor: &mut Cursor<'_>) -> Option<Folded> {
        match cursor.peek()? {
            '&' => html::reference(cursor).map(|meant| fold(meant).unwrap_or(Folded::Into(meant))),
            first if first.is_ascii() => {
                let code = terminal::code(cursor, self.is_in_string)?;
                self.is_in_string = code == Code::StringStart;
                // A link's URL is scanned as a line of its own.
                Some(if code == Code::Invisible { Folded::Code } else { Folded::Into('\n') })
            }
            _ => fold(cursor.take_char()?),
        }
    }
}

impl Iterator for Folds<'_> {
    type Item = (Range<usize>, Folded);

    fn next(&mut self) -> Option<Self::Item> {
        let may_be_folded = |byte: u8| {
            let is_control = (byte == 0x1B) | (byte == 0x07);
            let is_sign = (byte == b'&') | (byte == b'\\') | (byte == b'^');
            may_begin_look_alike(byte) | is_control | is_sign
        };
        loop {
            let start = blocks::position(self.text.as_bytes(), self.at, may_be_folded)?;
            let mut cursor = Cursor::new(self.text, start);
            let folded = self.read(&mut cursor);
            if cursor.ran_out {
                self.unfinished.get_or_insert(start);
            }
            if let Some(folded) = folded {
                self.at = cursor.at;
                return Some((start..cursor.at, folded));
            }
            self.at = self.text.ceil_char_boundary(start + 1);
        }
    }
}

/// The character as the rules see it, or `None` if it shows nothing.
pub(crate) fn folded(character: char) -> Option<char> {
    match fold(character) {
        None => Some(character),
        Some(Folded::Into(ascii)) => Some(ascii),
        Some(Folded::Dropped | Folded::Code) => None,
    }
}

/// `None` for a character that is kept.
fn fold(character: char) -> Option<Folded> {
    let shifted = |first: char, to: u8| char::from(to + (character as u32 - first as u32) as u8);
    Some(Folded::Into(match character {
        '\u{AD}' | '\u{34F}' | '\u{180E}' | '\u{FEFF}' => return Some(Folded::Dropped),
        '\u{200B}'..='\u{200F}' | '\u{202A}'..='\u{202E}' | '\u{2060}'..='\u{2069}' => {
            return Some(Folded::Dropped);
        }
        '\u{A0}' | '\u{2000}'..='\u{200A}' | '\u{202F}' | '\u{205F}' | '\u{3000}' => ' ',
        '\u{2010}'..='\u{2013}' | '\u{2212}' => '-',
        '\u{FF01}'..='\u{FF5E}' => shifted('\u{FF01}', b'!'),
        // Arabic-Indic, Persian, Devanagari, Bengali and Thai digits.
        '\u{660}'..='\u{669}' => shifted('\u{660}', b'0'),
        '\u{6F0}'..='\u{6F9}' => shifted('\u{6F0}', b'0'),
        '\u{966}'..='\u{96F}' => shifted('\u{966}', b'0'),
        '\u{9E6}'..='\u{9EF}' => shifted('\u{9E6}', b'0'),
        '\u{E50}'..='\u{E59}' => shifted('\u{E50}', b'0'),
        _ => return None,
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_search_stops_at_every_character_that_is_folded() {
        for character in ('\0'..=char::MAX).filter(|character| fold(*character).is_some()) {
            assert!(has_look_alike(&character.to_string()), "{character:?}");
        }
    }
}
