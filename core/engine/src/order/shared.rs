//! The order of a log that several nodes share through PostgreSQL. For each batch a node takes a
//! turn: it locks the head, folds what it lacks, decides by the database's clock, and appends.
//!
//! While the database is unavailable, jobs are dropped and their callers are told why. Outcomes
//! are kept instead, and decided in the first turn that succeeds.

use std::time::{Duration, Instant};

use talon_domain::command::Command;
use talon_domain::ids::{Mac, Seq};
use talon_log::{Head, LogError, Turn};
use tokio::sync::{oneshot, watch};

use super::follower::{Follower, Shared};
use super::interface::{LogOrder, OrderSetup, Started};
use crate::EngineError;
use crate::checkpoints::Checkpoints;
use crate::jobs::{Batch, Job};
use crate::ledger::{DurableBatch, Ledger};

struct SharedOrder {
    follower: Follower,
    on_commit: Box<dyn Fn(Duration) + Send>,
    outage: watch::Sender<Option<String>>,
    owed: Vec<OwedOutcome>,
}

/// A settlement, or an attempt's outcome, whose turn failed.
struct OwedOutcome {
    command: Command,
    /// Where its batch would have ended, if that was sent and may have been committed after all.
    sent_batch_end: Option<BatchEnd>,
}

/// The last record of a batch. If the log has this record, it has the whole batch.
#[derive(Clone, Copy)]
struct BatchEnd {
    seq: Seq,
    mac: Mac,
}

/// What one turn works on. It outlives a turn that fails, so that no caller finds its job dropped
/// before the reason is known.
struct TurnWork {
    /// The jobs that have not been decided yet.
    jobs: Vec<Job>,
    batch: Batch,
    /// Set just before the batch is sent to the database.
    sent_batch_end: Option<BatchEnd>,
}

/// Catches up with the database, and opens the log there if no other node has.
pub(super) fn start(
    ledger: Ledger,
    setup: OrderSetup,
    shared: Shared,
) -> Result<Started, EngineError> {
    let mut ledger = begin_copy(ledger, &setup)?;
    let database = shared.database.clone();
    let follower = Follower::new(shared, setup.signer.clone());

    let mut batch = Batch::default();
    if ledger.head().seq() == 0 {
        // Of several nodes that start together, only the one that has the lock first finds no record.
        let turn = follower.lock_and_catch_up(&mut ledger, &mut batch)?;
        if ledger.head().seq() == 0 {
            let verifier_key = setup.signer.borrow().verifier_key();
            ledger.stage_first_record(&verifier_key, (setup.clock)(), &mut batch)?;
            turn.append(ledger.appender().take_unsent())?;
        }
    } else {
        follower.catch_up(&mut ledger, &mut batch)?;
    }
    let batch = ledger.commit(batch)?;
    ledger.publish(batch)?;

    let OrderSetup { on_commit, checkpoint_file, outage, .. } = setup;
    let store = ledger.store().clone();
    let mut checkpoints = Checkpoints::new(ledger.watch_durable_head(), move |head| {
        // A checkpoint must not sign records that a power cut could still take from the copy.
        store.sync()?;
        let note = checkpoint_file.write(head)?;
        // The writer reports a database that is unavailable, and the next checkpoint replaces this.
        database.set_checkpoint(note).ok();
        Ok(())
    });
    checkpoints.save()?;
    let order = SharedOrder { follower, on_commit, outage, owed: Vec::new() };
    Ok(Started { ledger, order: Box::new(order), checkpoints })
}

/// Catches up with the database once, and neither locks nor writes anything there.
pub(super) fn fill_private_copy(
    ledger: Ledger,
    setup: &OrderSetup,
    shared: Shared,
) -> Result<Ledger, EngineError> {
    let mut ledger = begin_copy(ledger, setup)?;
    let mut batch = Batch::default();
    Follower::new(shared, setup.signer.clone()).catch_up(&mut ledger, &mut batch)?;
    let batch = ledger.commit(batch)?;
    ledger.publish(batch)?;
    Ok(ledger)
}

/// A checkpoint comes before the first record, so a copy without one has lost it. This one stays
/// out of the database, because the copy has not been compared with the database yet.
fn begin_copy(ledger: Ledger, setup: &OrderSetup) -> Result<Ledger, LogError> {
    ledger.store().sync()?;
    setup.checkpoint_file.write(ledger.head())?;
    Ok(ledger.into_copy())
}

