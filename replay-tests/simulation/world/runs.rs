//! The driver of native runs.

use talon_domain::access::Actor;
use talon_domain::action::{OperationStatus, PLAN_ACTION, Step};
use talon_domain::call::Claims;
use talon_domain::command::Command;
use talon_domain::ids::{Digest, RunId};
use talon_domain::run::{Run, RunChange, RunStatus, RunStep, StartRun};

use super::{World, name, owner};
use crate::simulation::policies::READER;

impl World {
    pub(super) fn run_command(&mut self, latest: Option<Run>) -> Command {
        let checkpoint = self.digest();
        match latest {
            Some(run) if !run.status.is_final() => self.run_step(&run, checkpoint),
            _ => self.start_run(checkpoint),
        }
    }

    fn start_run(&mut self, checkpoint: Digest) -> Command {
        let start = StartRun {
            key: None,
            id: RunId(std::array::from_fn(|at| checkpoint.0[at])),
            owner: owner(self.any(&["a", "b", READER])),
            provider: name("openai"),
            model: name("m"),
            by: Actor::Agent,
            checkpoint,
        };
        Command::StartRun(start.into())
    }

    /// As a driver does, this leaves a run alone while the run waits for an approval.
    fn run_step(&mut self, run: &Run, checkpoint: Digest) -> Command {
        let id = run.task.id;
        let agent = run.task.owner.agent.as_str();
        let advance = |change, status| {
            Command::Run(id, RunStep::Advance { after: run.checkpoint, change, status })
        };
        let luck = self.random.u8(..20);
        if luck == 0 {
            return Command::Run(id, self.any(&[RunStep::Cancel, RunStep::Erased]));
        }
        if let Some(awaited) = &run.awaited {
            if awaited.status.is_open() {
                return Command::Run(id, RunStep::Lapse);
            }
            if awaited.status == OperationStatus::Authorized && self.random.bool() {
                return Command::Operate(awaited.reference, Step::Claim(self.checked()));
            }
            return advance(RunChange::Answered { checkpoint, refusal: None }, RunStatus::Running);
        }
        match luck {
            1 => {
                let ended = RunChange::Ended { code: "completed".into(), checkpoint: None };
                advance(ended, RunStatus::Completed)
            }
            2..8 => self.call(agent, Claims::of_run(id)),
            8..13 => advance(RunChange::Replied { checkpoint, refusal: None }, RunStatus::Running),
            _ => self.call_in_run(agent, id),
        }
    }

    fn call_in_run(&mut self, agent: &str, run: RunId) -> Command {
        let actions: &[&str] = if agent == READER {
            &["pay", "pay", "wipe", "post"]
        } else {
            &["refund", PLAN_ACTION]
        };
        let action = self.any(actions);
        let id = format!("{run}.{}", self.batches);
        let mut establish = self.establishing(agent, &id, action, Claims::of_run(run));
        if agent == READER {
            establish.flow = self.flow_in_run(action);
        }
        Command::Establish(establish.into())
    }
}
