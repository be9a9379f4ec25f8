//! The first stage: decides commands on this process's store and state, and seals their batch.
//!
//! The local log does not know who else writes to the log. A `LogOrder` says when it decides.

use std::sync::Arc;

use talon_domain::access::Administrator;
use talon_domain::command::{Command, Refusal, decide};
use talon_domain::event::{Entry, Event};
use talon_domain::ids::Seq;
use talon_domain::policy::Generations;
use talon_domain::time::Timestamp;
use talon_log::{Appender, EVENT_BYTES_MAX, Head, SigningKey, Store, VerifierKey};

use crate::commit::{Audience, SealedBatch};
use crate::entries::encode_event;
use crate::fold::Tables;
use crate::jobs::{Answer, Batch, HeldAnswer, Job, Peek};
use crate::live_folds::{LiveFold, LiveFolds, UNFLUSHED_EVENTS_MAX};
use crate::projector::{Flush, Projection, Projector};
use crate::{EngineError, Hosted, Reader};

/// The projector is woken for so many entries at a time, unless a reader waits for it.
const PROJECTED_AT_ONCE: usize = 256;

pub(crate) struct LocalLog {
    store: Store,
    tables: Tables,
    key: SigningKey,
    appender: Appender,
    /// The state includes what is staged.
    state: LiveFold,
    /// The generations as of the last staged record.
    generations: Generations,
    /// The entries of sealed batches that the projector has not been given yet.
    unprojected: Vec<Arc<Entry>>,
    /// The record at which the latest flush was asked for.
    flushed: Seq,
    audience: Arc<Audience>,
}

impl LocalLog {
    /// Brings the folds up to `head`, which must be the last record in the store. The projector must
    /// run before a batch is committed.
    pub(crate) fn open(
        store: Store,
        key: SigningKey,
        head: Head,
        projections: &[Hosted],
    ) -> Result<(Self, Projector), EngineError> {
        let appender = Appender::new(store.clone(), key.clone(), head.clone())?;
        let mut folds = LiveFolds::open(&store, projections)?;
        let tables = folds.tables.clone();
        let reader = || Reader::new(store.view(), key.clone(), tables.clone());
        folds.catch_up(&store, &reader())?;
        let generations = reader().generations(&mut folds.state.rows)?;

        let flushed = head.seq();
        let (projector, handle) =
            Projector::new(store.clone(), folds.tables, folds.projections, flushed);
        let audience = Audience::new(head, generations.current().cloned(), handle);
        let local_log = Self {
            store,
            tables,
            key,
            appender,
            state: folds.state,
            generations,
            unprojected: Vec::new(),
            flushed,
            audience: Arc::new(audience),
        };
        Ok((local_log, projector))
    }

