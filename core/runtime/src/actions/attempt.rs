//! One attempt: claim it in the log, and only then act.

use std::sync::Arc;
use std::time::Instant;

use serde_json::value::RawValue;
use talon_domain::action::{
    Arguments, Attempt, Checked, ExecutionProfile, Operation, OperationRefusal, OperationStatus,
    Outcome, Step, Target,
};
use talon_domain::ids::{OperationId, OperationRef};
use talon_engine::SubmitError;

use super::dispatch::Claimed;
use super::establish::check_arguments;
use super::reply::{Dispatched, Reply};
use super::service::Actions;
use crate::admission::pool::Resource;
use crate::admission::share::Share;
use crate::admission::turns::Work;
use crate::error::Fault;
use crate::permits::caller::Acting;
use crate::permits::rules::AgentPermit;
use crate::support::joined;

/// An attempt that has been made, whatever its outcome.
pub struct Attempted {
    /// The operation as it stands afterwards.
    pub operation: Operation,
    pub attempt: Attempt,
    /// For an action that its caller executes itself, this is exactly what it must execute.
    pub arguments: Option<Box<RawValue>>,
    /// What the destination answered. It is not stored, and cannot be had again.
    pub reply: Option<Reply>,
}

impl Actions {
    /// Makes one attempt at an operation that is due one. It goes on to its outcome even if this future is
    /// dropped.
    pub async fn attempt(
        self: &Arc<Self>,
        permit: &AgentPermit,
        id: &OperationId,
    ) -> Result<Attempted, Fault> {
        let reference = self.reference_of(permit, id)?;
        let attempted = self.attempt_as(permit.acting().clone(), reference).await;
        attempted.inspect_err(|fault| self.refusals.count_fault(permit.owner(), fault))
    }

    pub(crate) async fn attempt_as(
        self: &Arc<Self>,
        acting: Acting,
        reference: OperationRef,
    ) -> Result<Attempted, Fault> {
        if self.attempts.is_closed() {
            return Err(SubmitError::Overloaded.into());
        }
        let place =
            self.admission.share_of_agent(&acting.owner.agent).take(Resource::Attempts, 1)?;
        let actions = self.clone();
        let attempted = self.attempts.spawn(async move {
            let claimed = actions.claim(place.share(), &acting, reference).await?;
            actions.execute(place.share(), claimed).await
        });
        joined(attempted).await
    }

    async fn claim(
        &self,
        share: &Share,
        acting: &Acting,
        reference: OperationRef,
    ) -> Result<Claimed, Fault> {
        let operation = self.ledger.operation(reference).await?;
        let arguments = self.unseal_arguments(share, &operation).await?;
        let echoes = &self.echoes_of(share, &operation).await?.map(Arc::new);
        let intent = &operation.intent;
        let arguments = arguments.as_ref();
        let asked_at = Instant::now();
        let claimed = self.policy.under_one_generation(|active| async move {
            // The writer says why an operation with no arguments, or with unfit ones, has no attempt.
            let checked = arguments.and_then(|arguments| {
                check_arguments(&active, &acting.owner, &intent.action, arguments).ok()
            });
            let checked = Checked {
                generation: active.generation.id(),
                results: checked.map(|checked| checked.results),
                sandbox: acting.sandbox.clone(),
            };
            let attempt = self.ledger.claim_attempt(share, intent.reference, checked).await?;
            let arguments = arguments.ok_or(OperationRefusal::PayloadUnavailable)?.clone();
            Ok(Claimed {
                intent: intent.clone(),
                attempt,
                arguments,
                call_digest: operation.facts.call,
                echoes: echoes.clone(),
                active,
                asked_at,
            })
        });
        claimed.await
    }

    /// Gives `None` if the log says that they are erased, and fails if only their file is gone.
    async fn unseal_arguments(
        &self,
        share: &Share,
        operation: &Operation,
    ) -> Result<Option<Arguments>, Fault> {
        if operation.erase_at.is_none() {
            return Ok(None);
        }
        let contents = self.contents.clone();
        let intent = operation.intent.clone();
        let sealed = share.in_turn(Work::Storage, move || contents.arguments(&intent)).await??;
        let (arguments, _) = sealed.ok_or(OperationRefusal::PayloadUnavailable)?;
        Ok(Some(arguments))
    }

    async fn execute(&self, share: &Share, claimed: Claimed) -> Result<Attempted, Fault> {
        let Claimed { intent, active, .. } = &claimed;
        let governed = active.generation.governed(&intent.owner, &intent.action);
        let (_, governed) = governed.ok_or(OperationRefusal::BindingStale)?;
        let definition = &governed.action.definition;
        let mut attempt = claimed.attempt.clone();
        let mut memory = share.empty_lease(Resource::Replies);
        let Dispatched { outcome, reply } = match &definition.target {
            Target::Http(target) => self.dispatcher.send_http(&claimed, target, &mut memory).await,
            Target::Mcp(target) => {
                self.dispatcher.call_mcp(&claimed, target, &definition.schema, &mut memory).await
            }
            Target::External { .. } | Target::Delegated { .. } | Target::Plan | Target::Agent => {
                let operation = self.ledger.operation(intent.reference).await?;
                let arguments = Some(claimed.arguments.to_raw());
                return Ok(Attempted { operation, attempt, arguments, reply: None });
            }
        };
        if let Some((call_digest, reply)) = claimed.call_digest.zip(reply.as_ref()) {
            self.joined_replies.share(call_digest, intent.reference, attempt.ordinal, reply);
        }
        let observed =
            self.ledger.observe_attempt(intent.reference, attempt.ordinal, outcome.clone());
        attempt.completed = observed.await?.map(|recorded_at| (outcome, recorded_at));
        attempt.armed_at = Some(attempt.started_at);
        let operation = self.ledger.operation(intent.reference).await?;
        Ok(Attempted { operation, attempt, arguments: None, reply })
    }

    /// Calls the outcome of every open dispatch unknown. Only a process that has the log to itself, and has
    /// just opened it, knows that they have all lost their process.
    pub(crate) async fn settle_interrupted(&self) -> Result<(), Fault> {
        let observe_if_ours = |operation: &Operation| {
            let attempt = operation.attempt.as_ref()?;
            if attempt.profile != ExecutionProfile::TalonForwarded {
                return None;
            }
            let outcome = Outcome::unknown("interrupted_after_arm");
            Some(Step::Observe { attempt: attempt.ordinal, outcome })
        };
        self.ledger.step_each_in(OperationStatus::Executing, observe_if_ours).await
    }

    /// Refuses further attempts, waits for the outcomes of those in flight, and ends the MCP sessions.
    pub(crate) async fn finish(&self) {
        self.attempts.close();
        self.attempts.wait().await;
        self.dispatcher.sessions.close().await;
    }
}
