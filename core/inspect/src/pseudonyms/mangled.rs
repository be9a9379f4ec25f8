//! Recognises the pseudonyms that cannot be restored, because their tag was not issued or is misspelt.

use super::symbols::{is_separator, symbol};
use super::{Pseudonyms, TAG_LETTERS, Tag, tags_beginning, words};
use crate::escapes::Cursor;

/// How far before its tag an entity may begin.
const REACH_BYTES: usize = 96;

/// For each letter, those that commonly follow it: the 330 pairs that most words of source code have.
const COMMON_FOLLOWERS: [&str; 26] = [
    "bcdfgiklmnprstuvwxy",
    "abceilorstuy",
    "acdefghiklmoprstuy",
    "abdegilorstuv",
    "abcdefgiklmnopqrstuvwxy",
    "acdefilmorstuy",
    "aeghilmnoprsu",
    "aeimortuy",
    "abcdefgklmnoprstvxz",
    "e",
    "adeis",
    "acdefiklnopstuvy",
    "abeilmopstu",
    "abcdefghiklmnoprstuvy",
    "abcdefgiklmnoprstuvwx",
    "aceghiloprstuy",
    "u",
    "abcdefgiklmnoprstuvwy",
    "acefghiklmnopstuwyz",
    "acdefhilmnoprstuwy",
    "abcdefgilmnprst",
    "aeio",
    "aehinors",
    "ceipt",
    "eimnpst",
    "aei",
];
/// Seven tags in eight have this many other pairs, and one word of ten letters in 200.
const RARE_PAIRS_OF_A_TAG: usize = 3;

/// Whether the text has an entity with a tag after it. `is_entity` is given names in capitals.
///
/// `email_validation` has that shape too. So the less the rest looks like a pseudonym, the less the ten
/// letters may look like a word.
pub(crate) fn has_mangled_pseudonym(text: &str, is_entity: impl Fn(&str) -> bool) -> bool {
    words(text, TAG_LETTERS).any(|word| {
        // The last digit of an escaped underscore may be a letter, as in `%5F`.
        let start = word.end - TAG_LETTERS;
        if start - word.start > 1 {
            return false;
        }
        let letters = &text[start..word.end];
        let rare_pairs = count_rare_pairs(letters);
        let next = symbol(&mut Cursor::new(text, word.end));
        let is_closed = next.is_some_and(|next| next.character == ']');
        if rare_pairs == 0 && !is_closed {
            return false;
        }
        let before = unescaped_end(&text[..start]);
        let Some(name) = before.strip_suffix(is_separator) else { return false };
        let Some(entity) = entity_at_end(name, &is_entity) else { return false };

        let is_as_issued = before.ends_with('_')
            && !entity.contains(char::is_lowercase)
            && !letters.contains(char::is_uppercase);
        let is_bracketed = is_closed && name[..name.len() - entity.len()].ends_with('[');
        let rare_pairs_min = match (is_as_issued, is_bracketed) {
            (true, true) => 0,
            (true, false) => 1,
            (false, _) => RARE_PAIRS_OF_A_TAG,
        };
        rare_pairs >= rare_pairs_min
    })
}

fn unescaped_end(text: &str) -> String {
    let mut cursor =
        Cursor::new(text, text.floor_char_boundary(text.len().saturating_sub(REACH_BYTES)));
    std::iter::from_fn(|| symbol(&mut cursor)).map(|symbol| symbol.character).collect()
}

/// The longest entity that the text ends with, in any case and with any separators.
fn entity_at_end(text: &str, is_entity: impl Fn(&str) -> bool) -> Option<&str> {
    let is_in_name =
        |character: char| character.is_ascii_alphanumeric() || "_-".contains(character);
    let name = &text[text.trim_end_matches(is_in_name).len()..];
    let later_words = name.match_indices(['_', '-']).map(|(at, _)| &name[at + 1..]);
    [name].into_iter().chain(later_words).find(|candidate| {
        let in_capitals = candidate.to_ascii_uppercase();
        is_entity(&in_capitals)
            || (in_capitals.contains('-') && is_entity(&in_capitals.replace('-', "_")))
    })
}

fn count_rare_pairs(letters: &str) -> usize {
    let is_rare = |pair: &&[u8]| {
        let followers = COMMON_FOLLOWERS[usize::from(pair[0].to_ascii_lowercase() - b'a')];
        !followers.as_bytes().contains(&pair[1].to_ascii_lowercase())
    };
    letters.as_bytes().windows(2).filter(is_rare).count()
}

impl Pseudonyms {
    /// Whether a word of the text ends in a tag that has one letter wrong, missing or added.
    pub(crate) fn is_misspelt_in(&self, text: &str) -> bool {
        words(text, TAG_LETTERS - 1).any(|word| {
            let word = &text.as_bytes()[word];
            let lengths = TAG_LETTERS - 1..=word.len().min(TAG_LETTERS + 1);
            lengths.into_iter().any(|length| self.has_tag_near(&word[word.len() - length..]))
        })
    }

    /// One mistake leaves either the first or the last half of a tag as it was.
    fn has_tag_near(&self, letters: &[u8]) -> bool {
        const HALF: usize = TAG_LETTERS / 2;
        let backwards: Vec<u8> = letters.iter().rev().copied().collect();
        let mut by_start = self.originals.range(tags_beginning(&letters[..HALF]));
        let mut by_end = self.reversed_tags.range(tags_beginning(&backwards[..HALF]));
        by_start.any(|(tag, _)| differs_in_one_letter(tag, letters))
            || by_end.any(|tag| differs_in_one_letter(tag, &backwards))
    }
}

fn differs_in_one_letter(tag: &Tag, letters: &[u8]) -> bool {
    let is_same = |(ours, theirs): &(&u8, &u8)| ours.eq_ignore_ascii_case(theirs);
    let same_start = tag.iter().zip(letters).take_while(is_same).count();
    let same_end = tag.iter().rev().zip(letters.iter().rev()).take_while(is_same).count();
    same_start + same_end + 1 >= letters.len().max(TAG_LETTERS)
}
