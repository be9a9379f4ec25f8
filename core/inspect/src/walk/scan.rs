//! Runs the detectors on one text, and records what they find.

use std::ops::Range;

use talon_domain::content::Zone;

use super::Walk;
use crate::detect::{Match, Rule};
use crate::findings::{Hit, HitKind, Step, tally};
use crate::inspection::history;
use crate::json::Value;
use crate::pseudonyms::Mention;
use crate::role::FREE_TEXT_FIELDS;
use crate::{ExtraMatch, Lookups};

/// The fields, in any provider's format, that hold schemas, names of tools and other settings. A model finds
/// places in an `enum` and people among voices, and a request in which those are replaced is not valid.
const SETTINGS: [&str; 23] = [
    "additionalModelRequestFields",
    "context_management",
    "format",
    "generationConfig",
    "generation_config",
    "guided_choice",
    "guided_json",
    "inferenceConfig",
    "json_schema",
    "mcp_servers",
    "namespace",
    "outputConfig",
    "output_config",
    "output_format",
    "response_format",
    "server_label",
    "server_name",
    "stop",
    "stop_sequences",
    "toolConfig",
    "tool_choice",
    "voice",
    "web_search_options",
];

/// Whether a field of one of the format's own objects is left to the patterns. In Responses, the object
/// under `text` has the reply's schema.
pub(super) fn is_a_setting(key: &str, value: Value<'_>) -> bool {
    SETTINGS.contains(&key) || (key == "text" && value.get("format").is_some())
}

impl<'w> Walk<'w> {
    /// `key` is the JSON key that the text is the value of.
    pub(crate) fn scan(&mut self, text: &str, key: &str) {
        let lookups = self.lookups_for(text);
        let matches = if self.detectors.knows_values() {
            let mut matches = self.detectors.find_at(history::index_of(&self.path), text, key);
            // A name that was found elsewhere is not replaced where a model could only do harm.
            matches.retain(|found| lookups.is_some() || found.rule.detector.is_none());
            matches
        } else {
            self.detectors.find(text, key)
        };
        let mentions = self.mentions_in(text);
        self.scan_on_trial(text, key);
        if let Some(lookups) = lookups.filter(|lookups| lookups.reads(self.zone)) {
            self.scan_extra(lookups, text, &matches, &mentions);
        }
        self.record_with_mentions(text, matches, &mentions);
    }

    /// Gives `None` where a model or a scanner must change nothing, whatever zones policy gives it.
    fn lookups_for(&self, text: &str) -> Option<&'w dyn Lookups> {
        let lookups = self.lookups.filter(|lookups| lookups.has_detectors())?;
        let is_of_the_format = is_a_keyword(text) || (is_a_code(text) && !self.is_in_free_text());
        (!is_of_the_format).then_some(lookups)
    }

    /// Whether the walk is in a message, a tool's content or a file, and not among the format's settings.
    fn is_in_free_text(&self) -> bool {
        let field = self.path.iter().rev().find_map(Step::defined_name);
        self.is_in_a_file
            || self.string_levels > 0
            || field.is_some_and(|field| FREE_TEXT_FIELDS.contains(&field))
    }

    pub(crate) fn scan_on_trial(&mut self, text: &str, key: &str) {
        for found in self.detectors.find_on_trial(text, key) {
            tally(&mut self.content.trial_findings, found.rule, self.zone, &self.path);
        }
    }

    /// Adds what only the header of a table's column reveals to the rules on trial. A value close under
    /// its header can count twice.
    pub(super) fn scan_on_trial_under_header(&mut self, cell: &str, header: &str) {
        if self.detectors.find_on_trial(cell, "").is_empty() {
            self.scan_on_trial(cell, header);
        }
    }

    /// Adds what a model or a scanner finds besides the matches of the patterns and the pseudonyms.
    fn scan_extra(
        &mut self,
        lookups: &dyn Lookups,
        text: &str,
        of_patterns: &[Match<'_>],
        mentions: &[Mention<'_>],
    ) {
        let zone = self.zone;
        let find = |normal: &str| lookups.matches_in(normal, zone);
        let pseudonyms = mentions.iter().map(|mention| mention.span.clone());
        for found in self.detectors.find_extra(text, of_patterns, pseudonyms, find) {
            let ExtraMatch { span, rule, entity, tier, detector, is_on_trial } = found;
            let rule = Rule { name: rule, entity, tier, detector: Some(detector) };
            if is_on_trial {
                tally(&mut self.content.trial_findings, &rule, zone, &self.path);
            } else {
                self.record_match(&rule, span);
            }
        }
    }

    /// Tallies the matches in a text. In a reply, it also looks for pseudonyms to restore.
    pub(crate) fn record(&mut self, text: &str, matches: Vec<Match<'_>>) {
        let mentions = self.mentions_in(text);
        self.record_with_mentions(text, matches, &mentions);
    }

    /// Like [`record`](Self::record), for a part of a stream, whose pseudonyms are found in their context.
    pub(crate) fn record_with_mentions(
        &mut self,
        text: &str,
        mut matches: Vec<Match<'_>>,
        mentions: &[Mention<'_>],
    ) {
        // In `password=CREDENTIAL_qhxkzmwdrt`, the pseudonym is no secret.
        matches.retain(|found| !Mention::any_covers(mentions, &found.span));
        for found in matches {
            self.record_match(found.rule, found.span);
        }
        let Some(reply) = &mut self.in_reply else { return };
        reply.scanned_bytes += text.len() as u64;
        if self.can_change() {
            self.record_placeholders(text, mentions);
        }
    }

    fn record_match(&mut self, rule: &Rule, span: Range<usize>) {
        let finding = tally(&mut self.content.findings, rule, self.zone, &self.path);
        if self.can_change() {
            self.hits.push(Hit::new(span, HitKind::Finding(finding)));
        }
    }

    fn can_change(&self) -> bool {
        self.zone != Zone::Signed && !self.zone.is_in_a_pdf()
    }
}

/// Whether the text is like `assistant` or `tool_result`. The formats have such words everywhere, and a
/// request or a reply in which one is replaced is no longer valid.
fn is_a_keyword(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'_')
}

/// Whether the text is like `STOP`, `gpt-5` or `42`, and unlike `Anna`.
fn is_a_code(text: &str) -> bool {
    let is_one_word = text.bytes().all(|byte| byte.is_ascii_graphic());
    let is_capitalised = text.starts_with(|first: char| first.is_ascii_uppercase())
        && text.bytes().any(|byte| byte.is_ascii_lowercase())
        && !text.bytes().any(|byte| byte.is_ascii_digit() || byte == b'_');
    is_one_word && !is_capitalised
}
