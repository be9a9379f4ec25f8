//! Finds the tokens that have a vendor's format.
//!
//! Each such token holds a long run of token characters, and most text has few of those. So the
//! search skips from run to run, and looks for a marker only where a word or a mark begins.

mod markers;
mod runs;
#[cfg(test)]
mod tests;

use std::ops::{Range, RangeInclusive};

use self::markers::MARKERS;
use self::runs::{is_in_run, next_long_run, run_starts};
use super::format::BASE62;
use super::{Secret, before};
use crate::blocks::{self, WINDOW_BYTES};
use crate::detect::context::Text;
use crate::detect::rules::BuiltIn;

/// Every token has a run of this length.
pub(super) const RUN_BYTES_MIN: usize = 20;
/// The search does not go back into a longer body that was no token's, which would be quadratic.
const RETRIED_BYTES_MAX: usize = 96;
/// No format has more before its marker.
const LEAD_BYTES_MAX: usize = 40;
/// The words of a name in source code are seldom longer.
const SHORT_WORD_BYTES_MAX: usize = 14;

pub(super) fn find(text: Text<'_>) -> Vec<Secret> {
    find_with(text, |from| {
        blocks::with_wide_vectors(
            #[inline(always)]
            || next_promising_run(text.bytes(), from),
        )
    })
}

/// The search for runs is an argument, so that a test can do without its shortcut.
fn find_with(text: Text<'_>, next_run: impl Fn(usize) -> Option<Range<usize>>) -> Vec<Secret> {
    let bytes = text.bytes();
    let mut tokens = Vec::new();
    let mut at = 0;
    while let Some(run) = next_run(at) {
        if is_path_of_short_words(&bytes[run.clone()]) {
            at = run.end;
            continue;
        }
        at = at.max(first_marker_place(bytes, run.start));
        while at < run.end {
            at = read_at(text, at, &mut tokens);
        }
    }
    tokens
}

/// The first long run from `from` on that [may hold a token](may_hold_token).
#[inline(always)]
fn next_promising_run(bytes: &[u8], mut from: usize) -> Option<Range<usize>> {
    loop {
        let run = next_long_run(bytes, from)?;
        if may_hold_token(bytes, &run) {
            return Some(run);
        }
        from = run.end;
    }
}

/// Rules out most names in source code: no word or mark in them begins like a marker whose token would fit.
#[inline(always)]
fn may_hold_token(bytes: &[u8], run: &Range<usize>) -> bool {
    // The window begins one byte before the run, where a marker may begin too.
    let Some(start) = run.start.checked_sub(1) else { return true };
    let Some(window) = bytes[start..].first_chunk::<{ WINDOW_BYTES + 1 }>() else { return true };
    let has_other_places = matches!(window[0], b':' | b'\\') || is_in_run(window[0]);
    if has_other_places || run.len() >= WINDOW_BYTES - 1 {
        return true;
    }
    let in_words = blocks::bits(|place| window[place].is_ascii_alphanumeric());
    let in_run = ((1 << run.len()) - 1) << 1;
    let small_letters = in_run & blocks::bits(|place| window[place].is_ascii_lowercase());
    // This is what `is_path_of_short_words` would find, byte by byte.
    let has_only_small_letters = small_letters == in_words & in_run;
    if has_only_small_letters && run_starts(small_letters, SHORT_WORD_BYTES_MAX + 1) == 0 {
        return false;
    }
    let inside_words = in_words & (in_words << 1);
    let mut places = !inside_words & (in_run | 1);
    let markers = &*MARKERS;
    let mut shortest = u8::MAX;
    while places != 0 {
        let place = places.trailing_zeros() as usize;
        places &= places - 1;
        shortest = shortest.min(markers.shortest_run_at(&window[place..]));
    }
    usize::from(shortest) <= run.len()
}

/// A marker may hold a byte that no run does: Telegram's begins with a colon, and `AstraCS:` ends with one.
fn first_marker_place(bytes: &[u8], run_start: usize) -> usize {
    let Some(word) = before(bytes, run_start, RUN_BYTES_MIN).strip_suffix(b":") else {
        return run_start.saturating_sub(1);
    };
    run_start - 1 - BASE62.run_length_back(word)
}

