//! An approver's two acts: deciding an approval, and reconciling an unknown outcome.

use talon_domain::{Credential, Digest, Operation, OperationRef, OperationRefusal, Step};

use crate::{Fault, Talon};

const REASON_BYTES_MAX: usize = 1024;

impl Talon {
    async fn reason(
        &self,
        approver: &Credential,
        reference: OperationRef,
        reason: &str,
    ) -> Result<Option<Digest>, Fault> {
        if reason.len() > REASON_BYTES_MAX {
            return Err(Fault::refused("a reason has at most 1024 bytes"));
        }
        let operation = self.operation(reference).await?;
        if approver.role.tenant() != Some(&operation.intent.owner.tenant) {
            return Err(OperationRefusal::NotFound.into());
        }
        match reason.trim() {
            "" => Ok(None),
            // Nothing would erase it again.
            _ if operation.erase_at.is_none() => {
                Ok(Some(Digest::of_reason(self.contents.salt(reference), reason)))
            }
            _ => self.seal_reason(reference, reason.into()).await.map(Some),
        }
    }

    /// Dispatches nothing.
    pub async fn decide_approval(
        &self,
        approver: &Credential,
        reference: OperationRef,
        approves: bool,
        reason: &str,
    ) -> Result<Operation, Fault> {
        let reason = self.reason(approver, reference, reason).await?;
        if reason.is_none() && !approves {
            return Err(Fault::refused("give a reason for rejecting"));
        }
        self.operate(reference, Step::Decide { approver: approver.id, approves, reason }).await
    }

    pub async fn reconcile(
        &self,
        approver: &Credential,
        reference: OperationRef,
        succeeded: bool,
        reason: &str,
    ) -> Result<Operation, Fault> {
        let reason = self.reason(approver, reference, reason).await?;
        let reason =
            reason.ok_or_else(|| Fault::refused("give a reason: how you know the outcome"))?;
        self.operate(reference, Step::Reconcile { approver: approver.id, succeeded, reason }).await
    }
}
