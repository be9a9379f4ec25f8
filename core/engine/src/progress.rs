//! Says how far a long pass over the log is, so that a slow start does not look like a hang.

use std::time::{Duration, Instant};

use talon_domain::ids::Seq;

/// The `tracing` target of these messages, for a command that shows no others.
pub const PROGRESS_TARGET: &str = "talon::progress";

/// A shorter pass is over before anyone could wonder.
const RECORDS_MIN: u64 = 1000;
const INTERVAL: Duration = Duration::from_secs(1);

pub(crate) struct Progress {
    task: &'static str,
    last: Seq,
    /// It is `None` for a pass that is too short to report.
    reported_at: Option<Instant>,
}

impl Progress {
    /// Begins a pass over the records after `done`, up to `last`.
    pub(crate) fn start(task: &'static str, done: Seq, last: Seq) -> Self {
        let mut progress = Self { task, last, reported_at: None };
        if last.saturating_sub(done) >= RECORDS_MIN {
            progress.report(done);
        }
        progress
    }

    /// Reports once in a while, and at the last record.
    pub(crate) fn reach(&mut self, done: Seq) {
        let is_due = |reported_at: Instant| done == self.last || reported_at.elapsed() >= INTERVAL;
        if self.reported_at.is_some_and(is_due) {
            self.report(done);
        }
    }

    fn report(&mut self, done: Seq) {
        let Self { task, last, .. } = *self;
        let percent = done.saturating_mul(100) / last;
        tracing::info!(target: PROGRESS_TARGET, "{task}: {done} of {last} records ({percent}%)");
        self.reported_at = Some(Instant::now());
    }
}