/// Whether the run is like `self.client.send_request`, as most in source code are.
fn is_path_of_short_words(run: &[u8]) -> bool {
    let mut word_bytes = 0;
    run.iter().all(|byte| {
        word_bytes = if byte.is_ascii_lowercase() { word_bytes + 1 } else { 0 };
        word_bytes <= SHORT_WORD_BYTES_MAX && !byte.is_ascii_uppercase() && !byte.is_ascii_digit()
    })
}

/// Adds the token whose marker is at `at`, if there is one. Returns the next place for a marker.
fn read_at(text: Text<'_>, at: usize, tokens: &mut Vec<Secret>) -> usize {
    let bytes = text.bytes();
    let word_bytes = bytes[at..].iter().take_while(|byte| byte.is_ascii_alphanumeric()).count();
    let mut next = if text.is_escape_letter(at) { at + 1 } else { at + word_bytes.max(1) };
    let mut longest = azure_key(bytes, at..at + word_bytes);
    for marker in MARKERS.at_start_of(&bytes[at..]) {
        let Some(start) = marker.format.start(bytes, at) else { continue };
        let body_start = at + marker.bytes.len();
        let run = body_start..marker.format.run_end(bytes, body_start);
        if run.len() > RETRIED_BYTES_MAX && *marker.format.lengths.end() > run.len() {
            next = next.max(run.end - RETRIED_BYTES_MAX);
        }
        if let Some(secret) = marker.format.secret(marker.rule, bytes, start, run)
            && longest.as_ref().is_none_or(|other| secret.end > other.span.end)
        {
            longest = Some(Secret { rule: marker.rule, span: secret });
        }
    }
    let Some(token) = longest else { return next };
    let end = token.span.end;
    tokens.push(token);
    end
}

/// The keys of Azure's services and of Azure DevOps have their marker in the middle of one word.
fn azure_key(bytes: &[u8], word: Range<usize>) -> Option<Secret> {
    const KEY_BYTES: RangeInclusive<usize> = 84..=88;
    const MARKER_START: usize = 52;
    let is_key =
        KEY_BYTES.contains(&word.len()) && bytes[word.start + MARKER_START..].starts_with(b"JQQJ");
    is_key.then_some(Secret { rule: BuiltIn::CloudKey, span: word })
}

/// Where the first token starts whose body could go on after the text.
///
/// A marker inside a word counts here, since a stream may yet drop the start of that word.
pub(super) fn open_from(text: &[u8]) -> Option<usize> {
    let word_bytes = text.iter().rev().take_while(|byte| byte.is_ascii_graphic()).count();
    let mut at = text.len() - word_bytes;
    let mut open: Option<usize> = None;
    // A later marker can have an earlier start, because of its lead.
    while at < text.len() && open.is_none_or(|start| at <= start + LEAD_BYTES_MAX) {
        let mut next = at + 1;
        for marker in MARKERS.at_start_of(&text[at..]) {
            let Some(start) = marker.format.start(text, at) else { continue };
            let run_end = marker.format.run_end(text, at + marker.bytes.len());
            if run_end == text.len() {
                open = Some(open.map_or(start, |other| other.min(start)));
            } else if *marker.format.lengths.end() > run_end - at {
                next = next.max(run_end.saturating_sub(RETRIED_BYTES_MAX));
            }
        }
        at = next;
    }
    open
}

/// Whether the bytes after `known_bytes` could complete a token, or leave one open that a stream
/// would not hold back anyway, as it does the last word.
pub(super) fn may_have_new(text: &[u8], known_bytes: usize) -> bool {
    let tail = &text[known_bytes - before(text, known_bytes, RUN_BYTES_MIN).len()..];
    let mut run_bytes = 0;
    let mut may_split_a_token = false;
    for &byte in tail {
        run_bytes = if is_in_run(byte) { run_bytes + 1 } else { 0 };
        if run_bytes == RUN_BYTES_MIN {
            return true;
        }
        may_split_a_token |= matches!(byte, b'/' | b'=' | b'~' | b':' | b'|' | b'!');
    }
    may_split_a_token && open_from(text).is_some()
}
