//! Erases the sealed content of operations and runs.
//!
//! The files go before each operation's or run's own event, so that the log never says that something is gone
//! which is not. The intent is in the log already, as the end of its retention or as the start of an erasure.

use std::sync::Arc;
use std::time::Duration;

use talon_domain::access::Administrator;
use talon_domain::action::{Operation, Step};
use talon_domain::command::{Command, Refusal};
use talon_domain::ids::{OperationRef, RunId};
use talon_domain::run::{Run, RunStep};
use talon_engine::{FoldView, SubmitError};

use super::clock::{ClockWatch, TimerTime};
use crate::error::Fault;
use crate::foundation::Foundation;
use crate::ledger::service::Ledger;
use crate::storage::contents::{ContentFolder, ContentOwner, Contents};
use crate::storage::pseudonyms::PseudonymStore;
use crate::support::blocking;

const DAY: Duration = Duration::from_secs(86_400);

pub(crate) struct Eraser {
    ledger: Arc<Ledger>,
    contents: Contents,
    pseudonyms: PseudonymStore,
    clock: Arc<ClockWatch>,
}

impl Eraser {
    pub(crate) fn new(foundation: &Foundation, clock: Arc<ClockWatch>) -> Self {
        Self {
            ledger: foundation.ledger.clone(),
            contents: foundation.contents.clone(),
            pseudonyms: foundation.pseudonyms.clone(),
            clock,
        }
    }

    /// An accepted loss leaves content whose operation the log no longer has. That is erased with no event.
    pub(crate) async fn erase_operations(
        &self,
        by: Administrator,
        operations: Vec<OperationRef>,
    ) -> Result<(), Fault> {
        if operations.is_empty() {
            return Ok(());
        }
        let contents = self.contents.clone();
        let steps = self.ledger.query(move |state| {
            let mut steps = Vec::new();
            for reference in operations {
                contents.store_of(ContentOwner::Operation(reference)).erase_all()?;
                if state.get(&Operation::key(reference))?.is_some() {
                    steps.push(Command::Operate(reference, Step::Erased).by(by));
                }
            }
            Ok(steps)
        });
        self.ledger.submit_all(steps.await?).await
    }

    /// A run that is still open is cancelled.
    pub(crate) async fn erase_runs(
        &self,
        by: Administrator,
        runs: Vec<RunId>,
    ) -> Result<(), Fault> {
        for id in runs {
            self.erase_checkpoints(id).await?;
            match self.ledger.submit_by(by, Command::Run(id, RunStep::Erased)).await {
                // An accepted loss leaves checkpoints whose run the log no longer has.
                Ok(_) | Err(SubmitError::Refused(Refusal::Run(_))) => {}
                Err(error) => return Err(error.into()),
            }
            // A driver may have added one before the run was stopped.
            self.erase_checkpoints(id).await?;
        }
        Ok(())
    }

    async fn erase_checkpoints(&self, id: RunId) -> Result<(), Fault> {
        let store = self.contents.store_of(ContentOwner::Run(id));
        Ok(blocking(move || store.erase_all()).await?)
    }

    /// Each day, erases what no deadline of an operation or a run covers.
    pub(crate) async fn keep_sweeping(&self) {
        loop {
            if let Err(fault) = self.sweep().await {
                tracing::error!(
                    "cannot erase expired pseudonyms, or content that has no operation: {fault}"
                );
            }
            tokio::time::sleep(DAY).await;
        }
    }

    async fn sweep(&self) -> Result<(), Fault> {
        let time = self.clock.read().await?;
        // An expired value is never restored, and goes from its file within a day.
        let pseudonyms = self.pseudonyms.clone();
        let values = blocking(move || pseudonyms.erase_expired(time.for_erasure)).await;
        let contents = self.contents.clone();
        let orphans = self.ledger.query(move |state| erase_orphans(&contents, state, time)).await;
        values.and(orphans)
    }
}

/// Content is sealed before its event, so a crash can leave some that the log does not name.
fn erase_orphans(contents: &Contents, state: FoldView<'_>, time: TimerTime) -> Result<(), Fault> {
    for folder in contents.folders() {
        let ContentFolder { owner, age } = folder?;
        let is_kept = match owner {
            ContentOwner::Operation(reference) => {
                state.get(&Operation::key(reference))?.map(|operation| operation.erase_at.is_some())
            }
            ContentOwner::Run(id) => state.get(&Run::key(id))?.map(|run| run.erase_at.is_some()),
        };
        // The event for young content may still be on its way, and its age is only as good as the clock.
        if !is_kept.unwrap_or(age <= DAY || time.is_in_doubt) {
            contents.store_of(owner).erase_all()?;
        }
    }
    Ok(())
}
