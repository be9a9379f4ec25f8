//! Cuts a long text into pieces that a caller can remember results for.

use std::iter;
use std::ops::Range;

/// About 450 tokens of English, which the usual models read at once.
const PIECE_BYTES_MAX: usize = 2048;

/// A shorter piece would give the model little context, however good the place of the cut.
const PIECE_BYTES_MIN: usize = PIECE_BYTES_MAX / 4;

/// Cuts a text into consecutive pieces of at most 2 KiB, which together are the whole text.
///
/// A piece ends with a paragraph if it can, or else with a line, a sentence or a word. Appending to
/// the text changes only its last piece, since a cut depends only on the 2 KiB that it is made in.
pub fn pieces(text: &str) -> impl Iterator<Item = Range<usize>> {
    let mut start = 0;
    iter::from_fn(move || {
        let rest = &text[start..];
        if rest.is_empty() {
            return None;
        }
        let piece = start..start + first_piece_len(rest);
        start = piece.end;
        Some(piece)
    })
}

fn first_piece_len(text: &str) -> usize {
    if text.len() <= PIECE_BYTES_MAX {
        return text.len();
    }
    let earliest = text.floor_char_boundary(PIECE_BYTES_MIN);
    let latest = text.floor_char_boundary(PIECE_BYTES_MAX);
    let stretch = &text[earliest..latest];
    let cut = after_last(stretch, &["\n\n", "\n\r\n"])
        .or_else(|| after_last(stretch, &["\n"]))
        .or_else(|| after_last_sentence(stretch))
        .or_else(|| after_last(stretch, &["\\n", ", ", "; ", "\",", "，", "、"]))
        .or_else(|| after_last_gap(stretch))
        .unwrap_or(stretch.len());
    // An escape such as `\t` stays whole, or its letter would become part of the next word.
    earliest + stretch[..cut].trim_end_matches('\\').len()
}

fn after_last(text: &str, endings: &[&str]) -> Option<usize> {
    endings.iter().filter_map(|ending| Some(text.rfind(ending)? + ending.len())).max()
}

fn after_last_sentence(text: &str) -> Option<usize> {
    let full_stop = text.rmatch_indices(". ").find(|&(at, _)| !ends_in_abbreviation(&text[..at]));
    let after_full_stop = full_stop.map(|(at, ending)| at + ending.len());
    let after_other_mark = after_last(text, &["! ", "? ", "。", "！", "？", "। "]);
    after_full_stop.max(after_other_mark)
}

/// Whether the last word could be an initial or a title, whose name must stay in the same piece.
fn ends_in_abbreviation(text: &str) -> bool {
    let word = text.rsplit(|character: char| !character.is_alphabetic()).next().unwrap_or(text);
    word.starts_with(char::is_uppercase) && word.chars().count() <= "Prof".len()
}

/// Prefers a space before a small letter, which is seldom inside a name.
fn after_last_gap(text: &str) -> Option<usize> {
    let after = |(at, gap): (usize, &str)| at + gap.len();
    let spaces = || text.rmatch_indices(char::is_whitespace).map(after);
    let mut marks = text.rmatch_indices(|character: char| !character.is_alphanumeric()).map(after);
    spaces()
        .find(|&cut| text[cut..].starts_with(char::is_lowercase))
        .or_else(|| spaces().next())
        .or_else(|| marks.next())
}
