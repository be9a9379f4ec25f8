//! Gives the one writer its jobs, in order.
//!
//! Its thread takes them in batches. While they come one at a time, waking that thread and being
//! woken by it cost as much as the sync, so the caller's own thread does the writer's work.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, PoisonError};

use tokio::runtime::Handle;
use tokio::sync::{mpsc, watch};

use crate::EngineError;
use crate::writer::{Job, Writer};

/// Keeps the wait of a batch's first command to a few milliseconds.
const BATCH_JOBS_MAX: usize = 512;

/// `None` asks the thread to finish.
pub(crate) type Queue = mpsc::UnboundedReceiver<Option<Job>>;

pub(crate) struct Desk {
    /// `None` once it has stopped.
    writer: Mutex<Option<Writer>>,
    queue: mpsc::UnboundedSender<Option<Job>>,
    /// The jobs that are queued or in the thread's hands. None may be overtaken.
    pub(crate) waiting: AtomicUsize,
    pub(crate) fault: watch::Sender<Option<String>>,
}

impl Desk {
    pub(crate) fn new(writer: Writer) -> (Self, Queue) {
        let ((queue, jobs), writer) = (mpsc::unbounded_channel(), Some(writer).into());
        (Self { writer, queue, waiting: 0.into(), fault: watch::Sender::new(None) }, jobs)
    }

    pub(crate) fn enqueue(&self, job: Job) {
        self.waiting.fetch_add(1, Ordering::SeqCst);
        self.queue.send(Some(job)).ok();
    }

    pub(crate) fn do_or_enqueue(&self, job: Job) {
        // Another worker must be there to bring in the calls that would end the quiet.
        let has_company = Handle::try_current().is_ok_and(|it| it.metrics().num_workers() > 1);
        if has_company
            && self.waiting.load(Ordering::SeqCst) == 0
            && let Ok(mut writer) = self.writer.try_lock()
            && writer.as_ref().is_some_and(Writer::is_quiet)
        {
            return self.with(&mut writer, |writer| writer.run([job].into_iter()));
        }
        self.enqueue(job);
    }

    /// The work of the writer's thread.
    pub(crate) fn serve(&self, mut queue: Queue) {
        let writer = || self.writer.lock().unwrap_or_else(PoisonError::into_inner);
        let mut jobs = Vec::new();
        while queue.blocking_recv_many(&mut jobs, BATCH_JOBS_MAX) > 0 {
            let taken = jobs.iter().flatten().count();
            if taken < jobs.len() {
                queue.close();
            }
            let batch = jobs.drain(..).flatten();
            self.with(&mut writer(), |writer| writer.run(batch));
            self.waiting.fetch_sub(taken, Ordering::SeqCst);
        }
        let mut last = writer().take();
        self.with(&mut last, |writer| writer.folds.flush());
    }

    pub(crate) fn close(&self) {
        self.queue.send(None).ok();
    }

    fn with(
        &self,
        writer: &mut Option<Writer>,
        work: impl FnOnce(&mut Writer) -> Result<(), EngineError>,
    ) {
        if !self.survives(|| writer.as_mut().map_or(Ok(()), work)) {
            *writer = None;
        }
    }

    /// A fault or a panic stops the engine.
    pub(crate) fn survives(&self, work: impl FnOnce() -> Result<(), EngineError>) -> bool {
        let cause = match catch_unwind(AssertUnwindSafe(work)) {
            Ok(Ok(())) => return true,
            Ok(Err(error)) => error.to_string(),
            Err(_) => "Talon found a bug in itself".into(),
        };
        self.fault.send_modify(|first| *first = first.take().or(Some(cause)));
        self.close();
        false
    }
}
