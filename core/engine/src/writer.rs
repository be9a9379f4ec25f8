//! The one writer: decides jobs into an open batch, and seals it once the one before is durable.

use crate::EngineError;
use crate::commit::{CommitReport, SealedBatch};
use crate::jobs::{Batch, Job};
use crate::local_log::LocalLog;
use crate::order::LogOrder;

/// This keeps the wait of a batch's first command to a few milliseconds.
const BATCH_JOBS_MAX: usize = 512;

/// After any error the jobs that are still unanswered are dropped, and the writer must not be used
/// again.
pub(crate) struct Writer {
    local_log: LocalLog,
    order: Box<dyn LogOrder>,
    open_batch: Batch,
    /// A sealed batch is on its way to the disk.
    is_committing: bool,
}

impl Writer {
    pub(crate) fn new(local_log: LocalLog, order: Box<dyn LogOrder>) -> Self {
        Self { local_log, order, open_batch: Batch::default(), is_committing: false }
    }

    /// How many more jobs the open batch takes.
    pub(crate) fn room(&self) -> usize {
        BATCH_JOBS_MAX.saturating_sub(self.open_batch.callers())
    }

    /// Whether anything waits for the open batch to be committed.
    pub(crate) fn has_open_batch(&self) -> bool {
        self.open_batch.callers() > 0 || !self.open_batch.entries.is_empty()
    }

    /// Whether a peek is only a moment's work, which its caller's thread may do.
    pub(crate) fn may_peek_inline(&self) -> bool {
        self.order.decides_without_waiting() && self.room() > 0
    }

    /// Whether the next commit can be expected to end so soon that a caller's thread may do it.
    pub(crate) fn may_commit_inline(&self) -> bool {
        !self.is_committing && self.order.is_quiet() && !self.local_log.store().is_behind()
    }

    pub(crate) fn decide(
        &mut self,
        mut jobs: impl Iterator<Item = Job>,
    ) -> Result<(), EngineError> {
        self.order.decide(&mut self.local_log, &mut jobs, &mut self.open_batch)
    }

    /// Ends the open batch. The caller commits it, and then calls [`committed`](Self::committed).
    pub(crate) fn seal(&mut self) -> Result<SealedBatch, EngineError> {
        assert!(!self.is_committing, "a batch was sealed before the last one was durable");
        self.is_committing = true;
        self.local_log.seal(std::mem::take(&mut self.open_batch))
    }

    pub(crate) fn committed(&mut self, report: CommitReport) {
        self.is_committing = false;
        self.order.committed(report);
    }

    /// Commits what is open, and has the folds' rows written.
    pub(crate) fn finish(mut self) -> Result<(), EngineError> {
        self.local_log.seal_last(self.open_batch)?.commit()?;
        Ok(())
    }
}
