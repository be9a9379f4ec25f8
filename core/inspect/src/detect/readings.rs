//! Searches normal text in each way that it can be read.
//!
//! A colour may begin in the middle of a value or between two words, and `%2F` may or may not be an
//! escape. Nothing says which, so the other readings add their matches to those of the text as it stands.

use std::cmp::Reverse;
use std::ops::Range;

use super::context::Text;
use super::encoded::{self, DecodedLine};
use super::{Detectors, Match};
use crate::offsets::OffsetMap;

/// A part of some normal text, with the places where control sequences were taken out of it.
#[derive(Clone, Copy)]
pub(super) struct Passage<'t> {
    pub(super) text: Text<'t>,
    /// These count from the start of the whole text.
    seams: &'t [usize],
    /// Where the part begins in the whole text.
    start: usize,
    /// The whole text is known to have no seam and no percent-encoding.
    pub(super) has_one_reading: bool,
}

/// A passage with spaces at some of its seams.
pub(super) struct Spaced {
    pub(super) text: String,
    /// Leads from that text back to the passage.
    pub(super) offsets: OffsetMap,
}

impl<'t> Passage<'t> {
    pub(super) fn new(text: Text<'t>, seams: &'t [usize]) -> Self {
        Self { text, seams, start: 0, has_one_reading: false }
    }

    pub(super) fn with_one_reading(text: Text<'t>) -> Self {
        Self { has_one_reading: true, ..Self::new(text, &[]) }
    }

    /// The same seams, in a copy of the text that differs only at its end.
    pub(super) fn with_text(self, text: Text<'t>) -> Self {
        Self { text, ..self }
    }

    pub(super) fn part(self, span: Range<usize>) -> Self {
        Self { start: self.start + span.start, text: self.text.part(span), ..self }
    }

    /// The readings in which a control sequence between two words keeps them apart. A value may have a
    /// further sequence inside it, so one reading parts each word only at its first.
    pub(super) fn spaced_readings(self) -> Vec<Spaced> {
        let bytes = self.text.bytes();
        let first = self.seams.partition_point(|seam| *seam <= self.start);
        let inside = self.seams[first..].iter().map(|seam| seam - self.start);
        let inside = inside.take_while(|seam| *seam < bytes.len());
        let every: Vec<_> = inside.filter(|seam| joins_words(bytes, *seam)).collect();
        let Some(&earliest) = every.first() else { return Vec::new() };

        let is_in_new_word =
            |pair: &&[usize]| bytes[pair[0]..pair[1]].iter().any(|byte| !is_in_word(*byte));
        let later_firsts = every.windows(2).filter(is_in_new_word).map(|pair| pair[1]);
        let firsts: Vec<_> = [earliest].into_iter().chain(later_firsts).collect();
        let mut readings = vec![self.spaced_at(&every)];
        if firsts.len() < every.len() {
            readings.push(self.spaced_at(&firsts));
        }
        readings
    }

    fn spaced_at(self, seams: &[usize]) -> Spaced {
        let mut text = String::new();
        let mut offsets = OffsetMap::default();
        let mut copied = 0;
        for &seam in seams {
            text.push_str(&self.text.text[copied..seam]);
            text.push(' ');
            offsets.align(text.len(), seam);
            copied = seam;
        }
        text.push_str(&self.text.text[copied..]);
        Spaced { text, offsets }
    }
}

fn is_in_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"_-.@".contains(&byte)
}

/// `grep -n` writes `12-` before a line of context, which would make a number there part of a longer one.
fn joins_words(bytes: &[u8], seam: usize) -> bool {
    let ends_word =
        bytes[seam - 1].is_ascii_alphanumeric() || matches!(bytes[..seam], [.., b'0'..=b'9', b'-']);
    ends_word && (bytes[seam].is_ascii_alphanumeric() || bytes[seam] == b'+')
}

