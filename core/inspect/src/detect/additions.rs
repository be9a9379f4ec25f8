//! What policy adds to an agent's detectors besides its recognizers: the optional rules, the entity types
//! of a model or a scanner, and the rules that are on trial.

use std::ops::Range;
use std::sync::Arc;

use talon_domain::ids::Label;

use super::normalise::{Normalised, normalised};
use super::optional::Optional;
use super::{Detectors, Match};
use crate::ExtraMatch;

#[derive(Debug, Clone, Default)]
pub(super) struct Additions {
    /// The entity types that a model or a scanner finds, whose placeholders must be known as such.
    extra_entities: Vec<Label>,
    trial: Option<Arc<Trial>>,
}

#[derive(Debug)]
struct Trial {
    /// These have the enforced rules too, so that the trial shows what would be found beside them.
    detectors: Detectors,
    rule_names: Vec<Label>,
}

impl Additions {
    pub(super) fn entities(&self) -> impl Iterator<Item = &str> {
        self.extra_entities.iter().map(Label::as_str)
    }
}

impl Detectors {
    /// Turns on the [optional rules](super::optional_rules) with these names, in any letter case.
    pub fn with_optional_rules(self, rule_names: &[Label]) -> Self {
        Self { optional: Optional::new(rule_names), ..self }
    }

    /// Names the entity types that a model or a scanner finds, so that their placeholders are known.
    pub fn with_extra_entities(mut self, entities: Vec<Label>) -> Self {
        self.additions.extra_entities = entities;
        self
    }

    /// Also records, and never acts on, what the named rules of these other detectors find.
    pub fn with_trial(mut self, detectors: Self, rule_names: Vec<Label>) -> Self {
        self.additions.trial = Some(Arc::new(Trial { detectors, rule_names }));
        self
    }

    pub(crate) fn has_trial(&self) -> bool {
        self.additions.trial.is_some()
    }

    /// The matches of the rules that are on trial.
    pub(crate) fn find_on_trial(&self, text: &str, key: &str) -> Vec<Match<'_>> {
        let Some(trial) = &self.additions.trial else { return Vec::new() };
        let mut matches = trial.detectors.find(text, key);
        matches.retain(|found| trial.rule_names.contains(&found.rule.name));
        matches
    }

    /// What `find` finds in the normal form of a text. It leaves out exempt values, placeholders, these
    /// `pseudonyms`, and what the patterns have found already.
    pub(crate) fn find_extra(
        &self,
        text: &str,
        of_patterns: &[Match<'_>],
        pseudonyms: impl Iterator<Item = Range<usize>>,
        find: impl FnOnce(&str) -> Vec<ExtraMatch>,
    ) -> Vec<ExtraMatch> {
        let folded = normalised(text);
        let normal = folded.as_ref().map_or(text, |folded| &folded.text);
        let mut matches = find(normal);
        matches.retain(|found| {
            normal.get(found.span.clone()).is_some_and(|value| !self.exempt.covers(value))
        });
        if matches.is_empty() {
            return matches;
        }
        if let Some(Normalised { offsets, .. }) = &folded {
            for found in &mut matches {
                found.span = offsets.original(&found.span);
            }
        }
        let placeholders = merged(self.placeholders(text).chain(pseudonyms).collect());
        let covered = merged(of_patterns.iter().map(|found| found.span.clone()).collect());
        let parts = matches
            .into_iter()
            .flat_map(|found| parts_between_placeholders(found, &placeholders, text));
        parts.filter(|found| !lies_within_one(&found.span, &covered)).collect()
    }
}

/// Cuts the placeholders out of a match, since a model can take `[PERSON] Smith` for one name.
fn parts_between_placeholders(
    found: ExtraMatch,
    placeholders: &[Range<usize>],
    text: &str,
) -> Vec<ExtraMatch> {
    let first = placeholders.partition_point(|placeholder| placeholder.end <= found.span.start);
    let end = placeholders.partition_point(|placeholder| placeholder.start < found.span.end);
    if first == end {
        return vec![found];
    }
    let is_mark = |character: char| !character.is_alphanumeric();
    let mut parts = Vec::new();
    for gap in super::gaps(found.span.clone(), placeholders[first..end].iter().cloned()) {
        let from_first_word = text[gap.clone()].trim_start_matches(is_mark);
        let start = gap.end - from_first_word.len();
        let span = start..start + from_first_word.trim_end_matches(is_mark).len();
        if !span.is_empty() {
            parts.push(ExtraMatch { span, ..found.clone() });
        }
    }
    parts
}

/// Sorts the spans, and joins those that overlap.
fn merged(mut spans: Vec<Range<usize>>) -> Vec<Range<usize>> {
    spans.sort_by_key(|span| span.start);
    spans.dedup_by(|next, kept| {
        let overlaps = next.start < kept.end;
        if overlaps {
            kept.end = kept.end.max(next.end);
        }
        overlaps
    });
    spans
}

/// `others` are sorted, and do not overlap.
fn lies_within_one(span: &Range<usize>, others: &[Range<usize>]) -> bool {
    let begun = others.partition_point(|other| other.start <= span.start);
    others[..begun].last().is_some_and(|other| span.end <= other.end)
}
