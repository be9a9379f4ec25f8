//! Gives a run a task when the log says that it can go on. A run that waits has none.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use talon_domain::command::Refusal;
use talon_domain::event::Event;
use talon_domain::ids::RunId;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::driver::Driver;
use crate::ledger::service::Ledger;
use crate::support::locked;

const RETRY: Duration = Duration::from_secs(2);

pub(crate) struct Scheduler {
    ledger: Arc<Ledger>,
    driver: Driver,
    stopping: CancellationToken,
    tasks: TaskTracker,
}

/// The runs that have a task, for as long as this node leads.
struct LeaderTerm {
    driven: Mutex<BTreeMap<RunId, DrivenRun>>,
    ended: CancellationToken,
}

struct DrivenRun {
    /// Something has happened since its driver last looked.
    is_woken: bool,
    ended: CancellationToken,
}

impl Scheduler {
    pub(crate) fn new(ledger: Arc<Ledger>, driver: Driver, stopping: CancellationToken) -> Self {
        Self { ledger, driver, stopping, tasks: TaskTracker::new() }
    }

    /// Drives every open run. Dropping this future ends their tasks too, so that none outlives the lead.
    pub(crate) async fn keep_driving(self: &Arc<Self>) {
        let term =
            Arc::new(LeaderTerm { driven: Mutex::default(), ended: self.stopping.child_token() });
        let _ends_with_this = term.ended.clone().drop_guard();
        loop {
            let mut changes = self.ledger.changes();
            let Ok(open_runs) = self.ledger.open_runs().await else {
                // The writer has reported why the log cannot be read.
                tokio::time::sleep(RETRY).await;
                continue;
            };
            for id in open_runs {
                self.wake(&term, id);
            }
            // Falling behind ends this loop, and the state is read again.
            while let Ok(entry) = changes.recv().await {
                self.notice(&term, &entry.event);
            }
        }
    }

    fn notice(self: &Arc<Self>, term: &Arc<LeaderTerm>, event: &Event) {
        if let Event::Run(change) = event
            && change.status.is_final()
        {
            if let Some(driven) = locked(&term.driven).get(&change.task.id) {
                driven.ended.cancel();
            }
        } else if let Some(id) = event.run() {
            self.wake(term, id);
        }
    }

    fn wake(self: &Arc<Self>, term: &Arc<LeaderTerm>, id: RunId) {
        let mut driven = locked(&term.driven);
        if let Some(run) = driven.get_mut(&id) {
            run.is_woken = true;
            return;
        }
        let ended = term.ended.child_token();
        driven.insert(id, DrivenRun { is_woken: false, ended: ended.clone() });
        self.tasks.spawn(self.clone().drive_until_it_waits(term.clone(), id, ended));
    }

    async fn drive_until_it_waits(
        self: Arc<Self>,
        term: Arc<LeaderTerm>,
        id: RunId,
        ended: CancellationToken,
    ) {
        loop {
            let mut has_failed = false;
            // A refusal says that the run has ended or moved on, which is no fault.
            if let Err(fault) = self.driver.drive(id, &ended).await
                && !matches!(fault.refusal(), Some(Refusal::Run(_)))
            {
                tracing::error!(run = %id, "{fault}; Talon keeps trying");
                ended.run_until_cancelled(tokio::time::sleep(RETRY)).await;
                has_failed = true;
            }
            let mut driven = locked(&term.driven);
            let is_woken = driven.get_mut(&id).is_some_and(|run| std::mem::take(&mut run.is_woken));
            if ended.is_cancelled() || !(is_woken || has_failed) {
                driven.remove(&id);
                return;
            }
        }
    }

    /// Waits until no run has a task.
    pub(crate) async fn finish(&self) {
        self.tasks.close();
        self.tasks.wait().await;
    }
}
