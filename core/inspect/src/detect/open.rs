//! Finds where the end of a stream's text could still become a match, or stop being one.
//!
//! Each rule says how far back its unfinished values reach. A rule that changes must keep its answer
//! here true, which the property test of streams checks.

use super::context::Text;
use super::encoded;
use super::normalise::{Normalised, has_one_reading, normalised, without_unfinished};
use super::open_number::open_number;
use super::readings::Passage;
use super::{Detectors, Match, anchors, credentials, email, placeholder_name_bytes};

const NEIGHBOURS_REACH_CHARACTERS: usize = 512;

/// A value that touches another is found only once the other is, so the two wait together.
fn with_neighbours(text: &str, start: usize) -> usize {
    let before = text[..start].char_indices().rev().take(NEIGHBOURS_REACH_CHARACTERS);
    let joins = |character| email::is_in_word(character) || ":/()=&[]{}".contains(character);
    let Some((run, _)) = before.take_while(|&(_, character)| joins(character)).last() else {
        return start;
    };
    let touching = &text[run..start];
    // A password after `=` need not have a digit, and nor need the marker of a token.
    if !touching.contains(|character| matches!(character, '0'..='9' | '@' | '=' | '_')) {
        return start;
    }
    let first_word = run + touching.bytes().take_while(u8::is_ascii_digit).count();
    open_number(&text[..first_word]).map_or(run, |number| number.min(run))
}

/// Whether the text still has nothing to fold or decode, now that it has grown from its first
/// `known_bytes`. Neither it nor that part may end in an [unfinished sequence](without_unfinished).
pub(crate) fn keeps_one_reading(text: &str, known_bytes: usize) -> bool {
    // Only what follows them shows whether a `+` is a space, or `%20s` a format string.
    let first_affected = text.floor_char_boundary(known_bytes.saturating_sub("%20s".len()));
    has_one_reading(text, first_affected)
}

