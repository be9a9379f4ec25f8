//! What a draft policy's detectors would have found, as far as the recorded findings tell.

use std::collections::BTreeSet;

use crate::call::{ReplyFacts, ReplyFault};
use crate::content::{Content, Finding, Recognizer};
use crate::detection::{DetectorKind, DetectorRun, ExtraDetector};
use crate::ids::{AgentName, Label};
use crate::policy::Generation;

/// Some of the detectors that one policy has for one agent, apart from the default rules.
#[derive(Default)]
struct DetectorSet<'a> {
    recognizers: Vec<&'a Recognizer>,
    optional_rules: BTreeSet<&'a Label>,
    extra: Vec<&'a ExtraDetector>,
}

impl<'a> DetectorSet<'a> {
    /// Those whose findings policy acts on.
    fn enforced(generation: &'a Generation, agent: Option<&AgentName>) -> Self {
        let mut set = Self::default();
        for rules in generation.rules_for(agent) {
            set.recognizers.extend(&rules.recognizers);
            set.optional_rules.extend(&rules.optional_rules);
        }
        let extra = generation.policy().organization.detectors.iter();
        set.extra.extend(extra.filter(|detector| !detector.on_trial));
        set
    }

    /// Those that run, on trial or not.
    fn running(generation: &'a Generation, agent: Option<&AgentName>) -> Self {
        let mut set = Self::enforced(generation, agent);
        for rules in generation.rules_for(agent) {
            set.recognizers.extend(&rules.trial_recognizers);
            set.optional_rules.extend(&rules.trial_rules);
        }
        set.extra = generation.policy().organization.detectors.iter().collect();
        set
    }
}

/// The detectors that ran on a recorded call, and those that a draft would act on.
pub(super) struct DetectorComparison<'a> {
    ran: DetectorSet<'a>,
    draft: DetectorSet<'a>,
}

impl<'a> DetectorComparison<'a> {
    /// A sandbox may be another agent's under the draft, so each policy comes with its agent.
    pub(super) fn new(
        original: &'a Generation,
        original_agent: Option<&AgentName>,
        draft: &'a Generation,
        draft_agent: Option<&AgentName>,
    ) -> Self {
        Self {
            ran: DetectorSet::running(original, original_agent),
            draft: DetectorSet::enforced(draft, draft_agent),
        }
    }

    /// Whether the draft acts on a detector that did not run, so that the log lacks its findings.
    pub(super) fn adds_a_detector(&self) -> bool {
        let has_run = |new: &&ExtraDetector| {
            self.same_in_original(new).is_some_and(|old| {
                new.zones.is_subset(&old.zones) && (old.reads_replies || !new.reads_replies)
            })
        };
        !self.draft.recognizers.iter().all(|new| self.ran.recognizers.contains(new))
            || !self.draft.optional_rules.is_subset(&self.ran.optional_rules)
            || !self.draft.extra.iter().all(has_run)
    }

    /// Whether the draft acts on a detector that was on trial in one of these runs, and did not finish.
    pub(super) fn lacks_a_trial(&self, runs: &[DetectorRun]) -> bool {
        let has_failed = |run: &&DetectorRun| run.on_trial && run.fault.is_some();
        runs.iter().filter(has_failed).any(|run| self.kept(run.kind).is_some())
    }

    /// Leaves a request with the findings that the draft would act on.
    pub(super) fn apply_to_request(&self, content: &mut Content) {
        content.findings.append(&mut content.trial_findings);
        content.findings.retain(|finding| self.keeps(finding));
        content.detectors.retain(|run| self.kept(run.kind).is_some());
    }

    /// The same for a reply. The actions beside its findings mean nothing afterwards.
    pub(super) fn apply_to_reply(&self, reply: &mut ReplyFacts) {
        let reads_replies = |kind| self.kept(kind).is_some_and(|detector| detector.reads_replies);
        for finding in reply.trial_findings.drain(..) {
            reply.findings.push((finding, Default::default()));
        }
        reply.findings.retain(|(finding, _)| {
            self.keeps(finding) && finding.detector.is_none_or(reads_replies)
        });
        reply.detectors.retain(|run| reads_replies(run.kind));
        let still_fails = reply.detectors.iter().any(|run| run.binding_fault().is_some());
        if reply.unread == Some(ReplyFault::DetectorFailed) && !still_fails {
            reply.unread = None;
        }
    }

    /// Whether the draft acts on the very detector that made this finding.
    fn keeps(&self, finding: &Finding) -> bool {
        if let Some(kind) = finding.detector {
            let Some(new) = self.kept(kind) else { return false };
            // A name that is found once is also replaced in the zones that the detector does not read.
            let is_a_repeat =
                self.same_in_original(new).is_some_and(|old| !old.reads(finding.zone));
            return new.reads(finding.zone) || is_a_repeat;
        }
        let mut recognizers = self.ran.recognizers.iter();
        if let Some(recognizer) = recognizers.find(|old| old.name == finding.rule) {
            return self.draft.recognizers.contains(recognizer);
        }
        !self.ran.optional_rules.contains(&finding.rule)
            || self.draft.optional_rules.contains(&finding.rule)
    }

    /// The draft's detector of this kind, if it is the one that ran.
    fn kept(&self, kind: DetectorKind) -> Option<&'a ExtraDetector> {
        let new = self.draft.extra.iter().find(|new| new.kind == kind)?;
        self.same_in_original(new)?;
        Some(new)
    }

    fn same_in_original(&self, new: &ExtraDetector) -> Option<&'a ExtraDetector> {
        self.ran.extra.iter().copied().find(|old| old.finds_the_same_as(new))
    }
}
