//! Agents and reviewers, who take operations from their request to their outcome.

use talon_domain::action::{
    ArgumentFacts, AttemptStatus, Checked, Establish, ExecutionProfile, Outcome, Step,
};
use talon_domain::call::Claims;
use talon_domain::command::Command;
use talon_domain::ids::{InputDigest, OperationRef};

use super::{Dispatched, World, approver, name, owner};

impl World {
    pub(in crate::simulation) fn checked(&self) -> Checked {
        Checked { generation: self.generation.id(), results: Some([].into()), sandbox: None }
    }

    pub(in crate::simulation) fn establishing(
        &self,
        agent: &str,
        id: &str,
        action: &str,
        claims: Claims,
    ) -> Establish {
        // Each action has one set of arguments here, so a repeat of it may join.
        let call = self.generation.stored_id(&format!("{agent} {action}"));
        Establish {
            key: None,
            flow: None,
            owner: owner(agent),
            id: name(id),
            action: name(action),
            digest: InputDigest([action.as_bytes()[0]; 32]),
            claims,
            checked: self.checked(),
            facts: ArgumentFacts { call: Some(call), ..ArgumentFacts::default() },
        }
    }

    /// Recent operations are chosen more often, since most old ones have ended.
    pub(in crate::simulation) fn any_operation(&mut self) -> OperationRef {
        let recent = self.operations.len().min(self.any(&[3, 3, 8, usize::MAX]));
        let age = self.random.usize(..recent);
        self.operations[self.operations.len() - 1 - age]
    }

    pub(super) fn operation_step(&mut self) -> Command {
        let reference = self.any_operation();
        let approver = approver(self.random.u8(..4)).id;
        let step = match self.random.u8(..100) {
            0..25 if !self.dispatched.is_empty() => return self.outcome(),
            0..55 => Step::Claim(self.checked()),
            55..80 => Step::Decide {
                approver,
                also_known_as: None,
                approves: self.random.u8(..10) > 0,
                reason: None,
            },
            80..94 => Step::Reconcile {
                approver,
                succeeded: self.effects.get(&reference).is_some_and(|effects| *effects > 0),
                reason: self.digest(),
            },
            _ => self.any(&[Step::Lapse, Step::Lapse, Step::Cancel, Step::Erased]),
        };
        Command::Operate(reference, step)
    }

    fn outcome(&mut self) -> Command {
        let index = self.random.usize(..self.dispatched.len());
        let Dispatched { reference, attempt, profile, has_acted } =
            self.dispatched.swap_remove(index);
        let truth = if has_acted { AttemptStatus::Succeeded } else { AttemptStatus::Failed };
        let status = self.any(&[truth, AttemptStatus::Unknown]);
        let step = if profile == ExecutionProfile::TalonForwarded {
            let is_confidential = self.random.bool();
            let outcome = Outcome { status, is_confidential, ..Outcome::unknown("seen") };
            Step::Observe { attempt, outcome }
        } else {
            Step::Report { attempt, status }
        };
        Command::Operate(reference, step)
    }
}
