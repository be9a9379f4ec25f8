//! Checks whether a series of events could have happened under any policy.
//!
//! It needs nothing but the events. It restates the rules on purpose instead of calling the code
//! that decides, so that a mistake there does not pass here too.

use std::collections::{BTreeMap, BTreeSet};

use crate::action::{
    ApprovalStatus, AttemptStatus, Change, Operation, OperationEvent, OperationStatus, Requirement,
    Reviewer, Ruling,
};
use crate::event::{Entry, Event};
use crate::ids::{OperationRef, RunId, Seq, SessionId};
use crate::run::{Run, RunChange};
use crate::time::Timestamp;

/// Follows sessions, operations and runs, and objects to the first event that is impossible.
#[derive(Default)]
pub struct Lifecycle {
    operations: BTreeMap<OperationRef, Operation>,
    open_calls: BTreeSet<Seq>,
    completed: BTreeSet<SessionId>,
    runs: BTreeMap<RunId, Run>,
}

impl Lifecycle {
    /// Takes every event of a session or an operation, in order. An error says what is impossible.
    #[deny(clippy::wildcard_enum_match_arm, clippy::match_wildcard_for_single_variants)]
    pub fn follow(&mut self, entry: &Entry) -> Result<(), &'static str> {
        let session = entry.event.about().session;
        let is_session_open = session.is_none_or(|(place, _)| !self.completed.contains(&place.id));
        match &entry.event {
            Event::CallDecided(decided) => {
                if !decided.verdict.allowed() {
                    return Ok(());
                }
                if decided.verdict.reserved_price().is_some() {
                    self.open_calls.insert(entry.seq);
                }
                require(is_session_open, "a call is allowed in a completed session")
            }
            Event::CallSettled(settled) => {
                let call = settled.reservation.call;
                let was_open = self.open_calls.contains(&call);
                if !settled.is_deferred() {
                    self.open_calls.remove(&call);
                }
                require(was_open, "it settles no open call")
            }
            Event::SessionCompleted { session, .. } => {
                let is_first_time = self.completed.insert(session.id);
                require(is_first_time, "the session is completed twice")
            }
            Event::Operation(event) => self.follow_operation(event, entry, is_session_open),
            Event::Run(event) => {
                let is_new_work = event.change != RunChange::Erased;
                self.follow_run(event.task.id, entry, is_new_work)
            }
            Event::LogCreated { .. }
            | Event::LogContinued(_)
            | Event::KeysRotated(_)
            | Event::CheckpointPublished { .. }
            | Event::GenerationPart { .. }
            | Event::GenerationActivated { .. }
            | Event::GenerationRejected(_)
            | Event::AgentDisabled { .. }
            | Event::AgentEnabled { .. }
            | Event::SubjectBound { .. }
            | Event::SubjectUnbound { .. }
            | Event::FileBindingEnded { .. }
            | Event::ExternalDenied { .. }
            | Event::SecretSet(_)
            | Event::SecretDeleted { .. }
            | Event::CallFailed(_)
            | Event::StrayReply(_)
            | Event::IdentityRefused { .. }
            | Event::IdentityRefusalsCounted { .. }
            | Event::AgentRefusalsCounted(_)
            | Event::BudgetThresholdCrossed(_)
            | Event::ToolCallRefused(_)
            | Event::SelfCallDecided(_)
            | Event::Intercepted(_)
            | Event::McpDecided(_)
            | Event::McpReplied(_)
            | Event::CredentialIssued(_)
            | Event::CredentialRevoked { .. }
            | Event::Access(_)
            | Event::Custody(_)
            | Event::WebhookSwitched { .. }
            | Event::WebhookSkipped { .. }
            | Event::WebhookAdded { .. }
            | Event::WebhookDelivered { .. } => Ok(()),
        }
    }

    fn follow_run(
        &mut self,
        id: RunId,
        entry: &Entry,
        is_new_work: bool,
    ) -> Result<(), &'static str> {
        let before = self.runs.remove(&id);
        let has_ended = before.as_ref().is_some_and(|run| run.status.is_final());
        require(!(has_ended && is_new_work), "the run goes on after its end")?;
        if let Some(after) = Run::fold(before, entry) {
            self.runs.insert(id, after);
        }
        Ok(())
    }

    fn follow_operation(
        &mut self,
        event: &OperationEvent,
        entry: &Entry,
        is_session_open: bool,
    ) -> Result<(), &'static str> {
        if let Some(run) = event.intent.run {
            let is_new_work =
                matches!(event.change, Change::Established { .. } | Change::AttemptClaimed { .. });
            self.follow_run(run, entry, is_new_work)?;
        }
        let new = || Operation::new(event.intent.clone(), entry.time);
        let operation = self.operations.entry(event.intent.reference).or_insert_with(new);
        require(
            is_session_open || event.ordinal > 1,
            "an operation begins in a completed session",
        )?;
        require(event.intent == operation.intent, "the operation's action or arguments change")?;
        let is_next =
            event.ordinal == operation.version + 1 && event.was == operation.recorded_status();
        require(is_next, "it does not follow the step before it")?;
        require(
            is_possible(operation, event, entry.time),
            "this step cannot follow from the operation's status",
        )?;
        operation.fold(event, entry);
        Ok(())
    }
}

