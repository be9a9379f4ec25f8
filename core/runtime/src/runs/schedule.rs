//! Gives a run a task when the log says that it can go on. A run that waits has none.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use talon_domain::{Command, Event, Refusal, RunDue, RunId, RunStep, Timestamp};
use talon_engine::{State, SubmitError};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::{Fault, Talon, blocking, locked};

const RETRY: Duration = Duration::from_secs(2);
const DUE_AT_ONCE: usize = 256;

#[derive(Default)]
pub(crate) struct Drivers {
    pub(crate) tasks: TaskTracker,
}

/// The runs that have a task, for as long as this node has the duty.
struct Term {
    driven: Mutex<BTreeMap<RunId, Driven>>,
    ended: CancellationToken,
}

struct Driven {
    /// Something has happened since its driver last looked.
    is_woken: bool,
    ended: CancellationToken,
}

impl Talon {
    pub(crate) async fn drive_runs(self: &Arc<Self>) {
        let term = Arc::new(Term { driven: Mutex::default(), ended: self.stopping.child_token() });
        let _ends_with_this = term.ended.clone().drop_guard();
        loop {
            let mut changes = self.engine.changes();
            match self.runs_due(true, Timestamp::from_micros(i64::MAX), usize::MAX).await {
                Ok(open) => open.into_iter().for_each(|it| self.wake(&term, it)),
                Err(_) => {
                    tokio::time::sleep(RETRY).await;
                    continue;
                }
            }
            // Falling behind ends this, and the state is read again.
            while let Ok(entry) = changes.recv().await {
                match &entry.event {
                    Event::Run(it) if it.status.is_final() => {
                        locked(&term.driven).get(&it.task.id).inspect(|it| it.ended.cancel());
                    }
                    event => event.run().into_iter().for_each(|it| self.wake(&term, it)),
                }
            }
        }
    }

    fn wake(self: &Arc<Self>, term: &Arc<Term>, id: RunId) {
        let mut driven = locked(&term.driven);
        if let Some(driven) = driven.get_mut(&id) {
            return driven.is_woken = true;
        }
        let (talon, term, ended) = (self.clone(), term.clone(), term.ended.child_token());
        driven.insert(id, Driven { is_woken: false, ended: ended.clone() });
        self.drivers.tasks.spawn(async move {
            loop {
                let failed = match talon.drive(id, &ended).await {
                    Ok(()) | Err(Fault::Submit(SubmitError::Refused(Refusal::Run(_)))) => false,
                    Err(fault) => {
                        tracing::error!(run = %id, "{fault}; Talon keeps trying");
                        ended.run_until_cancelled(tokio::time::sleep(RETRY)).await.is_some()
                    }
                };
                let mut driven = locked(&term.driven);
                let is_woken =
                    driven.get_mut(&id).is_some_and(|it| std::mem::take(&mut it.is_woken));
                if ended.is_cancelled() || !(is_woken || failed) {
                    break drop(driven.remove(&id));
                }
            }
        });
    }

    async fn runs_due(&self, open: bool, by: Timestamp, limit: usize) -> Result<Vec<RunId>, Fault> {
        let reader = self.engine.read().await?;
        let due = move || {
            reader
                .fold::<State>()
                .range(RunDue::of(open)..RunDue::of(open).time(by))
                .take(limit)
                .map(|it| Ok(it?.run))
                .collect()
        };
        blocking(due).await
    }

    /// Ends the runs that are out of time, and erases those whose retention is over.
    pub(crate) async fn meet_run_deadlines(self: &Arc<Self>, now: Timestamp) -> Result<(), Fault> {
        for id in self.runs_due(true, now, DUE_AT_ONCE).await? {
            self.engine.submit(Command::Run(id, RunStep::Lapse)).await?;
        }
        self.erase_runs(self.runs_due(false, now, DUE_AT_ONCE).await?).await
    }

    /// The files go first, so that the log never says that something is gone which is not. They go
    /// again afterwards, since a driver may have added one before the run was stopped.
    pub(crate) async fn erase_runs(&self, runs: Vec<RunId>) -> Result<(), Fault> {
        for id in runs {
            let erase = || {
                let shelf = self.contents.shelf_of_run(id);
                blocking(move || shelf.erase())
            };
            erase().await?;
            match self.engine.submit(Command::Run(id, RunStep::Erased)).await {
                // An accepted loss leaves checkpoints whose run the log no longer has.
                Ok(_) | Err(SubmitError::Refused(Refusal::Run(_))) => erase().await?,
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }
}
