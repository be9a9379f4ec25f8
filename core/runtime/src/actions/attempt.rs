//! One attempt: claim it in the log, and only then act.

use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::value::RawValue;
use talon_domain::{
    Arguments, Attempt, Change, Checked, Command, Event, Intent, Operation, OperationRef,
    OperationRefusal, Step, Target,
};
use talon_engine::SubmitError;

use super::{Acting, Reply};
use crate::{Active, Fault, Resource, Share, Talon, joined};

pub struct Attempted {
    pub operation: Operation,
    pub attempt: Attempt,
    /// For a caller that executes the action itself.
    pub arguments: Option<Box<RawValue>>,
    pub reply: Option<Reply>,
}

/// An attempt whose claim is on disk. Nothing is dispatched without one.
pub(super) struct Claimed {
    pub(super) intent: Intent,
    pub(super) attempt: Attempt,
    pub(super) arguments: Arguments,
    /// The generation that the claim was judged under.
    pub(super) active: Arc<Active>,
    /// Before the claim was asked for.
    asked_at: Instant,
}

impl Claimed {
    /// A process that was paused must not send what others may already have called unknown.
    pub(super) fn ends_in_time(&self, timeout: Duration) -> bool {
        self.attempt.started_at + (self.asked_at.elapsed() + timeout) < self.attempt.deadline
    }
}

impl Talon {
    /// Goes on to its outcome even if the caller leaves.
    pub async fn attempt(
        self: &Arc<Self>,
        acting: Acting,
        reference: OperationRef,
    ) -> Result<Attempted, Fault> {
        if self.in_flight.is_closed() {
            return Err(SubmitError::Overloaded.into());
        }
        let place = self.share_of_agent(&acting.owner.agent).take(Resource::Attempts, 1)?;
        let talon = self.clone();
        let attempted = self.in_flight.spawn(async move {
            let claimed = talon.claim(place.share(), &acting, reference).await?;
            talon.execute(place.share(), claimed).await
        });
        joined(attempted).await
    }

    async fn claim(
        &self,
        share: &Share,
        acting: &Acting,
        reference: OperationRef,
    ) -> Result<Claimed, Fault> {
        let operation = &self.operation(reference).await?;
        let arguments = &self.arguments(share, operation).await?.map(|(arguments, _)| arguments);
        if arguments.is_none() && operation.erase_at.is_some() {
            return Err(OperationRefusal::PayloadUnavailable.into());
        }
        let asked_at = Instant::now();
        let (entries, active) = self
            .under_one_generation(|active| async move {
                let check = |arguments| {
                    active.check(&acting.owner, &operation.intent.action, arguments).ok()
                };
                let results = arguments.as_ref().and_then(check).map(|(_, results)| results);
                let checked = Checked {
                    generation: active.generation.id(),
                    results,
                    sandbox: acting.sandbox.clone(),
                };
                let claim = Command::Operate(reference, Step::Claim(checked));
                Ok((self.submit_for(share, claim).await?, active))
            })
            .await?;
        let attempt = entries.iter().find_map(|entry| {
            let Event::Operation(event) = &entry.event else { return None };
            let Change::AttemptClaimed { attempt: ordinal, profile, deadline, .. } = event.change
            else {
                return None;
            };
            Some(Attempt {
                ordinal,
                profile,
                started_at: entry.time,
                armed_at: None,
                deadline,
                completed: None,
            })
        });
        let (attempt, arguments) =
            attempt.zip(arguments.clone()).ok_or(OperationRefusal::PayloadUnavailable)?;
        Ok(Claimed { intent: operation.intent.clone(), attempt, arguments, active, asked_at })
    }

    async fn execute(
        self: &Arc<Self>,
        share: &Share,
        claimed: Claimed,
    ) -> Result<Attempted, Fault> {
        let Claimed { intent, active, .. } = &claimed;
        let (reference, mut attempt) = (intent.reference, claimed.attempt.clone());
        let (_, governed) = active
            .generation
            .governed(&intent.owner, &intent.action)
            .ok_or(OperationRefusal::BindingStale)?;
        let definition = &governed.action.definition;
        let mut memory = share.empty_lease(Resource::Replies);
        let (outcome, reply) = match &definition.target {
            Target::Http(target) => self.dispatch(&claimed, target, &mut memory).await,
            Target::Mcp(target) => {
                self.call_source(&claimed, target, &definition.schema, &mut memory).await
            }
            Target::External { .. } | Target::Plan => {
                let (operation, arguments) =
                    (self.operation(reference).await?, Some(claimed.arguments.to_raw()));
                return Ok(Attempted { operation, attempt, arguments, reply: None });
            }
        };
        let observe = Step::Observe { attempt: attempt.ordinal, outcome: outcome.clone() };
        let entries = self.engine.submit(Command::Operate(reference, observe)).await?;
        (attempt.armed_at, attempt.completed) =
            (Some(attempt.started_at), entries.last().map(|it| (outcome, it.time)));
        Ok(Attempted {
            operation: self.operation(reference).await?,
            attempt,
            arguments: None,
            reply,
        })
    }
}
