//! Meets the deadlines of operations and runs.
//!
//! The timer only submits an empty step, and the writer applies whatever has lapsed before any step. A
//! late timer can therefore never let an expired approval through.

use std::sync::Arc;
use std::time::{Duration, Instant};

use talon_domain::access::Administrator;
use talon_domain::action::{Due, Operation, Step};
use talon_domain::command::Command;
use talon_domain::ids::OperationRef;
use talon_domain::run::RunStep;
use talon_domain::state::Key;
use talon_engine::FoldView;

use super::clock::{ClockWatch, TimerTime};
use super::eraser::Eraser;
use crate::error::Fault;
use crate::ledger::operations::{RunDeadline, STEPS_AT_ONCE};
use crate::ledger::service::Ledger;

/// This is also how late a deadline is noticed after the clock jumps.
const PAUSE_MAX: Duration = Duration::from_secs(1);
/// Each look passes over all spared content, so the timer then rests for so many times as long.
const RESTS_AFTER_A_LOOK: u32 = 10;

#[derive(Default)]
struct DueOperations {
    to_lapse: Vec<(OperationRef, Step)>,
    to_erase: Vec<OperationRef>,
    /// Some content is kept only because the clock is in doubt.
    has_spared_content: bool,
    /// How long it is until the next look.
    pause: Duration,
}

pub(crate) struct Deadlines {
    ledger: Arc<Ledger>,
    eraser: Arc<Eraser>,
    clock: Arc<ClockWatch>,
}

impl Deadlines {
    pub(crate) fn new(ledger: Arc<Ledger>, eraser: Arc<Eraser>, clock: Arc<ClockWatch>) -> Self {
        Self { ledger, eraser, clock }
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
        let time = self.clock.read().await?;
        let began = Instant::now();
        let due = self.ledger.query(move |state| due_operations(state, time)).await?;
        let look_took = began.elapsed();
        self.ledger.take_steps(due.to_lapse).await?;
        self.eraser.erase_operations(Administrator::Talon, due.to_erase).await?;

        for id in self.ledger.runs_due(RunDeadline::Timeout, time.for_deadlines).await? {
            self.ledger.submit(Command::Run(id, RunStep::Lapse)).await?;
        }
        let expired_runs = self.ledger.runs_due(RunDeadline::Erasure, time.for_erasure).await?;
        self.eraser.erase_runs(Administrator::Talon, expired_runs).await?;
        if due.has_spared_content {
            tokio::time::sleep(look_took * RESTS_AFTER_A_LOOK).await;
        }
        Ok(due.pause)
    }
}

fn due_operations(state: FoldView<'_>, time: TimerTime) -> Result<DueOperations, Fault> {
    let mut due = DueOperations { pause: PAUSE_MAX, ..DueOperations::default() };
    for row in state.under(Key::<Due>::all()) {
        let Due { at, operation: reference } = row?;
        if at > time.for_deadlines {
            due.pause = PAUSE_MAX.min(at.distance_to(time.for_deadlines));
            break;
        }
        if due.to_lapse.len() + due.to_erase.len() == STEPS_AT_ONCE {
            due.pause = Duration::ZERO;
            break;
        }
        let operation = state.get(&Operation::key(reference))?;
        if operation.is_some_and(|operation| operation.lapses_at().is_some()) {
            due.to_lapse.push((reference, Step::Lapse));
        } else if at <= time.for_erasure {
            due.to_erase.push(reference);
        } else {
            due.has_spared_content = true;
        }
    }
    Ok(due)
}
