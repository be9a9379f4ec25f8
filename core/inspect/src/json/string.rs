//! The inside of JSON strings: where plain text stops, and what an escape means.

use std::ops::Range;

use crate::blocks::{self, WINDOW_BYTES};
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
    blocks::position(bytes, at, ends_plain_text).unwrap_or(bytes.len())
}

#[inline(always)]
fn ends_plain_text(byte: u8) -> bool {
    (byte < b' ') | (byte == b'"') | (byte == b'\\')
}

/// Appends the text of a string from `at` on, and returns where that ends: at the closing quote, or at
/// the first thing that no string may hold.
pub(super) fn decode(source: &str, at: usize, decoded: &mut String) -> usize {
    blocks::with_wide_vectors(
        #[inline(always)]
        || decode_windows(source, at, decoded),
    )
}

/// Source code has an escape on every line. The windows lie end to end whatever they hold, so the
/// processor need not wait for one escape before it looks for the next.
#[inline(always)]
fn decode_windows(source: &str, mut at: usize, decoded: &mut String) -> usize {
    let bytes = source.as_bytes();
    let mut window_start = at;
    loop {
        // Past the end of the source the window has zeros, which end the text.
        let mut spare = None;
        let window: &[u8; WINDOW_BYTES] = blocks::around(bytes, window_start, 0, &mut spare);
        let mut stops = blocks::bits(|place| ends_plain_text(window[place]));
        while stops != 0 {
            let stop = window_start + stops.trailing_zeros() as usize;
            stops &= stops - 1;
            // This is the second half of an escaped quote or backslash.
            if stop < at {
                continue;
            }
            append(source, at..stop, decoded);
            if bytes.get(stop) != Some(&b'\\') {
                return stop;
            }
            let Some((character, length)) = escape(&bytes[stop..]) else { return stop };
            decoded.push(character);
            at = stop + length;
        }
        window_start += WINDOW_BYTES;
    }
}

/// Copying a fixed length and cutting it back is quicker than copying each line by its own length.
#[inline(always)]
fn append(source: &str, part: Range<usize>, decoded: &mut String) {
    const COPIED_BYTES: usize = 96;
    match source.get(part.start..part.start + COPIED_BYTES) {
        Some(more) if part.len() <= COPIED_BYTES => {
            let end = decoded.len() + part.len();
            decoded.push_str(more);
            decoded.truncate(end);
        }
        _ => decoded.push_str(&source[part]),
    }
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
#[inline(always)]
pub(super) fn escape(bytes: &[u8]) -> Option<(char, usize)> {
    // A table spares the processor a guess at each escape. It has zero for any other letter.
    const MEANINGS: [u8; 256] = {
        let mut table = [0; 256];
        table[b'n' as usize] = b'\n';
        table[b'"' as usize] = b'"';
        table[b'\\' as usize] = b'\\';
        table[b't' as usize] = b'\t';
        table[b'r' as usize] = b'\r';
        table[b'/' as usize] = b'/';
        table[b'b' as usize] = 0x08;
        table[b'f' as usize] = 0x0C;
        table
    };
    match MEANINGS[usize::from(*bytes.get(1)?)] {
        0 => unicode_escape(bytes),
        meaning => Some((char::from(meaning), 2)),
    }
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

/// Leads from a string's decoded text, up to the offset `end` in it, to the source. `span` is a
/// well-formed string with its quotes.
pub(super) fn offsets(source: &str, span: Range<usize>, end: usize) -> OffsetMap {
    let bytes = &source.as_bytes()[..span.end - 1];
    let mut map = OffsetMap::default();
    let mut decoded = 0;
    let mut at = span.start + 1;
    loop {
        map.align(decoded, at);
        if decoded >= end {
            return map;
        }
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

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(Config {
            rng_seed: RngSeed::Fixed(8),
            failure_persistence: None,
            ..Config::default()
        })]

        #[test]
        fn decoding_agrees_with_serde_json(
            inside in r#"([a-z é😀]{0,3}|[a é]{40,110}|\\[nrtbf"/\\]|\\u00e9|\\ud83d\\ude00){0,40}"#,
            after in r#"[ "\\é]{0,100}"#,
        ) {
            let string = format!("\"{inside}\"");
            let mut decoded = String::new();
            let end = decode(&format!("{string}{after}"), 1, &mut decoded);
            prop_assert_eq!(end, string.len() - 1);
            prop_assert_eq!(decoded, serde_json::from_str::<String>(&string)?);
        }
    }
}
