//! Reads the characters around a tag, in whichever way a model has escaped them.

use crate::detect::folded;
use crate::escapes::{Cursor, html, percent};

/// JSON in a string of JSON has this many backslashes before a quote.
const BACKSLASHES_MAX: usize = 3;

/// How a character is written.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Spelling {
    /// As itself, as a look-alike, or after a backslash as in Markdown.
    Plain,
    /// Like `\u005b`.
    Json,
    /// Like `%5B`, or `%255B` if it was encoded twice.
    Percent { times: usize },
    /// Like `&#91;`.
    Html,
}

/// A character, and how it was written.
#[derive(Clone, Copy)]
pub(super) struct Symbol {
    pub(super) character: char,
    pub(super) spelling: Spelling,
}

/// Reads the next character. It is `None` only at the end of the text.
#[inline]
pub(super) fn symbol(cursor: &mut Cursor<'_>) -> Option<Symbol> {
    let character = cursor.peek()?;
    if !character.is_ascii() || matches!(character, '\\' | '%' | '&') {
        return disguised_symbol(cursor);
    }
    cursor.at += 1;
    Some(Symbol { character, spelling: Spelling::Plain })
}

fn disguised_symbol(cursor: &mut Cursor<'_>) -> Option<Symbol> {
    let escape = match cursor.peek()? {
        '\\' => cursor.attempt(after_backslash),
        '%' => cursor.attempt(after_percent),
        '&' => cursor.attempt(html::reference).map(|character| (character, Spelling::Html)),
        _ => None,
    };
    let (character, spelling) = match escape {
        Some(escape) => escape,
        None => (cursor.take_char()?, Spelling::Plain),
    };
    let character = match character {
        '【' | '〔' | '〖' | '⟦' => '[',
        '】' | '〕' | '〗' | '⟧' => ']',
        '〈' | '《' | '⟨' => '<',
        '〉' | '》' | '⟩' => '>',
        other => folded(other).unwrap_or(other),
    };
    Some(Symbol { character, spelling })
}

fn after_backslash(cursor: &mut Cursor<'_>) -> Option<(char, Spelling)> {
    cursor.take_while(BACKSLASHES_MAX, |byte| *byte == b'\\');
    match cursor.take_char()? {
        'u' => Some((char::from_u32(cursor.take_hex(4)?)?, Spelling::Json)),
        // The letter of `\n` belongs to no word after it.
        'n' | 'r' | 't' => Some(('\n', Spelling::Plain)),
        mark if mark.is_ascii_punctuation() => Some((mark, Spelling::Plain)),
        _ => None,
    }
}

fn after_percent(cursor: &mut Cursor<'_>) -> Option<(char, Spelling)> {
    let character = percent::character(cursor)?;
    if character == '%'
        && let Some(inner) = cursor.attempt(|cursor| char::from_u32(cursor.take_hex(2)?))
    {
        return Some((inner, Spelling::Percent { times: 2 }));
    }
    Some((character, Spelling::Percent { times: 1 }))
}

/// Whether the character can stand for the underscore between an entity and its tag.
pub(super) fn is_separator(character: char) -> bool {
    matches!(character, '_' | '-' | ' ' | ':')
}
