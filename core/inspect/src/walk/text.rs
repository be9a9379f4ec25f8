//! Scans the customer's own text and JSON, where no key has a meaning and nothing is opaque.

use std::collections::BTreeSet;
use std::ops::Range;

use percent_encoding::percent_decode_str;
use talon_domain::content::{BodyFault, Zone};
use talon_domain::route::Route;

use super::labels::{self, MemberLabels};
use super::{Walk, Walked};
use crate::detect::Detectors;
use crate::findings::{Form, Hit, HitKind, Step, tally};
use crate::json::{Document, Duplicates, Kind, Value};
use crate::providers;
use crate::role::{FREE_TEXT_FIELDS, Role};

/// How deep JSON may be nested in strings that are themselves in JSON. Each level reads its text once more.
const STRING_LEVELS_MAX: u8 = 8;

/// Only this much of a key's end is context. That is more than any rule reads, and the search for
/// placeholders in a whole key would be repeated for each of the strings under it.
const CONTEXT_KEY_BYTES_MAX: usize = 256;

/// A longer key is not copied, since many strings can share it.
const COPIED_KEY_BYTES_MAX: usize = 64;

/// A string of the body that has hits, and whose text decides nothing about the rest of the walk.
pub(crate) struct FreeText {
    /// Its bytes in the body, with its quotes.
    pub(crate) span: Range<usize>,
    /// The indexes of its hits.
    pub(crate) hits: Range<usize>,
    key: String,
    depth: usize,
}

impl FreeText {
    /// Whether a walk would find nothing, and no fault, if this JSON string stood in its place.
    pub(crate) fn is_clean_as(&self, written: &[u8], detectors: &Detectors) -> bool {
        let Ok(written) = str::from_utf8(written) else { return false };
        let Ok(document) = Document::parse(written, self.depth, Duplicates::Refused) else {
            return false;
        };
        let mut walk = Walk::new(detectors, &[]);
        // Only the length of the path matters, since no finding is kept.
        walk.path.resize(self.depth, Step::UNKNOWN_KEY);
        let walked = walk.content(document.root(), &self.key);
        walked.is_ok() && walk.hits.is_empty()
    }
}

