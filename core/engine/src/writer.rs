//! The writer: has its log's order commit a batch, and then publishes that batch.

use crate::EngineError;
use crate::jobs::Job;
use crate::local_log::LocalLog;
use crate::order::LogOrder;

pub(crate) struct Writer {
    pub(crate) local_log: LocalLog,
    pub(crate) order: Box<dyn LogOrder>,
}

impl Writer {
    /// Carries out the jobs as one batch. After an error the jobs that are still unanswered are
    /// dropped, and the writer must not be used again.
    pub(crate) fn run(&mut self, mut jobs: impl Iterator<Item = Job>) -> Result<(), EngineError> {
        if let Some(batch) = self.order.commit(&mut self.local_log, &mut jobs)? {
            self.local_log.publish(batch)?;
        }
        Ok(())
    }

    /// Whether the next job can be expected to end so soon that its caller's thread may run it.
    pub(crate) fn may_run_inline(&self) -> bool {
        self.order.is_quiet() && !self.local_log.store().is_behind()
    }
}
