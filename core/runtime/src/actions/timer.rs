//! What happens to operations with no one asking: expiry, invalidation, overdue outcomes, erasure.

use std::sync::Arc;
use std::time::Duration;

use talon_domain::{
    Command, Due, ExecutionProfile, InFlight, Key, Operation, OperationRef, OperationStatus,
    Outcome, Run, Step,
};
use talon_engine::{EngineError, State};
use tokio::task::JoinSet;

use crate::{Fault, Talon, blocking};

/// Also how late a deadline is noticed after the clock jumps.
const TICK_MAX: Duration = Duration::from_secs(1);
const STEPS_AT_ONCE: usize = 256;
const DAY: Duration = Duration::from_secs(86_400);

impl Talon {
    pub(crate) async fn take_steps(
        self: &Arc<Self>,
        steps: Vec<(OperationRef, Step)>,
    ) -> Result<(), Fault> {
        for steps in steps.chunks(STEPS_AT_ONCE) {
            let submit = |(reference, step)| {
                let talon = self.clone();
                async move { talon.engine.submit(Command::Operate(reference, step)).await }
            };
            let taken = steps.iter().cloned().map(submit).collect::<JoinSet<_>>().join_all().await;
            taken.into_iter().try_for_each(|result| result.map(drop))?;
        }
        Ok(())
    }

    /// Takes the step that `choose` gives for each operation in this status.
    async fn for_each_in(
        self: &Arc<Self>,
        status: OperationStatus,
        choose: impl Fn(Operation) -> Option<Step> + Send + 'static,
    ) -> Result<(), Fault> {
        let reader = self.engine.read().await?;
        let steps = blocking(move || {
            let (state, mut steps) = (reader.fold::<State>(), Vec::new());
            for row in state.under(InFlight::with(status)) {
                let InFlight(reference) = row?;
                steps.extend(
                    state
                        .get(&Operation::key(reference))?
                        .and_then(&choose)
                        .map(|it| (reference, it)),
                );
            }
            Ok::<_, EngineError>(steps)
        });
        self.take_steps(steps.await?).await
    }

    pub(crate) async fn invalidate_approvals(self: &Arc<Self>) -> Result<(), Fault> {
        let generation = self.active()?.generation.clone();
        let is_stale =
            move |it: Operation| (!it.intent.terms_hold(&generation)).then_some(Step::Lapse);
        self.for_each_in(OperationStatus::AwaitingApproval, is_stale).await
    }

    /// Whoever opens the log alone knows that an open dispatch has lost its process.
    pub(crate) async fn settle_interrupted_attempts(self: &Arc<Self>) -> Result<(), Fault> {
        let interrupted = |operation: Operation| {
            let attempt =
                operation.attempt.filter(|it| it.profile == ExecutionProfile::TalonForwarded)?;
            Some(Step::Observe {
                attempt: attempt.ordinal,
                outcome: Outcome::unknown("interrupted_after_arm"),
            })
        };
        self.for_each_in(OperationStatus::Executing, interrupted).await
    }

    pub(crate) async fn keep_deadlines(self: &Arc<Self>) {
        let mut changes = self.engine.changes();
        loop {
            let pause = self.meet_deadlines().await.unwrap_or_else(|fault| {
                tracing::error!("cannot settle the operations that are due: {fault}");
                if self.is_shared() { TICK_MAX } else { 10 * TICK_MAX }
            });
            // A new deadline may be sooner than the one that was waited for.
            tokio::time::timeout(pause, changes.recv()).await.ok();
            // Each look costs the database a round trip.
            if self.is_shared() {
                tokio::time::sleep(TICK_MAX / 50).await;
            }
            changes = changes.resubscribe();
        }
    }

    /// Says how long it is to the next one.
    async fn meet_deadlines(self: &Arc<Self>) -> Result<Duration, Fault> {
        let (talon, clock, reader) = (self.clone(), self.clone(), self.engine.read().await?);
        let at = blocking(move || clock.log_time()).await?;
        let (steps, pause) = blocking(move || {
            let (state, mut steps) = (reader.fold::<State>(), Vec::new());
            for due in state.under(Key::<Due>::all()).take(STEPS_AT_ONCE) {
                let Due { at: due, operation: reference } = due?;
                if due > at {
                    return Ok((
                        steps,
                        TICK_MAX.min(Duration::from_micros(due.micros().abs_diff(at.micros()))),
                    ));
                }
                let lapses = state
                    .get(&Operation::key(reference))?
                    .is_some_and(|it| it.lapses_at().is_some());
                if !lapses {
                    // First, so that the log never says that something is gone which is not.
                    talon.contents.shelf_of(reference).erase()?;
                }
                steps.push((reference, if lapses { Step::Lapse } else { Step::Erased }));
            }
            let pause = if steps.is_empty() { TICK_MAX } else { Duration::ZERO };
            Ok::<_, Fault>((steps, pause))
        })
        .await?;
        self.take_steps(steps).await?;
        self.meet_run_deadlines(at).await.map(|()| pause)
    }

    /// Content is sealed before its event, so a refusal or a crash can leave some with no operation.
    pub(crate) async fn erase_orphans(self: &Arc<Self>) {
        loop {
            let talon = self.clone();
            let erased = async {
                let reader = talon.engine.read().await?;
                blocking(move || {
                    for directory in talon.contents.directories() {
                        let (reference, age) = directory?;
                        if reader
                            .fold::<State>()
                            .get(&Operation::key(reference))?
                            .map_or(age > DAY, |it| it.erase_at.is_none())
                        {
                            talon.contents.shelf_of(reference).erase()?;
                        }
                    }
                    for directory in talon.contents.directories() {
                        let (id, age) = directory?;
                        if reader
                            .fold::<State>()
                            .get(&Run::key(id))?
                            .map_or(age > DAY, |it| it.erase_at.is_none())
                        {
                            talon.contents.shelf_of_run(id).erase()?;
                        }
                    }
                    Ok::<_, Fault>(())
                })
                .await
            };
            if let Err(fault) = erased.await {
                tracing::error!("cannot erase sealed content that has no operation: {fault}");
            }
            tokio::time::sleep(DAY).await;
        }
    }
}
