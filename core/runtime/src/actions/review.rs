//! An approver's two acts: deciding an approval, and reconciling an unknown outcome.

use talon_domain::access::Credential;
use talon_domain::action::{Attempt, Operation, OperationRefusal, Step};
use talon_domain::ids::{OperationRef, PersonId, PersonName};

use super::service::Actions;
use crate::admission::share::Party;
use crate::error::Fault;
use crate::permits::rules::{ApproverPermit, Permit};
use crate::storage::contents::NewContent;
use crate::storage::names::{NameKind, comparable};

const REASON_CHARACTERS_MAX: usize = 1024;

/// An approver's answer to a request for approval.
pub struct ApprovalDecision<'a> {
    pub approves: bool,
    /// It has at most 1024 characters, and may be blank only when approving. It is sealed, and can be erased.
    pub reason: &'a str,
}

/// What an approver has found out about an attempt whose outcome is unknown.
pub struct CheckedOutcome<'a> {
    /// The attempt that was checked. The finding is refused if another awaits reconciling. Without it,
    /// the latest attempt is settled.
    pub attempt_id: Option<&'a str>,
    /// Whether it had its effect. If it had none, the operation may be attempted again.
    pub succeeded: bool,
    /// How the approver knows. It is required, and has at most 1024 characters.
    pub reason: &'a str,
}

/// An operation of the approver's tenant, with the reason that they gave.
struct ReviewInProgress<'a> {
    approver: &'a Credential,
    operation: Operation,
    /// There is none if the reason is blank.
    reason: Option<NewContent>,
}

impl Actions {
    /// Records a decision, and dispatches nothing. The writer checks that the approver is still active, is
    /// in one of the approval's groups, and has not decided it before.
    pub async fn decide_approval(
        &self,
        permit: &ApproverPermit,
        reference: OperationRef,
        decision: ApprovalDecision<'_>,
    ) -> Result<Operation, Fault> {
        let approver = self.credential_for(permit, reference).await?;
        self.decide_as(&approver, reference, decision).await
    }

    pub(crate) async fn decide_as(
        &self,
        approver: &Credential,
        reference: OperationRef,
        ApprovalDecision { approves, reason }: ApprovalDecision<'_>,
    ) -> Result<Operation, Fault> {
        let review = self.begin_review(approver, reference, reason).await?;
        let reason = review.reason.as_ref().map(|reason| reason.id);
        if reason.is_none() && !approves {
            return Err(Fault::invalid_request("give a reason for rejecting"));
        }
        let also_known_as = self.other_name_of(approver).await?;
        self.submit_review(
            review,
            Step::Decide { approver: approver.id, also_known_as, approves, reason },
        )
        .await
    }

    /// An approver of another tenant is told that there is no such operation.
    async fn credential_for(
        &self,
        permit: &ApproverPermit,
        reference: OperationRef,
    ) -> Result<Credential, Fault> {
        let owner = self.ledger.operation(reference).await?.intent.owner;
        match permit.credential_in(&owner.tenant) {
            Some(credential) => Ok(credential),
            None if permit.read().covers(&owner) => Err(OperationRefusal::NotAuthorized.into()),
            None => Err(OperationRefusal::NotFound.into()),
        }
    }

    /// A signed-in person goes by an opaque id, and the holder of a credential by a name. This gives the one
    /// for the other, since both can be the same person.
    async fn other_name_of(&self, approver: &Credential) -> Result<Option<PersonName>, Fault> {
        let name = approver.name.as_str();
        Ok(match name.parse() {
            Ok(person) => {
                let sealed = self.names.name_of(person).await?;
                sealed.and_then(|name| comparable(&name).parse().ok())
            }
            Err(_) => self.names.find_person(&NameKind::Person, name).await?.map(PersonId::as_name),
        })
    }

    /// Settles an unknown outcome. The writer checks the approver as it does for a decision.
    pub async fn reconcile(
        &self,
        permit: &ApproverPermit,
        reference: OperationRef,
        outcome: CheckedOutcome<'_>,
    ) -> Result<Operation, Fault> {
        let approver = self.credential_for(permit, reference).await?;
        self.reconcile_as(&approver, reference, outcome).await
    }

    pub(crate) async fn reconcile_as(
        &self,
        credential: &Credential,
        reference: OperationRef,
        CheckedOutcome { attempt_id, succeeded, reason }: CheckedOutcome<'_>,
    ) -> Result<Operation, Fault> {
        let review = self.begin_review(credential, reference, reason).await?;
        let Some(reason) = review.reason.as_ref().map(|reason| reason.id) else {
            return Err(Fault::invalid_request("give a reason: how you know the outcome"));
        };
        let approver = credential.id;
        let step = match attempt_id {
            None => Step::Reconcile { approver, succeeded, reason },
            Some(Attempt::NONE) => {
                Step::ReconcileAttempt { attempt: 0, approver, succeeded, reason }
            }
            Some(id) => {
                let attempt = review.operation.intent.attempt_ordinal(id);
                let attempt = attempt.ok_or(OperationRefusal::OtherAttempt)?;
                Step::ReconcileAttempt { attempt, approver, succeeded, reason }
            }
        };
        self.submit_review(review, step).await
    }

    async fn begin_review<'a>(
        &self,
        approver: &'a Credential,
        reference: OperationRef,
        reason: &str,
    ) -> Result<ReviewInProgress<'a>, Fault> {
        if reason.chars().count() > REASON_CHARACTERS_MAX {
            return Err(Fault::invalid_request("a reason has at most 1024 characters"));
        }
        let operation = self.ledger.operation(reference).await?;
        if approver.role.tenant() != Some(&operation.intent.owner.tenant) {
            return Err(OperationRefusal::NotFound.into());
        }
        let is_given = !reason.trim().is_empty();
        let reason = is_given.then(|| self.contents.new_reason(reference, reason));
        Ok(ReviewInProgress { approver, operation, reason })
    }

    async fn submit_review(
        &self,
        review: ReviewInProgress<'_>,
        step: Step,
    ) -> Result<Operation, Fault> {
        let ReviewInProgress { approver, operation, mut reason } = review;
        if operation.erase_at.is_none() {
            // The operation is erased, and nothing would ever erase a reason that was sealed for it now.
            reason = None;
        }
        let reference = operation.intent.reference;
        let share = self.admission.share_of(Party::Holder(approver.id));
        self.sealer.review(share, reference, step, reason).await?;
        self.ledger.operation(reference).await
    }
}
