//! The inside of JSON strings: where plain text stops, and what an escape means.

use std::ops::Range;

use crate::blocks;
use crate::offsets::OffsetMap;

/// The offset of the first quote, backslash or control character from `at`, or the length.
#[inline(always)]
pub(super) fn plain_end(bytes: &[u8], mut at: usize) -> usize {
    const ONES: u64 = u64::MAX / 0xFF;
    // Most keys end within eight bytes, which are tested as one word. A borrow can set a false bit only above a true one.
    let below = |word: u64, limit: u8| word.wrapping_sub(ONES * u64::from(limit)) & !word;
    let equal = |word: u64, byte: u8| below(word ^ (ONES * u64::from(byte)), 1);
    if let Some(chunk) = bytes[at..].first_chunk() {
        let word = u64::from_le_bytes(*chunk);
        let stops = (below(word, b' ') | equal(word, b'"') | equal(word, b'\\')) & (ONES << 7);
        if stops != 0 {
            return at + stops.trailing_zeros() as usize / 8;
        }
        at += chunk.len();
    }
    let is_stop = |byte: u8| (byte < b' ') | (byte == b'"') | (byte == b'\\');
    blocks::position(bytes, at, is_stop).unwrap_or(bytes.len())
}

/// The length, with its quotes, of the well-formed string that begins `bytes`. UTF-8 is not checked.
pub(crate) fn string_length(bytes: &[u8]) -> Option<usize> {
    if bytes.first() != Some(&b'"') {
        return None;
    }
    let mut at = 1;
    loop {
        at = plain_end(bytes, at);
        match bytes.get(at)? {
            b'"' => return Some(at + 1),
            b'\\' => at += escape(&bytes[at..])?.1,
            _ => return None,
        }
    }
}

/// The text of a well-formed string with its quotes. If it has escapes, it is decoded into `buffer`.
pub(crate) fn string_text<'t>(written: &'t str, buffer: &'t mut String) -> &'t str {
    let mut rest = &written[1..written.len() - 1];
    if !rest.bytes().any(|byte| byte == b'\\') {
        return rest;
    }
    buffer.clear();
    loop {
        let stop = plain_end(rest.as_bytes(), 0);
        buffer.push_str(&rest[..stop]);
        let Some((character, length)) = escape(&rest.as_bytes()[stop..]) else { return buffer };
        buffer.push(character);
        rest = &rest[stop + length..];
    }
}

/// Appends the text as a string with its quotes.
pub(crate) fn write_string(text: &str, output: &mut Vec<u8>) {
    // Writing to a `Vec` cannot fail.
    let _ = serde_json::to_writer(output, text);
}

/// The character of the escape that begins `bytes`, and the escape's length.
#[inline]
pub(super) fn escape(bytes: &[u8]) -> Option<(char, usize)> {
    let character = match bytes.get(1)? {
        b'n' => '\n',
        b'"' => '"',
        b'\\' => '\\',
        b't' => '\t',
        b'r' => '\r',
        b'/' => '/',
        b'b' => '\u{8}',
        b'f' => '\u{c}',
        _ => return unicode_escape(bytes),
    };
    Some((character, 2))
}

/// A lone surrogate reads as U+FFFD. Clients write one whenever they cut text inside an emoji.
fn unicode_escape(bytes: &[u8]) -> Option<(char, usize)> {
    let units = [code_unit(bytes)?, code_unit(&bytes[6..]).unwrap_or_default()];
    let character = char::decode_utf16(units).next()?.unwrap_or(char::REPLACEMENT_CHARACTER);
    Some((character, 6 * character.len_utf16()))
}

fn code_unit(bytes: &[u8]) -> Option<u16> {
    let digits = bytes.strip_prefix(b"\\u")?.get(..4)?;
    digits
        .iter()
        .try_fold(0, |unit, &digit| Some(unit << 4 | char::from(digit).to_digit(16)? as u16))
}

/// Leads from a string's decoded text to the source. `span` is a well-formed string with its quotes.
pub(super) fn offsets(source: &str, span: Range<usize>) -> OffsetMap {
    let bytes = &source.as_bytes()[..span.end - 1];
    let mut map = OffsetMap::default();
    let mut decoded = 0;
    let mut at = span.start + 1;
    loop {
        map.align(decoded, at);
        let stop = plain_end(bytes, at);
        let Some((character, length)) = escape(&bytes[stop..]) else { return map };
        decoded += stop - at + character.len_utf8();
        at = stop + length;
    }
}

/// The text as it is written inside this many strings.
pub(crate) fn escaped(text: &str, levels: u8) -> String {
    (0..levels).fold(text.to_owned(), |text, _| {
        let quoted = serde_json::Value::from(text).to_string();
        quoted[1..quoted.len() - 1].to_owned()
    })
}

/// What a part of the inside of this many strings stands for.
pub(crate) fn unescaped(written: &str, levels: u8) -> String {
    (0..levels).fold(written.to_owned(), |text, _| {
        serde_json::from_str(&format!("\"{text}\"")).unwrap_or(text)
    })
}
