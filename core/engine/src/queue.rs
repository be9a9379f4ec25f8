//! Gives the one writer its jobs, in the order in which they came.
//!
//! The writer's thread takes them in batches. While they come one at a time, waking that thread and
//! being woken by it cost as much as the sync. The caller's own thread then runs the writer, inline.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use tokio::runtime::Handle;
use tokio::sync::{mpsc, watch};

use crate::EngineError;
use crate::jobs::Job;
use crate::writer::Writer;

/// This keeps the wait of a batch's first command to a few milliseconds.
const BATCH_JOBS_MAX: usize = 512;

/// The end of the queue that the writer's thread reads. `None` asks the thread to finish.
pub(crate) struct Inbox(mpsc::UnboundedReceiver<Option<Job>>);

pub(crate) struct CommandQueue {
    /// It is `None` once the writer has stopped.
    writer: Mutex<Option<Writer>>,
    sender: mpsc::UnboundedSender<Option<Job>>,
    /// Counts the jobs that are queued or in the thread's hands. No job may overtake them.
    waiting: AtomicUsize,
    /// The first fault or panic, which stopped the engine.
    fault: watch::Sender<Option<String>>,
}

impl CommandQueue {
    /// Queued jobs wait until a thread passes the inbox to [`serve`](Self::serve).
    pub(crate) fn new(writer: Writer) -> (Self, Inbox) {
        let (sender, receiver) = mpsc::unbounded_channel();
        let queue = Self {
            writer: Mutex::new(Some(writer)),
            sender,
            waiting: AtomicUsize::new(0),
            fault: watch::Sender::new(None),
        };
        (queue, Inbox(receiver))
    }

    pub(crate) fn waiting(&self) -> usize {
        self.waiting.load(Ordering::SeqCst)
    }

    pub(crate) fn enqueue(&self, job: Job) {
        self.waiting.fetch_add(1, Ordering::SeqCst);
        // A closed queue drops the job, which tells its caller that the engine has stopped.
        self.sender.send(Some(job)).ok();
    }

    /// Runs the job on this thread if the writer is idle and quiet, and otherwise queues it.
    pub(crate) fn run_or_enqueue(&self, job: Job) {
        if has_other_workers()
            && self.waiting() == 0
            && let Ok(mut writer) = self.writer.try_lock()
            && writer.as_ref().is_some_and(Writer::may_run_inline)
        {
            self.use_writer(&mut writer, |writer| writer.run(std::iter::once(job)));
        } else {
            self.enqueue(job);
        }
    }

    /// Runs the queued jobs until the queue is closed and empty, and then drops the writer.
    pub(crate) fn serve(&self, Inbox(mut receiver): Inbox) {
        let mut received = Vec::new();
        while receiver.blocking_recv_many(&mut received, BATCH_JOBS_MAX) > 0 {
            let job_count = received.iter().flatten().count();
            let is_asked_to_finish = job_count < received.len();
            if is_asked_to_finish {
                receiver.close();
            }
            let jobs = received.drain(..).flatten();
            self.use_writer(&mut self.lock_writer(), |writer| writer.run(jobs));
            self.waiting.fetch_sub(job_count, Ordering::SeqCst);
        }
        let mut writer = self.lock_writer().take();
        self.use_writer(&mut writer, |writer| writer.local_log.flush_rows());
    }

    /// Asks the writer's thread to finish what is queued, and then to end.
    pub(crate) fn close(&self) {
        // This fails only if the queue is closed already.
        self.sender.send(None).ok();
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
    fn use_writer(
        &self,
        slot: &mut Option<Writer>,
        work: impl FnOnce(&mut Writer) -> Result<(), EngineError>,
    ) {
        let Some(writer) = slot else { return };
        let has_succeeded = self.stop_on_fault(|| work(writer));
        if !has_succeeded {
            *slot = None;
        }
    }

    /// Runs `work`, and stops the engine if it fails or panics. Returns whether it succeeded.
    pub(crate) fn stop_on_fault(&self, work: impl FnOnce() -> Result<(), EngineError>) -> bool {
        let cause = match catch_unwind(AssertUnwindSafe(work)) {
            Ok(Ok(())) => return true,
            Ok(Err(error)) => error.to_string(),
            Err(_panic) => "Talon found a bug in itself".into(),
        };
        self.fault.send_modify(|first_fault| {
            first_fault.get_or_insert(cause);
        });
        self.close();
        false
    }
}

/// While one worker runs the writer, another must be there to bring in the calls that end the quiet.
fn has_other_workers() -> bool {
    Handle::try_current().is_ok_and(|runtime| runtime.metrics().num_workers() > 1)
}
