//! Finds the characters by which a text could look like another, so that reviewers can be shown them.
//! What a script or an emoji needs in order to be written at all is left alone.

use unicode_properties::{GeneralCategoryGroup, UnicodeEmoji, UnicodeGeneralCategory};

/// No script puts more marks than this on one letter. A taller stack can cover the lines around it.
const MARKS_IN_A_ROW_MAX: usize = 4;

const NON_JOINER: char = '\u{200c}';
const JOINER: char = '\u{200d}';
const KEYCAP: char = '\u{20e3}';
const EMOJI_STYLE: char = '\u{fe0f}';
const TEXT_STYLE: char = '\u{fe0e}';
const IDEOGRAPHIC_SPACE: char = '\u{3000}';

/// Whether a character, taken by itself, takes no room, looks like a space or turns text around. Within a
/// text, use [`hidden_in`], which knows where such a character belongs.
pub fn is_hidden(character: char) -> bool {
    // These are letters and a symbol that are drawn as nothing.
    let is_blank =
        matches!(character, '\u{115f}' | '\u{1160}' | '\u{2800}' | '\u{3164}' | '\u{ffa0}');
    let is_unprintable = !character.is_ascii() && character.escape_debug().len() > 1;
    is_blank || character.is_control() || is_unprintable
}

/// Each character of a text, and whether it could deceive a reader where it stands.
pub fn hidden_in(text: &str) -> Vec<(char, bool)> {
    let characters: Vec<_> = text.chars().collect();
    let mut flagged = Vec::with_capacity(characters.len());
    for (index, character) in characters.iter().copied().enumerate() {
        let next = characters.get(index + 1).copied().unwrap_or(' ');
        let deceives = is_hidden(character) && !belongs(character, &flagged, next);
        flagged.push((character, deceives));
    }
    flagged
}

/// Spells out every character that could deceive, so that someone who approves a value sees all of it.
pub fn visible(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for (character, deceives) in hidden_in(text) {
        if deceives {
            shown.extend(character.escape_unicode());
        } else {
            shown.push(character);
        }
    }
    shown
}

/// Whether ordinary writing puts a character between what stands `before` it and `next`.
fn belongs(character: char, before: &[(char, bool)], next: char) -> bool {
    let Some(&(previous, false)) = before.last() else { return false };
    let joins_letters = is_of_a_joining_script(previous) && is_of_a_joining_script(next);
    match character {
        EMOJI_STYLE if next == KEYCAP => previous.is_emoji_char(),
        EMOJI_STYLE | TEXT_STYLE => is_a_picture(previous),
        KEYCAP => previous == EMOJI_STYLE,
        JOINER if is_a_picture(next) => is_a_picture(previous) || previous == EMOJI_STYLE,
        JOINER | NON_JOINER => joins_letters,
        IDEOGRAPHIC_SPACE => [previous, next].into_iter().all(is_a_letter_outside_ascii),
        _ => is_a_visible_mark(character) && ends_in_a_letter(before),
    }
}

/// Digits, `#` and `*` count as emoji too, but only on a keycap.
fn is_a_picture(character: char) -> bool {
    !character.is_ascii() && character.is_emoji_char()
}

fn is_a_letter_outside_ascii(character: char) -> bool {
    !character.is_ascii() && character.is_alphabetic()
}

/// Arabic and the scripts of India, in which a joiner changes the shapes of the letters around it.
fn is_of_a_joining_script(character: char) -> bool {
    use GeneralCategoryGroup::{Letter, Mark};
    ('\u{600}'..='\u{dff}').contains(&character)
        && matches!(character.general_category_group(), Letter | Mark)
}

/// An accent or a vowel sign. Marks that strike through their letter, or are drawn as nothing, are not.
fn is_a_visible_mark(character: char) -> bool {
    let strikes_through = matches!(character, '\u{334}'..='\u{338}' | '\u{20d0}'..='\u{20ff}');
    let is_invisible = matches!(
        character,
        '\u{34f}'
            | '\u{17b4}'..='\u{17b5}'
            | '\u{180b}'..='\u{180f}'
            | '\u{fe00}'..='\u{fe0f}'
            | '\u{e0100}'..='\u{e01ef}'
    );
    character.general_category_group() == GeneralCategoryGroup::Mark
        && !strikes_through
        && !is_invisible
}

/// Whether the text ends in a letter that has room for one more mark.
fn ends_in_a_letter(text: &[(char, bool)]) -> bool {
    let mut latest = text.iter().rev().take(MARKS_IN_A_ROW_MAX).map(|(character, _)| *character);
    let base = latest.find(|character| !is_a_visible_mark(*character));
    base.is_some_and(|base| base.general_category_group() == GeneralCategoryGroup::Letter)
}
