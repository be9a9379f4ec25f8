//! Starting and stopping the writer, and the handle through which all others reach it.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use talon_domain::{Command, Entry, Event, Generation, Generations, Seq, Timestamp};
use talon_log::{Appender, CheckpointSigner, Head, SigningKey, Store};
use tokio::sync::{Semaphore, broadcast, oneshot, watch};

use crate::checkpoints::Checkpoints;
use crate::desk::Desk;
use crate::folds::Folds;
use crate::writer::{Job, Writer};
use crate::{EngineError, Hosted, Reader, RowCache, SubmitError};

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
}

pub struct Engine {
    desk: Arc<Desk>,
    places: Arc<Semaphore>,
    durable: watch::Receiver<Head>,
    changes: broadcast::Sender<Arc<Entry>>,

    signer: watch::Sender<CheckpointSigner>,
    threads: Mutex<Vec<JoinHandle<()>>>,
}

impl Engine {
    /// Brings the folds up to the head and starts the writer. Also gives the generation in force.
    pub fn start(setup: Setup) -> Result<(Self, Option<Arc<Generation>>), EngineError> {
        let Setup {
            store,
            key,
            head,
            signer,
            checkpoint_path: path,
            projections,
            clock,
            on_commit,
        } = setup;
        let (is_new, verifier_key) = (head.seq() == 0, signer.verifier_key().to_string());
        let signer = watch::Sender::new(signer);
        let (durable_sender, durable) = watch::channel(head.clone());
        let changes = broadcast::Sender::new(CHANGES_BUFFERED_MAX);
        let mut writer = Writer {
            log: Appender::new(store.clone(), key.clone(), head)?,
            folds: Folds::open(store.clone(), projections)?,
            generations: Generations::default(),
            store: store.clone(),
            durable: durable_sender,
            changes: changes.clone(),
            key,
            clock,
            on_commit,
            quiet_batches: 0,
        };
        writer.folds.catch_up(&writer.reader())?;
        writer.generations = writer.reader().generations()?;
        let generation = writer.generations.current().cloned();

        // A checkpoint comes before the first record, so a log without one has lost it.
        let mut checkpoints =
            Checkpoints { path, signer: signer.subscribe(), store, durable: durable.clone() };
        checkpoints.write()?;
        if is_new {
            let created =
                writer.stage(vec![Event::LogCreated { verifier_key }], (writer.clock)())?;
            writer.commit()?;
            created.iter().flatten().for_each(|entry| writer.folds.project(entry));
        }

        let (desk, jobs) = Desk::new(writer);
        let places = Arc::new(Semaphore::new(QUEUED_NEW_WORK_MAX));
        let engine =
            Self { desk: desk.into(), places, durable, changes, signer, threads: Mutex::default() };
        let (alive, writer_alive) = std::sync::mpsc::channel();
        engine.spawn("talon-writer", move |desk| {
            let _alive = alive;
            desk.serve(jobs);
        })?;
        engine.spawn("talon-checkpoints", move |desk| {
            desk.survives(|| Ok(checkpoints.keep(&writer_alive)?));
        })?;
        Ok((engine, generation))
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
    /// full, and dropped undecided if its caller goes away. Any other command is always decided.
    pub async fn submit(&self, command: Command) -> Result<Committed, SubmitError> {
        let place = command.is_new_work().then(|| self.places.clone().try_acquire_owned());
        let place = place.transpose().map_err(|_| SubmitError::Overloaded)?;
        let (answer, answered) = oneshot::channel();
        self.desk.do_or_enqueue(Job::Decide { command, answer, place });
        Ok(answered.await.map_err(|_| SubmitError::Stopped(self.why_stopped()))??)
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
        self.fault().unwrap_or_else(|| "Talon is shutting down".into())
    }

    /// The commands and reads that wait for the writer.
    pub fn queued(&self) -> usize {
        self.desk.waiting.load(std::sync::atomic::Ordering::Relaxed)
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
