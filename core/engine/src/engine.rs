//! Starting and stopping the writer, and the handle through which all others reach it.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use talon_domain::{Command, Entry, Event, Generation, Generations, Seq, Timestamp};
use talon_log::{Appender, CheckpointSigner, Head, SigningKey, Stall, Store, StoreHealth};
use tokio::sync::{Semaphore, broadcast, oneshot, watch};

use crate::checkpoints::Checkpoints;
use crate::desk::Desk;
use crate::folds::Folds;
use crate::shared::{Node, Shared};
use crate::writer::Batch;
use crate::writer::{Job, Writer};
use crate::{EngineError, Hosted, Reader, RowCache, SubmitError, stalls};

/// A fraction of a second of commits. A longer wait would outlive the caller's deadline.
const QUEUED_NEW_WORK_MAX: usize = 4096;

/// A listener that falls further behind is told so, and reads the state instead.
const CHANGES_BUFFERED_MAX: usize = 1024;

/// A command's events, all on disk. None if it was already done.
pub type Committed = Vec<Arc<Entry>>;

pub struct Setup {
    pub store: Store,
    pub key: SigningKey,
    /// The verified head, or an empty one for a new log.
    pub head: Head,
    pub signer: CheckpointSigner,
    pub checkpoint_path: PathBuf,
    pub projections: &'static [Hosted],
    pub clock: Box<dyn Fn() -> Timestamp + Send>,
    /// Is told how long each commit took.
    pub on_commit: Box<dyn Fn(Duration) + Send>,
    /// With it, the store is a copy, and the clock is the database's.
    pub shared: Option<Shared>,
}

pub struct Engine {
    desk: Arc<Desk>,
    places: Arc<Semaphore>,
    is_full: AtomicBool,
    health: StoreHealth,
    durable: watch::Receiver<Head>,
    changes: broadcast::Sender<Arc<Entry>>,

    signer: watch::Sender<CheckpointSigner>,
    in_force: watch::Receiver<Option<Arc<Generation>>>,
    trouble: watch::Receiver<Option<String>>,
    threads: Mutex<Vec<JoinHandle<()>>>,
}

impl Engine {
    /// Brings the folds up to the head and starts the writer.
    pub fn start(setup: Setup) -> Result<Self, EngineError> {
        let Setup {
            store,
            key,
            head,
            signer,
            checkpoint_path: path,
            projections,
            clock,
            on_commit,
            shared,
        } = setup;
        let (signer, trouble) = (watch::Sender::new(signer), watch::Sender::new(None));
        let ((durable_sender, durable), (in_force_sender, in_force)) =
            (watch::channel(head.clone()), watch::channel(None));
        let (changes, log) = (
            broadcast::Sender::new(CHANGES_BUFFERED_MAX),
            Appender::new(store.clone(), key.clone(), head)?,
        );
        let mut writer = Writer {
            log: if shared.is_some() { log.into_copy() } else { log },
            folds: Folds::open(store.clone(), projections)?,
            generations: Generations::default(),
            store: store.clone(),
            durable: durable_sender,
            changes: changes.clone(),
            in_force: in_force_sender,
            projections,
            node: None,
            key,
            clock,
            on_commit,
            quiet_batches: 0,
        };
        writer.restore_folds()?;

        // A checkpoint comes before the first record, so a log without one has lost it.
        shared.iter().try_for_each(|_| store.sync())?;
        let mut checkpoints = Checkpoints {
            path,
            signer: signer.subscribe(),
            store: store.clone(),
            durable: durable.clone(),
            database: None,
        };
        checkpoints.write()?;
        let mut node = shared.map(|shared| Node {
            shared,
            signer: signer.clone(),
            trouble: trouble.clone(),
            owed: Vec::new(),
        });
        let (mut batch, is_new) = (Batch::default(), writer.log.head().seq() == 0);
        let turn = node
            .as_mut()
            .map(|it| it.catch_up(&mut writer, is_new && it.shared.takes_part, &mut batch))
            .transpose()?;
        writer.node = node.filter(|it| it.shared.takes_part);
        if writer.log.head().seq() == 0 {
            let verifier_key = signer.borrow().verifier_key().to_string();
            batch.entries.extend(
                writer
                    .stage(vec![Event::LogCreated { verifier_key }], (writer.clock)())?
                    .into_iter()
                    .flatten(),
            );
        }
        turn.filter(|_| writer.node.is_some() && is_new)
            .map(|it| it.append(writer.log.take_unsent()))
            .transpose()?;
        writer.publish(batch)?;
        if let Some(node) = &writer.node {
            checkpoints.database = Some(node.shared.database.clone());
            checkpoints.write()?;
        }

        store.observe_health()?;
        let (desk, jobs) = Desk::new(writer);
        let places = Arc::new(Semaphore::new(QUEUED_NEW_WORK_MAX));
        let engine = Self {
            desk: desk.into(),
            places,
            is_full: false.into(),
            health: store.health(),
            durable,
            changes,
            signer,
            in_force,
            trouble: trouble.subscribe(),
            threads: Mutex::default(),
        };
        // The other two threads end when the writer's thread drops its ends of these channels.
        let (alive_for_checkpoints, writer_alive) = std::sync::mpsc::channel();
        let (alive_for_watch, watched_writer) = std::sync::mpsc::channel();
        engine.spawn("talon-writer", move |desk| {
            let _alive = [alive_for_checkpoints, alive_for_watch];
            desk.serve(jobs);
        })?;
        engine.spawn("talon-checkpoints", move |desk| {
            desk.survives(|| Ok(checkpoints.keep(&writer_alive)?));
        })?;
        engine.spawn("talon-stalls", move |desk| {
            desk.survives(|| Ok(stalls::watch(&store, &watched_writer)?));
        })?;
        Ok(engine)
    }

