//! This process's store and folds, and the three steps of a batch on them: decide, commit, publish.
//!
//! The local log does not know who else writes to the log. A `LogOrder` calls these steps.

use std::sync::Arc;

use talon_domain::command::{Command, Refusal, decide};
use talon_domain::encoding::to_cbor;
use talon_domain::event::{Entry, Event};
use talon_domain::policy::{Generation, Generations};
use talon_domain::time::Timestamp;
use talon_log::{Appender, EVENT_BYTES_MAX, Head, SigningKey, Store, VerifierKey};
use tokio::sync::{broadcast, watch};

use crate::jobs::{Answer, Batch, HeldAnswer, Job};
use crate::live_folds::LiveFolds;
use crate::{EngineError, Hosted, Reader};

/// A listener that falls further behind is told so, and reads the state instead.
const CHANGES_BUFFERED_MAX: usize = 1024;

/// A batch whose records are durable. Only [`LocalLog::commit`] makes one.
pub(crate) struct DurableBatch(Batch);

pub(crate) struct LocalLog {
    store: Store,
    key: SigningKey,
    appender: Appender,
    projections: &'static [Hosted],
    /// The state includes what is staged. The projections include only what is published.
    folds: LiveFolds,
    /// The generations as of the last staged record.
    generations: Generations,
    durable: watch::Sender<Head>,
    in_force: watch::Sender<Option<Arc<Generation>>>,
    changes: broadcast::Sender<Arc<Entry>>,
}

impl LocalLog {
    /// Brings the folds up to `head`, which must be the last record in the store.
    pub(crate) fn open(
        store: Store,
        key: SigningKey,
        head: Head,
        projections: &'static [Hosted],
    ) -> Result<Self, EngineError> {
        let mut local_log = Self {
            appender: Appender::new(store.clone(), key.clone(), head.clone())?,
            folds: LiveFolds::open(store.clone(), projections)?,
            store,
            key,
            projections,
            generations: Generations::default(),
            durable: watch::Sender::new(head),
            in_force: watch::Sender::new(None),
            changes: broadcast::Sender::new(CHANGES_BUFFERED_MAX),
        };
        local_log.fold_stored_records()?;
        Ok(local_log)
    }

    /// Stops syncing each commit, because the records are made durable somewhere else first.
    pub(crate) fn into_copy(self) -> Self {
        Self { appender: self.appender.into_copy(), ..self }
    }

    fn fold_stored_records(&mut self) -> Result<(), EngineError> {
        self.folds.catch_up(&self.reader())?;
        self.generations = self.reader().generations()?;
        self.announce_generation();
        Ok(())
    }

    fn announce_generation(&self) {
        self.in_force.send_replace(self.generations.current().cloned());
    }

    pub(crate) fn store(&self) -> &Store {
        &self.store
    }

    /// The end of the log, with what is staged.
    pub(crate) fn head(&self) -> &Head {
        self.appender.head()
    }

    /// Whoever stages a record here must also pass it to [`fold_staged`](Self::fold_staged).
    pub(crate) fn appender(&mut self) -> &mut Appender {
        &mut self.appender
    }

    pub(crate) fn watch_durable_head(&self) -> watch::Receiver<Head> {
        self.durable.subscribe()
    }

    pub(crate) fn watch_generation(&self) -> watch::Receiver<Option<Arc<Generation>>> {
        self.in_force.subscribe()
    }

    pub(crate) fn changes(&self) -> broadcast::Sender<Arc<Entry>> {
        self.changes.clone()
    }

    fn reader(&self) -> Reader {
        Reader::new(self.store.view(), self.key.clone(), self.folds.tables())
    }

    /// Never goes back to an older key, which two rotations at once could otherwise bring about.
    pub(crate) fn sign_with(&mut self, key: SigningKey) {
        if key.versions() >= self.key.versions() {
            self.key = key;
        }
        self.appender.sign_with(self.key.clone());
    }

    /// Decides each command on top of those before it, and stages its events. No one is answered
    /// yet: the answers, reads and peeks wait in `batch`.
    pub(crate) fn decide_jobs(
        &mut self,
        jobs: impl Iterator<Item = Job>,
        clock: &dyn Fn() -> Timestamp,
        batch: &mut Batch,
    ) -> Result<(), EngineError> {
        for job in jobs {
            match job {
                // New work whose caller has gone is dropped undecided.
                Job::Decide { caller, place: Some(_), .. } if caller.is_closed() => {}
                Job::Decide { command, caller, .. } => {
                    let answer = self.decide_command(command, clock(), batch)?;
                    batch.answers.push(HeldAnswer { caller, answer });
                }
                Job::Read(reader) => batch.readers.push(reader),
                Job::Peek(peek) => batch.peeks.push(peek),
                Job::SignWith(key) => self.sign_with(key),
            }
        }
        Ok(())
    }

