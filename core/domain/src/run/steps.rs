//! The decisions on a run. Its calls and operations are decided as any others are.

use smol_str::SmolStr;

use super::record::OpenRuns;
use super::{Run, RunChange, RunEvent, RunStatus, Task};
use crate::access::Actor;
use crate::action::{OperationRefusal, Step, step_operation};
use crate::command::Refusal;
use crate::event::Event;
use crate::ids::{Digest, ModelName, Owner, ProviderName, RunId};
use crate::policy::Generation;
use crate::state::{Rows, SessionState, is_enabled};
use crate::time::Timestamp;

/// For each agent.
const OPEN_RUNS_MAX: u32 = 1000;

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum RunRefusal {
    #[error("there is no such run; `talon runs list` shows them")]
    NotFound,
    #[error("the run has ended")]
    Ended,
    #[error("the run has a later checkpoint")]
    Moved,
    #[error("this Idempotency-Key started a run with another prompt")]
    Conflict,
    #[error("the agent has 1,000 open runs; wait for one, or cancel one")]
    TooMany,
}

#[derive(Debug, Clone)]
pub struct StartRun {
    pub id: RunId,
    pub owner: Owner,
    pub provider: ProviderName,
    pub model: ModelName,
    pub by: Actor,
    pub checkpoint: Digest,
}

#[derive(Debug, Clone)]
pub enum RunStep {
    /// Only what time or a restore has brought about. Every other step does that first.
    Lapse,
    /// `after` is the checkpoint that the driver went on from, so that two drivers cannot both go on.
    Advance {
        after: Digest,
        change: RunChange,
        status: RunStatus,
    },
    Cancel,
    /// The checkpoints have been destroyed.
    Erased,
}

pub(crate) fn start_run(
    StartRun { id, owner, provider, model, by, checkpoint }: StartRun,
    (generation, now): (&Generation, Timestamp),
    state: &mut impl Rows,
) -> Result<Option<Event>, Refusal> {
    if let Some(run) = state.get(&Run::key(id)) {
        return if run.first_checkpoint == checkpoint {
            Ok(None)
        } else {
            Err(RunRefusal::Conflict.into())
        };
    }
    let agent = generation.agent(&owner.agent).filter(|it| it.tenant == owner.tenant);
    let agent = agent.ok_or_else(|| Refusal::AgentNotFound(owner.agent.clone()))?;
    if !is_enabled(state, &owner.agent, agent) {
        return Err(OperationRefusal::AgentDisabled.into());
    }
    if state.get(&OpenRuns::key(&owner.agent)).unwrap_or_default().0 >= OPEN_RUNS_MAX {
        return Err(RunRefusal::TooMany.into());
    }
    let (max_steps, deadline) = (agent.runs.max_steps, now + agent.runs.max_duration);
    let task = Task {
        id,
        owner,
        team: agent.team.clone(),
        session: id.as_token(),
        provider,
        model,
        max_steps,
        deadline,
    };
    let change = RunChange::Started {
        by,
        checkpoint,
        erase_at: now + generation.policy().organization.retention,
    };
    let session = SessionState::next_place(state, &task.owner, &task.session);
    Ok(Some(Event::Run(Box::new(RunEvent {
        task,
        session,
        status: RunStatus::Running,
        steps: 0,
        change,
    }))))
}

struct Draft<'a, S> {
    run: Run,
    when: (&'a Generation, Timestamp),
    state: &'a mut S,
    events: &'a mut Vec<Event>,
}

pub(crate) fn step_run(
    (id, step): (RunId, RunStep),
    when: (&Generation, Timestamp),
    state: &mut impl Rows,
    events: &mut Vec<Event>,
) -> Result<(), Refusal> {
    let run = state.get(&Run::key(id)).ok_or(RunRefusal::NotFound)?;
    let mut draft = Draft { run, when, state, events };
    if draft.run.predates_a_restore(draft.state) {
        // Its operation stays held, for a person to reconcile.
        draft.run.awaited = None;
        draft.end(RunStatus::Failed, "recovery_hold");
    } else if when.1 >= draft.run.task.deadline {
        draft.end(RunStatus::TimedOut, "time_limit_reached");
    }
    match step {
        RunStep::Lapse => {}
        RunStep::Cancel if draft.run.status == RunStatus::Cancelled => {}
        RunStep::Advance { .. } | RunStep::Cancel if draft.run.status.is_final() => {
            return Err(RunRefusal::Ended.into());
        }
        RunStep::Advance { after, .. } if after != draft.run.checkpoint => {
            return Err(RunRefusal::Moved.into());
        }
        RunStep::Advance { change, status, .. } => draft.record(change, status),
        RunStep::Cancel => draft.end(RunStatus::Cancelled, "cancelled"),
        RunStep::Erased if draft.run.erase_at.is_some() => {
            draft.end(RunStatus::Cancelled, "content_erased");
            draft.record(RunChange::Erased, draft.run.status);
        }
        RunStep::Erased => {}
    }
    Ok(())
}

impl<S: Rows> Draft<'_, S> {
    fn end(&mut self, status: RunStatus, code: &'static str) {
        if !self.run.status.is_final() {
            self.record(
                RunChange::Ended { code: SmolStr::new_static(code), checkpoint: None },
                status,
            );
        }
    }

    fn record(&mut self, change: RunChange, status: RunStatus) {
        let (task, awaited) = (self.run.task.clone(), self.run.awaited.take());
        let mut session = SessionState::next_place(self.state, &task.owner, &task.session);
        session.ordinal += self.events.len() as u64;
        let steps = self.run.steps + u32::from(matches!(change, RunChange::Replied { .. }));
        let event = RunEvent { task, session, status, steps, change };
        self.run.apply(&event, self.when.1);
        self.events.push(Event::Run(Box::new(event)));
        // An attempt in flight, or an unknown outcome, cannot be withdrawn and outlives the run.
        if let Some(awaited) = awaited.filter(|_| status.is_final()) {
            step_operation((awaited.reference, Step::Cancel), self.when, self.state, self.events)
                .ok();
        }
    }
}
