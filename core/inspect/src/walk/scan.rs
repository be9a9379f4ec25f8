//! Runs the detectors on one text, and records what they find.

use std::ops::Range;

use talon_domain::content::Zone;

use super::Walk;
use crate::detect::{Match, Rule};
use crate::findings::{Hit, HitKind, tally};
use crate::inspection::history;
use crate::pseudonyms::Mention;
use crate::{ExtraMatch, Lookups};

impl Walk<'_> {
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
