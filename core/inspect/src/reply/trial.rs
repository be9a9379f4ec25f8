//! Lets the rules that are on trial read a stream. They change nothing, so they hold nothing back, and
//! read each text in long stretches after it has gone out.

use talon_domain::content::Finding;

use super::ReplyReader;
use super::lane::Lane;

/// How much of one text is gathered before it is read.
const STRETCH_BYTES: usize = 8 * 1024;

impl ReplyReader<'_> {
    pub(super) fn gather_for_trial(&mut self, lane: &mut Lane, piece: &str) {
        if !self.detectors.has_trial() {
            return;
        }
        lane.gathered_for_trial.push_str(piece);
        if lane.gathered_for_trial.len() < STRETCH_BYTES {
            return;
        }
        // A stretch ends at a line if it can, since a value seldom goes on over one.
        let last_break = lane.gathered_for_trial.rfind('\n').filter(|at| *at >= STRETCH_BYTES / 2);
        let rest =
            lane.gathered_for_trial.split_off(last_break.unwrap_or(lane.gathered_for_trial.len()));
        self.scan_gathered_on_trial(lane);
        lane.gathered_for_trial = rest;
    }

    pub(super) fn scan_gathered_on_trial(&mut self, lane: &mut Lane) {
        if lane.gathered_for_trial.is_empty() {
            return;
        }
        let mut walk = self.walk(lane.zone);
        walk.scan_on_trial(&std::mem::take(&mut lane.gathered_for_trial), "");
        for finding in &walk.content.trial_findings {
            self.note_trial_finding(finding);
        }
    }

    pub(super) fn note_trial_finding(&mut self, finding: &Finding) {
        let mut known = self.facts.trial_findings.iter_mut();
        match known.find(|known| known.is_of_the_same_rule_and_zone(finding)) {
            Some(known) => known.count = known.count.saturating_add(finding.count),
            None => self.facts.trial_findings.push(finding.clone()),
        }
    }
}