impl Walk<'_> {
    /// Scans a query string, which can never be rewritten.
    pub(crate) fn query(&mut self, query: &str, route: Route) {
        let query = providers::query_without_key(route, query);
        // Servers differ on whether `+` is a space, and either reading can hide a value.
        let readings = [query.replace('+', " "), query];
        let found = readings.iter().map(|reading| {
            self.detectors.find(&percent_decode_str(reading).decode_utf8_lossy(), "")
        });
        for found in found.max_by_key(Vec::len).unwrap_or_default() {
            tally(&mut self.content.findings, found.rule, Zone::Fixed, &[Step::Field("?")]);
        }
        let [with_spaces, _] = &readings;
        for found in
            self.detectors.find_on_trial(&percent_decode_str(with_spaces).decode_utf8_lossy(), "")
        {
            tally(&mut self.content.trial_findings, found.rule, Zone::Fixed, &[Step::Field("?")]);
        }
    }

    /// `key` is context for the value. It is the nearest key above it, or another [label](labels).
    pub(super) fn content(&mut self, value: Value<'_>, key: &str) -> Walked {
        let first = self.hits.len();
        match value.kind() {
            Kind::Null | Kind::Bool => {}
            Kind::Number => {
                self.scan(value.text(), key);
                for hit in &mut self.hits[first..] {
                    hit.span = value.span();
                    hit.form = Form::Quoted;
                }
            }
            Kind::String if let Some(number) = self.number_behind(value.text()) => {
                self.hits.push(Hit::new(value.span(), HitKind::Original(number)));
            }
            Kind::String => {
                let too_deep = BodyFault::TooDeep { offset: value.span().start as u64 };
                self.scan_text_or_json(value.text(), key).map_err(|_| too_deep)?;
                if self.hits.len() > first {
                    self.note_free_text(value, key, first);
                }
                self.leave_string(value, first);
            }
            Kind::Array => {
                let mut previous = None;
                for (index, element) in value.children().enumerate() {
                    let label = labels::of_element(key, previous);
                    self.under(Step::Index(index), |walk| walk.content(element, label))?;
                    previous = Some(element);
                }
            }
            Kind::Object => self.map(value, Role::Text, key)?,
        }
        Ok(())
    }

    /// Keeps what is needed to scan the string again once its hits, from `first` on, are replaced.
    fn note_free_text(&mut self, string: Value<'_>, key: &str, first: usize) {
        if self.in_reply.is_some() || self.string_levels > 0 || key.len() > COPIED_KEY_BYTES_MAX {
            return;
        }
        if labels::may_label_another(string.text(), key) {
            return;
        }
        let field = self.path.iter().rev().find_map(Step::defined_name);
        if field.is_some_and(|field| FREE_TEXT_FIELDS.contains(&field)) {
            self.free_texts.push(FreeText {
                span: string.span(),
                hits: first..self.hits.len(),
                key: key.to_owned(),
                depth: self.path.len(),
            });
        }
    }

    pub(super) fn map(&mut self, object: Value<'_>, role: Role, label: &str) -> Walked {
        let labels = MemberLabels::new(object, label);
        let mut numbering = None;
        for (key, value) in object.members() {
            self.under(Step::UNKNOWN_KEY, |walk| {
                let name = walk.key(key, object, &mut numbering);
                match (role, value.kind()) {
                    (Role::By(_), Kind::Object) => walk.visit(value, role),
                    _ => walk.content(value, &labels.of(name, value)),
                }
            })?;
        }
        Ok(())
    }

    /// Scans a key, and returns its end as context for its value.
    pub(super) fn key<'d>(
        &mut self,
        key: Value<'d>,
        object: Value<'_>,
        numbering: &mut Option<KeyNumbering>,
    ) -> &'d str {
        let first = self.hits.len();
        // A key of one word is nearly always a field's name, which a model would only corrupt.
        let lookups = self.lookups.filter(|_| key.text().contains(' '));
        self.with_lookups(lookups, |walk| walk.scan(key.text(), ""));
        if self.hits.len() > first {
            let form = numbering.get_or_insert_with(|| KeyNumbering::of(object)).next_form();
            for hit in &mut self.hits[first..] {
                hit.form = form;
            }
            self.leave_string(key, first);
        }
        let text = key.text();
        &text[text.floor_char_boundary(text.len().saturating_sub(CONTEXT_KEY_BYTES_MAX))..]
    }

    /// A string that is itself JSON is walked as JSON, so that it still parses afterwards.
    pub(crate) fn scan_text_or_json(&mut self, text: &str, key: &str) -> Walked {
        if matches!(text.trim_ascii().as_bytes(), [b'{', .., b'}'] | [b'[', .., b']']) {
            match Document::parse(text, self.path.len(), Duplicates::Allowed) {
                Ok(document) if self.string_levels < STRING_LEVELS_MAX => {
                    // With no path, the text is the whole input, and no string holds it.
                    let level = u8::from(!self.path.is_empty());
                    self.string_levels += level;
                    self.content(document.root(), key)?;
                    self.string_levels -= level;
                    return Ok(());
                }
                Ok(_) | Err(BodyFault::TooDeep { .. }) => {
                    return Err(BodyFault::TooDeep { offset: 0 });
                }
                Err(_) => {}
            }
        }
        self.scan(text, key);
        Ok(())
    }

    /// What a model writes is plain text even if it looks like JSON, as it must be in a stream.
    pub(super) fn prose(&mut self, value: Value<'_>) {
        let first = self.hits.len();
        self.scan(value.text(), "");
        self.leave_string(value, first);
    }

    /// Moves the hits from `first` on out of a string's decoded text, into the JSON around it.
    pub(super) fn leave_string(&mut self, string: Value<'_>, first: usize) {
        let Some(end) = self.hits[first..].iter().map(|hit| hit.span.end).max() else { return };
        let offsets = string.source_offsets(end);
        for hit in &mut self.hits[first..] {
            hit.span = offsets.original(&hit.span);
            hit.levels += 1;
        }
    }
}

/// Keeps an object's redacted keys apart: two that both became `[EMAIL]` would lose a member.
pub(super) struct KeyNumbering {
    /// The numbers of the placeholders that the keys already hold. One without a number is 1.
    taken: BTreeSet<u32>,
    last: u32,
}

impl KeyNumbering {
    fn of(object: Value<'_>) -> Self {
        let bracketed = object.members().flat_map(|(key, _)| key.text().rsplit(']').skip(1));
        let number = |text: &str| text.rsplit('_').next()?.parse().ok();
        Self { taken: bracketed.map(|text| number(text).unwrap_or(1)).collect(), last: 0 }
    }

    fn next_form(&mut self) -> Form {
        self.last += 1;
        while self.taken.contains(&self.last) {
            self.last += 1;
        }
        if self.last == 1 { Form::Plain } else { Form::Numbered(self.last) }
    }
}
