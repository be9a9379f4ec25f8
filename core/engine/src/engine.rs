//! Starting and stopping the writer, and the handle through which all others reach it.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use talon_domain::command::Command;
use talon_domain::event::Entry;
use talon_domain::ids::Seq;
use talon_domain::policy::Generation;
use talon_domain::time::Timestamp;
use talon_log::{CheckpointSigner, Head, SigningKey, Stall, Store, StoreHealth};
use tokio::sync::{Semaphore, broadcast, oneshot, watch};

use crate::checkpoints::{CheckpointFile, Checkpoints};
use crate::jobs::Job;
use crate::local_log::LocalLog;
use crate::order::{self, OrderSetup, Started};
use crate::queue::CommandQueue;
use crate::writer::Writer;
use crate::{Committed, EngineError, Hosted, Reader, RowCache, Shared, SubmitError, stalls};

/// This is a fraction of a second of commits. A longer wait would outlive the caller's deadline.
const QUEUED_NEW_WORK_MAX: usize = 4096;

/// What [`Engine::start`] needs. The caller has verified the store.
pub struct Setup {
    /// Nothing else may write to the store while the engine runs.
    pub store: Store,
    /// Every key that has signed a record of the log.
    pub key: SigningKey,
    /// The verified head, or an empty one for a new log.
    pub head: Head,
    /// Signs the checkpoints. A new log announces its verifier key in the first record.
    pub signer: CheckpointSigner,
    /// The file that is kept within a second of the durable head.
    pub checkpoint_path: PathBuf,
    /// The folds to host besides [`State`](crate::State). The rows of any other fold are deleted.
    pub projections: &'static [Hosted],
    /// Gives the time of each decision, unless the log is shared.
    pub clock: Box<dyn Fn() -> Timestamp + Send>,
    /// Is told how long each commit took.
    pub on_commit: Box<dyn Fn(Duration) + Send>,
    /// If this is given, the store is a copy of a shared log, and the clock is the database's.
    pub shared: Option<Shared>,
}

/// A running writer. Any number of tasks may use it at once, and dropping it stops it.
pub struct Engine {
    queue: Arc<CommandQueue>,
    /// Each piece of new work in the queue holds one permit.
    places: Arc<Semaphore>,
    is_disk_full: AtomicBool,
    health: StoreHealth,
    durable: watch::Receiver<Head>,
    changes: broadcast::Sender<Arc<Entry>>,
    latest_view: watch::Receiver<Option<Reader>>,
    signer: watch::Sender<CheckpointSigner>,
    in_force: watch::Receiver<Option<Arc<Generation>>>,
    outage: watch::Receiver<Option<String>>,
    threads: Mutex<Vec<JoinHandle<()>>>,
}

impl Engine {
    /// Brings the folds up to the end of the log and starts the writer. An empty log gets its first
    /// record. This blocks, for as long as it takes to rebuild a fold or to copy a shared log.
    pub fn start(setup: Setup) -> Result<Self, EngineError> {
        let store = setup.store;
        let signer = watch::Sender::new(setup.signer);
        let (outage_sender, outage) = watch::channel(None);
        let order_setup = OrderSetup {
            clock: setup.clock,
            on_commit: setup.on_commit,
            checkpoint_file: CheckpointFile {
                path: setup.checkpoint_path,
                store: store.clone(),
                signer: signer.subscribe(),
            },
            signer: signer.clone(),
            outage: outage_sender,
        };
        let (local_log, mut projector) =
            LocalLog::open(store.clone(), setup.key, setup.head, setup.projections)?;
        let audience = local_log.audience();
        let engine = Self {
            queue: Arc::new(CommandQueue::new()),
            places: Arc::new(Semaphore::new(QUEUED_NEW_WORK_MAX)),
            is_disk_full: AtomicBool::new(false),
            health: store.health(),
            durable: audience.durable.subscribe(),
            changes: audience.changes.clone(),
            latest_view: projector.watch_latest_view(),
            signer,
            in_force: audience.in_force.subscribe(),
            outage,
            threads: Mutex::default(),
        };
        // Catching up with a shared log already commits batches, so the projector comes first.
        engine.spawn("talon-projector", move |queue| {
            queue.stop_on_fault(|| projector.run());
        })?;
        let started = order::start(local_log, order_setup, setup.shared);
        let Started { local_log, order, checkpoints } =
            started.map_err(|error| engine.fault().map_or(error, EngineError::Stopped))?;
        engine.spawn_threads(Writer::new(local_log, order), checkpoints, store)?;
        Ok(engine)
    }