/// Where the last `normal_bytes` of the text begin, not counting what is folded away. Control sequences
/// can take up more room than the words between them.
pub(crate) fn context_start(text: &str, normal_bytes: usize) -> usize {
    let start_in = |text: &str| text.floor_char_boundary(text.len().saturating_sub(normal_bytes));
    match normalised(text) {
        Some(normal) => normal.offsets.original_start(start_in(&normal.text)),
        None => start_in(text),
    }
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
    /// Plain text has [one reading](keeps_one_reading), which the caller checks, and nothing that any
    /// rule starts from, so it needs no search. Nothing is plain for an operator's recognizers, which can
    /// match anything.
    pub(crate) fn stays_plain(&self, text: &str, known_bytes: usize) -> bool {
        let bytes = text.as_bytes();
        let first_affected = known_bytes.saturating_sub(anchors::LOOKAHEAD_BYTES);
        self.custom.is_empty()
            && self.optional.stays_plain(text, known_bytes)
            && self.known.is_none()
            && !anchors::may_find_from(bytes, first_affected)
            && !credentials::may_have_new_prefix(bytes, known_bytes)
    }

    /// What [`settled`](Self::settled) gives for a text that has [stayed plain](Self::stays_plain).
    pub(crate) fn settled_in_plain(&self, text: &str, from: usize) -> Settled<'static> {
        let first_open = self.first_open_identifier(text, from);
        Settled { end: with_neighbours(text, first_open), matches: Vec::new() }
    }

    /// What [`settled`](Self::settled) gives for a text that has kept [one reading](keeps_one_reading).
    pub(crate) fn settled_in_one_reading(
        &self,
        text: &str,
        from: usize,
        probe: &mut String,
    ) -> Settled<'_> {
        self.settled_in_normal(Passage::with_one_reading(Text::new(text, "")), from, probe)
    }

    /// How much of the text is settled. What is before `from` is only context.
    ///
    /// `probe` is working space, which the caller keeps for its allocation.
    pub(crate) fn settled(&self, text: &str, from: usize, probe: &mut String) -> Settled<'_> {
        let text = without_unfinished(text);
        let from = from.min(text.len());
        let Some(Normalised { text: normal, offsets, seams }) = normalised(text) else {
            return self.settled_in_normal(Passage::new(Text::new(text, ""), &[]), from, probe);
        };
        let from = normal.floor_char_boundary(offsets.derived(from));
        let passage = Passage::new(Text::new(&normal, ""), &seams);
        let Settled { end, mut matches } = self.settled_in_normal(passage, from, probe);
        for found in &mut matches {
            found.span = offsets.original(&found.span);
        }
        Settled { end: offsets.original_start(end), matches }
    }

    fn settled_in_normal(
        &self,
        passage: Passage<'_>,
        from: usize,
        probe: &mut String,
    ) -> Settled<'_> {
        let text = passage.text.text;
        let mut end = self.first_open_in_any_reading(passage, from);
        if end <= from {
            // No new text is settled, and a search could only move the end further back.
            return Settled { end, matches: Vec::new() };
        }

        write_without_unfinished_context(text, probe);
        let possible =
            self.find_in_normal(passage.with_text(Text { goes_on: true, ..Text::new(probe, "") }));
        if possible.is_empty() {
            return Settled { end, matches: possible };
        }
        // A value waits if it would be a match only with a word that is yet to come.
        let mut matches = self.find_in_normal(passage.with_text(Text::new(probe, "")));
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

    fn first_open_in_any_reading(&self, passage: Passage<'_>, from: usize) -> usize {
        let text = passage.text.text;
        if passage.has_one_reading {
            return self.first_open_decoding(text, from, 0);
        }
        let mut open = self.first_open_decoding(text, from, encoded::LAYERS_MAX);
        for spaced in passage.spaced_readings() {
            let from = spaced.offsets.derived(from);
            let in_spaced = self.first_open_decoding(&spaced.text, from, encoded::LAYERS_MAX);
            open = open.min(spaced.offsets.original_start(in_spaced));
        }
        open
    }

    /// Where the first value is open, in the text or under up to this many layers of percent-encoding.
    fn first_open_decoding(&self, text: &str, from: usize, layers: usize) -> usize {
        let open = with_neighbours(text, self.first_open_value(text, from));
        if layers == 0 {
            return open;
        }
        let finished = encoded::without_unfinished(text);
        let last_line =
            encoded::decoded_lines(finished).find(|line| line.span.end == finished.len());
        match last_line {
            Some(line) => {
                let from = line.text.floor_char_boundary(line.offsets.derived(from));
                let in_line = self.first_open_decoding(&line.text, from, layers - 1);
                open.min(line.offsets.original_start(in_line))
            }
            // The first escape of a line may be the one that is unfinished.
            None if finished.len() < text.len() => {
                open.min(self.first_open_decoding(finished, from.min(finished.len()), 0))
            }
            None => open,
        }
    }

    /// The earliest place where some rule's value may have begun and not ended.
    fn first_open_value(&self, text: &str, from: usize) -> usize {
        let custom = self.custom.iter().filter_map(|custom| custom.open_from(text, from));
        let others = custom.chain(credentials::open_from(text));
        others.fold(self.first_open_identifier(text, from), usize::min)
    }

    /// The same for placeholders and the built-in rules of personal data, which can begin in plain text.
    fn first_open_identifier(&self, text: &str, from: usize) -> usize {
        let open_values = [open_placeholder(text), open_number(text)];
        let first_open = open_values.into_iter().flatten().fold(email::open_from(text), usize::min);
        // A value that was open before `from` would have kept the text there from being released.
        self.optional.open_among(text, from..first_open).unwrap_or(first_open)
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
fn write_without_unfinished_context(text: &str, probe: &mut String) {
    probe.clear();
    probe.push_str(text);
    match open_placeholder(text) {
        Some(bracket) => probe.truncate(bracket + 1),
        None if text.ends_with(|last: char| last.is_ascii_alphabetic()) => probe.push('q'),
        None => {}
    }
}