    fn spawn(
        &self,
        name: &str,
        work: impl FnOnce(&Desk) + Send + 'static,
    ) -> Result<(), EngineError> {
        let desk = self.desk.clone();
        let thread = thread::Builder::new().name(name.into()).spawn(move || work(&desk));
        let thread = thread.map_err(|error| EngineError::Stopped(error.to_string()))?;
        self.threads.lock().unwrap_or_else(PoisonError::into_inner).push(thread);
        Ok(())
    }

    /// Answers once the command's events are on disk. New work is refused at once if the queue is
    /// full or the store has stopped taking writes, and dropped undecided if its caller goes away.
    /// Any other command is always decided.
    pub async fn submit(&self, command: Command) -> Result<Committed, SubmitError> {
        self.submit_holding(command, ()).await
    }

    /// The same, and `held` is kept for as long as new work is in the queue. That can be longer than
    /// its caller waits, so a caller that gives up at once cannot take more than its share of places.
    pub async fn submit_holding(
        &self,
        command: Command,
        held: impl Send + 'static,
    ) -> Result<Committed, SubmitError> {
        if command.is_new_work() {
            self.check_room()?;
            if self.health.stall() == Some(Stall::Writing) {
                return Err(SubmitError::Stalled);
            }
        }
        let place = command.is_new_work().then(|| self.places.clone().try_acquire_owned());
        let place = place.transpose().map_err(|_| SubmitError::Overloaded)?;
        let place = place.map(|permit| Box::new((permit, held)) as Box<dyn Send>);
        let (answer, answered) = oneshot::channel();
        self.desk.do_or_enqueue(Job::Decide { command, answer, place });
        Ok(answered.await.map_err(|_| SubmitError::Stopped(self.why_stopped()))??)
    }

    /// While it is, new work is refused.
    pub fn set_full(&self, is_full: bool) {
        self.is_full.store(is_full, Ordering::Relaxed);
    }

    pub fn check_room(&self) -> Result<(), SubmitError> {
        if self.is_full.load(Ordering::Relaxed) { Err(SubmitError::DiskFull) } else { Ok(()) }
    }

    /// Waits until the store has stopped flushing or taking writes. It returns at once if it has,
    /// and never asks the writer, which may be stuck too.
    pub async fn stalled(&self) {
        // After a fault nothing watches the store any more, and the fault is the reason to give.
        while self.health.stall().is_none() || self.fault().is_some() {
            tokio::time::sleep(stalls::INTERVAL).await;
        }
    }

    /// A view that holds every event that has been answered, with all folds at its last record.
    pub async fn read(&self) -> Result<Reader, EngineError> {
        let (answer, answered) = oneshot::channel();
        self.desk.enqueue(Job::Read(answer));
        answered.await.map_err(|_| EngineError::Stopped(self.why_stopped()))
    }

    /// Looks up a few rows of the state, with every answered event in it. This is the writer's time.
    pub async fn peek<T: Send + 'static>(
        &self,
        look: impl FnOnce(&mut RowCache) -> T + Send + 'static,
    ) -> Result<T, EngineError> {
        let (answer, answered) = oneshot::channel();
        self.desk.do_or_enqueue(Job::Peek(Box::new(move |rows| {
            let seen = look(rows);
            rows.check().map(|()| drop(answer.send(seen)))
        })));
        answered.await.map_err(|_| EngineError::Stopped(self.why_stopped()))
    }

    pub fn signer(&self) -> CheckpointSigner {
        self.signer.borrow().clone()
    }

    /// These sign whatever is submitted from now on.
    pub fn sign_with(&self, key: SigningKey, signer: CheckpointSigner) {
        self.signer.send_replace(signer);
        self.desk.enqueue(Job::SignWith(key));
    }

    pub fn durable_head(&self) -> Head {
        self.durable.borrow().clone()
    }

    fn why_stopped(&self) -> String {
        self.fault().or_else(|| self.trouble()).unwrap_or_else(|| "Talon is shutting down".into())
    }

    /// Why the database of a shared log could not be used when it was last tried.
    pub fn trouble(&self) -> Option<String> {
        self.trouble.borrow().clone()
    }

    /// As of the durable head.
    pub fn generation(&self) -> Option<Arc<Generation>> {
        self.in_force.borrow().clone()
    }

    /// The commands and reads that wait for the writer.
    pub fn queued(&self) -> usize {
        self.desk.waiting.load(Ordering::Relaxed)
    }

    pub fn durable_seq(&self) -> Seq {
        self.durable.borrow().seq()
    }

    /// Waits until the log is longer than `seq`, or has stopped.
    pub async fn grown_past(&self, seq: Seq) {
        self.durable.clone().wait_for(|head| head.seq() > seq).await.ok();
    }

    /// Every later entry but those of model calls, once it is durable.
    pub fn changes(&self) -> broadcast::Receiver<Arc<Entry>> {
        self.changes.subscribe()
    }

    pub fn fault(&self) -> Option<String> {
        self.desk.fault.borrow().clone()
    }

    /// Waits for a fault that stops the engine.
    pub async fn failed(&self) {
        self.desk.fault.subscribe().wait_for(Option::is_some).await.ok();
    }

    /// Decides what is queued, writes the last checkpoint and closes the store.
    pub fn stop(&self) -> Result<(), EngineError> {
        self.desk.close();
        for thread in self.threads.lock().unwrap_or_else(PoisonError::into_inner).drain(..) {
            thread.join().ok();
        }
        self.fault().map_or(Ok(()), |fault| Err(EngineError::Stopped(fault)))
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        self.stop().ok();
    }
}
