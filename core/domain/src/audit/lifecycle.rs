//! Whether a run of events could have happened under any policy. It needs no more than the events.

use std::collections::{BTreeMap, BTreeSet};

use crate::action::{
    ApprovalStatus, AttemptStatus, Change, Operation, OperationEvent, OperationStatus, Ruling,
};
use crate::event::{Entry, Event};
use crate::ids::{OperationRef, RunId, Seq, SessionId};
use crate::run::{Run, RunChange};

#[derive(Default)]
pub struct Lifecycle {
    operations: BTreeMap<OperationRef, Operation>,
    open_calls: BTreeSet<Seq>,
    completed: BTreeSet<SessionId>,
    runs: BTreeMap<RunId, Run>,
}

impl Lifecycle {
    /// Takes every event of a session or an operation, in order. An error says what is impossible.
    pub fn follow(&mut self, entry: &Entry) -> Result<(), &'static str> {
        let session = entry.event.about().session.map(|(it, _)| it.id);
        let is_open = session.is_none_or(|id| !self.completed.contains(&id));
        if let Some(id) = entry.event.run() {
            let before = self.runs.remove(&id);
            before.iter().try_for_each(|it| check_run(it, &entry.event))?;
            self.runs.extend(Run::fold(before, entry).map(|it| (id, it)));
        }
        match &entry.event {
            Event::CallDecided(it) if it.verdict.allowed() => {
                self.open_calls.extend(it.verdict.reserved_at.map(|_| entry.seq));
                holds(is_open, "a call is allowed in a completed session")
            }
            Event::CallSettled(it) => {
                holds(self.open_calls.remove(&it.reservation.call), "it settles no open call")
            }
            Event::SessionCompleted { session, .. } => {
                holds(self.completed.insert(session.id), "the session is completed twice")
            }
            Event::Operation(event) => {
                let new = || Operation::new(event.intent.clone(), entry.time);
                let operation = self.operations.entry(event.intent.reference).or_insert_with(new);
                holds(is_open || event.ordinal > 1, "an operation begins in a completed session")?;
                check(operation, event, entry)?;
                operation.fold(event, entry);
                Ok(())
            }
            _ => Ok(()),
        }
    }
}

fn holds(condition: bool, otherwise: &'static str) -> Result<(), &'static str> {
    if condition { Ok(()) } else { Err(otherwise) }
}

fn check_run(before: &Run, event: &Event) -> Result<(), &'static str> {
    let goes_on = match event {
        Event::Run(it) => it.change != RunChange::Erased,
        Event::Operation(it) => {
            matches!(it.change, Change::Established { .. } | Change::AttemptClaimed { .. })
        }
        _ => false,
    };
    holds(!(goes_on && before.status.is_final()), "the run goes on after its end")
}

fn check(before: &Operation, event: &OperationEvent, entry: &Entry) -> Result<(), &'static str> {
    let (was, status) = (Some(before.status).filter(|_| before.version > 0), event.status);
    holds(event.intent == before.intent, "the operation's action or arguments change")?;
    holds(
        (event.ordinal, event.was) == (before.version + 1, was),
        "it does not follow the step before it",
    )?;
    let (approval, attempts) =
        (before.approval.as_ref(), before.attempt.as_ref().map_or(0, |it| it.ordinal));
    let is_in_time = approval.is_none_or(|it| entry.time < it.expires_at);
    let is_possible = match (&event.change, was) {
        (Change::Established { .. }, None) => match event.intent.ruling {
            Ruling::Allow => status == OperationStatus::Authorized,
            Ruling::Approval(_) => status == OperationStatus::AwaitingApproval,
            Ruling::Deny(_) => status == OperationStatus::Denied,
        },
        (Change::Established { .. }, _) | (_, None) => false,
        (Change::ApprovalRequested { .. }, Some(was)) => {
            approval.is_none() && [was, status] == [OperationStatus::AwaitingApproval; 2]
        }
        (Change::ApprovalDecided { by, approves, status: decided, .. }, Some(was)) => {
            let agreed =
                || approval.iter().flat_map(|it| &it.decisions).map(|it| &it.by).chain([by]);
            let is_met = event.intent.ruling.requirements().iter().all(|it| {
                let members = agreed().filter(|member| it.quorum.admits(&member.groups));
                members.map(|it| &it.name).collect::<BTreeSet<_>>().len()
                    >= it.quorum.approvers.into()
            });
            let follows = match (approves, decided, status) {
                (true, ApprovalStatus::Approved, OperationStatus::Authorized) => is_met,
                (true, ApprovalStatus::Pending, OperationStatus::AwaitingApproval) => true,
                other => other == (&false, &ApprovalStatus::Rejected, OperationStatus::Cancelled),
            };
            follows
                && was == OperationStatus::AwaitingApproval
                && is_in_time
                && event.intent.admits(&by.groups)
        }
        (Change::ApprovalEnded { .. } | Change::Cancelled, Some(was)) => {
            matches!(
                was,
                OperationStatus::AwaitingApproval
                    | OperationStatus::Authorized
                    | OperationStatus::Failed
            ) && status == OperationStatus::Cancelled
        }
        (Change::AttemptClaimed { attempt, .. }, Some(was)) => {
            (was == OperationStatus::Failed || (was == OperationStatus::Authorized && is_in_time))
                && (*attempt, status) == (attempts + 1, OperationStatus::Executing)
        }
        (Change::AttemptArmed { attempt }, Some(was)) => {
            *attempt == attempts && [was, status] == [OperationStatus::Executing; 2]
        }
        (Change::AttemptCompleted { attempt, outcome }, Some(was)) => {
            let follows = match outcome.status {
                AttemptStatus::Succeeded => OperationStatus::Succeeded,
                AttemptStatus::Failed
                    if matches!(was, OperationStatus::Executing | OperationStatus::Unknown) =>
                {
                    OperationStatus::Failed
                }
                _ if was == OperationStatus::Executing => OperationStatus::Unknown,
                _ => was,
            };
            (1..=attempts).contains(attempt) && [was, follows].contains(&status)
        }
        (Change::Reconciled { by, succeeded, .. }, Some(was)) => {
            let unchanged =
                if was == OperationStatus::Unknown { OperationStatus::Failed } else { was };
            event.intent.admits(&by.groups)
                && status == if *succeeded { OperationStatus::Succeeded } else { unchanged }
        }
        (Change::Conflicted { .. } | Change::Refused { .. } | Change::Erased, Some(was)) => {
            status == was
        }
    };
    holds(is_possible, "this step cannot follow from the operation's status")
}