    /// A refused command can have events too, such as an expiry that it came upon.
    fn decide_command(
        &mut self,
        command: Command,
        now: Timestamp,
        batch: &mut Batch,
    ) -> Result<Answer, EngineError> {
        let generation = self.generations.current().map(Arc::as_ref);
        let mut events = Vec::new();
        let decided = decide(command, generation, now, self.folds.state_rows(), &mut events);

        // All of a command's events are staged, or none.
        let encoded: Vec<_> = events.iter().map(to_cbor).collect();
        if encoded.iter().any(|bytes| bytes.len() > EVENT_BYTES_MAX) {
            return Ok(Err(Refusal::EventTooLarge));
        }
        let first_entry = batch.entries.len();
        for (event, bytes) in events.into_iter().zip(encoded) {
            self.stage(event, &bytes, now, batch)?;
        }
        Ok(decided.map(|()| batch.entries[first_entry..].to_vec()))
    }

    /// Stages the record that opens a new log.
    pub(crate) fn stage_first_record(
        &mut self,
        verifier_key: &VerifierKey,
        now: Timestamp,
        batch: &mut Batch,
    ) -> Result<(), EngineError> {
        let event = Event::LogCreated { verifier_key: verifier_key.to_string() };
        let bytes = to_cbor(&event);
        self.stage(event, &bytes, now, batch)
    }

    fn stage(
        &mut self,
        event: Event,
        bytes: &[u8],
        time: Timestamp,
        batch: &mut Batch,
    ) -> Result<(), EngineError> {
        let (log, seq, mac) = self.appender.stage(time, bytes);
        self.fold_staged(Entry { log, seq, time, mac, event }, batch)
    }

    /// Lets the next decision see an entry whose record is staged, and adds it to the batch.
    pub(crate) fn fold_staged(
        &mut self,
        entry: Entry,
        batch: &mut Batch,
    ) -> Result<(), EngineError> {
        self.generations.observe(&entry.event)?;
        self.folds.apply_to_state(&entry);
        batch.entries.push(Arc::new(entry));
        Ok(())
    }

    /// Fails if a decision took a row for absent that could not be read. What is staged must then
    /// reach no log.
    pub(crate) fn check_reads(&mut self) -> Result<(), EngineError> {
        self.folds.state_rows().check()
    }

    /// Forgets what is staged, and all that was folded from it.
    pub(crate) fn discard_staged(&mut self) -> Result<(), EngineError> {
        let durable = self.durable.borrow().clone();
        if self.head().seq() == durable.seq() {
            return Ok(());
        }
        self.appender.sign_with(self.key.clone());
        self.appender.rewind_to(durable)?;
        self.folds = LiveFolds::open(self.store.clone(), self.projections)?;
        self.fold_stored_records()
    }

    /// Writes the staged records to the store.
    pub(crate) fn commit(&mut self, batch: Batch) -> Result<DurableBatch, EngineError> {
        self.check_reads()?;
        let head = self.appender.commit()?;
        if head.seq() > self.durable.borrow().seq() {
            self.durable.send_replace(head.clone());
        }
        Ok(DurableBatch(batch))
    }

    /// Answers the batch's callers, and lets projections, listeners and readers see its entries.
    pub(crate) fn publish(&mut self, batch: DurableBatch) -> Result<(), EngineError> {
        let DurableBatch(Batch { entries, answers, readers, peeks }) = batch;
        if entries.iter().any(|entry| matches!(entry.event, Event::GenerationActivated { .. })) {
            self.announce_generation();
        }
        // Refusals have waited too, since they may rest on an event of this batch.
        for HeldAnswer { caller, answer } in answers {
            // A caller that has gone needs no answer, and its events stand.
            caller.send(answer).ok();
        }
        for peek in peeks {
            peek(self.folds.state_rows())?;
        }
        for entry in entries {
            self.folds.apply_to_projections(&entry);
            if !matches!(entry.event, Event::CallDecided(_) | Event::CallSettled(_)) {
                // This fails only if no one is listening.
                self.changes.send(entry).ok();
            }
        }
        if readers.is_empty() {
            return self.folds.flush_if_due();
        }
        // A reader sees only the rows that are in the store.
        self.folds.flush()?;
        for reader in readers {
            // This fails only if the caller has gone.
            reader.send(self.reader()).ok();
        }
        Ok(())
    }

    /// Writes the folds' rows, so that the next start has nothing to fold again.
    pub(crate) fn flush_rows(&mut self) -> Result<(), EngineError> {
        self.folds.flush()
    }
}