fn require(condition: bool, otherwise: &'static str) -> Result<(), &'static str> {
    if condition { Ok(()) } else { Err(otherwise) }
}

/// Whether an event can happen, at the time `at`, to an operation that stands as `before`.
#[deny(clippy::wildcard_enum_match_arm, clippy::match_wildcard_for_single_variants)]
fn is_possible(before: &Operation, event: &OperationEvent, at: Timestamp) -> bool {
    use OperationStatus::{
        Authorized, AwaitingApproval, Cancelled, Executing, Failed, Released, Succeeded, Unknown,
    };

    let Some(was) = before.recorded_status() else { return is_possible_start(event) };
    let status = event.status;
    let attempts = before.attempt_count();
    let is_in_time = before.approval.as_ref().is_none_or(|approval| at < approval.expires_at);
    match &event.change {
        Change::Established { .. } => false,
        Change::ApprovalRequested { .. } => {
            before.approval.is_none() && was == AwaitingApproval && status == AwaitingApproval
        }
        Change::ApprovalDecided { by, approves, status: approval_status, .. } => {
            let follows = match approval_status {
                ApprovalStatus::Approved => {
                    *approves && status == Authorized && completes_quorums(before, by)
                }
                ApprovalStatus::Pending => *approves && status == AwaitingApproval,
                ApprovalStatus::Rejected => !approves && status == Cancelled,
                ApprovalStatus::Expired
                | ApprovalStatus::Cancelled
                | ApprovalStatus::Invalidated => false,
            };
            follows && was == AwaitingApproval && is_in_time && event.intent.admits(&by.groups)
        }
        Change::ApprovalEnded { .. } | Change::Cancelled => {
            matches!(was, AwaitingApproval | Authorized | Failed) && status == Cancelled
        }
        Change::AttemptClaimed { attempt, .. } => {
            let may_claim = was == Failed || (was == Authorized && is_in_time);
            may_claim && *attempt == attempts + 1 && status == Executing
        }
        Change::Released => was == Authorized && is_in_time && status == Released,
        Change::AttemptArmed { attempt } => {
            *attempt == attempts && was == Executing && status == Executing
        }
        Change::AttemptCompleted { attempt, outcome } => {
            // The outcome of an earlier attempt leaves the status as it was.
            let follows = status == was || status == status_after_outcome(was, outcome.status);
            follows && (1..=attempts).contains(attempt)
        }
        Change::Reconciled { by, succeeded, .. } => {
            let without_effect = if was == Unknown { Failed } else { was };
            let expected = if *succeeded { Succeeded } else { without_effect };
            status == expected && event.intent.admits(&by.groups)
        }
        Change::Joined(_) => {
            matches!(was, AwaitingApproval | Authorized | Executing | Failed | Unknown)
                && status == was
        }
        Change::Conflicted { .. } | Change::Refused { .. } | Change::Erased => status == was,
    }
}

fn is_possible_start(event: &OperationEvent) -> bool {
    let expected = match event.intent.ruling {
        Ruling::Allow => OperationStatus::Authorized,
        Ruling::Approval(_) => OperationStatus::AwaitingApproval,
        Ruling::Deny(_) => OperationStatus::Denied,
    };
    matches!(event.change, Change::Established { .. }) && event.status == expected
}

/// Whether one more reviewer's yes meets every requirement of an operation.
fn completes_quorums(before: &Operation, last: &Reviewer) -> bool {
    let mut agreed = vec![last];
    if let Some(approval) = &before.approval {
        agreed.extend(approval.decisions.iter().map(|decision| &decision.by));
    }
    before.intent.ruling.requirements().iter().all(|Requirement { quorum, .. }| {
        let members = agreed.iter().filter(|reviewer| quorum.admits(&reviewer.groups));
        let names: BTreeSet<_> = members.map(|reviewer| &reviewer.name).collect();
        names.len() >= usize::from(quorum.approvers)
    })
}

fn status_after_outcome(was: OperationStatus, outcome: AttemptStatus) -> OperationStatus {
    match (was, outcome) {
        (_, AttemptStatus::Succeeded) => OperationStatus::Succeeded,
        (OperationStatus::Executing | OperationStatus::Unknown, AttemptStatus::Failed) => {
            OperationStatus::Failed
        }
        (OperationStatus::Executing, _) => OperationStatus::Unknown,
        (unchanged, _) => unchanged,
    }
}
