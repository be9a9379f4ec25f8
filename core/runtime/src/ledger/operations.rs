//! The commands about operations and runs, with their results.

use std::sync::Arc;

use talon_domain::action::{
    Attempt, Change, Checked, InFlight, JoinedId, Operation, OperationRefusal, OperationStatus,
    Outcome, Step,
};
use talon_domain::command::{Command, Refusal};
use talon_domain::event::Entry;
use talon_domain::ids::{OperationRef, RunId};
use talon_domain::policy::Generation;
use talon_domain::run::{Run, RunDue, RunRefusal};
use talon_domain::time::Timestamp;
use talon_engine::{State, SubmitError};
use tokio::task::JoinSet;

use super::service::{Ledger, bug};
use crate::admission::share::Share;
use crate::error::Fault;

/// So many steps share a batch, and with it one sync.
pub(crate) const STEPS_AT_ONCE: usize = 256;

/// A run has one deadline at a time.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum RunDeadline {
    /// It is open, and runs out of time.
    Timeout,
    /// It has ended, and its content is kept no longer.
    Erasure,
}

impl Ledger {
    /// The reference may be that of an id which has joined another operation.
    pub(crate) async fn find_operation(
        &self,
        reference: OperationRef,
    ) -> Result<Option<Operation>, Fault> {
        let view = self.view().await?;
        let state = view.fold::<State>();
        if let Some(operation) = state.get(&Operation::key(reference))? {
            return Ok(Some(operation));
        }
        let Some(joined) = state.get(&JoinedId::key(reference))? else { return Ok(None) };
        Ok(state.get(&Operation::key(joined.operation))?)
    }

    pub(crate) async fn operation(&self, reference: OperationRef) -> Result<Operation, Fault> {
        Ok(self.find_operation(reference).await?.ok_or(OperationRefusal::NotFound)?)
    }

    pub(crate) async fn run(&self, id: RunId) -> Result<Run, Fault> {
        Ok(self.row(Run::key(id)).await?.ok_or(Refusal::Run(RunRefusal::NotFound))?)
    }

    pub(crate) async fn open_runs(&self) -> Result<Vec<RunId>, Fault> {
        self.runs_by(RunDeadline::Timeout, Timestamp::from_micros(i64::MAX), usize::MAX).await
    }

    /// Gives the first of the runs whose deadline of this kind has passed.
    pub(crate) async fn runs_due(
        &self,
        kind: RunDeadline,
        now: Timestamp,
    ) -> Result<Vec<RunId>, Fault> {
        self.runs_by(kind, now, STEPS_AT_ONCE).await
    }

    async fn runs_by(
        &self,
        kind: RunDeadline,
        time: Timestamp,
        limit: usize,
    ) -> Result<Vec<RunId>, Fault> {
        let first = RunDue::of(kind == RunDeadline::Timeout);
        let end = first.clone().time(time);
        self.query(move |state| {
            state.range(first..end).take(limit).map(|due| Ok(due?.run)).collect()
        })
        .await
    }

    /// Takes a step, and gives the operation as it is afterwards.
    pub(crate) async fn take_step(
        &self,
        reference: OperationRef,
        step: Step,
    ) -> Result<Operation, Fault> {
        self.submit(Command::Operate(reference, step)).await?;
        self.operation(reference).await
    }

    /// Logs the intent to make an attempt. Nothing may be dispatched before this has returned one.
    pub(crate) async fn claim_attempt(
        &self,
        share: &Share,
        reference: OperationRef,
        checked: Checked,
    ) -> Result<Attempt, Fault> {
        let claim = Command::Operate(reference, Step::Claim(checked));
        let entries = self.commit_for(share, claim).await?;
        let attempt = entries.iter().find_map(|entry| claimed_in(entry));
        Ok(attempt.ok_or_else(bug)?)
    }

    /// Records what Talon saw of an attempt. Gives the record's time, or `None` if it added nothing.
    pub(crate) async fn observe_attempt(
        &self,
        reference: OperationRef,
        attempt: u32,
        outcome: Outcome,
    ) -> Result<Option<Timestamp>, SubmitError> {
        let observe = Command::Operate(reference, Step::Observe { attempt, outcome });
        let entries = self.engine().submit(observe).await?;
        Ok(entries.last().map(|entry| entry.time))
    }

    /// Takes one step each of many operations, and stops after the first batch with an error.
    pub(crate) async fn take_steps(
        self: &Arc<Self>,
        steps: Vec<(OperationRef, Step)>,
    ) -> Result<(), Fault> {
        let commands = steps.into_iter().map(|(reference, step)| Command::Operate(reference, step));
        self.submit_all(commands.collect()).await
    }

    /// Submits many commands at a time, so that they share their syncs.
    pub(crate) async fn submit_all(self: &Arc<Self>, commands: Vec<Command>) -> Result<(), Fault> {
        for batch in commands.chunks(STEPS_AT_ONCE) {
            let mut submissions = JoinSet::new();
            for command in batch.iter().cloned() {
                let ledger = self.clone();
                submissions.spawn(async move { ledger.submit(command).await });
            }
            for submitted in submissions.join_all().await {
                submitted?;
            }
        }
        Ok(())
    }

    /// Takes the step that `choose` gives for each operation in this status.
    pub(crate) async fn step_each_in(
        self: &Arc<Self>,
        status: OperationStatus,
        choose: impl Fn(&Operation) -> Option<Step> + Send + 'static,
    ) -> Result<(), Fault> {
        let steps = self.query(move |state| {
            let mut steps = Vec::new();
            for row in state.under(InFlight::with(status)) {
                let InFlight(reference) = row?;
                if let Some(operation) = state.get(&Operation::key(reference))?
                    && let Some(step) = choose(&operation)
                {
                    steps.push((reference, step));
                }
            }
            Ok(steps)
        });
        self.take_steps(steps.await?).await
    }

    /// Ends the pending approvals whose action or rules are no longer this generation's.
    pub(crate) async fn lapse_stale_approvals(
        self: &Arc<Self>,
        generation: Arc<Generation>,
    ) -> Result<(), Fault> {
        let lapse_if_stale = move |operation: &Operation| {
            let is_stale = !operation.intent.terms_hold(&generation);
            is_stale.then_some(Step::Lapse)
        };
        self.step_each_in(OperationStatus::AwaitingApproval, lapse_if_stale).await
    }
}

fn claimed_in(entry: &Entry) -> Option<Attempt> {
    let event = entry.event.operation()?;
    let Change::AttemptClaimed { attempt: ordinal, profile, deadline, ref judged, .. } =
        event.change
    else {
        return None;
    };
    Some(Attempt {
        ordinal,
        profile,
        sandbox: judged.sandbox.clone(),
        started_at: entry.time,
        armed_at: None,
        deadline,
        completed: None,
    })
}
