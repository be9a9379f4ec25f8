//! The percent-encoding of URLs and forms.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use super::Cursor;

/// Everything but the characters that mean the same in any part of a URL.
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// Reads the escapes of one character's UTF-8 bytes.
pub(crate) fn character(cursor: &mut Cursor<'_>) -> Option<char> {
    let mut bytes = [0; 4];
    for length in 1..=bytes.len() {
        if !cursor.skip("%") {
            return None;
        }
        bytes[length - 1] = cursor.take_hex(2)? as u8;
        match str::from_utf8(&bytes[..length]) {
            Ok(whole) => return whole.chars().next(),
            Err(error) if error.error_len().is_some() => return None,
            Err(_) => {}
        }
    }
    None
}

/// The text as it is written in a URL that was encoded this many times. Escapes that the text
/// already has count as the first time.
pub(crate) fn encoded(text: &str, times: usize) -> String {
    let mut written = percent_decode_str(text).decode_utf8().unwrap_or(text.into()).into_owned();
    for _ in 0..times {
        written = utf8_percent_encode(&written, RESERVED).to_string();
    }
    written
}
