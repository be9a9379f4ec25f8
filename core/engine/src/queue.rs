//! Finds a thread for each job of the one writer, and stops the engine on a fault.
//!
//! Under load the writer's own thread decides a whole batch and then commits it, which keeps the state
//! in one core's cache. Two kinds of job run inline instead, on their caller's thread:
//!
//! - A command, while commands come one at a time. Two wake-ups would cost it as much as its sync. The
//!   caller holds the writer meanwhile, so at most one caller's thread waits for a disk.
//! - A peek, whenever the writer is free, as it is during a sync.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use tokio::runtime::Handle;
use tokio::sync::watch;

use crate::EngineError;
use crate::commit::SealedBatch;
use crate::inbox::{Inbox, Ticket};
use crate::jobs::Job;
use crate::writer::Writer;

pub(crate) struct CommandQueue {
    /// It is `None` before the writer has started, and once it has stopped.
    writer: Mutex<Option<Writer>>,
    inbox: Inbox,
    /// How many callers wait for the batch that the writer's thread is committing.
    committing: AtomicUsize,
    /// The first fault or panic, which stopped the engine.
    fault: watch::Sender<Option<String>>,
}

impl CommandQueue {
    /// Jobs wait until there is a writer, and a thread that calls [`serve`](Self::serve).
    pub(crate) fn new() -> Self {
        Self {
            writer: Mutex::new(None),
            inbox: Inbox::default(),
            committing: AtomicUsize::new(0),
            fault: watch::Sender::new(None),
        }
    }

    pub(crate) fn install(&self, writer: Writer) {
        *self.lock_writer() = Some(writer);
    }

    /// Counts the jobs that are queued, or that wait for the sync of the writer's thread.
    pub(crate) fn waiting(&self) -> usize {
        self.inbox.len() + self.committing.load(Ordering::Relaxed)
    }

    /// Leaves a job for the writer's thread, which gets to it as soon as it can.
    pub(crate) fn enqueue(&self, job: Job) {
        drop(self.inbox.push(job));
    }

    /// Does the job on this thread if that is quicker, and otherwise queues it. For as long as the
    /// caller keeps the ticket, the writer's thread may wait a moment for more jobs.
    pub(crate) fn run_or_enqueue(&self, job: Job) -> Option<Ticket<'_>> {
        if has_other_workers()
            && let Ok(mut slot) = self.writer.try_lock()
            && slot.as_ref().is_some_and(|writer| self.may_run_inline(writer, &job))
        {
            let needs_thread = self.use_writer(&mut slot, |writer| run_inline(writer, job));
            drop(slot);
            if needs_thread == Some(true) {
                self.inbox.call_thread();
            }
            return None;
        }
        self.inbox.push(job)
    }

    /// A peek may overtake queued jobs, since no one has had an answer to those.
    fn may_run_inline(&self, writer: &Writer, job: &Job) -> bool {
        match job {
            Job::Peek(_) => writer.may_peek_inline() && !self.inbox.is_closed(),
            Job::Decide { .. } => writer.may_commit_inline() && self.inbox.is_open_and_empty(),
            Job::Read(_) | Job::SignWith(_) => false,
        }
    }

    /// Commits batch after batch until the queue is closed and empty, and then drops the writer.
    pub(crate) fn serve(&self) {
        while self.inbox.wait_for_work() {
            if let Some(sealed) = self.decide_and_seal() {
                self.commit(sealed);
            }
        }
        let writer = self.lock_writer().take();
        if let Some(writer) = writer {
            self.stop_on_fault(|| writer.finish());
        }
    }

    /// Adds the queued jobs to the open batch, and seals it unless it is empty.
    pub(crate) fn decide_and_seal(&self) -> Option<SealedBatch> {
        // Only the holder of the writer takes jobs out, so no command can overtake another.
        let mut slot = self.lock_writer();
        // If the writer has stopped, every job is taken and dropped.
        let room = slot.as_ref().map_or(usize::MAX, Writer::room);
        let jobs = self.inbox.take(room);
        let sealed = self.use_writer(&mut slot, |writer| {
            if !jobs.is_empty() {
                writer.decide(jobs.into_iter())?;
            }
            if writer.has_open_batch() { writer.seal().map(Some) } else { Ok(None) }
        });
        sealed.flatten()
    }

    /// The writer is free during the commit, so that peeks need not wait for the disk.
    pub(crate) fn commit(&self, sealed: SealedBatch) {
        self.committing.store(sealed.batch.callers(), Ordering::Relaxed);
        let report = self.stop_on_fault(|| sealed.commit());
        self.committing.store(0, Ordering::Relaxed);
        let mut slot = self.lock_writer();
        let Some(report) = report else {
            // A peek that waits in the open batch may have seen the batch that failed.
            *slot = None;
            return;
        };
        self.use_writer(&mut slot, |writer| {
            writer.committed(report);
            Ok(())
        });
    }

    /// Asks the writer's thread to finish what is queued, and then to end.
    pub(crate) fn close(&self) {
        self.inbox.close();
    }

    pub(crate) fn fault(&self) -> Option<String> {
        self.fault.borrow().clone()
    }

    pub(crate) async fn wait_for_fault(&self) {
        // The wait cannot fail, because the sender lives as long as `self`.
        self.fault.subscribe().wait_for(Option::is_some).await.ok();
    }

    fn lock_writer(&self) -> MutexGuard<'_, Option<Writer>> {
        self.writer.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Drops the writer if the work fails. If the writer is gone already, the work is dropped.
    fn use_writer<T>(
        &self,
        slot: &mut Option<Writer>,
        work: impl FnOnce(&mut Writer) -> Result<T, EngineError>,
    ) -> Option<T> {
        let writer = slot.as_mut()?;
        let done = self.stop_on_fault(|| work(writer));
        if done.is_none() {
            *slot = None;
        }
        done
    }

    /// Runs `work`. If it fails or panics, this stops the engine and gives `None`.
    pub(crate) fn stop_on_fault<T>(
        &self,
        work: impl FnOnce() -> Result<T, EngineError>,
    ) -> Option<T> {
        let cause = match catch_unwind(AssertUnwindSafe(work)) {
            Ok(Ok(done)) => return Some(done),
            Ok(Err(error)) => error.to_string(),
            Err(_panic) => "Talon found a bug in itself".into(),
        };
        self.fault.send_modify(|first_fault| {
            first_fault.get_or_insert(cause);
        });
        self.close();
        None
    }
}

/// Does the job, and commits it too if the log is quiet. Returns whether it has left a batch for the
/// writer's thread.
fn run_inline(writer: &mut Writer, job: Job) -> Result<bool, EngineError> {
    writer.decide(std::iter::once(job))?;
    if writer.has_open_batch() && writer.may_commit_inline() {
        let report = writer.seal()?.commit()?;
        writer.committed(report);
    }
    Ok(writer.has_open_batch())
}

/// While one worker has the writer, another must be there to serve everyone else.
fn has_other_workers() -> bool {
    Handle::try_current().is_ok_and(|runtime| runtime.metrics().num_workers() > 1)
}
