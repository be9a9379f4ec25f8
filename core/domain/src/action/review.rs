//! The steps that people take: deciding an approval, and reconciling an unknown outcome.

use std::collections::BTreeSet;

use super::recorder::OperationRecorder;
use super::{ApprovalStatus, Change, OperationRefusal, OperationStatus, Quorum, Reviewer};
use crate::access::ErasedName;
use crate::ids::{CredentialId, Digest, PersonName};
use crate::state::Rows;

impl<S: Rows> OperationRecorder<'_, S> {
    pub(super) fn decide(
        &mut self,
        approver: CredentialId,
        also_known_as: Option<&PersonName>,
        approves: bool,
        reason: Option<Digest>,
    ) -> Result<(), OperationRefusal> {
        let approval = self.operation.approval.clone().ok_or(OperationRefusal::NotFound)?;
        let by = self.reviewer(approver)?;
        match approval.status {
            ApprovalStatus::Pending => {}
            ApprovalStatus::Approved | ApprovalStatus::Rejected => {
                return Err(OperationRefusal::AlreadyDecided);
            }
            ApprovalStatus::Expired | ApprovalStatus::Cancelled | ApprovalStatus::Invalidated => {
                return Err(self.operation.why_closed());
            }
        }
        let decided = |status| Change::ApprovalDecided { by: by.clone(), approves, reason, status };
        if !approves {
            self.record(decided(ApprovalStatus::Rejected), OperationStatus::Cancelled);
            return Ok(());
        }

        let is_this_person = |name: &PersonName| {
            name.is_same_as(&by.name) || also_known_as.is_some_and(|other| name.is_same_as(other))
        };
        for requester in self.operation.barred_requesters(&by.groups) {
            if is_this_person(&requester.as_name()) {
                return Err(OperationRefusal::SelfApproval);
            }
            // Someone who has been erased comes back under a new id, so this could be them.
            if self.state.get(&ErasedName::key(requester.into())).is_some() {
                return Err(OperationRefusal::RequesterErased);
            }
        }
        let mut agreed = self.operation.standing_approvers(self.state);
        if agreed.iter().any(|earlier| is_this_person(&earlier.name)) {
            return Err(OperationRefusal::AlreadyDecided);
        }
        agreed.push(by.clone());
        let requirements = self.operation.intent.ruling.requirements();
        if requirements.iter().all(|requirement| requirement.quorum.missing_after(&agreed) == 0) {
            self.record(decided(ApprovalStatus::Approved), OperationStatus::Authorized);
        } else {
            self.record(decided(ApprovalStatus::Pending), OperationStatus::AwaitingApproval);
        }
        Ok(())
    }

    /// Records an approver's word on whether the operation had its effect. With `checked_attempt`,
    /// that word counts only if it is about the latest attempt.
    pub(super) fn reconcile(
        &mut self,
        approver: CredentialId,
        checked_attempt: Option<u32>,
        succeeded: bool,
        reason: Digest,
    ) -> Result<(), OperationRefusal> {
        let by = self.reviewer(approver)?;
        let status_without_effect = match self.operation.status {
            OperationStatus::Unknown => OperationStatus::Failed,
            open if self.operation.is_on_hold(self.state) => open,
            OperationStatus::Succeeded | OperationStatus::Executing => {
                return Err(self.operation.why_closed());
            }
            _ => return Err(OperationRefusal::NotUnknown),
        };
        if checked_attempt.is_some_and(|checked| checked != self.operation.attempt_count()) {
            return Err(OperationRefusal::OtherAttempt);
        }
        let status = if succeeded { OperationStatus::Succeeded } else { status_without_effect };
        self.record(Change::Reconciled { by, succeeded, reason }, status);
        Ok(())
    }

    /// Checks that a credential may review this operation. An approver of another tenant learns
    /// nothing of it. The try of one who is in none of its groups is recorded.
    fn reviewer(&mut self, id: CredentialId) -> Result<Reviewer, OperationRefusal> {
        let tenant = &self.operation.intent.owner.tenant;
        let reviewer = Reviewer::of_tenant(id, tenant, self.now, self.state)?;
        if !self.operation.intent.admits(&reviewer.groups) {
            return Err(self.refuse(OperationRefusal::NotAuthorized, Some(reviewer), None));
        }
        Ok(reviewer)
    }
}

impl Quorum {
    /// How many more people from its groups must agree, besides these.
    pub fn missing_after(&self, agreed: &[Reviewer]) -> usize {
        let members = agreed.iter().filter(|reviewer| self.admits(&reviewer.groups));
        let names: BTreeSet<_> = members.map(|reviewer| &reviewer.name).collect();
        usize::from(self.approvers).saturating_sub(names.len())
    }
}
