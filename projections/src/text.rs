//! Turns values into text for people.

use std::fmt::Display;

/// Whether a character takes no room, looks like a space or turns text around.
pub fn is_hidden(character: char) -> bool {
    // These are letters and a symbol that are drawn as nothing.
    let is_blank =
        matches!(character, '\u{115f}' | '\u{1160}' | '\u{2800}' | '\u{3164}' | '\u{ffa0}');
    let is_unprintable = !character.is_ascii() && character.escape_debug().len() > 1;
    is_blank || character.is_control() || is_unprintable
}

/// Spells out every hidden character, so that someone who approves a value sees all of it.
pub fn visible(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        if is_hidden(character) {
            shown.extend(character.escape_unicode());
        } else {
            shown.push(character);
        }
    }
    shown
}

/// The value as text, or an empty string if there is none.
pub(crate) fn or_empty(value: Option<impl Display>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

/// Joins words with spaces, and leaves the empty ones out.
pub(crate) fn join_words(words: &[&str]) -> String {
    let words: Vec<_> = words.iter().copied().filter(|word| !word.is_empty()).collect();
    words.join(" ")
}
