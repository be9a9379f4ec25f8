//! Meets the deadlines of operations and runs.
//!
//! The timer only submits an empty step, and the writer applies whatever has lapsed before any step. A
//! late timer can therefore never let an expired approval through.

use std::sync::Arc;
use std::time::Duration;

use talon_domain::access::Administrator;
use talon_domain::action::{Due, Operation, Step};
use talon_domain::command::Command;
use talon_domain::ids::OperationRef;
use talon_domain::run::RunStep;
use talon_domain::state::Key;
use talon_domain::time::Timestamp;
use talon_engine::FoldView;

use super::eraser::Eraser;
use crate::error::Fault;
use crate::ledger::operations::{RunDeadline, STEPS_AT_ONCE};
use crate::ledger::service::Ledger;

/// This is also how late a deadline is noticed after the clock jumps.
const PAUSE_MAX: Duration = Duration::from_secs(1);

#[derive(Default)]
struct DueOperations {
    to_lapse: Vec<(OperationRef, Step)>,
    to_erase: Vec<OperationRef>,
    /// How long it is until the next look.
    pause: Duration,
}

pub(crate) struct Deadlines {
    ledger: Arc<Ledger>,
    eraser: Arc<Eraser>,
}

impl Deadlines {
    pub(crate) fn new(ledger: Arc<Ledger>, eraser: Arc<Eraser>) -> Self {
        Self { ledger, eraser }
    }

    pub(crate) async fn keep_meeting(&self) {
        let timing = self.ledger.peers().timing();
        let mut changes = self.ledger.changes();
        loop {
            let pause = self.meet().await.unwrap_or_else(|fault| {
                tracing::error!("cannot settle the operations that are due: {fault}");
                timing.after_a_fault
            });
            // Any change ends the pause, since it may bring a sooner deadline.
            tokio::time::timeout(pause, changes.recv()).await.ok();
            tokio::time::sleep(timing.between_looks).await;
            changes = changes.resubscribe();
        }
    }

    /// Meets the deadlines that have passed, and says how long it is to the next one.
    async fn meet(&self) -> Result<Duration, Fault> {
        let now = self.ledger.time().await?;
        let due = self.ledger.query(move |state| due_operations(state, now)).await?;
        self.ledger.take_steps(due.to_lapse).await?;
        self.eraser.erase_operations(Administrator::Talon, due.to_erase).await?;

        for id in self.ledger.runs_due(RunDeadline::Timeout, now).await? {
            self.ledger.submit(Command::Run(id, RunStep::Lapse)).await?;
        }
        self.eraser
            .erase_runs(
                Administrator::Talon,
                self.ledger.runs_due(RunDeadline::Erasure, now).await?,
            )
            .await?;
        Ok(due.pause)
    }
}

fn due_operations(state: FoldView<'_>, now: Timestamp) -> Result<DueOperations, Fault> {
    let mut due = DueOperations { pause: PAUSE_MAX, ..DueOperations::default() };
    for row in state.under(Key::<Due>::all()).take(STEPS_AT_ONCE) {
        let Due { at, operation: reference } = row?;
        if at > now {
            due.pause = PAUSE_MAX.min(Duration::from_micros(at.micros().abs_diff(now.micros())));
            break;
        }
        // Unless a later deadline turns up, more may be due than one look takes.
        due.pause = Duration::ZERO;
        let operation = state.get(&Operation::key(reference))?;
        if operation.is_some_and(|operation| operation.lapses_at().is_some()) {
            due.to_lapse.push((reference, Step::Lapse));
        } else {
            due.to_erase.push(reference);
        }
    }
    Ok(due)
}
