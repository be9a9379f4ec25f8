//! The steps that carry an operation out: claiming an attempt, and recording its outcome.

use std::time::Duration;

use super::recorder::OperationRecorder;
use super::{
    AttemptStatus, Change, Checked, ExecutionProfile, Intent, Judged, OperationRefusal,
    OperationStatus, Outcome, Provenance, Ruling, Target,
};
use crate::command::Refusal;
use crate::flow::Reader;
use crate::run::Run;
use crate::state::{Rows, is_enabled};

/// The time beyond a dispatch's own timeout in which its outcome must reach the log.
const OUTCOME_GRACE: Duration = Duration::from_secs(30);

impl<S: Rows> OperationRecorder<'_, S> {
    /// Starts the next attempt, if the operation and today's policy both allow it.
    pub(super) fn claim(&mut self, checked: Checked) -> Result<(), Refusal> {
        self.check_claimable()?;
        let generation = self.generation;
        let judged = checked.under(generation)?;
        let Intent { owner, action, session, flow, .. } = self.operation.intent.clone();
        let (Some(mut judged), Some((agent, governed))) =
            (judged, generation.governed_call(&owner, &action, flow.as_deref()))
        else {
            return Err(self.refuse(OperationRefusal::BindingStale, None, None).into());
        };
        if !is_enabled(self.state, &owner.agent, agent) {
            return Err(OperationRefusal::AgentDisabled.into());
        }
        if governed.asks_about_the_session() {
            // What the session has read since the operation began cannot have shaped its arguments.
            let sandbox = judged.sandbox.as_ref();
            let reader = Reader { owner: &owner, session: session.as_ref(), sandbox };
            let exposure =
                self.operation.facts.exposure.unwrap_or_else(|| reader.exposure(self.state));
            judged.results.extend(governed.session_results(exposure));
        }
        let flow_rules = generation.flow_rules(&owner.agent);
        judged.reads_untrusted =
            flow_rules.is_some_and(|rules| rules.is_untrusted(action.as_str()));
        if let Err(refusal) = self.check_ruling(&governed.ruling(&judged.results)) {
            return Err(self.refuse(refusal, None, Some(judged)).into());
        }
        Ok(self.start_attempt(&governed.action.definition.target, judged)?)
    }

    /// Lets an approved tool call through to its agent. That closes its operation, so it passes only once.
    pub(super) fn release(&mut self) -> Result<(), OperationRefusal> {
        if self.operation.intent.profile != ExecutionProfile::HeldInReply {
            return Err(OperationRefusal::Conflict);
        }
        self.check_claimable()?;
        let intent = &self.operation.intent;
        if !intent.terms_hold(self.generation) {
            return Err(OperationRefusal::BindingStale);
        }
        let name = &intent.owner.agent;
        if !self.generation.agent(name).is_some_and(|agent| is_enabled(self.state, name, agent)) {
            return Err(OperationRefusal::AgentDisabled);
        }
        self.record(Change::Released, OperationStatus::Released);
        Ok(())
    }

    /// Checks what depends on the operation and its run, and not on policy.
    fn check_claimable(&mut self) -> Result<(), OperationRefusal> {
        let operation = &self.operation;
        if !matches!(operation.status, OperationStatus::Authorized | OperationStatus::Failed) {
            return Err(operation.why_closed());
        }
        if operation.is_on_hold(self.state) {
            return Err(OperationRefusal::RecoveryHold);
        }
        // Another attempt would end the same way, and repeat whatever the tool did before it asked.
        if operation.was_asked_for_input() {
            return Err(OperationRefusal::InputRequired);
        }
        if let Some(id) = operation.intent.run {
            let awaited = Run::live(id, self.now, self.state).and_then(|run| run.awaited);
            if awaited.is_none_or(|awaited| awaited.reference != operation.intent.reference) {
                return Err(OperationRefusal::RunEnded);
            }
        }
        if operation.erase_at.is_none() {
            return Err(OperationRefusal::PayloadUnavailable);
        }
        Ok(())
    }

    /// Checks today's ruling. An approval holds only under the terms that it was given for.
    fn check_ruling(&self, ruling: &Ruling) -> Result<(), OperationRefusal> {
        let was_approved = self.operation.approval.is_some();
        match ruling {
            Ruling::Deny(_) => Err(ruling.refusal()),
            Ruling::Approval(_) if !was_approved => Err(OperationRefusal::ApprovalRequired),
            _ if was_approved && !self.operation.intent.terms_hold(self.generation) => {
                Err(OperationRefusal::BindingStale)
            }
            Ruling::Allow | Ruling::Approval(_) => Ok(()),
        }
    }

    fn start_attempt(&mut self, target: &Target, judged: Judged) -> Result<(), OperationRefusal> {
        let deadline = match target {
            Target::Http(http) => self.now + http.timeout + OUTCOME_GRACE,
            // The server is asked once for its schema, and once for the call.
            Target::Mcp(mcp) => self.now + 2 * mcp.timeout + OUTCOME_GRACE,
            Target::External { report_within } => self.now + *report_within,
            Target::Delegated { answer_within, .. } => self.now + *answer_within,
            Target::Plan | Target::Agent => return Err(OperationRefusal::ActionNotFound),
        };
        let attempt = self.operation.attempt_count() + 1;
        let profile = target.profile();
        let claimed =
            Change::AttemptClaimed { attempt, judged, destination: target.id(), profile, deadline };
        self.record(claimed, OperationStatus::Executing);
        if profile == ExecutionProfile::TalonForwarded {
            self.note(Change::AttemptArmed { attempt });
        }
        Ok(())
    }

    /// Records an outcome, however late it is. A late success closes the operation, since another
    /// attempt would act twice.
    pub(super) fn complete(&mut self, attempt: u32, outcome: Outcome) {
        let is_latest =
            self.operation.attempt.as_ref().is_some_and(|latest| latest.ordinal == attempt);
        let status = match (self.operation.status, outcome.status) {
            (OperationStatus::Executing | OperationStatus::Unknown, AttemptStatus::Failed)
                if is_latest =>
            {
                OperationStatus::Failed
            }
            (OperationStatus::Executing, AttemptStatus::Unknown) if is_latest => {
                OperationStatus::Unknown
            }
            (_, AttemptStatus::Succeeded) => OperationStatus::Succeeded,
            (unchanged, _) => unchanged,
        };
        self.record(Change::AttemptCompleted { attempt, outcome }, status);
    }

    /// Records what the caller says of an attempt that it made. Saying it again adds no event.
    pub(super) fn report(
        &mut self,
        ordinal: u32,
        status: AttemptStatus,
    ) -> Result<(), OperationRefusal> {
        let latest = self.operation.attempt.as_ref().ok_or(OperationRefusal::NotFound)?;
        if !(1..=latest.ordinal).contains(&ordinal) {
            return Err(OperationRefusal::NotFound);
        }
        if latest.profile != ExecutionProfile::ExternallyExecuted {
            return Err(OperationRefusal::NotExternal);
        }
        if latest.ordinal != ordinal {
            return Err(OperationRefusal::AttemptSettled);
        }
        if latest.status() == status {
            return Ok(());
        }
        if matches!(latest.status(), AttemptStatus::Succeeded | AttemptStatus::Failed) {
            return Err(OperationRefusal::AttemptSettled);
        }
        let code = format!("reported_{status}");
        let outcome =
            Outcome { status, provenance: Provenance::ClientAsserted, ..Outcome::unknown(&code) };
        self.complete(ordinal, outcome);
        Ok(())
    }
}
