//! Finds operations for those who may know of them, and takes the agent's simple steps.

use std::sync::Arc;

use talon_domain::action::{AttemptStatus, Operation, OperationRefusal, Step};
use talon_domain::ids::{ApprovalId, OperationId, OperationRef, Owner};
use tokio_util::task::TaskTracker;

use super::dispatch::Dispatcher;
use super::joined_replies::JoinedReplies;
use crate::admission::service::Admission;
use crate::admission::share::Party;
use crate::admission::turns::Work;
use crate::error::Fault;
use crate::foundation::Foundation;
use crate::ledger::sealing::Sealer;
use crate::ledger::service::Ledger;
use crate::people::names::Names;
use crate::permits::rules::{AgentPermit, ReadPermit};
use crate::policy::live::LivePolicy;
use crate::refusals::service::Refusals;
use crate::storage::contents::{Audience, Contents, Disclosure};
use crate::storage::keyring::Keyring;
use crate::storage::pseudonyms::PseudonymStore;

/// The service for operations and their approvals.
///
/// An agent names an operation by its own id, and so can only ever reach its own. To anyone else, an
/// operation outside their scope looks as if it did not exist.
pub struct Actions {
    pub(super) ledger: Arc<Ledger>,
    pub(super) names: Arc<Names>,
    pub(super) sealer: Arc<Sealer>,
    pub(super) policy: Arc<LivePolicy>,
    pub(super) admission: Arc<Admission>,
    pub(super) refusals: Arc<Refusals>,
    pub(super) contents: Contents,
    pub(super) keyring: Arc<Keyring>,
    pub(super) pseudonyms: PseudonymStore,
    pub(super) dispatcher: Dispatcher,
    pub(super) joined_replies: JoinedReplies,
    /// These are the attempts between their claim and their outcome.
    pub(super) attempts: TaskTracker,
}

impl Actions {
    pub(crate) fn new(foundation: &Foundation, dispatcher: Dispatcher) -> Self {
        Self {
            ledger: foundation.ledger.clone(),
            names: foundation.names.clone(),
            sealer: foundation.sealer.clone(),
            policy: foundation.policy.clone(),
            admission: foundation.admission.clone(),
            refusals: foundation.refusals.clone(),
            contents: foundation.contents.clone(),
            keyring: foundation.keyring.clone(),
            pseudonyms: foundation.pseudonyms.clone(),
            dispatcher,
            joined_replies: JoinedReplies::default(),
            attempts: TaskTracker::new(),
        }
    }

    /// Talon's reference for one of the agent's own ids, whether or not there is such an operation.
    pub fn reference_of(
        &self,
        permit: &AgentPermit,
        id: &OperationId,
    ) -> Result<OperationRef, Fault> {
        self.reference_for(permit.owner(), id)
    }

    pub(crate) fn reference_for(
        &self,
        owner: &Owner,
        id: &OperationId,
    ) -> Result<OperationRef, Fault> {
        Ok(self.policy.active()?.generation.operation_ref(owner, id))
    }

    /// An operation as it stands, with every answered event in it.
    pub async fn operation(
        &self,
        permit: &ReadPermit,
        reference: OperationRef,
    ) -> Result<Operation, Fault> {
        let operation = self.ledger.operation(reference).await?;
        if !permit.covers(&operation.intent.owner) {
            return Err(OperationRefusal::NotFound.into());
        }
        Ok(operation)
    }

    /// The operation that an approval is for.
    pub async fn operation_of_approval(
        &self,
        permit: &ReadPermit,
        approval: ApprovalId,
    ) -> Result<Operation, Fault> {
        let operation = self.operation(permit, approval.into()).await?;
        if operation.approval.is_none() {
            return Err(OperationRefusal::NotFound.into());
        }
        Ok(operation)
    }

    /// Reads an operation's sealed values and reasons. It is refused unless
    /// [`ReadPermit::may_review`] allows it.
    pub async fn disclose(
        &self,
        permit: &ReadPermit,
        operation: &Operation,
    ) -> Result<Disclosure, Fault> {
        if !permit.may_review(&operation.intent) {
            return Err(OperationRefusal::NotAuthorized.into());
        }
        self.disclose_to(permit.caller().party(), operation).await
    }

    /// The same on behalf of the operation's own agent.
    pub(crate) async fn disclose_to_owner(
        &self,
        operation: &Operation,
    ) -> Result<Disclosure, Fault> {
        self.disclose_to(Party::Agent(operation.intent.owner.agent.clone()), operation).await
    }

    async fn disclose_to(&self, party: Party, operation: &Operation) -> Result<Disclosure, Fault> {
        let audience =
            if matches!(party, Party::Agent(_)) { Audience::Owner } else { Audience::People };
        let contents = self.contents.clone();
        let operation = operation.clone();
        let share = self.admission.share_of(party);
        share.in_turn(Work::Storage, move || contents.disclose_to(audience, &operation)).await?
    }

    /// Records what the agent says came of an attempt that it has executed itself.
    pub async fn report_outcome(
        &self,
        permit: &AgentPermit,
        id: &OperationId,
        attempt_id: &str,
        status: AttemptStatus,
    ) -> Result<Operation, Fault> {
        let reference = self.reference_of(permit, id)?;
        let intent = self.ledger.operation(reference).await?.intent;
        let attempt = intent.attempt_ordinal(attempt_id).ok_or(OperationRefusal::NotFound)?;
        self.ledger.take_step(reference, Step::Report { attempt, status }).await
    }

    /// Withdraws an operation that has had no effect.
    pub async fn cancel(&self, permit: &AgentPermit, id: &OperationId) -> Result<Operation, Fault> {
        self.ledger.take_step(self.reference_of(permit, id)?, Step::Cancel).await
    }
}
