//! Values that one request is known to hold, each from some place in its history on.

use std::collections::BTreeMap;
use std::ops::Range;

use aho_corasick::{AhoCorasick, Input, MatchKind};
use talon_domain::content::Finding;

use super::context::Text;
use super::normalise::normalised;
use super::rules::{Match, Rule};

/// A shorter value would match inside too much else.
const VALUE_BYTES_MIN: usize = 6;
/// A name is matched only as a whole word, so it may be shorter.
const NAME_BYTES_MIN: usize = 3;
/// The work for one value can grow with the square of its length. Longer ones are private keys and
/// tokens, which their own rules find without context.
const VALUE_BYTES_MAX: usize = 512;

/// A place in a conversation. A later place is greater.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct HistoryIndex(u32);

impl HistoryIndex {
    /// The system prompt and the tools.
    pub(crate) const OPENING: Self = Self(0);
    /// After every message. Text that is in no conversation stands here.
    pub(crate) const END: Self = Self(u32::MAX);

    pub(crate) fn of_message(index: usize) -> Self {
        u32::try_from(index + 1).map_or(Self::END, Self)
    }
}

/// A value that a rule has found.
pub(crate) struct FoundValue<'f> {
    pub(crate) value: String,
    pub(crate) finding: &'f Finding,
    /// It is a match in text at this place or later.
    pub(crate) known_from: HistoryIndex,
}

impl FoundValue<'_> {
    fn has_a_useful_length(&self) -> bool {
        let least = if self.finding.detector.is_some() { NAME_BYTES_MIN } else { VALUE_BYTES_MIN };
        (least..=VALUE_BYTES_MAX).contains(&self.value.len())
    }
}

#[derive(Debug, Clone)]
pub(super) struct Known {
    finder: AhoCorasick,
    /// One for each of the finder's patterns.
    values: Vec<KnownValue>,
}

#[derive(Debug, Clone)]
struct KnownValue {
    rule: Rule,
    known_from: HistoryIndex,
    bytes: usize,
    /// The index of the longest other value that this one begins with.
    longest_prefix: Option<usize>,
}

impl Known {
    pub(super) fn new<'f>(found: impl Iterator<Item = FoundValue<'f>>) -> Option<Self> {
        let mut found: Vec<_> = found.filter(FoundValue::has_a_useful_length).collect();
        // The earliest turn names a value's rule, so that no later one can change its placeholder.
        found.sort_by_key(|found| found.known_from);
        let mut distinct = BTreeMap::new();
        for FoundValue { value, finding, known_from } in found {
            let value = normalised(&value).map_or(value, |normal| normal.text);
            distinct.entry(value).or_insert((finding, known_from));
        }

        let mut values = Vec::new();
        // In sorted order, each prefix of a value is the value before it, or a prefix of that.
        let mut prefixes: Vec<(&str, usize)> = Vec::new();
        for (index, (value, &(finding, known_from))) in distinct.iter().enumerate() {
            while prefixes.last().is_some_and(|(prefix, _)| !value.starts_with(prefix)) {
                prefixes.pop();
            }
            let rule = Rule {
                name: finding.rule.clone(),
                entity: finding.entity.clone(),
                tier: finding.tier,
                detector: finding.detector,
            };
            let longest_prefix = prefixes.last().map(|(_, index)| *index);
            values.push(KnownValue { rule, known_from, bytes: value.len(), longest_prefix });
            prefixes.push((value, index));
        }
        let finder =
            AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(distinct.keys());
        Some(Self { finder: finder.ok()?, values })
    }

    /// Adds those that no other rule has found at the same place.
    pub(super) fn find<'r>(&'r self, text: Text<'_>, matches: &mut Vec<Match<'r>>) {
        let mut starts: Vec<_> = matches.iter().map(|found| found.span.start).collect();
        starts.sort_unstable();
        let mut from = 0;
        while let Some((span, value)) = self.next_match(text, from) {
            from = span.end;
            if starts.binary_search(&span.start).is_err() {
                matches.push(Match { span, rule: &value.rule });
            }
        }
    }

    /// The leftmost and then longest of the values that are known at the text's place. A value from a
    /// later turn must not hide a shorter one, so the search goes on inside it.
    fn next_match(&self, text: Text<'_>, mut from: usize) -> Option<(Range<usize>, &KnownValue)> {
        loop {
            let found = self.finder.find(Input::new(text.text).range(from..))?;
            let mut candidate = Some(found.pattern().as_usize());
            while let Some(index) = candidate {
                let value = &self.values[index];
                let span = found.start()..found.start() + value.bytes;
                let fits = value.rule.detector.is_none() || is_whole_words(text, &span);
                if value.known_from <= text.place && fits {
                    return Some((span, value));
                }
                candidate = value.longest_prefix;
            }
            from = found.start() + 1;
        }
    }
}

/// Whether no word goes on at either end. A script without letter case may have no spaces either, so its
/// letters never count.
fn is_whole_words(text: Text<'_>, span: &Range<usize>) -> bool {
    let joins = |next: char| next.is_lowercase() || next.is_uppercase() || next.is_ascii_digit();
    let is_joined_before =
        text.text[..span.start].ends_with(joins) && !text.is_escape_letter(span.start - 1);
    !is_joined_before && !text.text[span.end..].starts_with(joins)
}
