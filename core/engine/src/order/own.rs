//! The order of a log that only this process writes: a batch is durable once the store is synced.

use std::time::Duration;

use talon_domain::time::Timestamp;

use super::interface::{LogOrder, OrderSetup, Started};
use crate::EngineError;
use crate::checkpoints::Checkpoints;
use crate::commit::CommitReport;
use crate::jobs::{Batch, Job};
use crate::local_log::LocalLog;

/// The longest that a caller's own thread may be expected to wait for the disk.
const QUICK_SYNC: Duration = Duration::from_millis(1);
const QUIET_BATCHES_MIN: u8 = 8;

struct OwnOrder {
    clock: Box<dyn Fn() -> Timestamp + Send>,
    on_commit: Box<dyn Fn(Duration) + Send>,
    quiet_streak: QuietStreak,
}

pub(super) fn start(mut local_log: LocalLog, setup: OrderSetup) -> Result<Started, EngineError> {
    let OrderSetup { clock, on_commit, checkpoint_file, signer, .. } = setup;
    let mut order = OwnOrder { clock, on_commit, quiet_streak: QuietStreak::default() };
    let mut checkpoints = Checkpoints::new(local_log.audience().durable.subscribe(), move |head| {
        checkpoint_file.write(head)?;
        Ok(())
    });
    // A checkpoint comes before the first record, so a log without one has lost it.
    checkpoints.save()?;

    if local_log.head().seq() == 0 {
        let verifier_key = signer.borrow().verifier_key();
        let mut batch = Batch::default();
        local_log.stage_first_record(&verifier_key, (order.clock)(), &mut batch)?;
        let report = local_log.seal(batch)?.commit()?;
        order.committed(report);
    }
    Ok(Started { local_log, order: Box::new(order), checkpoints })
}

impl LogOrder for OwnOrder {
    fn decide(
        &mut self,
        local_log: &mut LocalLog,
        jobs: &mut dyn Iterator<Item = Job>,
        batch: &mut Batch,
    ) -> Result<(), EngineError> {
        local_log.decide_jobs(jobs, &self.clock, batch)
    }

    fn decides_without_waiting(&self) -> bool {
        true
    }

    fn committed(&mut self, report: CommitReport) {
        if report.records > 0 {
            (self.on_commit)(report.took);
        }
        self.quiet_streak.observe(report.commands, report.took);
    }

    fn is_quiet(&self) -> bool {
        self.quiet_streak.is_long_enough()
    }
}

/// Counts the latest batches that had at most one command and a quick sync.
#[derive(Default)]
struct QuietStreak {
    batches: u8,
}

impl QuietStreak {
    fn observe(&mut self, commands: usize, sync: Duration) {
        if commands <= 1 && sync < QUICK_SYNC {
            self.batches = self.batches.saturating_add(1);
        } else {
            self.batches = 0;
        }
    }

    fn is_long_enough(&self) -> bool {
        self.batches >= QUIET_BATCHES_MIN
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_quiet_begins_after_a_streak_and_ends_with_one_busy_or_slow_batch() {
        let mut streak = QuietStreak::default();
        for (commands, sync) in [(2, Duration::ZERO), (1, QUICK_SYNC)] {
            for batch in 1..=1000 {
                streak.observe(1, QUICK_SYNC / 2);
                assert_eq!(streak.is_long_enough(), batch >= 8, "after {batch} batches");
            }
            streak.observe(commands, sync);
            assert!(!streak.is_long_enough());
        }
    }
}