    fn spawn_threads(
        &self,
        writer: Writer,
        checkpoints: Checkpoints,
        store: Store,
    ) -> Result<(), EngineError> {
        store.observe_health()?;
        // The other two threads end when the writer's thread drops its ends of these channels.
        let (to_checkpoints, alive_for_checkpoints) = mpsc::channel();
        let (to_stalls, alive_for_stalls) = mpsc::channel();
        self.spawn("talon-writer", move |queue| {
            let _alive = [to_checkpoints, to_stalls];
            queue.install(writer);
            queue.serve();
        })?;
        self.spawn("talon-checkpoints", move |queue| {
            queue.stop_on_fault(|| Ok(checkpoints.keep(&alive_for_checkpoints)?));
        })?;
        self.spawn("talon-stalls", move |queue| {
            queue.stop_on_fault(|| Ok(stalls::watch(&store, &alive_for_stalls)?));
        })
    }

    fn spawn(
        &self,
        name: &str,
        work: impl FnOnce(&CommandQueue) + Send + 'static,
    ) -> Result<(), EngineError> {
        let queue = self.queue.clone();
        let spawned = thread::Builder::new().name(name.into()).spawn(move || work(&queue));
        let thread = spawned.map_err(|error| EngineError::Stopped(error.to_string()))?;
        self.threads().push(thread);
        Ok(())
    }

    fn threads(&self) -> MutexGuard<'_, Vec<JoinHandle<()>>> {
        self.threads.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Answers once the command's events are on disk. New work is refused at once if the queue is
    /// full or the store has stopped taking writes, and dropped undecided if its caller goes away.
    /// Any other command is always decided.
    pub async fn submit(&self, command: Command) -> Result<Committed, SubmitError> {
        self.submit_holding(command, ()).await
    }

    /// Works as [`submit`](Self::submit), and keeps `held` for as long as new work is in the queue.
    /// That can be longer than its caller waits, so a caller that gives up at once cannot take more
    /// than its share of places.
    pub async fn submit_holding(
        &self,
        command: Command,
        held: impl Send + 'static,
    ) -> Result<Committed, SubmitError> {
        let place = if command.is_new_work() { Some(self.take_place(held)?) } else { None };
        let (caller, answer) = oneshot::channel();
        if let Some(ticket) = self.queue.run_or_enqueue(Job::Decide { command, caller, place }) {
            // The tasks that are ready on this thread run first, and their commands join the batch.
            tokio::task::yield_now().await;
            drop(ticket);
        }
        let answer = answer.await.map_err(|_| SubmitError::Stopped(self.why_unanswered()))?;
        Ok(answer?)
    }

    fn take_place(&self, held: impl Send + 'static) -> Result<Box<dyn Send>, SubmitError> {
        self.check_room()?;
        if self.health.stall() == Some(Stall::Writing) {
            return Err(SubmitError::Stalled);
        }
        let permit =
            self.places.clone().try_acquire_owned().map_err(|_| SubmitError::Overloaded)?;
        Ok(Box::new((permit, held)))
    }

    /// Marks the disk as full, or clears that mark. New work is refused while it is set.
    pub fn set_full(&self, is_full: bool) {
        self.is_disk_full.store(is_full, Ordering::Relaxed);
    }

    /// Fails with [`SubmitError::DiskFull`] while the disk is marked as full.
    pub fn check_room(&self) -> Result<(), SubmitError> {
        if self.is_disk_full.load(Ordering::Relaxed) { Err(SubmitError::DiskFull) } else { Ok(()) }
    }

    /// Waits until the store has stopped flushing or taking writes. It returns at once if it has,
    /// and never asks the writer, which may be stuck too.
    pub async fn stalled(&self) {
        // After a fault nothing watches the store any more, and the fault is the reason to give.
        while self.health.stall().is_none() || self.fault().is_some() {
            tokio::time::sleep(stalls::INTERVAL).await;
        }
    }

