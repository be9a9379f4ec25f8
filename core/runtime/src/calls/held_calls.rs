//! Makes an operation of each call in a reply that needs approval, and releases them once all have it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use talon_domain::action::{
    ApprovalRound, ArgumentFacts, Arguments, Checked, ConditionResults, Establish,
    ExecutionProfile, Operation, OperationRefusal, OperationStatus, Requirement, Ruling,
};
use talon_domain::command::{Command, Refusal};
use talon_domain::encoding::to_cbor;
use talon_domain::event::Entry;
use talon_domain::flow::{FlowRules, Hold, OperationFlow, TracedCall, held_action_name};
use talon_domain::ids::{ApprovalId, Digest, OperationRef, Owner};
use talon_domain::state::Rows;
use talon_inspect::flow::RuledCall;
use tokio::sync::broadcast::Receiver;
use tokio::sync::broadcast::error::RecvError;

use super::flow::RequestToTrace;
use super::service::Calls;
use crate::admission::pool::Resource;
use crate::admission::share::Share;
use crate::error::Fault;
use crate::policy::active::Active;
use crate::storage::keyring::DigestOf;
use crate::support::now;

const PROFILE: ExecutionProfile = ExecutionProfile::HeldInReply;

/// The calls of one reply.
pub(super) struct HeldCalls<'a> {
    pub(super) service: &'a Calls,
    pub(super) rules: FlowRules<'a>,
    pub(super) owner: Owner,
    pub(super) request: &'a RequestToTrace,
    pub(super) share: &'a Share,
}

/// One call that needs approval.
struct CallToHold<'a> {
    traced: &'a TracedCall,
    arguments: Arguments,
    /// Identical calls share this.
    call_digest: Digest,
    /// Only calls that may use the same approval share this.
    round_digest: Digest,
}

/// The operations of a reply's held calls, by each call's index.
type HeldOperations = BTreeMap<u16, OperationRef>;

