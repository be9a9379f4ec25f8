//! Sends each step of an operation to its rule, after applying whatever has lapsed.

use super::recorder::OperationRecorder;
use super::{
    ApprovalStatus, Change, ExecutionProfile, Operation, OperationRefusal, OperationStatus,
    Outcome, Step,
};
use crate::command::Refusal;
use crate::event::Event;
use crate::ids::OperationRef;
use crate::policy::Generation;
use crate::state::Rows;
use crate::time::Timestamp;

/// Decides one step of an existing operation.
pub(crate) fn step_operation(
    reference: OperationRef,
    step: Step,
    generation: &Generation,
    now: Timestamp,
    state: &mut impl Rows,
    events: &mut Vec<Event>,
) -> Result<(), Refusal> {
    let operation = Operation::find(reference, state).ok_or(OperationRefusal::NotFound)?;
    let mut recorder = OperationRecorder::new(operation, generation, now, state, events);
    recorder.lapse();
    match step {
        Step::Lapse => {}
        Step::Decide { approver, also_known_as, approves, reason } => {
            recorder.decide(approver, also_known_as.as_ref(), approves, reason)?
        }
        Step::Cancel => recorder.cancel()?,
        Step::Claim(checked) => recorder.claim(checked)?,
        Step::Release => recorder.release()?,
        Step::Observe { attempt, outcome } => recorder.complete(attempt, outcome),
        Step::Report { attempt, status } => recorder.report(attempt, status)?,
        Step::Reconcile { approver, succeeded, reason } => {
            recorder.reconcile(approver, None, succeeded, reason)?;
        }
        Step::ReconcileAttempt { attempt, approver, succeeded, reason } => {
            recorder.reconcile(approver, Some(attempt), succeeded, reason)?;
        }
        Step::Erased => recorder.erase(),
    }
    Ok(())
}

impl<S: Rows> OperationRecorder<'_, S> {
    /// Records what time and policy have done to the operation since its last event.
    pub(super) fn lapse(&mut self) {
        let operation = &self.operation;
        let is_overdue = operation.lapses_at().is_some_and(|at| self.now >= at);
        if !is_overdue {
            if operation.status == OperationStatus::AwaitingApproval
                && !operation.intent.terms_hold(self.generation)
            {
                self.end_approval(ApprovalStatus::Invalidated);
            }
            return;
        }
        if operation.status == OperationStatus::Executing
            && let Some(attempt) = &operation.attempt
        {
            let code = match attempt.profile {
                ExecutionProfile::TalonForwarded => "interrupted_after_arm",
                ExecutionProfile::RuntimeDelegated => "no_response",
                ExecutionProfile::ExternallyExecuted
                | ExecutionProfile::NotExecuted
                | ExecutionProfile::HeldInReply => "report_overdue",
            };
            self.complete(attempt.ordinal, Outcome::unknown(code));
        } else {
            self.end_approval(ApprovalStatus::Expired);
        }
    }

    fn cancel(&mut self) -> Result<(), OperationRefusal> {
        match self.operation.status {
            OperationStatus::AwaitingApproval => self.end_approval(ApprovalStatus::Cancelled),
            OperationStatus::Authorized | OperationStatus::Failed => {
                self.record(Change::Cancelled, OperationStatus::Cancelled);
            }
            OperationStatus::Cancelled => {}
            OperationStatus::Executing
            | OperationStatus::Succeeded
            | OperationStatus::Released
            | OperationStatus::Unknown
            | OperationStatus::Denied => return Err(self.operation.why_closed()),
        }
        Ok(())
    }

    fn end_approval(&mut self, status: ApprovalStatus) {
        self.record(Change::ApprovalEnded { status }, OperationStatus::Cancelled);
    }

    fn erase(&mut self) {
        if self.operation.erase_at.is_none() {
            return;
        }
        // No one may approve what no one can read. Cancelling is refused only if the operation is
        // past being approved or claimed, and then it may keep its status.
        self.cancel().ok();
        self.note(Change::Erased);
    }
}
