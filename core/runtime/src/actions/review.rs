//! An approver's two acts: deciding an approval, and reconciling an unknown outcome.

use talon_domain::{
    Attempt, Command, Credential, Digest, Operation, OperationRef, OperationRefusal, Step,
};

use crate::{Fault, Party, Talon};

const REASON_BYTES_MAX: usize = 1024;

/// An approver's act on an operation of their tenant, with the reason that they gave.
struct Review<'a> {
    approver: &'a Credential,
    operation: Operation,
    reason: &'a str,
    /// `None` if the reason is blank.
    reason_id: Option<Digest>,
}

impl Review<'_> {
    fn required_reason(&self) -> Result<Digest, Fault> {
        self.reason_id.ok_or_else(|| Fault::refused("give a reason: how you know the outcome"))
    }
}

impl Talon {
    async fn begin_review<'a>(
        &self,
        approver: &'a Credential,
        reference: OperationRef,
        reason: &'a str,
    ) -> Result<Review<'a>, Fault> {
        if reason.len() > REASON_BYTES_MAX {
            return Err(Fault::refused("a reason has at most 1024 bytes"));
        }
        let operation = self.operation(reference).await?;
        if approver.role.tenant() != Some(&operation.intent.owner.tenant) {
            return Err(OperationRefusal::NotFound.into());
        }
        let is_given = !reason.trim().is_empty();
        let reason_id = is_given.then(|| Digest::of_reason(self.contents.salt(reference), reason));
        Ok(Review { approver, operation, reason, reason_id })
    }

    async fn submit_review(&self, review: Review<'_>, step: Step) -> Result<Operation, Fault> {
        let reference = review.operation.intent.reference;
        // Once an operation is erased, nothing would erase a reason that was sealed for it.
        let Some(id) = review.reason_id.filter(|_| review.operation.erase_at.is_some()) else {
            return self.operate(reference, step).await;
        };
        let share = self.share_of(Party::Holder(review.approver.id));
        let to_seal = self.reason_to_seal(reference, id, review.reason);
        self.submit_with_content(share, Command::Operate(reference, step), to_seal).await?;
        self.operation(reference).await
    }

    /// Dispatches nothing.
    pub async fn decide_approval(
        &self,
        approver: &Credential,
        reference: OperationRef,
        approves: bool,
        reason: &str,
    ) -> Result<Operation, Fault> {
        let review = self.begin_review(approver, reference, reason).await?;
        if review.reason_id.is_none() && !approves {
            return Err(Fault::refused("give a reason for rejecting"));
        }
        let step = Step::Decide { approver: approver.id, approves, reason: review.reason_id };
        self.submit_review(review, step).await
    }

    /// Settles whichever attempt is the latest.
    pub async fn reconcile(
        &self,
        approver: &Credential,
        reference: OperationRef,
        succeeded: bool,
        reason: &str,
    ) -> Result<Operation, Fault> {
        let review = self.begin_review(approver, reference, reason).await?;
        let reason = review.required_reason()?;
        let step = Step::Reconcile { approver: approver.id, succeeded, reason };
        self.submit_review(review, step).await
    }

    /// Settles the attempt with this id, and is refused if another awaits reconciling.
    pub async fn reconcile_attempt(
        &self,
        approver: &Credential,
        (reference, attempt_id): (OperationRef, &str),
        succeeded: bool,
        reason: &str,
    ) -> Result<Operation, Fault> {
        let review = self.begin_review(approver, reference, reason).await?;
        let reason = review.required_reason()?;
        let attempt = match attempt_id {
            Attempt::NONE => Some(0),
            _ => review.operation.intent.attempt_ordinal(attempt_id),
        };
        let attempt = attempt.ok_or(OperationRefusal::OtherAttempt)?;
        let step = Step::ReconcileAttempt { attempt, approver: approver.id, succeeded, reason };
        self.submit_review(review, step).await
    }
}
