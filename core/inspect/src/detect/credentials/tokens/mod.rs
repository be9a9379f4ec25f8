//! Finds the tokens that have a vendor's format.
//!
//! Each such token holds a long run of token characters, and most text has few of those. So the
//! search skips from run to run, and looks for a marker only where a word or a mark begins.

use std::ops::Range;
use std::sync::LazyLock;

use super::before;
use super::format::Format;
use super::vendors::FORMATS;
use crate::blocks::{self, WINDOW_BYTES};
use crate::detect::context::Text;
use crate::detect::rules::{BuiltIn, Match};

/// Every token has a run of this length.
const RUN_BYTES_MIN: usize = 20;
/// The search does not go back into a longer body that was no token's, which would be quadratic.
const RETRIED_BYTES_MAX: usize = 96;

struct Marker {
    bytes: &'static [u8],
    rule: BuiltIn,
    format: &'static Format,
}

struct Markers {
    /// In the order of their bytes.
    sorted: Vec<Marker>,
    /// For each ASCII byte, one bit for each byte that follows it at the start of some marker.
    second_bytes: [u128; 128],
}

static MARKERS: LazyLock<Markers> = LazyLock::new(|| {
    let mut sorted = Vec::new();
    let mut second_bytes = [0; 128];
    for &(rule, formats) in FORMATS {
        for format in formats {
            for bytes in format.markers.split(' ').map(str::as_bytes) {
                second_bytes[usize::from(bytes[0])] |= bytes.get(1).map_or(!0, |byte| 1 << byte);
                sorted.push(Marker { bytes, rule, format });
            }
        }
    }
    sorted.sort_by_key(|marker| marker.bytes);
    Markers { sorted, second_bytes }
});

impl Markers {
    /// Those that the text begins with, the longest first.
    #[inline]
    fn at_start_of<'m>(&'m self, text: &'m [u8]) -> impl Iterator<Item = &'m Marker> {
        let may_match = match *text {
            [first @ 0..128, second @ 0..128, ..] => {
                self.second_bytes[usize::from(first)] & (1 << second) != 0
            }
            [_] => true,
            _ => false,
        };
        // A prefix of the text sorts before the text.
        let end =
            if may_match { self.sorted.partition_point(|marker| marker.bytes <= text) } else { 0 };
        let earlier = self.sorted[..end].iter().rev();
        let alike = earlier.take_while(move |marker| marker.bytes.first() == text.first());
        alike.filter(move |marker| text.starts_with(marker.bytes))
    }
}

pub(super) fn find(text: Text<'_>) -> Vec<Match<'static>> {
    let bytes = text.bytes();
    let mut tokens = Vec::new();
    let mut at = 0;
    while let Some(run) = next_long_run(bytes, at) {
        // Some markers begin with a byte that no run holds, such as Telegram's colon.
        at = at.max(run.start.saturating_sub(1));
        while at < run.end {
            at = read_at(text, at, &mut tokens);
        }
    }
    tokens
}

/// Adds the token whose marker is at `at`, if there is one. Returns the next place for a marker.
fn read_at(text: Text<'_>, at: usize, tokens: &mut Vec<Match<'static>>) -> usize {
    let bytes = text.bytes();
    let word_bytes = bytes[at..].iter().take_while(|byte| byte.is_ascii_alphanumeric()).count();
    let mut next = if text.is_escape_letter(at) { at + 1 } else { at + word_bytes.max(1) };
    let mut longest: Option<Match<'static>> = None;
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
            longest = Some(marker.rule.at(secret));
        }
    }
    let Some(token) = longest else { return next };
    let end = token.span.end;
    tokens.push(token);
    end
}

/// Where the first token starts whose body could go on after the text.
///
/// A marker inside a word counts here, since a stream may yet drop the start of that word.
pub(super) fn open_from(text: &[u8]) -> Option<usize> {
    let last_word = text.len() - text.iter().rev().take_while(|b| b.is_ascii_graphic()).count();
    let mut at = last_word;
    while at < text.len() {
        let mut next = at + 1;
        for marker in MARKERS.at_start_of(&text[at..]) {
            let Some(start) = marker.format.start(text, at) else { continue };
            let run_end = marker.format.run_end(text, at + marker.bytes.len());
            if run_end == text.len() {
                return Some(start);
            }
            if *marker.format.lengths.end() > run_end - at {
                next = next.max(run_end.saturating_sub(RETRIED_BYTES_MAX));
            }
        }
        at = next;
    }
    None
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
        may_split_a_token |= matches!(byte, b'/' | b'=' | b'~' | b':' | b'|');
    }
    may_split_a_token && open_from(text).is_some()
}

#[inline(always)]
fn is_in_run(byte: u8) -> bool {
    let is_letter = (byte | 0x20).wrapping_sub(b'a') < 26;
    let is_digit_or_mark = matches!(byte, b'-'..=b'9');
    is_letter | is_digit_or_mark | (byte == b'_') | (byte == b'+') | (byte == b'=') | (byte == b'~')
}

/// The first run of `RUN_BYTES_MIN` token characters or more, from `from` on.
fn next_long_run(bytes: &[u8], from: usize) -> Option<Range<usize>> {
    let start = next_long_run_start(bytes, from)?;
    Some(start..start + blocks::run_length(&bytes[start..], is_in_run))
}

fn next_long_run_start(bytes: &[u8], from: usize) -> Option<usize> {
    if bytes.len() - from < RUN_BYTES_MIN {
        return None;
    }
    // How long the run is that the previous window ended in.
    let mut carried = 0;
    for window_start in (from..bytes.len()).step_by(WINDOW_BYTES) {
        let mut spare = None;
        let window: &[u8; WINDOW_BYTES] = blocks::around(bytes, window_start, 0, &mut spare);
        let members = blocks::bits(|place| is_in_run(window[place]));
        if carried + members.trailing_ones() as usize >= RUN_BYTES_MIN {
            return Some(window_start - carried);
        }
        // Each step keeps the places that begin a longer run: of 2, 4, 8, 16 and then 20 members.
        let starts = [1, 2, 4, 8, 4].iter().fold(members, |starts, step| starts & (starts >> step));
        if starts != 0 {
            return Some(window_start + starts.trailing_zeros() as usize);
        }
        carried = members.leading_ones() as usize;
    }
    None
}

#[cfg(test)]
mod tests;
