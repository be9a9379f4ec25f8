//! Finds where the end of a stream's text could still become a match, or stop being one.
//!
//! Each rule says how far back its unfinished values reach. A rule that changes must keep its answer
//! here true, which the property test of streams checks.

use super::context::Text;
use super::normalise::{Normalised, normalised};
use super::open_number::open_number;
use super::{Detectors, Match, anchors, credentials, email, placeholder_name_bytes};

const NEIGHBOURS_REACH_CHARACTERS: usize = 512;

/// A value that touches another is found only once the other is, so the two wait together.
fn with_neighbours(text: &str, start: usize) -> usize {
    let before = text[..start].char_indices().rev().take(NEIGHBOURS_REACH_CHARACTERS);
    let joins = |character| email::is_in_word(character) || ":/()=".contains(character);
    let Some((run, _)) = before.take_while(|&(_, character)| joins(character)).last() else {
        return start;
    };
    let touching = &text[run..start];
    if !touching.contains(|character: char| character.is_ascii_digit() || character == '@') {
        return start;
    }
    let first_word = run + touching.bytes().take_while(u8::is_ascii_digit).count();
    open_number(&text[..first_word]).map_or(run, |number| number.min(run))
}

/// The part of a stream's text that stays as it is whatever follows.
pub(crate) struct Settled<'r> {
    pub(crate) end: usize,
    /// The matches before `end`. Those that lie wholly in the context may be left out.
    pub(crate) matches: Vec<Match<'r>>,
}

impl Detectors {
    /// Whether the text is still plain, now that it has grown from its first `known_bytes`.
    ///
    /// Plain text is normal and has nothing that any rule starts from, so it needs no search. Nothing
    /// is plain for an operator's recognizers, which can match anything.
    pub(crate) fn stays_plain(&self, text: &str, known_bytes: usize) -> bool {
        let bytes = text.as_bytes();
        let first_affected = known_bytes.saturating_sub(anchors::LOOKAHEAD_BYTES);
        self.custom.is_empty()
            && self.optional.stays_plain(text, known_bytes)
            && self.known.is_none()
            && normalised(&text[known_bytes..]).is_none()
            && !anchors::may_find_from(bytes, first_affected)
            && !credentials::may_have_new_prefix(bytes, known_bytes)
    }

    /// What [`settled`](Self::settled) gives for a text that has [stayed plain](Self::stays_plain).
    pub(crate) fn settled_in_plain(text: &str) -> Settled<'static> {
        let open_values = [open_placeholder(text), open_number(text)];
        let first_open = open_values.into_iter().flatten().fold(email::open_from(text), usize::min);
        Settled { end: with_neighbours(text, first_open), matches: Vec::new() }
    }

    /// How much of the text is settled. What is before `from` is only context.
    ///
    /// `probe` is working space, which the caller keeps for its allocation.
    pub(crate) fn settled(&self, text: &str, from: usize, probe: &mut String) -> Settled<'_> {
        let Some(Normalised { text: normal, offsets }) = normalised(text) else {
            return self.settled_in_normal(text, from, probe);
        };
        let from = normalised(&text[..from]).map_or(from, |before| before.text.len());
        let Settled { end, mut matches } = self.settled_in_normal(&normal, from, probe);
        for found in &mut matches {
            found.span = offsets.original(&found.span);
        }
        Settled { end: offsets.original(&(end..end)).start, matches }
    }

    fn settled_in_normal(&self, text: &str, from: usize, probe: &mut String) -> Settled<'_> {
        let placeholder = open_placeholder(text);
        let mut end = with_neighbours(text, self.first_open_value(text, from, placeholder));
        if end <= from {
            // No new text is settled, and a search could only move the end further back.
            return Settled { end, matches: Vec::new() };
        }

        write_without_unfinished_context(text, placeholder, probe);
        let possible = self.find_in_normal(Text { goes_on: true, ..Text::new(probe, "") });
        if possible.is_empty() {
            return Settled { end, matches: possible };
        }
        // A value waits if it would be a match only with a word that is yet to come.
        let mut matches = self.find_in_normal(Text::new(probe, ""));
        for candidate in possible.iter().filter(|candidate| candidate.span.end > from) {
            let is_same = |sure: &Match<'_>| {
                sure.span == candidate.span && sure.rule.name == candidate.rule.name
            };
            if !matches.iter().any(is_same) {
                end = end.min(with_neighbours(text, candidate.span.start));
            }
        }
        // No match is cut in two.
        matches.sort_by_key(|found| found.span.start);
        for found in matches.iter().rev() {
            if found.span.end > end {
                end = end.min(found.span.start);
            }
        }
        matches.retain(|found| found.span.end <= end);
        Settled { end, matches }
    }

    /// The earliest place where some rule's value may have begun and not ended.
    fn first_open_value(&self, text: &str, from: usize, placeholder: Option<usize>) -> usize {
        let built_in = [
            placeholder,
            open_number(text),
            credentials::open_from(text),
            self.optional.open_from(text),
        ];
        let custom = self.custom.iter().map(|custom| custom.open_from(text, from));
        built_in.into_iter().chain(custom).flatten().fold(email::open_from(text), usize::min)
    }
}

/// The `[` of what could become a placeholder, at the end of the text.
fn open_placeholder(text: &str) -> Option<usize> {
    let bracket = memchr::memrchr(b'[', text.as_bytes())?;
    let rest = &text[bracket + 1..];
    (placeholder_name_bytes(rest) == rest.len()).then_some(bracket)
}

/// An unfinished word or placeholder is no context, since `tin` may become `tiny`. This cuts the
/// placeholder off, or spoils the word with a letter.
fn write_without_unfinished_context(text: &str, placeholder: Option<usize>, probe: &mut String) {
    probe.clear();
    probe.push_str(text);
    match placeholder {
        Some(bracket) => probe.truncate(bracket + 1),
        None if text.ends_with(|last: char| last.is_ascii_alphabetic()) => probe.push('q'),
        None => {}
    }
}