impl LogOrder for SharedOrder {
    fn commit(
        &mut self,
        ledger: &mut Ledger,
        jobs: &mut dyn Iterator<Item = Job>,
    ) -> Result<Option<DurableBatch>, EngineError> {
        let mut work =
            TurnWork { jobs: jobs.collect(), batch: Batch::default(), sent_batch_end: None };
        // Deciding uses a command up, so those that must survive a failure are copied first.
        let outcomes: Vec<Command> =
            work.commands().filter(|command| command.is_an_outcome()).cloned().collect();
        match self.take_turn(ledger, &mut work) {
            Ok(()) => {
                self.owed.clear();
                self.report_recovery();
                Ok(Some(ledger.commit(work.batch)?))
            }
            Err(EngineError::Log(error)) if error.is_database_unavailable() => {
                self.report_outage(&error);
                self.owe(outcomes, work.sent_batch_end);
                work.abandon(ledger)?;
                Ok(None)
            }
            Err(error) => Err(error),
        }
    }

    /// Every turn waits for the database, and perhaps for other nodes.
    fn is_quiet(&self) -> bool {
        false
    }
}

impl SharedOrder {
    /// When this succeeds, the database has everything that the ledger has staged.
    fn take_turn(&mut self, ledger: &mut Ledger, work: &mut TurnWork) -> Result<(), EngineError> {
        let began = Instant::now();
        let only_reads = self.owed.is_empty() && work.commands().next().is_none();
        let turn = if only_reads {
            self.follower.catch_up(ledger, &mut work.batch)?
        } else {
            self.follower.lock_and_catch_up(ledger, &mut work.batch)?
        };
        self.decide(&turn, ledger, work)?;

        let records = ledger.appender().take_unsent();
        if !records.is_empty() {
            work.sent_batch_end = Some(BatchEnd::of(ledger.head()));
            turn.append(records)?;
            (self.on_commit)(began.elapsed());
        }
        Ok(())
    }

    /// Decides what is still owed, and then the new jobs.
    fn decide(
        &mut self,
        turn: &Turn,
        ledger: &mut Ledger,
        work: &mut TurnWork,
    ) -> Result<(), EngineError> {
        if work.commands().any(changes_policy) {
            turn.may_take_long();
        }
        let turn_began = Instant::now();
        let database_clock = || turn.head.time + turn_began.elapsed();

        self.owed.retain(|owed| !owed.was_committed(ledger, &work.batch));
        let jobs = self.owed.iter().map(OwedOutcome::job).chain(work.jobs.drain(..));
        ledger.decide_jobs(jobs, &database_clock, &mut work.batch)?;
        ledger.check_reads()
    }

    fn owe(&mut self, outcomes: Vec<Command>, sent_batch_end: Option<BatchEnd>) {
        for command in outcomes {
            self.owed.push(OwedOutcome { command, sent_batch_end: None });
        }
        // A batch that was sent also held all that was owed before it.
        if sent_batch_end.is_some() {
            for owed in &mut self.owed {
                owed.sent_batch_end = sent_batch_end;
            }
        }
    }

    fn report_outage(&self, error: &LogError) {
        let earlier_outage = self.outage.send_replace(Some(error.to_string()));
        if earlier_outage.is_none() {
            tracing::error!("{error}; all work is denied until it is");
        }
    }

    fn report_recovery(&self) {
        let earlier_outage = self.outage.send_replace(None);
        if earlier_outage.is_some() {
            tracing::info!("the database is back");
        }
    }
}

/// Encoding a large generation can take longer than the database lets a node hold the head silently.
fn changes_policy(command: &Command) -> bool {
    matches!(command, Command::Activate(_) | Command::Amend { .. })
}

impl TurnWork {
    fn commands(&self) -> impl Iterator<Item = &Command> {
        self.jobs.iter().filter_map(Job::command)
    }

    /// Drops every job unanswered, but for a change of key, which no one would ask for again.
    fn abandon(self, ledger: &mut Ledger) -> Result<(), EngineError> {
        for job in self.jobs {
            if let Job::SignWith(key) = job {
                ledger.sign_with(key);
            }
        }
        ledger.discard_staged()
    }
}

impl BatchEnd {
    fn of(head: &Head) -> Self {
        Self { seq: head.seq(), mac: head.mac() }
    }
}

impl OwedOutcome {
    /// The ledger must have caught up. `followed` has the records that are not in its store yet.
    fn was_committed(&self, ledger: &Ledger, followed: &Batch) -> bool {
        let Some(end) = self.sent_batch_end else { return false };
        // The store gives an error for a record that it does not have.
        followed.entries.iter().any(|entry| entry.mac == end.mac)
            || ledger.store().view().mac(end.seq).is_ok_and(|stored| stored == end.mac)
    }

    /// The command's caller has been told of the failure, so no one waits for this answer.
    fn job(&self) -> Job {
        let (caller, _no_one) = oneshot::channel();
        Job::Decide { command: self.command.clone(), caller, place: None }
    }
}
