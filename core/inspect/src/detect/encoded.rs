//! Finds the lines of a text that hold percent-encoding, and decodes them.
//!
//! A `%` is as often a format string or a modulo, and an escape may be part of a password. So a decoded
//! line is searched as well as the line itself, and never in its place.

use std::ops::Range;

use super::normalise::folded;
use crate::escapes::{Cursor, percent};
use crate::offsets::OffsetMap;

/// How often a line is decoded: a URL, in a parameter of a URL, in a parameter of a third.
pub(super) const LAYERS_MAX: usize = 3;
/// How far back from an escape the start of its parameter, or of its URL's login, is looked for.
const REACH_BYTES: usize = 128;
/// The longest escape, which is that of a character of four bytes.
const ESCAPE_BYTES_MAX: usize = 12;

/// A line with one layer of escapes decoded.
pub(super) struct DecodedLine {
    /// Where the line lies in the text.
    pub(super) span: Range<usize>,
    pub(super) text: String,
    /// Leads from the decoded line back to the whole text.
    pub(super) offsets: OffsetMap,
}

pub(super) struct Escape {
    span: Range<usize>,
    character: char,
}

pub(super) fn decoded_lines(text: &str) -> impl Iterator<Item = DecodedLine> {
    let mut from = 0;
    std::iter::from_fn(move || {
        let first = next_escape(text, from)?;
        let line = decoded_line(text, first);
        from = line.span.end;
        Some(line)
    })
}

fn decoded_line(text: &str, first: Escape) -> DecodedLine {
    let start = text[..first.span.start].rfind('\n').map_or(0, |newline| newline + 1);
    let end = text[start..].find('\n').map_or(text.len(), |newline| start + newline + 1);
    let mut decoded = String::new();
    let mut offsets = OffsetMap::default();
    offsets.align(0, start);
    let mut copied = start;
    let mut next = Some(first);
    while let Some(Escape { span, character }) = next {
        decoded.push_str(&text[copied..span.start]);
        decoded.extend(folded(character));
        offsets.align(decoded.len(), span.end);
        copied = span.end;
        next = next_escape(&text[..end], copied);
    }
    decoded.push_str(&text[copied..end]);
    DecodedLine { span: start..end, text: decoded, offsets }
}

/// The text without an escape at its end that more text could complete.
pub(super) fn without_unfinished(text: &str) -> &str {
    let near = text.len().saturating_sub(ESCAPE_BYTES_MAX);
    let is_unfinished = |&at: &usize| {
        let mut cursor = Cursor::new(text, at);
        percent::character(&mut cursor);
        cursor.ran_out
    };
    let mut signs = memchr::memchr_iter(b'%', &text.as_bytes()[near..]).map(|at| near + at);
    &text[..signs.find(is_unfinished).unwrap_or(text.len())]
}

fn next_escape(text: &str, from: usize) -> Option<Escape> {
    let mut signs = memchr::memchr2_iter(b'%', b'+', &text.as_bytes()[from..]);
    signs.find_map(|offset| escape_at(text, from + offset))
}

/// The escape that begins with the `%` or `+` at this place, if that is what it is.
pub(super) fn escape_at(text: &str, at: usize) -> Option<Escape> {
    let (before, rest) = text.as_bytes().split_at(at);
    if let [b'+', after @ ..] = rest {
        return is_space_in_form(before, after)
            .then_some(Escape { span: at..at + 1, character: ' ' });
    }
    let mut cursor = Cursor::new(text, at);
    let character = percent::character(&mut cursor)?;
    let after = cursor.rest().as_bytes();
    let is_plausible = match character {
        '\t' | '\n' | '\r' => true,
        _ if character.is_control() => false,
        // Whatever left the `@` as it is was writing a URL's host, and not an address.
        _ if before.ends_with(b"@") => false,
        // No encoder escapes a letter or a digit, unless it escapes every one. `n%41` is a modulo.
        _ if character.is_ascii_alphanumeric() => {
            matches!(before, [.., b'%', _, _]) || after.starts_with(b"%")
        }
        _ => true,
    };
    let is_escape = is_plausible && !is_format(before, rest) && !is_in_login(before, character);
    is_escape.then_some(Escape { span: at..cursor.at, character })
}

/// Whether `rest` begins with a conversion of `printf` that stands apart, such as `%2d` or `%20s`.
fn is_format(before: &[u8], rest: &[u8]) -> bool {
    let after = match rest {
        [b'%', b'0'..=b'9', b'c'..=b'f', after @ ..] => after,
        [b'%', b'0'..=b'9', b'0'..=b'9', b'd' | b'f' | b's' | b'u' | b'x', after @ ..] => after,
        _ => return false,
    };
    !before.last().is_some_and(u8::is_ascii_alphanumeric)
        && !after.first().is_some_and(u8::is_ascii_alphanumeric)
}

/// Whether the escape is in the user or the password of a URL. Decoded, `p%40ss` would end the login.
fn is_in_login(before: &[u8], character: char) -> bool {
    let is_in_authority = |byte: &&u8| byte.is_ascii_graphic() && !b"/?#@\"".contains(byte);
    let length = before.iter().rev().take(REACH_BYTES).take_while(is_in_authority).count();
    let (scheme, login) = before.split_at(before.len() - length);
    // Some encoders leave `://` as it is. Before any password, the escape may then be in or after a host.
    scheme.ends_with(b"://") && (login.contains(&b':') || "@:".contains(character))
}

/// Whether a `+` between these texts is a space that parts the groups of a number in a form's field.
fn is_space_in_form(before: &[u8], after: &[u8]) -> bool {
    let parts_groups = match (before.last(), after.first()) {
        (Some(b'0'..=b'9' | b')'), Some(next)) => next.is_ascii_alphanumeric() || *next == b'%',
        (Some(last), Some(b'0'..=b'9' | b'%')) => last.is_ascii_alphabetic(),
        _ => false,
    };
    if !parts_groups {
        return false;
    }
    let is_in_field = |byte: &&u8| byte.is_ascii_alphanumeric() || b"+%._-()[]".contains(byte);
    let split_field = |text: &[u8]| {
        text.len() - text.iter().rev().take(REACH_BYTES).take_while(is_in_field).count()
    };
    let (head, value) = before.split_at(split_field(before));
    let Some(name) = head.strip_suffix(b"=") else { return false };
    // A form's first field has no mark before it, so its value must show that it is no sum.
    matches!(name[..split_field(name)], [.., b'?' | b'&'])
        || matches!(value, [b'%', ..] | [b'A'..=b'Z', b'A'..=b'Z', b'0'..=b'9', b'0'..=b'9', ..])
}
