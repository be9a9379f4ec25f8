//! The writer: decide a batch, commit it, answer, fold.

use std::sync::Arc;
use std::time::{Duration, Instant};

use talon_domain::Generation;
use talon_domain::{Command, Entry, Event, Generations, Refusal, Timestamp, decide, to_cbor};
use talon_log::{Appender, EVENT_BYTES_MAX, Head, SigningKey, Store};
use tokio::sync::{broadcast, oneshot, watch};

use crate::Hosted;
use crate::folds::Folds;
use crate::shared::Node;
use crate::{Committed, EngineError, Reader, RowCache};

/// The longest that a caller's own thread may be expected to wait for the disk.
const QUICK_SYNC: Duration = Duration::from_millis(1);
const QUIET_BATCHES_MIN: u8 = 8;

type Peek = Box<dyn FnOnce(&mut RowCache) -> Result<(), EngineError> + Send>;
type Answer = Result<Committed, Refusal>;

pub(crate) enum Job {
    Decide {
        command: Command,
        answer: oneshot::Sender<Answer>,
        /// New work holds a place in the queue until it is decided.
        place: Option<Box<dyn Send>>,
    },
    Read(oneshot::Sender<Reader>),
    Peek(Peek),
    SignWith(SigningKey),
}

pub(crate) struct Writer {
    pub(crate) store: Store,
    pub(crate) key: SigningKey,
    pub(crate) log: Appender,
    pub(crate) folds: Folds,
    pub(crate) generations: Generations,
    pub(crate) clock: Box<dyn Fn() -> Timestamp + Send>,
    pub(crate) on_commit: Box<dyn Fn(Duration) + Send>,
    pub(crate) durable: watch::Sender<Head>,
    pub(crate) changes: broadcast::Sender<Arc<Entry>>,
    pub(crate) in_force: watch::Sender<Option<Arc<Generation>>>,
    pub(crate) projections: &'static [Hosted],
    /// `None` for a log of its own.
    pub(crate) node: Option<Node>,
    pub(crate) quiet_batches: u8,
}

/// What waits for one commit.
#[derive(Default)]
pub(crate) struct Batch {
    pub(crate) entries: Vec<Arc<Entry>>,
    answers: Vec<(oneshot::Sender<Answer>, Answer)>,
    readers: Vec<oneshot::Sender<Reader>>,
    peeks: Vec<Peek>,
}

impl Writer {
    pub(crate) fn reader(&self) -> Reader {
        Reader { view: self.store.view(), key: self.key.clone(), tables: self.folds.tables.clone() }
    }

    /// Whether commands come one at a time, to a store that is keeping up and syncs quickly.
    pub(crate) fn is_quiet(&self) -> bool {
        self.quiet_batches >= QUIET_BATCHES_MIN && self.node.is_none() && !self.store.is_behind()
    }

    /// On an error, the answers that are still owed are dropped, and the writer must be too.
    pub(crate) fn run(&mut self, jobs: impl Iterator<Item = Job>) -> Result<(), EngineError> {
        if let Some(mut node) = self.node.take() {
            return node.run(self, jobs.collect()).map(|()| self.node = Some(node));
        }
        let mut batch = Batch::default();
        self.take(jobs, &mut batch)?;
        self.publish(batch)
    }

    pub(crate) fn take(
        &mut self,
        jobs: impl Iterator<Item = Job>,
        batch: &mut Batch,
    ) -> Result<(), EngineError> {
        for job in jobs {
            match job {
                Job::Decide { answer, place: Some(_), .. } if answer.is_closed() => {}
                Job::Decide { command, answer, .. } => {
                    let (staged, decided) = self.decide(command)?;
                    batch.entries.extend(staged.iter().cloned());
                    batch.answers.push((answer, decided.map(|()| staged)));
                }
                Job::Read(reader) => batch.readers.push(reader),
                Job::Peek(peek) => batch.peeks.push(peek),
                Job::SignWith(key) => self.sign_with(key),
            }
        }
        Ok(())
    }

    /// Never an older key, which two rotations at once could bring.
    pub(crate) fn sign_with(&mut self, key: SigningKey) {
        if key.versions() >= self.key.versions() {
            self.key = key;
        }
        self.log.sign_with(self.key.clone());
    }

    /// Brings the folds up to the store.
    pub(crate) fn restore_folds(&mut self) -> Result<(), EngineError> {
        self.folds.catch_up(&self.reader())?;
        self.generations = self.reader().generations()?;
        self.in_force.send_replace(self.generations.current().cloned());
        Ok(())
    }

    /// Commits, and only then answers and lets readers see.
    pub(crate) fn publish(
        &mut self,
        Batch { entries, answers, readers, peeks }: Batch,
    ) -> Result<(), EngineError> {
        let started = Instant::now();
        self.commit()?;
        let is_quiet = answers.len() <= 1 && started.elapsed() < QUICK_SYNC;
        self.quiet_batches = if is_quiet { self.quiet_batches.saturating_add(1) } else { 0 };
        if entries.iter().any(|it| matches!(it.event, Event::GenerationActivated { .. })) {
            self.in_force.send_replace(self.generations.current().cloned());
        }
        // Refusals waited too, since they may rest on an event of this batch.
        for (answer, decided) in answers {
            answer.send(decided).ok();
        }
        for peek in peeks {
            peek(&mut self.folds.state().rows)?;
        }
        for entry in entries {
            self.folds.project(&entry);
            if !matches!(entry.event, Event::CallDecided(_) | Event::CallSettled(_)) {
                self.changes.send(entry).ok();
            }
        }
        if readers.is_empty() {
            self.folds.flush_if_due()?
        } else {
            self.folds.flush()?
        }
        for reader in readers {
            reader.send(self.reader()).ok();
        }
        Ok(())
    }

    /// Also gives the entries of a refused command, which the projections must see.
    fn decide(
        &mut self,
        command: Command,
    ) -> Result<(Committed, Result<(), Refusal>), EngineError> {
        let (now, mut events) = ((self.clock)(), Vec::new());
        let generation = self.generations.current().map(Arc::as_ref);
        let decided = decide(command, generation, now, &mut self.folds.state().rows, &mut events);
        Ok(match self.stage(events, now)? {
            Ok(entries) => (entries, decided),
            Err(refusal) => (Vec::new(), Err(refusal)),
        })
    }

    /// Stages all of a command's events or none, and lets the next decision see them.
    pub(crate) fn stage(
        &mut self,
        events: Vec<Event>,
        time: Timestamp,
    ) -> Result<Answer, EngineError> {
        let encoded: Vec<_> = events.iter().map(to_cbor).collect();
        if encoded.iter().any(|bytes| bytes.len() > EVENT_BYTES_MAX) {
            return Ok(Err(Refusal::EventTooLarge));
        }
        let mut entries = Vec::with_capacity(events.len());
        for (event, bytes) in events.into_iter().zip(encoded) {
            self.generations.observe(&event)?;
            let (log, seq, mac) = self.log.stage(time, &bytes);
            let entry = Entry { log, seq, time, mac, event };
            self.folds.state().apply(&entry);
            entries.push(Arc::new(entry));
        }
        Ok(Ok(entries))
    }

    fn commit(&mut self) -> Result<(), EngineError> {
        self.folds.state().rows.check()?;
        let (began, is_copy, head) = (Instant::now(), self.log.is_copy(), self.log.commit()?);
        if head.seq() > self.durable.borrow().seq() {
            if !is_copy {
                (self.on_commit)(began.elapsed());
            }
            self.durable.send_replace(head.clone());
        }
        Ok(())
    }
}
