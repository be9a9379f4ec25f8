//! What each order of the log is given, and what it must do for the engine.

use std::time::Duration;

use talon_domain::time::Timestamp;
use talon_log::CheckpointSigner;
use tokio::sync::watch;

use crate::EngineError;
use crate::checkpoints::{CheckpointFile, Checkpoints};
use crate::jobs::Job;
use crate::local_log::{DurableBatch, LocalLog};

/// Puts batches into the log, each one directly after the records that it was decided on.
pub(crate) trait LogOrder: Send {
    /// Decides the jobs on everything that the log holds, and makes their events durable.
    ///
    /// `None` means that the log cannot be reached just now. The jobs are then dropped, the local log
    /// has nothing staged, and a later batch may succeed. An error stops the engine.
    fn commit(
        &mut self,
        local_log: &mut LocalLog,
        jobs: &mut dyn Iterator<Item = Job>,
    ) -> Result<Option<DurableBatch>, EngineError>;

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
