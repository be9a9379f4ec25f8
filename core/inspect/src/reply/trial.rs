//! Lets the rules that are on trial read a stream. They change nothing, so they hold nothing back, and
//! read each text in long stretches after it has gone out.

use talon_domain::content::Finding;

use super::ReplyReader;
use super::lane::Lane;

/// How much of one text is gathered before it is read.
const STRETCH_BYTES: usize = 8 * 1024;

impl ReplyReader<'_> {
    pub(super) fn try_piece(&mut self, lane: &mut Lane, piece: &str) {
        if !self.detectors.has_trial() {
            return;
        }
        lane.untried.push_str(piece);
        if lane.untried.len() < STRETCH_BYTES {
            return;
        }
        // A stretch ends at a line if it can, since a value seldom goes on over one.
        let last_break = lane.untried.rfind('\n').filter(|at| *at >= STRETCH_BYTES / 2);
        let rest = lane.untried.split_off(last_break.unwrap_or(lane.untried.len()));
        self.try_rest(lane);
        lane.untried = rest;
    }

    pub(super) fn try_rest(&mut self, lane: &mut Lane) {
        if lane.untried.is_empty() {
            return;
        }
        let mut walk = self.walk(lane.zone);
        walk.scan_on_trial(&std::mem::take(&mut lane.untried), "");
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
