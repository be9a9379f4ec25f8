//! Folds the characters that look like ASCII, or like nothing, so that they cannot hide a value.

use crate::blocks;
use crate::offsets::OffsetMap;

/// Text with its look-alikes folded.
pub(super) struct Normalised {
    pub(super) text: String,
    /// Leads from that text back to the original.
    pub(super) offsets: OffsetMap,
}

/// What becomes of a character that is not ASCII.
enum Folded {
    Kept,
    Dropped,
    Into(char),
}

/// `None` if the text is already normal, as nearly all is.
pub(super) fn normalised(text: &str) -> Option<Normalised> {
    if text.is_ascii() {
        return None;
    }
    let mut normal = String::new();
    let mut offsets = OffsetMap::default();
    let mut copied = 0;
    let mut at = 0;
    while let Some(start) = blocks::position(text.as_bytes(), at, |byte| !byte.is_ascii()) {
        let Some(character) = text[start..].chars().next() else { break };
        at = start + character.len_utf8();
        let replacement = match fold(character) {
            Folded::Kept => continue,
            Folded::Dropped => None,
            Folded::Into(ascii) => Some(ascii),
        };
        normal.push_str(&text[copied..start]);
        normal.extend(replacement);
        offsets.align(normal.len(), at);
        copied = at;
    }
    (copied > 0).then(|| Normalised { text: normal + &text[copied..], offsets })
}

fn fold(character: char) -> Folded {
    let shifted = |first: char, to: u8| char::from(to + (character as u32 - first as u32) as u8);
    Folded::Into(match character {
        '\u{AD}' | '\u{34F}' | '\u{180E}' | '\u{FEFF}' => return Folded::Dropped,
        '\u{200B}'..='\u{200F}' | '\u{202A}'..='\u{202E}' | '\u{2060}'..='\u{2069}' => {
            return Folded::Dropped;
        }
        '\u{A0}' | '\u{2000}'..='\u{200A}' | '\u{202F}' | '\u{205F}' | '\u{3000}' => ' ',
        '\u{2010}'..='\u{2013}' | '\u{2212}' => '-',
        '\u{FF01}'..='\u{FF5E}' => shifted('\u{FF01}', b'!'),
        // Arabic-Indic, Persian and Devanagari digits.
        '\u{660}'..='\u{669}' => shifted('\u{660}', b'0'),
        '\u{6F0}'..='\u{6F9}' => shifted('\u{6F0}', b'0'),
        '\u{966}'..='\u{96F}' => shifted('\u{966}', b'0'),
        _ => return Folded::Kept,
    })
}
