//! Whether the store is getting its writes to the disk. Asking never waits for the disk.

use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

/// A write or a flush normally takes a small fraction of this.
const STALL: Duration = Duration::from_secs(10);
/// Flushes wait while the worker compacts, which can mean rewriting hundreds of megabytes.
const STALL_WHILE_COMPACTING: Duration = Duration::from_secs(60);

/// What a store has been unable to do for too long.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stall {
    /// Writes still succeed, but they pile up in memory and in the journals.
    Flushing,
    /// A write has not returned, so every later one waits too.
    Writing,
}

impl fmt::Display for Stall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Flushing => "the store has stopped flushing to the disk",
            Self::Writing => "the store has stopped taking writes",
        })
    }
}

/// Tells whether a store has stalled, without keeping it open. It is right only while something calls
/// [`Store::observe_health`](crate::Store::observe_health) every second or so.
#[derive(Clone)]
pub struct StoreHealth(Arc<Mutex<Observed>>);

struct Observed {
    writing_since: Option<Instant>,
    /// When the worker was last seen to be idle, or to have finished something.
    last_progress: Instant,
    work_done: u64,
    is_compacting: bool,
}

/// Marks a write as under way until it is dropped.
pub(crate) struct TimedWrite<'a>(&'a StoreHealth);

impl Drop for TimedWrite<'_> {
    fn drop(&mut self) {
        self.0.observed().writing_since = None;
    }
}

impl StoreHealth {
    pub(crate) fn new() -> Self {
        let observed = Observed {
            writing_since: None,
            last_progress: Instant::now(),
            work_done: 0,
            is_compacting: false,
        };
        Self(Arc::new(Mutex::new(observed)))
    }

    fn observed(&self) -> MutexGuard<'_, Observed> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn time_write(&self) -> TimedWrite<'_> {
        self.observed().writing_since = Some(Instant::now());
        TimedWrite(self)
    }

    pub(crate) fn observe_idle(&self) {
        self.observed().last_progress = Instant::now();
    }

    /// `work_done` is any number that changes when the worker finishes something.
    pub(crate) fn observe_busy(&self, work_done: u64, is_compacting: bool) {
        let mut observed = self.observed();
        if observed.work_done != work_done {
            observed.work_done = work_done;
            observed.last_progress = Instant::now();
        }
        observed.is_compacting = is_compacting;
    }

    /// Says what the store has stopped doing, or gives `None` while it is keeping up.
    pub fn stall(&self) -> Option<Stall> {
        self.stall_at(Instant::now())
    }

    pub(crate) fn stall_at(&self, now: Instant) -> Option<Stall> {
        let observed = self.observed();
        if observed.writing_since.is_some_and(|since| now.duration_since(since) > STALL) {
            return Some(Stall::Writing);
        }
        let patience = if observed.is_compacting { STALL_WHILE_COMPACTING } else { STALL };
        (now.duration_since(observed.last_progress) > patience).then_some(Stall::Flushing)
    }
}