impl HeldCalls<'_> {
    /// Notes each call's approval in it, and says how the wait for them has ended. Gives `None` if Talon
    /// could not ask for them, which denies the reply too.
    pub(super) async fn settle(
        &self,
        traced: &mut [TracedCall],
        written: &[RuledCall],
        wait: Duration,
        caller_gone: impl Future<Output = ()>,
    ) -> Option<Hold> {
        let mut operations = HeldOperations::new();
        let mut repeats = BTreeMap::new();
        for ((traced, written), index) in traced.iter_mut().zip(written).zip(0..) {
            let Ruling::Approval(requirements) = self.rules.ruling(traced) else { continue };
            let call = self.identify(traced, written, &requirements, &mut repeats)?;
            let call = &call;
            let find = |active: Arc<Active>| async move { self.operation_of(call, &active).await };
            match self.service.policy.under_one_generation(find).await {
                Ok(reference) => {
                    traced.approval = Some(ApprovalId(reference.0));
                    operations.insert(index, reference);
                }
                Err(fault) => return refused_by(&fault, index),
            }
        }
        let is_caller_there = tokio::select! {
            biased;
            () = caller_gone => false,
            () = self.wait_for_decisions(&operations, wait) => true,
        };
        if is_caller_there {
            return self.release(&operations).await;
        }
        // Releasing a call that no one receives would use its approval up.
        let call = *operations.keys().next()?;
        Some(Hold::Refused { call, refusal: OperationRefusal::ApprovalPending })
    }

    /// `repeats` counts the reply's identical calls, since each has its own effect and needs its own approval.
    fn identify<'c>(
        &self,
        traced: &'c TracedCall,
        written: &RuledCall,
        requirements: &[Requirement],
        repeats: &mut BTreeMap<Digest, u32>,
    ) -> Option<CallToHold<'c>> {
        let object = as_object(&written.arguments);
        // Free text must not pass under the approval of an object that shows the same to reviewers.
        let is_free_text = object.is_none();
        let arguments = object.or_else(|| as_free_text(&written.arguments))?;
        let keyring = &self.service.decider.keyring;
        let call = to_cbor(&(&self.owner, PROFILE, &traced.tool, is_free_text, arguments.as_str()));
        let call_digest = keyring.digest(DigestOf::Call, &call);
        let repeat = repeats.entry(call_digest).or_default();
        *repeat += 1;
        // An approval by one group must not answer for a rule that asks for another.
        let round = to_cbor(&(call_digest, *repeat, &self.request.sandbox, requirements));
        let round_digest = keyring.digest(DigestOf::HeldCall, &round);
        Some(CallToHold { traced, arguments, call_digest, round_digest })
    }

    /// Finds the operation of this very call, and establishes one if there is none.
    async fn operation_of(
        &self,
        call: &CallToHold<'_>,
        active: &Active,
    ) -> Result<OperationRef, Fault> {
        let Calls { ledger, contents, sealer, .. } = self.service;
        let generation = active.generation.clone();
        let owner = self.owner.clone();
        let digest = call.round_digest;
        let current = ledger.look_up(move |state| {
            ApprovalRound::current_under(PROFILE, digest, &owner, &generation, now(), state)
        });
        let (round, has_operation) = current.await?;
        let id = round.id_under(PROFILE);
        let reference = active.generation.operation_ref(&self.owner, &id);
        if has_operation {
            return Ok(reference);
        }

        let action = held_action_name(&call.traced.tool);
        let digest = contents.input_digest(reference, &action, &call.arguments);
        let to_seal = contents.new_arguments(reference, digest, &call.arguments, &[], None);
        let agent = &self.owner.agent;
        let has_placeholder = active.redacts_for(agent)
            && active.detectors(agent).has_placeholder(call.arguments.as_str());
        let establish = Establish {
            owner: self.owner.clone(),
            key: self.request.key,
            id,
            action,
            digest,
            claims: self.request.claims.clone(),
            checked: Checked {
                generation: active.generation.id(),
                results: Some(ConditionResults::new()),
                sandbox: self.request.sandbox.clone(),
            },
            facts: ArgumentFacts {
                call: Some(call.call_digest),
                has_placeholder,
                ..ArgumentFacts::default()
            },
            flow: Some(Box::new(OperationFlow { call: call.traced.clone(), round: Some(round) })),
        };
        sealer.establish(self.share.clone(), reference, establish, Some(to_seal)).await?;
        Ok(reference)
    }

    /// Returns once every call is approved or one is refused, or the time is up, or Talon stops.
    async fn wait_for_decisions(&self, operations: &HeldOperations, wait: Duration) {
        if wait.is_zero() {
            return;
        }
        // Without a place to wait in, the agent is told of its approval at once.
        let Ok(_place) = self.share.take(Resource::Waiters, 1) else { return };
        let mut changes = self.service.ledger.changes();
        let decided = async {
            while let Ok(Some(Hold::Refused {
                refusal: OperationRefusal::ApprovalPending, ..
            })) = self.first_in_the_way(operations).await
            {
                if !sees_a_change(&mut changes, operations).await {
                    return;
                }
            }
        };
        self.service.stopping.run_until_cancelled(tokio::time::timeout(wait, decided)).await;
    }

    /// The call that keeps the reply from being released: one that is refused, or else one that still waits.
    async fn first_in_the_way(&self, operations: &HeldOperations) -> Result<Option<Hold>, Fault> {
        let operations = operations.clone();
        let found = self.service.ledger.look_up(move |state| {
            let unapproved = operations.into_iter().filter_map(|(call, reference)| {
                let refusal = match state.get(&Operation::key(reference)) {
                    Some(operation) if operation.status == OperationStatus::Authorized => {
                        return None;
                    }
                    Some(operation) => operation.why_closed(),
                    None => OperationRefusal::NotFound,
                };
                Some((call, refusal))
            });
            unapproved.min_by_key(|(_, refusal)| *refusal == OperationRefusal::ApprovalPending)
        });
        Ok(found.await?.map(|(call, refusal)| Hold::Refused { call, refusal }))
    }

    /// The writer releases each operation once, so of two replies with the same call only one passes.
    async fn release(&self, operations: &HeldOperations) -> Option<Hold> {
        if let Some(refused) = self.first_in_the_way(operations).await.ok()? {
            return Some(refused);
        }
        let command = Command::ReleaseCalls(operations.values().copied().collect());
        match self.service.ledger.submit(command).await {
            Ok(_) => Some(Hold::Released),
            Err(error) => refused_by(&error.into(), *operations.keys().next()?),
        }
    }
}

/// Waits until one of the operations may have changed. It is false if the log has closed.
async fn sees_a_change(changes: &mut Receiver<Arc<Entry>>, operations: &HeldOperations) -> bool {
    loop {
        let entry = match changes.recv().await {
            Ok(entry) => entry,
            Err(error) => return error != RecvError::Closed,
        };
        let changed = entry.event.operation().map(|step| step.intent.reference);
        if operations.values().any(|ours| Some(*ours) == changed) {
            return true;
        }
    }
}

fn as_object(written: &str) -> Option<Arguments> {
    let json = if written.trim().is_empty() { "{}" } else { written };
    Arguments::parse(json).ok()
}

/// The arguments of a custom tool are free text, which reviewers are shown under the key `text`. Gives
/// `None` if they are too large to be reviewed.
fn as_free_text(written: &str) -> Option<Arguments> {
    Arguments::parse(&serde_json::json!({ "text": written }).to_string()).ok()
}

fn refused_by(fault: &Fault, call: u16) -> Option<Hold> {
    if let Some(Refusal::Operation(refusal)) = fault.refusal() {
        return Some(Hold::Refused { call, refusal: *refusal });
    }
    tracing::error!("cannot hold a tool call for approval: {fault}");
    None
}
