//! The last stage: folds durable entries into the projections, writes every fold's rows, and gives
//! readers their views. It has a thread of its own, so no decision or sync waits for that work.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::time::Duration;

use talon_domain::event::Entry;
use talon_domain::ids::Seq;
use talon_log::{SigningKey, Store};
use tokio::sync::{oneshot, watch};

use crate::fold::Tables;
use crate::live_folds::{FoldChanges, LiveFold, write_changes};
use crate::{EngineError, Reader};

/// When so much work waits for the projector, the writer waits too.
const WAITING_WORK_MAX: usize = 16;
/// A view keeps the store from deleting old files, so an idle projector lets go of its latest.
const LATEST_VIEW_KEPT_FOR: Duration = Duration::from_secs(1);

/// What the writer hands the projector, in the order of the log.
pub(crate) struct Projection {
    /// These are durable, and follow those of the work before.
    pub(crate) entries: Vec<Arc<Entry>>,
    pub(crate) flush: Option<Flush>,
}

/// Asks for the rows of every fold to be written, as they stand after one record.
pub(crate) struct Flush {
    pub(crate) through: Seq,
    /// The state's changes up to that record. It is `None` if an earlier flush took them all.
    pub(crate) state: Option<FoldChanges>,
    /// Every key that has signed a record up to there.
    pub(crate) key: SigningKey,
    pub(crate) readers: Vec<oneshot::Sender<Reader>>,
}

enum Message {
    Work(Projection),
    /// The projector answers once it has done all that came before.
    Ping(mpsc::Sender<()>),
}

/// The writer's way to the projector, which ends when every clone of this is dropped.
#[derive(Clone)]
pub(crate) struct ProjectorHandle {
    messages: SyncSender<Message>,
    stored_through: Arc<AtomicU64>,
}

impl ProjectorHandle {
    /// Waits for room if the projector is far behind.
    pub(crate) fn send(&self, work: Projection) -> Result<(), EngineError> {
        self.messages.send(Message::Work(work)).map_err(|_| has_stopped())
    }

    /// Returns once all the work that was sent is done.
    pub(crate) fn wait_until_idle(&self) -> Result<(), EngineError> {
        let (answer, answered) = mpsc::channel();
        self.messages.send(Message::Ping(answer)).map_err(|_| has_stopped())?;
        answered.recv().map_err(|_| has_stopped())
    }

    /// The last record that the stored rows of every fold reflect.
    pub(crate) fn stored_through(&self) -> Seq {
        self.stored_through.load(Ordering::Acquire)
    }
}

/// The projector's own error says why, and has been recorded as the engine's fault.
fn has_stopped() -> EngineError {
    EngineError::Stopped("the views cannot be kept up".into())
}

pub(crate) struct Projector {
    store: Store,
    tables: Tables,
    projections: Vec<LiveFold>,
    messages: Receiver<Message>,
    stored_through: Arc<AtomicU64>,
    latest_view: watch::Sender<Option<Reader>>,
}

impl Projector {
    /// The stored rows of every fold must be at the record `stored_through`.
    pub(crate) fn new(
        store: Store,
        tables: Tables,
        projections: Vec<LiveFold>,
        stored_through: Seq,
    ) -> (Self, ProjectorHandle) {
        let (sender, messages) = mpsc::sync_channel(WAITING_WORK_MAX);
        let stored_through = Arc::new(AtomicU64::new(stored_through));
        let handle = ProjectorHandle { messages: sender, stored_through: stored_through.clone() };
        let latest_view = watch::Sender::new(None);
        (Self { store, tables, projections, messages, stored_through, latest_view }, handle)
    }

    /// Receives the view of the latest flush, for as long as that is recent.
    pub(crate) fn watch_latest_view(&self) -> watch::Receiver<Option<Reader>> {
        self.latest_view.subscribe()
    }

    /// Runs until the writer has finished, and all its work is done.
    pub(crate) fn run(&mut self) -> Result<(), EngineError> {
        loop {
            match self.messages.recv_timeout(LATEST_VIEW_KEPT_FOR) {
                Ok(Message::Work(work)) => self.project(work)?,
                // The answer fails only if the writer has gone.
                Ok(Message::Ping(answer)) => drop(answer.send(())),
                Err(RecvTimeoutError::Timeout) => drop(self.latest_view.send_replace(None)),
                Err(RecvTimeoutError::Disconnected) => return Ok(()),
            }
        }
    }

    fn project(&mut self, work: Projection) -> Result<(), EngineError> {
        for entry in work.entries {
            for projection in &mut self.projections {
                projection.apply(&entry);
            }
        }
        let Some(Flush { through, state, key, readers }) = work.flush else { return Ok(()) };
        if let Some(state) = state {
            self.write_rows(state, through)?;
        }
        // Only this thread writes rows, so they are all at that record. The log may be further.
        let view = Reader::new(self.store.view().through(through), key, self.tables.clone());
        self.latest_view.send_replace(Some(view.clone()));
        for reader in readers {
            // This fails only if the caller has gone.
            reader.send(view.clone()).ok();
        }
        Ok(())
    }

    fn write_rows(&mut self, state: FoldChanges, through: Seq) -> Result<(), EngineError> {
        let stored_through = self.stored_through.load(Ordering::Relaxed);
        let mut changes = vec![state];
        for projection in &mut self.projections {
            assert_eq!(projection.cursor(), through, "the folds are at different records");
            changes.push(projection.take_changes(stored_through)?);
        }
        write_changes(&self.store, changes)?;
        self.stored_through.store(through, Ordering::Release);
        Ok(())
    }
}

impl Drop for Projector {
    /// The engine's end of the channel outlives this, and must not keep the store open.
    fn drop(&mut self) {
        self.latest_view.send_replace(None);
    }
}
