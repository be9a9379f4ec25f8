//! Finds personal data and credentials in text.
//!
//! Most of what agents send is code and logs, where a false match corrupts their work. So no rule
//! matches on length alone: each demands a checksum, a telling structure or a word nearby.

mod additions;
mod anchors;
mod checksums;
mod context;
mod credentials;
mod custom;
mod email;
mod encoded;
mod exemptions;
mod extra_types;
mod iban;
mod identifiers;
mod ip;
mod known;
mod nearby;
mod normalise;
mod open;
mod open_number;
mod optional;
mod pattern;
mod phone;
mod prefilter;
mod proof;
mod readings;
mod rules;
mod scan;
mod sought;

use std::ops::Range;

use talon_domain::content::Recognizer;

pub(crate) use checksums::mod_97;
pub(crate) use credentials::Declared;
pub use custom::InvalidRecognizer;
pub use exemptions::Exemptions;
pub use extra_types::{entities_of_detector, entity_of_reported_type};
pub(crate) use known::{FoundValue, HistoryIndex};
pub(crate) use normalise::{folded, without_unfinished};
pub(crate) use open::{Settled, context_start, keeps_one_reading};
pub use optional::optional_rules;
pub use rules::built_in_rules;
pub(crate) use rules::{Match, Rule};
pub use sought::SoughtValue;

use additions::Additions;
use context::Text;
use custom::Custom;
use exemptions::Exempt;
use known::Known;
use normalise::Normalised;
use optional::Optional;
use readings::Passage;

use crate::pseudonyms::{has_mangled_pseudonym, is_tag};

/// How often the text between matches is searched again. See `Detectors::keep`.
const RESCANS_MAX: usize = 4;
/// How far from a match its removal can matter: a value's length and the reach of its context.
const CUT_REACH_BYTES: usize = 192;

/// The built-in rules, whose automata all instances share, and one agent's own.
#[derive(Debug, Clone, Default)]
pub struct Detectors {
    custom: Vec<Custom>,
    optional: Optional,
    additions: Additions,
    exempt: Exempt,
    known: Option<Known>,
}

impl Detectors {
    /// Compiles an agent's recognizers. The default has only the built-in rules, and exempts nothing.
    pub fn new(
        recognizers: &[Recognizer],
        exemptions: &Exemptions,
    ) -> Result<Self, InvalidRecognizer> {
        Ok(Self {
            custom: custom::compile(recognizers)?,
            exempt: Exempt::new(exemptions),
            ..Self::default()
        })
    }

