//! What each order of the log is given, and what it must do for the engine.

use std::time::Duration;

use talon_domain::time::Timestamp;
use talon_log::CheckpointSigner;
use tokio::sync::watch;

use crate::EngineError;
use crate::checkpoints::{CheckpointFile, Checkpoints};
use crate::commit::CommitReport;
use crate::jobs::{Batch, Job};
use crate::local_log::LocalLog;

/// Puts batches into the log, each one directly after the records that it was decided on.
pub(crate) trait LogOrder: Send {
    /// Decides the jobs on everything that the log holds, and adds them to the open batch. Committing
    /// that batch to the local store must then be all that it takes to make its events durable.
    ///
    /// If the log cannot be reached just now, the jobs are dropped and the local log has nothing
    /// staged. Later jobs may succeed. An error stops the engine.
    fn decide(
        &mut self,
        local_log: &mut LocalLog,
        jobs: &mut dyn Iterator<Item = Job>,
        batch: &mut Batch,
    ) -> Result<(), EngineError>;

    /// Whether `decide` needs nothing but this process. It may then be called on a caller's thread,
    /// several times for one batch, and for a peek while the batch before is being committed.
    fn decides_without_waiting(&self) -> bool;

    /// Is told of each commit to the local store.
    fn committed(&mut self, report: CommitReport);

    /// Whether commands come one at a time, and the next commit can be expected to be quick.
    fn is_quiet(&self) -> bool;
}

/// What either order needs from the engine, besides the local log.
pub(crate) struct OrderSetup {
    /// This machine's clock.
    pub(crate) clock: Box<dyn Fn() -> Timestamp + Send>,
    /// Is told how long it took to make each batch durable.
    pub(crate) on_commit: Box<dyn Fn(Duration) + Send>,
    pub(crate) checkpoint_file: CheckpointFile,
    /// The signer of checkpoints, which the order replaces if the log brings new keys.
    pub(crate) signer: watch::Sender<CheckpointSigner>,
    /// Why the log could not be reached for the last batch, if it could not.
    pub(crate) outage: watch::Sender<Option<String>>,
}

/// A log that is ready for its first batch: it has its first record, and the local log is at its end.
pub(crate) struct Started {
    pub(crate) local_log: LocalLog,
    pub(crate) order: Box<dyn LogOrder>,
    pub(crate) checkpoints: Checkpoints,
}
