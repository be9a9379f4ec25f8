//! Folds the characters that look like ASCII, or like nothing, so that they cannot hide a value.

use crate::offsets::OffsetMap;

/// `None` if the text is already normal, as nearly all is.
pub(super) fn normalised(text: &str) -> Option<(String, OffsetMap)> {
    if text.is_ascii() {
        return None;
    }
    let (mut normal, mut offsets) = (String::new(), OffsetMap::default());
    let (mut copied, mut at) = (0, 0);
    loop {
        at += ascii_run(&text.as_bytes()[at..]);
        let Some(character) = text[at..].chars().next() else { break };
        let end = at + character.len_utf8();
        if let Some(folded) = fold(character) {
            normal.push_str(&text[copied..at]);
            normal.extend(folded);
            offsets.align(normal.len(), end);
            copied = end;
        }
        at = end;
    }
    (copied > 0).then(|| (normal + &text[copied..], offsets))
}

fn ascii_run(bytes: &[u8]) -> usize {
    let (blocks, _) = bytes.as_chunks::<16>();
    let whole = 16 * blocks.iter().take_while(|block| block.is_ascii()).count();
    whole + bytes[whole..].iter().take_while(|byte| byte.is_ascii()).count()
}

/// `None` keeps the character and `Some(None)` drops it.
fn fold(character: char) -> Option<Option<char>> {
    let shifted = |first: char, to: u8| char::from(to + (character as u32 - first as u32) as u8);
    Some(Some(match character {
        '\u{AD}' | '\u{34F}' | '\u{180E}' | '\u{FEFF}' => return Some(None),
        '\u{200B}'..='\u{200F}' | '\u{202A}'..='\u{202E}' | '\u{2060}'..='\u{2069}' => {
            return Some(None);
        }
        '\u{A0}' | '\u{2000}'..='\u{200A}' | '\u{202F}' | '\u{205F}' | '\u{3000}' => ' ',
        '\u{2010}'..='\u{2013}' | '\u{2212}' => '-',
        '\u{FF01}'..='\u{FF5E}' => shifted('\u{FF01}', b'!'),
        // Arabic-Indic, Persian and Devanagari digits.
        '\u{660}'..='\u{669}' => shifted('\u{660}', b'0'),
        '\u{6F0}'..='\u{6F9}' => shifted('\u{6F0}', b'0'),
        '\u{966}'..='\u{96F}' => shifted('\u{966}', b'0'),
        _ => return None,
    }))
}
