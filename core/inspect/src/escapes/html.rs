//! HTML's character references, such as `&nbsp;` and `&#64;`.

use super::Cursor;

const NAME_BYTES_MAX: usize = "NewLine".len();
const DIGITS_MAX: usize = 7;

/// The names of the characters from `ß` to `ÿ`, in the order of their code points.
const SMALL_LETTERS: [&str; 33] = [
    "szlig", "agrave", "aacute", "acirc", "atilde", "auml", "aring", "aelig", "ccedil", "egrave",
    "eacute", "ecirc", "euml", "igrave", "iacute", "icirc", "iuml", "eth", "ntilde", "ograve",
    "oacute", "ocirc", "otilde", "ouml", "divide", "oslash", "ugrave", "uacute", "ucirc", "uuml",
    "yacute", "thorn", "yuml",
];

/// Reads a reference. One that was escaped again, like `&amp;nbsp;`, is read as one.
pub(crate) fn reference(cursor: &mut Cursor<'_>) -> Option<char> {
    if !cursor.skip("&") {
        return None;
    }
    let first = after_ampersand(cursor)?;
    if first != '&' {
        return Some(first);
    }
    Some(cursor.attempt(after_ampersand).unwrap_or(first))
}

/// A quick test of what follows an `&`, which has no branch since source code has so many.
#[inline]
pub(crate) fn may_be_name(rest: &[u8]) -> bool {
    let Some(name) = rest.first_chunk::<{ NAME_BYTES_MAX + 1 }>() else { return true };
    name.iter().fold(name[0] == b'#', |any, byte| any | (*byte == b';'))
}

fn after_ampersand(cursor: &mut Cursor<'_>) -> Option<char> {
    if !cursor.skip("#") {
        let name = cursor.take_while(NAME_BYTES_MAX, u8::is_ascii_alphabetic);
        return if cursor.skip(";") { named(name) } else { None };
    }
    let radix = if cursor.skip_any(&["x", "X"]) { 16 } else { 10 };
    let digits = cursor.take_while(DIGITS_MAX, u8::is_ascii_hexdigit);
    let code_point = u32::from_str_radix(digits, radix).ok()?;
    if cursor.skip(";") { char::from_u32(code_point) } else { None }
}

/// Of HTML's 2,000 names, only these can be part of a value, its label or a pseudonym's brackets.
fn named(name: &str) -> Option<char> {
    Some(match name {
        "nbsp" | "ensp" | "emsp" | "numsp" | "puncsp" | "thinsp" | "hairsp" => ' ',
        "shy" | "zwj" | "zwnj" | "lrm" | "rlm" | "NoBreak" => '\u{200B}',
        "hyphen" | "dash" | "ndash" | "minus" => '-',
        "NewLine" => '\n',
        "Tab" => '\t',
        "amp" => '&',
        "quot" => '"',
        "apos" => '\'',
        "lt" => '<',
        "gt" => '>',
        "commat" => '@',
        "period" => '.',
        "comma" => ',',
        "colon" => ':',
        "plus" => '+',
        "equals" => '=',
        "sol" => '/',
        "quest" => '?',
        "percnt" => '%',
        "lowbar" => '_',
        "lpar" => '(',
        "rpar" => ')',
        "lbrack" | "lsqb" => '[',
        "rbrack" | "rsqb" => ']',
        "lbrace" | "lcub" => '{',
        "rbrace" | "rcub" => '}',
        _ => SMALL_LETTERS.iter().zip('ß'..).find(|(known, _)| **known == name)?.1,
    })
}

/// The text as it is written in an element or an attribute. References that it has are kept.
pub(crate) fn escaped(text: &str) -> String {
    let mut written = String::new();
    for (at, character) in text.char_indices() {
        match character {
            '&' if reference(&mut Cursor::new(text, at)).is_none() => written.push_str("&amp;"),
            '<' => written.push_str("&lt;"),
            '>' => written.push_str("&gt;"),
            '"' => written.push_str("&quot;"),
            '\'' => written.push_str("&#39;"),
            _ => written.push(character),
        }
    }
    written
}
