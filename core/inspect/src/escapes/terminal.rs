//! The control sequences of terminals, with a real ESC or with one that a tool has spelled out.

use super::Cursor;

/// What follows the backslash where a string literal or a log spells ESC.
const ESC_SPELLINGS: &[&str] =
    &["x1b", "x1B", "033", "33", "u001b", "u001B", "u{1b}", "u{1B}", "e", "E"];
const BEL_SPELLINGS: &[&str] = &["x07", "007", "u0007", "u{7}", "a"];
/// Each level of quoting doubles a backslash.
const BACKSLASHES_MAX: usize = 4;
/// Two true colours and several attributes have fewer.
const PARAMETERS_MAX: usize = 24;
/// A longer number is no parameter, and could be someone's.
const PARAMETER_DIGITS_MAX: usize = 4;
const PLACEHOLDER_BYTES_MAX: usize = 64;

/// What a control sequence does to the text around it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Code {
    /// It shows nothing, like a change of colour, so the text goes on across it.
    Invisible,
    /// A string that the terminal does not show follows, such as a link's URL or a window's title.
    StringStart,
    StringEnd,
}

/// Reads a control sequence. BEL is one only where it ends a string.
pub(crate) fn code(cursor: &mut Cursor<'_>, is_in_string: bool) -> Option<Code> {
    if is_in_string && cursor.attempt(bel).is_some() {
        return Some(Code::StringEnd);
    }
    let is_real = cursor.skip("\x1b");
    if !is_real {
        spelled_esc(cursor)?;
    }
    match cursor.take_char()? {
        '[' => control_function(cursor).then_some(Code::Invisible),
        ']' => string_start(cursor),
        '(' | ')' => cursor.skip_any(&["B", "0"]).then_some(Code::Invisible),
        '7' | '8' | '=' | '>' | 'M' if is_real => Some(Code::Invisible),
        '\\' if is_real => Some(Code::StringEnd),
        '\\' if is_in_string => {
            cursor.skip("\\");
            Some(Code::StringEnd)
        }
        _ => None,
    }
}

fn spelled_esc(cursor: &mut Cursor<'_>) -> Option<()> {
    (cursor.skip("^[") || skip_backslash_and(cursor, ESC_SPELLINGS)).then_some(())
}

fn bel(cursor: &mut Cursor<'_>) -> Option<()> {
    (cursor.skip_any(&["\x07", "^G"]) || skip_backslash_and(cursor, BEL_SPELLINGS)).then_some(())
}

fn skip_backslash_and(cursor: &mut Cursor<'_>, spellings: &[&str]) -> bool {
    let backslashes = cursor.take_while(BACKSLASHES_MAX, |byte| *byte == b'\\');
    !backslashes.is_empty() && cursor.skip_any(spellings)
}

/// Passes what follows `ESC[`, and says whether it is a control function.
fn control_function(cursor: &mut Cursor<'_>) -> bool {
    let start = cursor.at;
    // `^[[:alpha:]]` is a regular expression.
    if cursor.peek() == Some(':') {
        return false;
    }
    cursor.skip_any(&["?", ">", "<", "="]);
    for _ in 0..PARAMETERS_MAX {
        cursor.take_while(PARAMETER_DIGITS_MAX, u8::is_ascii_digit);
        if !cursor.skip_any(&[";", ":"]) {
            break;
        }
    }
    if cursor.at > start {
        // The space is part of the code that sets the cursor's shape.
        return cursor.skip(" q")
            || cursor
                .take_char()
                .is_some_and(|last| last.is_ascii_alphabetic() || "@~".contains(last));
    }
    !is_placeholder(cursor)
        && cursor.take_char().is_some_and(|last| "mKJHABCDEFGLMPSTsu".contains(last))
}

/// Whether the `[` that was just passed opens a placeholder, which redaction may write after an ESC.
fn is_placeholder(cursor: &mut Cursor<'_>) -> bool {
    let start = cursor.at;
    let is_in_entity = |byte: &u8| byte.is_ascii_uppercase() || *byte == b'_';
    let entity = cursor.take_while(PLACEHOLDER_BYTES_MAX, is_in_entity);
    if entity.ends_with('_') {
        let is_in_suffix = |byte: &u8| byte.is_ascii_lowercase() || byte.is_ascii_digit();
        cursor.take_while(crate::pseudonyms::TAG_LETTERS, is_in_suffix);
    }
    let is_closed = entity.len() > 1 && cursor.skip("]");
    cursor.at = start;
    is_closed
}

/// Reads what follows `ESC]`.
fn string_start(cursor: &mut Cursor<'_>) -> Option<Code> {
    if cursor.attempt(link_end).is_some() {
        return Some(Code::Invisible);
    }
    let command = cursor.take_while(PARAMETER_DIGITS_MAX, u8::is_ascii_digit);
    (!command.is_empty() && cursor.skip(";")).then_some(Code::StringStart)
}

/// A link ends with another that has no URL.
fn link_end(cursor: &mut Cursor<'_>) -> Option<()> {
    if !cursor.skip("8;;") {
        return None;
    }
    if cursor.attempt(bel).is_some() || cursor.skip("\x1b\\") {
        return Some(());
    }
    spelled_esc(cursor)?;
    cursor.skip_any(&["\\\\", "\\"]).then_some(())
}

/// A text with its control sequences taken out, and those sequences in their order.
#[derive(Default)]
pub(crate) struct Separated {
    pub(crate) text: String,
    pub(crate) codes: String,
}

pub(crate) fn separate(text: &str) -> Separated {
    let mut separated = Separated::default();
    let mut is_in_string = false;
    let mut cursor = Cursor::new(text, 0);
    loop {
        let plain = cursor.rest().find(['\x1b', '\x07', '\\', '^']).unwrap_or(cursor.rest().len());
        separated.text.push_str(&cursor.rest()[..plain]);
        cursor.at += plain;
        let start = cursor.at;
        if let Some(code) = cursor.attempt(|cursor| code(cursor, is_in_string)) {
            is_in_string = code == Code::StringStart;
            separated.codes.push_str(&text[start..cursor.at]);
        } else if let Some(character) = cursor.take_char() {
            separated.text.push(character);
        } else {
            return separated;
        }
    }
}