    /// Gives a view that holds every event that any node has answered, with all folds at its last
    /// record.
    pub async fn read(&self) -> Result<Reader, EngineError> {
        let (caller, reader) = oneshot::channel();
        self.queue.enqueue(Job::Read(caller));
        reader.await.map_err(|_| EngineError::Stopped(self.why_unanswered()))
    }

    /// Gives a recent view again if it has the record `seq`, which costs the writer nothing. That view
    /// may lack later records. If there is no such view, this works as [`read`](Self::read).
    pub async fn read_through(&self, seq: Seq) -> Result<Reader, EngineError> {
        let latest = self.latest_view.borrow().clone();
        match latest {
            Some(reader) if reader.last_seq()? >= seq => Ok(reader),
            _ => self.read().await,
        }
    }

    /// Looks up rows of the state, which holds every event that any node has answered. The writer
    /// runs `look` and decides nothing meanwhile, so it should read only a few rows.
    pub async fn peek<T: Send + 'static>(
        &self,
        look: impl FnOnce(&mut RowCache) -> T + Send + 'static,
    ) -> Result<T, EngineError> {
        let (caller, answer) = oneshot::channel();
        let peek = Job::Peek(Box::new(move |rows| {
            let seen = look(rows);
            // Sending fails only if the caller has gone.
            Box::new(move || drop(caller.send(seen)))
        }));
        // A peek needs no sync, so it has nothing to gain from a larger batch.
        drop(self.queue.run_or_enqueue(peek));
        answer.await.map_err(|_| EngineError::Stopped(self.why_unanswered()))
    }

    fn why_unanswered(&self) -> String {
        self.fault().or_else(|| self.trouble()).unwrap_or_else(|| "Talon is shutting down".into())
    }

    /// The signer of the next checkpoint.
    pub fn signer(&self) -> CheckpointSigner {
        self.signer.borrow().clone()
    }

    /// Makes `key` sign the records of all later commands, and `signer` all later checkpoints.
    pub fn sign_with(&self, key: SigningKey, signer: CheckpointSigner) {
        self.signer.send_replace(signer);
        self.queue.enqueue(Job::SignWith(key));
    }

    /// The last durable record that this engine has. Other nodes of a shared log may be further.
    pub fn durable_head(&self) -> Head {
        self.durable.borrow().clone()
    }

    /// The number of the record at the [durable head](Self::durable_head).
    pub fn durable_seq(&self) -> Seq {
        self.durable.borrow().seq()
    }

    /// Says why the database of a shared log could not be used, if the last try failed.
    pub fn trouble(&self) -> Option<String> {
        self.outage.borrow().clone()
    }

    /// The generation in force at the durable head, or `None` if the log has none yet.
    pub fn generation(&self) -> Option<Arc<Generation>> {
        self.in_force.borrow().clone()
    }

    /// Counts the commands and reads that wait for the writer.
    pub fn queued(&self) -> usize {
        self.queue.waiting()
    }

    /// Waits until the log is longer than `seq`, or the writer has stopped.
    pub async fn grown_past(&self, seq: Seq) {
        // An error means that the writer has stopped, which ends the wait too.
        self.durable.clone().wait_for(|head| head.seq() > seq).await.ok();
    }

    /// Receives every later entry once it is durable, except the decisions and settlements of model
    /// calls. A receiver that falls too far behind is told so.
    pub fn changes(&self) -> broadcast::Receiver<Arc<Entry>> {
        self.changes.subscribe()
    }

    /// The fault that stopped the engine, if one has. The engine never recovers from it.
    pub fn fault(&self) -> Option<String> {
        self.queue.fault()
    }

    /// Waits for a fault that stops the engine.
    pub async fn failed(&self) {
        self.queue.wait_for_fault().await;
    }

    /// Decides what is queued, writes the last checkpoint and closes the store. It blocks until
    /// then, and fails if a fault stopped the engine.
    pub fn stop(&self) -> Result<(), EngineError> {
        self.queue.close();
        for thread in self.threads().drain(..) {
            // Each thread catches its own panics, and records them as the fault.
            thread.join().ok();
        }
        match self.fault() {
            Some(fault) => Err(EngineError::Stopped(fault)),
            None => Ok(()),
        }
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        // An owner that wants to know of a fault calls `stop` itself.
        self.stop().ok();
    }
}