    /// The same detectors, which also match these values without any context.
    pub(crate) fn knowing<'f>(&self, values: impl Iterator<Item = FoundValue<'f>>) -> Self {
        Self { known: Known::new(values), ..self.clone() }
    }

    /// Whether the text holds anything that would be a finding.
    pub fn finds_in(&self, text: &str) -> bool {
        // A model that takes `Bash` for a person must not make that a name which no tool may have.
        self.find(text, "").iter().any(|found| found.rule.detector.is_none())
    }

    /// The matches, which may overlap. `key` is the JSON key that the text is the value of.
    pub(crate) fn find(&self, text: &str, key: &str) -> Vec<Match<'_>> {
        self.find_at(HistoryIndex::END, text, key)
    }

    /// Whether what is found in a text can depend on its place in the conversation.
    pub(crate) fn knows_values(&self) -> bool {
        self.known.is_some()
    }

    /// Like [`find`](Self::find), without the values that become known only after this place.
    pub(crate) fn find_at(&self, place: HistoryIndex, text: &str, key: &str) -> Vec<Match<'_>> {
        let written = Text { place, ..Text::new(text, key) };
        if normalise::has_one_reading(text, 0) {
            return self.find_in_normal(Passage::with_one_reading(written));
        }
        let Some(Normalised { text: normal, offsets, seams }) = normalise::normalised(text) else {
            return self.find_in_normal(Passage::new(written, &[]));
        };
        let mut matches =
            self.find_in_normal(Passage::new(Text { text: &normal, ..written }, &seams));
        for found in &mut matches {
            found.span = offsets.original(&found.span);
        }
        matches
    }

    /// Placeholders cut the text into pieces that are searched apart. So a placeholder is never
    /// matched and is never context, though `[SSN]` spells a context word.
    fn find_in_normal(&self, mut passage: Passage<'_>) -> Vec<Match<'_>> {
        let whole = self.search(passage);
        if whole.is_empty() {
            return whole;
        }
        let mut matches = Vec::new();
        let text = passage.text;
        let is_key_redacted = self.placeholders(text.key).next().is_some();
        if is_key_redacted {
            passage.text.key = "";
        }
        let all = 0..text.text.len();
        if !is_key_redacted && self.placeholders(text.text).next().is_none() {
            self.keep(whole, passage, all, RESCANS_MAX, &mut matches);
            return matches;
        }
        for piece in gaps(all, self.placeholders(text.text)) {
            let found = self.search(passage.part(piece.clone()));
            self.keep(found, passage, piece, RESCANS_MAX, &mut matches);
        }
        matches
    }

    /// Keeps what was found in a piece of the text, and searches between those matches again.
    /// Replacing a match can free its neighbour from a run of digits or letters that hid it. That
    /// neighbour must be found now, or redacting twice would differ from redacting once.
    fn keep<'r>(
        &'r self,
        mut found: Vec<Match<'r>>,
        passage: Passage<'_>,
        piece: Range<usize>,
        rescans: usize,
        matches: &mut Vec<Match<'r>>,
    ) {
        found.sort_by_key(|found| found.span.start);
        for Match { span, .. } in &mut found {
            *span = piece.start + span.start..piece.start + span.end;
        }
        if rescans > 0 && !found.is_empty() {
            for gap in gaps(piece, found.iter().map(|found| found.span.clone())) {
                let between = passage.part(gap.clone());
                if self.may_match_at_an_end(between) {
                    self.keep(self.search(between), passage, gap, rescans - 1, matches);
                }
            }
        }
        matches.append(&mut found);
    }

    /// Spares a long text a second pass: only what is near a cut can read differently.
    fn may_match_at_an_end(&self, passage: Passage<'_>) -> bool {
        let text = passage.text;
        let length = text.text.len();
        if length <= 2 * CUT_REACH_BYTES {
            return true;
        }
        let head = 0..text.text.floor_char_boundary(CUT_REACH_BYTES);
        let tail = text.text.floor_char_boundary(length - CUT_REACH_BYTES)..length;
        [head, tail].into_iter().any(|end| !self.search(passage.part(end)).is_empty())
    }

    fn apply_rules(&self, text: Text<'_>) -> Vec<Match<'_>> {
        let mut matches = Vec::new();
        scan::find(text, &mut matches);
        credentials::find(text, &mut matches);
        self.optional.find(text, &mut matches);
        for custom in &self.custom {
            custom.find(text, &mut matches);
        }
        if let Some(known) = &self.known {
            known.find(text, &mut matches);
        }
        matches
    }

    /// Whether the text holds something that redaction writes, such as `[EMAIL]` or a pseudonym. A
    /// pseudonym counts too if a model has changed its brackets, its letter case or its underscore.
    pub fn has_placeholder(&self, text: &str) -> bool {
        self.placeholders(text).next().is_some()
            || has_mangled_pseudonym(text, |name| self.is_entity(name))
    }

    pub(crate) fn placeholders<'t>(
        &'t self,
        text: &'t str,
    ) -> impl Iterator<Item = Range<usize>> + 't {
        memchr::memchr_iter(b'[', text.as_bytes()).filter_map(move |start| {
            let rest = &text[start + 1..];
            let name = &rest[..placeholder_name_bytes(rest)];
            let is_placeholder =
                rest[name.len()..].starts_with(']') && self.is_placeholder_name(name);
            is_placeholder.then_some(start..start + name.len() + 2)
        })
    }

    /// The name is an entity, perhaps with a key's number or a pseudonym's tag after it.
    fn is_placeholder_name(&self, name: &str) -> bool {
        if self.is_entity(name) {
            return true;
        }
        let Some((entity, suffix)) = name.rsplit_once('_') else { return false };
        // A long number after the entity could be a card, and is no number of a key.
        let is_number = suffix.len() < 6 && suffix.bytes().all(|byte| byte.is_ascii_digit());
        (is_number || is_tag(suffix)) && self.is_entity(entity)
    }

    fn is_entity(&self, name: &str) -> bool {
        let names =
            |entity: &str| entity.bytes().map(|byte| byte.to_ascii_uppercase()).eq(name.bytes());
        built_in_rules().any(|(_, entity)| names(entity))
            || self.optional.entities().any(names)
            || self.additions.entities().any(names)
            || self.custom.iter().any(|custom| names(custom.rule.entity.as_str()))
    }
}

/// How much of what follows a `[` could be a placeholder's name.
fn placeholder_name_bytes(rest: &str) -> usize {
    const NAME_BYTES_MAX: usize = 80;
    if rest.starts_with(|first: char| first.is_ascii_lowercase()) {
        return 0;
    }
    let is_inside = |byte: &u8| byte.is_ascii_alphanumeric() || b"_-.".contains(byte);
    rest.bytes().take(NAME_BYTES_MAX).take_while(is_inside).count()
}

/// The parts of `whole` outside the spans, which come in the order of their starts.
fn gaps(
    whole: Range<usize>,
    spans: impl Iterator<Item = Range<usize>>,
) -> impl Iterator<Item = Range<usize>> {
    let mut from = whole.start;
    spans.chain(std::iter::once(whole.end..whole.end)).filter_map(move |span| {
        let gap = from..span.start;
        from = from.max(span.end);
        (!gap.is_empty()).then_some(gap)
    })
}
