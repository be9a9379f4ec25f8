//! Finds where the value after a name begins and ends, in whatever language they are written.

use std::ops::Range;
use std::sync::LazyLock;

use regex::bytes::Regex;

use super::after;
use super::format::{Alphabet, alphanumeric_and};
use crate::detect::pattern::pattern;

pub(super) const NAME: &Alphabet = &alphanumeric_and("_-.");
/// How much of a name is read on each side of its cue.
pub(super) const NAME_REACH_BYTES: usize = 40;
/// With the name and what precedes it, this fits in what a stream keeps.
const SEPARATOR_BYTES_MAX: usize = 112;

/// The word before the credential in an `Authorization` header.
const SCHEME: &str = r"(?:(?i:bearer|basic|token|bot|ssws|oauth|splunk|(?:api-?|genie)?key) )";

/// What can stand between a name and its value, with the value's opening quote.
static SEPARATOR: LazyLock<Regex> = LazyLock::new(|| {
    let quote = r#"(?:\\*["'`])"#;
    let opening = format!(r"(?:[bru@]?{quote})");
    let next_line = r"(?:\r?\n[ \t]*)";
    let forms = [
        // `name: DB_PASSWORD` and then `value:`, in YAML, JSON or the attributes of an element.
        format!(r"{quote}?,?(?:\s|\\n)+{quote}?[Vv]alue{quote}? ?[:=] ?{opening}?"),
        // `</key><string>` in a property list, `</name><value>`, and `<Password><Value>`.
        r"(?:</key|</name)?>\s*<(?:string|[Vv]alue)>".to_owned(),
        // A declaration with a type: `: &str = "`, or Go's ` string = "`.
        format!(r"(?:: ?[A-Za-z&'?\[\] ]+| string|\[\]) = {opening}"),
        // A YAML block, or a string that a formatter has moved to the next line.
        format!(r"{quote}?(?:: [|>]-?{next_line}| ?[:=]{next_line}{opening})"),
        format!(
            r"{quote}?(?:\]| \d|\*\*)?[ \t]*(?:=>|:=|:-|\?=|\|\|=?|[:=])(?:\*\*)?[ \t]*{opening}?"
        ),
        // An argument: `("X-Api-Key", "`, or `setPassword("`.
        format!(r"(?:{quote} ?, ?|\(){opening}"),
        format!(r#"(?:{quote}| [a-z]+="[a-z\d]+")?>"#),
        format!(r"(?: is:?)?[ \t]+{opening}?"),
    ];
    pattern(&format!("^(?:{}){SCHEME}?", forms.join("|")))
});

/// What stands between the name that ends at `name_end` and its value, if it has one.
pub(super) fn separator_at(text: &[u8], name_end: usize) -> Option<&[u8]> {
    let following = after(text, name_end, SEPARATOR_BYTES_MAX);
    // Most names in code are followed by something that needs no pattern to rule it out.
    if matches!(following, [] | [b',' | b')' | b';', ..] | [b':', b':', ..]) {
        return None;
    }
    Some(SEPARATOR.find(following)?.as_bytes())
}

/// How many bytes a scheme such as `Bearer ` takes up at the start of the text.
pub(super) fn scheme_bytes(text: &[u8]) -> usize {
    static LEADING_SCHEME: LazyLock<Regex> = LazyLock::new(|| pattern(&format!("^{SCHEME}")));
    LEADING_SCHEME.find(text).map_or(0, |scheme| scheme.end())
}

/// What follows a separator.
pub(super) struct ValueText<'t> {
    /// `None` for a message or an expression.
    pub(super) value: Option<&'t [u8]>,
    pub(super) is_quoted: bool,
    /// Where the bytes end that could belong to the value.
    pub(super) end: usize,
}

impl<'t> ValueText<'t> {
    /// `name` is the name from its cue on, and `start` is where the separator ends.
    pub(super) fn read(text: &'t [u8], name: &[u8], separator: &[u8], start: usize) -> Self {
        let closer = closer_of(separator);
        let style = match closer {
            Some(closer) => Style::Enclosed { closer },
            None if separator != b"=" => Style::Bare,
            None if name.iter().any(u8::is_ascii_lowercase) => Style::Parameter,
            None => Style::Variable,
        };
        let end = start + value_bytes(&text[start..], style);
        let value = match closer {
            Some(closer) => quoted_value(text, start..end, closer),
            None => bare_value(text, start..end),
        };
        Self { value, is_quoted: closer.is_some(), end }
    }
}

/// How a value is written, which decides where it ends.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Style {
    /// In quotes, or in an element.
    Enclosed { closer: u8 },
    /// `NAME=value`, which may hold brackets.
    Variable,
    /// `name=value`.
    Parameter,
    /// Any other value without quotes.
    Bare,
}

/// Accented letters count. Scripts without spaces do not, or a value would swallow its sentence.
pub(super) fn is_in_value(byte: u8) -> bool {
    byte.is_ascii_graphic() || matches!(byte, 0x80..=0xDF)
}

/// The byte that ends the value, if the separator opens a string or an element.
pub(super) fn closer_of(separator: &[u8]) -> Option<u8> {
    // A scheme may stand between the quote and the value.
    let word_bytes = match separator {
        [rest @ .., b' '] if rest.last().is_some_and(u8::is_ascii_alphabetic) => {
            NAME.run_length_back(rest) + 1
        }
        _ => 0,
    };
    match separator[..separator.len() - word_bytes] {
        [.., quote @ (b'"' | b'\'' | b'`')] => Some(quote),
        [.., b'=', b'>'] => None,
        [.., b'>'] => Some(b'<'),
        _ => None,
    }
}

/// How many bytes at the start of `rest` could belong to the value.
fn value_bytes(rest: &[u8], style: Style) -> usize {
    let ends_at = |at: usize| match (rest[at], style) {
        (byte, _) if !is_in_value(byte) || byte == b'\\' => true,
        (byte, Style::Enclosed { closer }) => byte == closer || byte == b'"',
        (b'"' | b'\'' | b'`' | b'<' | b';', _) => true,
        (b'(' | b'[' | b'{', _) => style != Style::Variable,
        // `&` and `,` can be part of a password, unless the next parameter follows them.
        (b'&' | b',', Style::Variable | Style::Parameter) => {
            let name_bytes = NAME.run_length(after(rest, at + 1, NAME_REACH_BYTES));
            let is_parameter = name_bytes > 0 && rest.get(at + 1 + name_bytes) == Some(&b'=');
            is_parameter || rest[at..].starts_with(b"&amp;")
        }
        _ => false,
    };
    // No part of a name ends a value, and most values are nothing else.
    (NAME.run_length(rest)..rest.len()).find(|at| ends_at(*at)).unwrap_or(rest.len())
}

/// The value, if it is all that the string holds. A string with spaces is a message.
fn quoted_value(text: &[u8], span: Range<usize>, closer: u8) -> Option<&[u8]> {
    let next = text[span.end..].iter().find(|byte| **byte != b'\\');
    next.is_none_or(|next| *next == closer).then(|| &text[span])
}

/// The value without the punctuation after it, unless it is called, indexed or has type arguments.
fn bare_value(text: &[u8], span: Range<usize>) -> Option<&[u8]> {
    if matches!(text.get(span.end), Some(b'(' | b'[' | b'{')) {
        return None;
    }
    let value = &text[span];
    let punctuation = value.iter().rev().take_while(|byte| b".,:)]}>&".contains(byte)).count();
    Some(&value[..value.len() - punctuation])
}