impl Detectors {
    /// The matches of every reading that are not exempt.
    #[inline]
    pub(super) fn search(&self, passage: Passage<'_>) -> Vec<Match<'_>> {
        let text = passage.text;
        let mut matches = if passage.has_one_reading {
            self.apply_rules(text)
        } else {
            self.search_each_reading(passage)
        };
        matches.retain(|found| !self.exempt.covers(&text.text[found.span.clone()]));
        matches
    }

    fn search_each_reading(&self, passage: Passage<'_>) -> Vec<Match<'_>> {
        let mut matches = self.search_decoding(passage.text, encoded::LAYERS_MAX);
        for spaced in passage.spaced_readings() {
            let text = Text { text: &spaced.text, ..passage.text };
            let found = self.search_decoding(text, encoded::LAYERS_MAX);
            add_new(&mut matches, in_original(found, &spaced.offsets));
        }
        matches
    }

    /// The matches of the text, and those under up to this many layers of percent-encoding.
    fn search_decoding(&self, text: Text<'_>, layers: usize) -> Vec<Match<'_>> {
        let mut matches = self.apply_rules(text);
        if layers == 0 {
            return matches;
        }
        let mut decoded = Vec::new();
        let mut has_escapes = false;
        for DecodedLine { span, text: line, offsets } in encoded::decoded_lines(text.text) {
            // A key says what its whole value is, and not what one line of that is.
            let key = if span.len() == text.text.len() { text.key } else { "" };
            let found =
                self.search_decoding(Text { text: &line, key, ..text.part(span) }, layers - 1);
            has_escapes = true;
            decoded.extend(in_original(found, &offsets));
        }
        if has_escapes {
            drop_those_that_take_escapes(text.text, &mut matches, &decoded);
            add_new(&mut matches, decoded);
        }
        matches
    }
}

fn in_original<'r>(mut matches: Vec<Match<'r>>, offsets: &OffsetMap) -> Vec<Match<'r>> {
    for found in &mut matches {
        found.span = offsets.original(&found.span);
    }
    matches
}

/// Undecoded, `%3Fto%3Dana%40example.org` is all one address, and the digits of `%22` begin a number.
/// Such a match gives way to the decoded one that ends with it, so that the URL stays whole. An
/// address that takes in a URL's `//` goes in any case, since it may be a login.
fn drop_those_that_take_escapes(text: &str, matches: &mut Vec<Match<'_>>, decoded: &[Match<'_>]) {
    let mut spans: Vec<_> =
        decoded.iter().map(|found| (found.span.end, found.span.start)).collect();
    spans.sort_unstable();
    matches.retain(|Match { span, rule }| {
        let is_address = rule.entity.as_str() == "email";
        if is_address
            && ["%2F%2F", "%2f%2f"].iter().any(|slashes| text[span.clone()].contains(slashes))
        {
            return false;
        }
        let first = spans.partition_point(|(end, _)| *end < span.end);
        let Some(&(end, start)) = spans.get(first) else { return true };
        if end != span.end || start <= span.start {
            return true;
        }
        let follows_escape = matches!(text.as_bytes()[..start], [.., b'%', _, _]);
        let may_take_escapes = start - span.start < "%22".len() || is_address;
        !(follows_escape && may_take_escapes)
    });
}

/// Adds another reading's matches. A match that lies inside one of the same rule is not counted again.
fn add_new<'r>(matches: &mut Vec<Match<'r>>, mut more: Vec<Match<'r>>) {
    if more.is_empty() {
        return;
    }
    matches.append(&mut more);
    let mut order: Vec<_> = matches.iter().enumerate().collect();
    order.sort_by_key(|(_, Match { span, rule })| (&rule.name, span.start, Reverse(span.end)));
    let mut is_repeat = vec![false; matches.len()];
    let mut last_kept: Option<&Match<'_>> = None;
    for (index, found) in order {
        let covers =
            |kept: &Match<'_>| kept.rule.name == found.rule.name && found.span.end <= kept.span.end;
        is_repeat[index] = last_kept.is_some_and(covers);
        if !is_repeat[index] {
            last_kept = Some(found);
        }
    }
    // The order stays, since it decides which of two equal matches names the placeholder.
    let mut is_repeat = is_repeat.into_iter();
    matches.retain(|_| is_repeat.next() == Some(false));
}
