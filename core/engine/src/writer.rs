//! The writer's loop: decide a batch, commit it, answer, fold.

use std::sync::Arc;

use talon_domain::{Command, Entry, Event, Generations, Refusal, Timestamp, decide, to_cbor};
use talon_log::{Appender, EVENT_BYTES_MAX, Head, SigningKey, Store};
use tokio::sync::{OwnedSemaphorePermit, broadcast, mpsc, oneshot, watch};

use crate::folds::Folds;
use crate::{Committed, EngineError, Reader};

/// Keeps the wait of a batch's first command to a few milliseconds.
const BATCH_COMMANDS_MAX: usize = 512;

type Answer = Result<Committed, Refusal>;

pub(crate) enum Job {
    Decide {
        command: Command,
        answer: oneshot::Sender<Answer>,
        /// New work holds a place in the queue until it is decided.
        place: Option<OwnedSemaphorePermit>,
    },
    Read(oneshot::Sender<Reader>),
}

pub(crate) struct Writer {
    pub(crate) store: Store,
    pub(crate) key: SigningKey,
    pub(crate) log: Appender,
    pub(crate) folds: Folds,
    pub(crate) generations: Generations,
    pub(crate) clock: Box<dyn Fn() -> Timestamp + Send>,
    pub(crate) durable: watch::Sender<Head>,
    pub(crate) changes: broadcast::Sender<Arc<Entry>>,
}

impl Writer {
    pub(crate) fn reader(&self) -> Reader {
        Reader { view: self.store.view(), key: self.key.clone(), tables: self.folds.tables.clone() }
    }

    /// Runs until it is sent `None`. On an error, the answers that are still owed are dropped,
    /// and so are the rows of the batch.
    pub(crate) fn run(
        mut self,
        queue: &mut mpsc::UnboundedReceiver<Option<Job>>,
    ) -> Result<(), EngineError> {
        let (mut jobs, mut answers, mut readers) = (Vec::new(), Vec::new(), Vec::new());
        let mut entries = Vec::new();
        while queue.blocking_recv_many(&mut jobs, BATCH_COMMANDS_MAX) > 0 {
            for job in jobs.drain(..) {
                match job {
                    Some(Job::Decide { answer, place: Some(_), .. }) if answer.is_closed() => {}
                    Some(Job::Decide { command, answer, .. }) => {
                        let (staged, decided) = self.decide(command)?;
                        entries.extend(staged.iter().cloned());
                        answers.push((answer, decided.map(|()| staged)));
                    }
                    Some(Job::Read(reader)) => readers.push(reader),
                    None => queue.close(),
                }
            }
            self.commit()?;
            // Refusals waited too, since they may rest on an event of this batch.
            for (answer, decided) in answers.drain(..) {
                answer.send(decided).ok();
            }
            for entry in entries.drain(..) {
                self.folds.project(&entry);
                if !matches!(entry.event, Event::CallDecided(_)) {
                    self.changes.send(entry).ok();
                }
            }
            if readers.is_empty() {
                self.folds.flush_if_due()?
            } else {
                self.folds.flush()?
            }
            for reader in readers.drain(..) {
                reader.send(self.reader()).ok();
            }
        }
        self.folds.flush()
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

    pub(crate) fn commit(&mut self) -> Result<(), EngineError> {
        self.folds.state().rows.check()?;
        let head = self.log.commit()?;
        if head.seq() > self.durable.borrow().seq() {
            self.durable.send_replace(head.clone());
        }
        Ok(())
    }
}
