//! Finds the words of a text, and hides from the model what only looks like part of a word.

use std::iter;
use std::ops::Range;

use unicode_segmentation::UnicodeSegmentation;

/// Replaces escapes, colour codes, control characters and emoji with as many bytes of spaces.
///
/// A tokenizer would read `\nAnna` as `\` and `nAnna`, and replacing that word would break the
/// escape. BERT's tokenizer reads a name that touches an emoji as one unknown word.
pub(super) fn blank_noise(text: &str) -> String {
    let mut plain = String::with_capacity(text.len());
    let mut rest = text;
    while let Some(character) = rest.chars().next() {
        match noise_len(rest, character) {
            Some(len) => plain.extend(iter::repeat_n(' ', len)),
            None => plain.push(character),
        }
        rest = &text[plain.len()..];
    }
    plain
}

/// The length of the noise at the start of the text, whose first character is given.
fn noise_len(text: &str, first: char) -> Option<usize> {
    match text.as_bytes() {
        [b'\\', b'\\' | b'b' | b'f' | b'n' | b'r' | b't', ..] => Some(2),
        [b'\\', b'u', digits @ ..] if starts_with_hex(digits, 4) => Some(6),
        [b'\\', b'x', digits @ ..] if starts_with_hex(digits, 2) => Some(4),
        [0x1b, b'[', code @ ..] => {
            let numbers = code.iter().take_while(|byte| matches!(byte, b'0'..=b'9' | b';')).count();
            let has_command = code.get(numbers).is_some_and(u8::is_ascii_alphabetic);
            Some(2 + numbers + usize::from(has_command))
        }
        [b'\n', ..] => None,
        _ => (first.is_control() || is_symbol(first)).then_some(first.len_utf8()),
    }
}

fn starts_with_hex(bytes: &[u8], count: usize) -> bool {
    bytes.get(..count).is_some_and(|digits| digits.iter().all(u8::is_ascii_hexdigit))
}

/// Arrows, box drawing, dingbats and emoji, with the selector that follows many emoji.
fn is_symbol(character: char) -> bool {
    matches!(character, '\u{2190}'..='\u{2bff}' | '\u{fe0f}' | '\u{1f000}'..='\u{1faff}')
}

/// The runs of letters and digits, with their accents. In a script that is written without spaces,
/// such as Chinese, each character is a word.
pub(super) fn words(text: &str) -> impl Iterator<Item = Range<usize>> {
    // Unicode's rules keep `Anna's`, `Oslo.Then` and `Anna_Berg` whole, so those are cut further.
    let is_separator = |character: char| {
        character.is_ascii_punctuation()
            || character.is_whitespace()
            || matches!(character, '‘' | '’')
    };
    text.unicode_words()
        .flat_map(move |word| word.split(is_separator))
        .filter(|word| word.starts_with(char::is_alphanumeric))
        .map(|word| {
            let start = word.as_ptr().addr() - text.as_ptr().addr();
            start..start + word.len()
        })
}
