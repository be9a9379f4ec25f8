//! What people were asked about a use case, and what they did.

use talon_domain::access::Administrator;
use talon_domain::action::{ApprovalStatus, Change, OperationEvent};
use talon_domain::event::{Entry, Event};
use talon_domain::ids::ActionName;
use talon_domain::run::{RunChange, RunStatus};
use talon_domain::time::Timestamp;

use super::capped::Capped;
use crate::evidence::id_of;
use crate::views::views;

views! {
    /// Each step counts in the period of its own record, so the outcomes need not add up to the requests.
    #[derive(Default)]
    struct Oversight {
        approvals_requested: u64,
        approved: u64,
        rejected: u64,
        expired: u64,
        /// These were cancelled, or a change of policy ended them.
        withdrawn: u64,
        /// The unknown outcomes that a person settled.
        reconciled: u64,
        /// How often a command disabled the agent.
        stops: u64,
        /// In the order of the log.
        interventions: Capped<Intervention>,
    }

    /// One thing that a person did.
    struct Intervention {
        time: Timestamp,
        record: String,
        /// `approved`, `rejected`, `reconciled`, `agent_disabled`, `agent_enabled` or `run_cancelled`.
        what: String,
        action: Option<ActionName>,
        /// A credential's name, `admin_key`, or the opaque id of someone who signed in.
        by: Option<String>,
    }
}

impl Oversight {
    pub(super) fn add(&mut self, entry: &Entry) {
        match &entry.event {
            Event::Operation(step) => self.add_step(step, entry),
            Event::AgentDisabled { .. } => {
                self.stops += 1;
                self.add_command("agent_disabled", entry);
            }
            Event::AgentEnabled { .. } if !is_automatic(entry) => {
                self.add_command("agent_enabled", entry);
            }
            Event::Run(step) => {
                let has_ended = matches!(step.change, RunChange::Ended { .. });
                // The record of an agent's own cancellation names no administrator.
                let is_an_admins = entry.by.is_some() && !is_automatic(entry);
                if has_ended && step.status == RunStatus::Cancelled && is_an_admins {
                    self.add_command("run_cancelled", entry);
                }
            }
            _ => {}
        }
    }

    fn add_step(&mut self, step: &OperationEvent, entry: &Entry) {
        match step.approval_status() {
            // An approval stays pending after a decision that does not yet make its quorum.
            Some(ApprovalStatus::Pending) if step.change.reviewer().is_some() => {}
            Some(ApprovalStatus::Pending) => self.approvals_requested += 1,
            Some(ApprovalStatus::Approved) => self.approved += 1,
            Some(ApprovalStatus::Rejected) => self.rejected += 1,
            Some(ApprovalStatus::Expired) => self.expired += 1,
            Some(ApprovalStatus::Cancelled | ApprovalStatus::Invalidated) => self.withdrawn += 1,
            None => {}
        }
        let (what, reviewer) = match &step.change {
            Change::ApprovalDecided { by, approves: true, .. } => ("approved", by),
            Change::ApprovalDecided { by, approves: false, .. } => ("rejected", by),
            Change::Reconciled { by, .. } => {
                self.reconciled += 1;
                ("reconciled", by)
            }
            _ => return,
        };
        self.interventions.push(Intervention {
            action: Some(step.intent.action.clone()),
            by: Some(reviewer.name.to_string()),
            ..Intervention::of(what, entry)
        });
    }

    fn add_command(&mut self, what: &str, entry: &Entry) {
        self.interventions.push(Intervention::of(what, entry));
    }
}

impl Intervention {
    fn of(what: &str, entry: &Entry) -> Self {
        Self {
            time: entry.time,
            record: id_of(entry),
            what: what.into(),
            action: None,
            by: entry.by.map(|administrator| administrator.to_string()),
        }
    }
}

fn is_automatic(entry: &Entry) -> bool {
    matches!(entry.by, Some(Administrator::Files | Administrator::Talon))
}
