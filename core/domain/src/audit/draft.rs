//! What a draft policy would have made of recorded facts. Where the facts do not say, it reports a
//! doubt instead of a verdict.

use super::draft_detectors::DetectorComparison;
use crate::action::{ConditionResults, Governed};
use crate::call::{Body, Call, CallDecided, CallSettled, RULES_VERSION, Rewrite, decide_call_for};
use crate::choices::choices;
use crate::content::{Content, Unreadable};
use crate::denial::{Denial, IdentityFailure};
use crate::policy::{AttachmentAction, Generation, Permission};
use crate::state::Rows;
use crate::time::Timestamp;

choices! {
    /// Why a verdict cannot be determined.
    Doubt {
        /// The draft has a detector that has not even run on trial, and the log holds no text to run it on.
        #[default]
        NewRecognizer = "new_recognizer",
        /// The draft exempts other values, and the log does not hold the values that were found.
        ExemptionsChanged = "pii_allow_changed",
        /// The call was refused before its body was read.
        BodyNotInspected = "body_not_inspected",
        /// A new condition or schema needs arguments that have been erased or cannot be read.
        ArgumentsUnavailable = "arguments_unavailable",
        /// A limit is reached only if earlier calls count, whose own verdicts are in doubt.
        EarlierCalls = "earlier_calls_undeterminable",
        /// The model or the scanner that was on trial did not read all of this request.
        TrialIncomplete = "trial_incomplete",
        /// The draft has a flow rule that did not run, or other untrusted tools, and the log holds no conversation.
        FlowNotTraced = "flow_not_traced",
    }
}

impl Generation {
    /// Decides a recorded call again, under today's rules and with this generation as the draft.
    ///
    /// `original` is the generation that decided the call, and `at` is the time of its record.
    pub fn decide_as_draft(
        &self,
        original: &Self,
        recorded: &CallDecided,
        at: Timestamp,
        state: &mut impl Rows,
    ) -> Result<CallDecided, Doubt> {
        let agent = recorded.agent_under(self, state);
        let agent_name = agent.as_ref().map(|agent| &agent.name);
        let original_agent = recorded.caller.as_ref().map(|caller| &caller.agent);
        let detectors = DetectorComparison::new(original, original_agent, self, agent_name);
        let comparison = PolicyComparison { original, draft: self, detectors };
        let call = comparison.call_under_draft(&recorded.call);
        // The key of an agent that the draft lacks would not have been accepted at all.
        let has_lost_its_key = call.delegation().is_none()
            && agent_name.is_some_and(|name| self.agent(name).is_none());
        let mut decided = decide_call_for(self, RULES_VERSION, agent, call, at, state);
        if has_lost_its_key {
            decided.verdict.denials = vec![Denial::Identity(IdentityFailure::AgentKey)];
        }
        match comparison.doubt_about(&decided) {
            Some(doubt) => Err(doubt),
            None => Ok(decided),
        }
    }

    /// A recorded settlement, with the findings in its reply that this draft would act on.
    pub fn settlement_as_draft(
        &self,
        original: &Self,
        recorded: &CallSettled,
    ) -> Result<CallSettled, Doubt> {
        let agent = Some(&recorded.reservation.owner.agent);
        let mut settled = recorded.clone();
        let detectors = DetectorComparison::new(original, agent, self, agent);
        detectors.apply_to_reply(&mut settled.reply);
        if detectors.lacks_a_trial(&settled.reply.detectors) {
            return Err(Doubt::TrialIncomplete);
        }
        Ok(settled)
    }
}

/// The two policies that meet over one recorded call.
struct PolicyComparison<'a> {
    original: &'a Generation,
    draft: &'a Generation,
    detectors: DetectorComparison<'a>,
}

impl PolicyComparison<'_> {
    /// The facts that inspection would have gathered under the draft, as far as they are known.
    fn call_under_draft(&self, recorded: &Call) -> Call {
        let mut call = recorded.clone();
        if let Body::Read { content, digest } = &mut call.body {
            self.detectors.apply_to_request(content);
            // Whether a rewrite would have passed its second inspection is no matter of policy.
            call.rewrite.get_or_insert(Rewrite {
                bytes: call.body_bytes,
                digest: *digest,
                clean: true,
            });
        }
        call
    }

    /// Whether the call's path could name another route under the draft.
    fn moves_base_path(&self, call: &Call) -> bool {
        let [before, after] = [self.original, self.draft].map(|generation| {
            let (_, provider) = generation.provider_of(call).ok()?;
            Some(&provider.base_path)
        });
        before != after
    }

    /// Whether the draft has a new rule on files, and the record has one of which nothing is known. Earlier
    /// releases read none.
    fn guards_files_that_were_not_read(&self, content: &Content) -> bool {
        let before = self.original.policy().organization.attachments;
        let after = self.draft.policy().organization.attachments;
        let guards =
            after.action == AttachmentAction::Block || after.pii_in_pdf == Permission::Deny;
        let is_unknown = content.not_inspected.contains(&Unreadable::File)
            && content.largest_attachment_bytes == 0;
        guards && before != after && is_unknown
    }

    fn doubt_about(&self, decided: &CallDecided) -> Option<Doubt> {
        let call = &decided.call;
        let denial = decided.verdict.denials.first();
        if denial == Some(&Denial::RouteUnknown)
            && (call.route.is_some() || self.moves_base_path(call))
        {
            return Some(Doubt::BodyNotInspected);
        }

        let exempted_before = self.original.policy().organization.exemptions;
        let exempted_after = self.draft.policy().organization.exemptions;
        let exemptions_differ = exempted_before != exempted_after;
        let has_findings = call.body.content().is_some_and(|content| !content.findings.is_empty());
        if exemptions_differ && exempted_after.is_some() && has_findings {
            return Some(Doubt::ExemptionsChanged);
        }
        // The doubts that remain are about further findings, which would not undo a denial.
        if denial.is_some() {
            return None;
        }
        if let Some(content) = call.body.content() {
            if self.detectors.adds_a_detector() {
                return Some(Doubt::NewRecognizer);
            }
            if self.detectors.lacks_a_trial(&content.detectors) {
                return Some(Doubt::TrialIncomplete);
            }
            if self.guards_files_that_were_not_read(content) {
                return Some(Doubt::BodyNotInspected);
            }
        }
        if exemptions_differ && exempted_before.is_some() {
            return Some(Doubt::ExemptionsChanged);
        }
        None
    }
}

impl Governed<'_> {
    /// The results of these rules' conditions, taken from those that were recorded under `then`.
    /// This is `None` if a condition or the schema is new, so that the arguments are needed.
    pub fn results_from(
        self,
        then: Governed<'_>,
        recorded: &ConditionResults,
    ) -> Option<ConditionResults> {
        if self.action.definition.schema != then.action.definition.schema {
            return None;
        }
        let mut results = ConditionResults::new();
        for (id, rule) in self.rules().filter(|(_, rule)| rule.condition.is_some()) {
            let (old_id, _) = then.rules().find(|(_, old)| old.condition == rule.condition)?;
            results.insert(id.to_string(), *recorded.get(&old_id.to_string())?);
        }
        Some(results)
    }
}
