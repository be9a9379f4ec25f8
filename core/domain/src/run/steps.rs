//! The decisions on a run. Its calls and operations are decided as any others are.

use smol_str::SmolStr;

use super::fold::OpenRuns;
use super::{Run, RunChange, RunEvent, RunRefusal, RunStatus, RunStep, StartRun, Task};
use crate::action::{OperationRefusal, Step, step_operation};
use crate::command::Refusal;
use crate::event::Event;
use crate::ids::{Digest, OperationRef, RunId};
use crate::policy::Generation;
use crate::state::{Rows, SessionState, is_enabled};
use crate::time::Timestamp;

/// The most runs that one agent may have open.
const OPEN_RUNS_MAX: u32 = 1000;

/// Starts a run. Asking again with the same id and prompt adds no event.
pub(crate) fn start_run(
    request: StartRun,
    generation: &Generation,
    now: Timestamp,
    state: &mut impl Rows,
) -> Result<Option<Event>, Refusal> {
    let StartRun { id, owner, key, provider, model, by, checkpoint } = request;
    match state.get(&Run::key(id)) {
        Some(run) if run.first_checkpoint == checkpoint => return Ok(None),
        Some(_) => return Err(RunRefusal::Conflict.into()),
        None => {}
    }
    let Some(agent) = generation.agent_of_owner(&owner) else {
        return Err(Refusal::AgentNotFound(owner.agent));
    };
    if !is_enabled(state, &owner.agent, agent) {
        return Err(OperationRefusal::AgentDisabled.into());
    }
    generation.check_key(key, now, state)?;
    let OpenRuns(open_runs) = state.get(&OpenRuns::key(&owner.agent)).unwrap_or_default();
    if open_runs >= OPEN_RUNS_MAX {
        return Err(RunRefusal::TooMany.into());
    }

    let task = Task {
        id,
        owner,
        team: agent.team.clone(),
        key,
        session: id.as_token(),
        provider,
        model,
        max_steps: agent.runs.max_steps,
        deadline: now + agent.runs.max_duration,
    };
    let session = SessionState::next_place(state, &task.owner, &task.session);
    let erase_at = now + generation.policy().organization.retention;
    let change = RunChange::Started { by, checkpoint, erase_at };
    let event = RunEvent { task, session, status: RunStatus::Running, steps: 0, change };
    Ok(Some(Event::Run(Box::new(event))))
}

/// Decides one step of an existing run, after recording whatever has lapsed.
pub(crate) fn step_run(
    id: RunId,
    step: RunStep,
    generation: &Generation,
    now: Timestamp,
    state: &mut impl Rows,
    events: &mut Vec<Event>,
) -> Result<(), Refusal> {
    let run = state.get(&Run::key(id)).ok_or(RunRefusal::NotFound)?;
    let mut recorder = RunRecorder { run, generation, now, state, events };
    recorder.lapse();
    match step {
        RunStep::Lapse => {}
        RunStep::Advance { after, change, status } => recorder.advance(after, change, status)?,
        RunStep::Cancel => recorder.cancel()?,
        RunStep::Erased => recorder.erase(),
    }
    Ok(())
}

/// A run as the events of the current command have left it so far.
struct RunRecorder<'a, S> {
    run: Run,
    generation: &'a Generation,
    now: Timestamp,
    state: &'a mut S,
    events: &'a mut Vec<Event>,
}

impl<S: Rows> RunRecorder<'_, S> {
    fn lapse(&mut self) {
        if self.run.predates_a_restore(self.state) {
            // Its operation stays held, for a person to reconcile.
            self.run.awaited = None;
            self.end(RunStatus::Failed, "recovery_hold");
        } else if self.now >= self.run.task.deadline {
            self.end(RunStatus::TimedOut, "time_limit_reached");
        }
    }

    fn advance(
        &mut self,
        after: Digest,
        change: RunChange,
        status: RunStatus,
    ) -> Result<(), RunRefusal> {
        if self.run.status.is_final() {
            return Err(RunRefusal::Ended);
        }
        if after != self.run.checkpoint {
            return Err(RunRefusal::Moved);
        }
        self.record(change, status);
        Ok(())
    }

    fn cancel(&mut self) -> Result<(), RunRefusal> {
        if self.run.status.is_final() && self.run.status != RunStatus::Cancelled {
            return Err(RunRefusal::Ended);
        }
        self.end(RunStatus::Cancelled, "cancelled");
        Ok(())
    }

    fn erase(&mut self) {
        if self.run.erase_at.is_some() {
            self.end(RunStatus::Cancelled, "content_erased");
            self.record(RunChange::Erased, self.run.status);
        }
    }

    /// Ends the run, unless it has ended already.
    fn end(&mut self, status: RunStatus, code: &'static str) {
        if !self.run.status.is_final() {
            let change = RunChange::Ended { code: SmolStr::new_static(code), checkpoint: None };
            self.record(change, status);
        }
    }

    /// Records a change. If it ends the run, the operation that the run awaits is withdrawn too.
    fn record(&mut self, change: RunChange, status: RunStatus) {
        let awaited = self.run.awaited.take();
        let task = self.run.task.clone();
        let mut session = SessionState::next_place(self.state, &task.owner, &task.session);
        session.ordinal += self.events.len() as u64;
        let steps = self.run.steps + u32::from(matches!(change, RunChange::Replied { .. }));
        let event = RunEvent { task, session, status, steps, change };
        self.run.apply(&event, self.now);
        self.events.push(Event::Run(Box::new(event)));
        if status.is_final()
            && let Some(awaited) = awaited
        {
            self.withdraw(awaited.reference);
        }
    }

    fn withdraw(&mut self, operation: OperationRef) {
        // A refusal means that an attempt is in flight or may have had its effect. Such an
        // operation cannot be withdrawn, and outlives the run.
        step_operation(operation, Step::Cancel, self.generation, self.now, self.state, self.events)
            .ok();
    }
}