    /// Stops syncing each commit, because the records are made durable somewhere else first.
    pub(crate) fn into_copy(self) -> Self {
        Self { appender: self.appender.into_copy(), ..self }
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

    pub(crate) fn audience(&self) -> &Audience {
        &self.audience
    }

    /// Never goes back to an older key, which two rotations at once could otherwise bring about.
    pub(crate) fn sign_with(&mut self, key: SigningKey) {
        if key.versions() >= self.key.versions() {
            self.key = key;
        }
        self.appender.sign_with(self.key.clone());
    }

    /// Decides each command on top of those before it, and stages its events. Their answers, and the
    /// reads, wait in `batch`.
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
                Job::Peek(peek) => self.peek(peek, batch)?,
                Job::SignWith(key) => self.sign_with(key),
            }
        }
        Ok(())
    }

    /// A peek waits for the batch only if it saw a change that is not durable yet. On a copy it
    /// always waits, since its caller counts on what the batch brings from other nodes.
    fn peek(&mut self, peek: Peek, batch: &mut Batch) -> Result<(), EngineError> {
        let (answer, newest_change_seen) = self.state.rows.trace(peek);
        self.check_reads()?;
        if self.appender.is_copy() || newest_change_seen > self.audience.durable_seq() {
            batch.peeks.push(answer);
        } else {
            answer();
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
        let by = command.administrator();
        let mut events = Vec::new();
        let decided = decide(command, generation, now, &mut self.state.rows, &mut events);

        // All of a command's events are staged, or none.
        let encoded: Vec<_> = events.iter().map(|event| encode_event(event, by)).collect();
        if encoded.iter().any(|bytes| bytes.len() > EVENT_BYTES_MAX) {
            return Ok(Err(Refusal::EventTooLarge));
        }
        let first_entry = batch.entries.len();
        for (event, bytes) in events.into_iter().zip(encoded) {
            self.stage(event, by, &bytes, now, batch)?;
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
        let bytes = encode_event(&event, None);
        self.stage(event, None, &bytes, now, batch)
    }

    fn stage(
        &mut self,
        event: Event,
        by: Option<Administrator>,
        bytes: &[u8],
        time: Timestamp,
        batch: &mut Batch,
    ) -> Result<(), EngineError> {
        let (log, seq, mac) = self.appender.stage(time, bytes);
        self.fold_staged(Entry { log, seq, time, mac, event, by }, batch)
    }

    /// Lets the next decision see an entry whose record is staged, and adds it to the batch.
    pub(crate) fn fold_staged(
        &mut self,
        entry: Entry,
        batch: &mut Batch,
    ) -> Result<(), EngineError> {
        self.generations.observe(&entry.event)?;
        self.state.apply(&entry);
        batch.entries.push(Arc::new(entry));
        Ok(())
    }

    /// Fails if a decision took a row for absent that could not be read. What is staged must then
    /// reach no log.
    pub(crate) fn check_reads(&mut self) -> Result<(), EngineError> {
        self.state.rows.check()
    }

    /// Forgets what is staged, and all that was folded from it. Every sealed batch must be committed.
    pub(crate) fn discard_staged(&mut self) -> Result<(), EngineError> {
        let durable = self.audience.durable.borrow().clone();
        if self.head().seq() == durable.seq() {
            return Ok(());
        }
        self.appender.sign_with(self.key.clone());
        self.appender.rewind_to(durable)?;

        // The state's table must not change while the state is folded again from it.
        self.audience.projector.wait_until_idle()?;
        self.state = self.state.reopened()?;
        let log = Reader::new(self.store.view(), self.key.clone(), self.tables.clone());
        for entry in log.entries(self.state.cursor() + 1) {
            self.state.apply(&entry?);
        }
        self.generations = log.generations(&mut self.state.rows)?;
        Ok(())
    }

    /// Ends a batch, which must hold all that was staged since the one before.
    pub(crate) fn seal(&mut self, batch: Batch) -> Result<SealedBatch, EngineError> {
        // A reader sees only the rows that are in the store.
        let has_readers = !batch.readers.is_empty();
        let is_flush_due = self.head().seq() - self.flushed >= UNFLUSHED_EVENTS_MAX;
        self.seal_flushing(batch, has_readers || is_flush_due)
    }

    /// Ends the last batch. It flushes the folds, so that the next start has nothing to fold again.
    pub(crate) fn seal_last(&mut self, batch: Batch) -> Result<SealedBatch, EngineError> {
        self.seal_flushing(batch, true)
    }

    fn seal_flushing(
        &mut self,
        mut batch: Batch,
        flushes: bool,
    ) -> Result<SealedBatch, EngineError> {
        self.check_reads()?;
        self.unprojected.extend(batch.entries.iter().cloned());
        let flush = if flushes { Some(self.flush_for(&mut batch)?) } else { None };
        let mut projection = None;
        if flush.is_some() || self.unprojected.len() >= PROJECTED_AT_ONCE {
            projection = Some(Projection { entries: std::mem::take(&mut self.unprojected), flush });
        }
        Ok(SealedBatch {
            audience: self.audience.clone(),
            records: self.appender.take_staged(),
            batch,
            generation: self.generations.current().cloned(),
            projection,
        })
    }

    /// The state is at the end of the batch only now, so its changes are taken now and written later.
    fn flush_for(&mut self, batch: &mut Batch) -> Result<Flush, EngineError> {
        let through = self.head().seq();
        let mut state = None;
        if through > self.flushed {
            state = Some(self.state.take_changes(self.audience.projector.stored_through())?);
            self.flushed = through;
        }
        let readers = std::mem::take(&mut batch.readers);
        Ok(Flush { through, state, key: self.key.clone(), readers })
    }
}
