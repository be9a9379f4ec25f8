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
use crate::commit::CommitReport;
use crate::jobs::{Batch, Job};
use crate::local_log::LocalLog;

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
    local_log: LocalLog,
    setup: OrderSetup,
    shared: Shared,
) -> Result<Started, EngineError> {
    let mut local_log = begin_copy(local_log, &setup)?;
    let database = shared.database.clone();
    let follower = Follower::new(shared, setup.signer.clone());

    let mut batch = Batch::default();
    if local_log.head().seq() == 0 {
        // Of several nodes that start together, only the one that has the lock first finds no record.
        let turn = follower.lock_and_catch_up(&mut local_log, &mut batch)?;
        if local_log.head().seq() == 0 {
            let verifier_key = setup.signer.borrow().verifier_key();
            local_log.stage_first_record(&verifier_key, (setup.clock)(), &mut batch)?;
            turn.append(local_log.appender().take_unsent())?;
        }
    } else {
        follower.catch_up(&mut local_log, &mut batch)?;
    }
    local_log.seal(batch)?.commit()?;

    let OrderSetup { on_commit, checkpoint_file, outage, .. } = setup;
    let store = local_log.store().clone();
    let mut checkpoints = Checkpoints::new(local_log.audience().durable.subscribe(), move |head| {
        // A checkpoint must not sign records that a power cut could still take from the copy.
        store.sync()?;
        let note = checkpoint_file.write(head)?;
        // The writer reports a database that is unavailable, and the next checkpoint replaces this.
        database.set_checkpoint(note).ok();
        Ok(())
    });
    checkpoints.save()?;
    let order = SharedOrder { follower, on_commit, outage, owed: Vec::new() };
    Ok(Started { local_log, order: Box::new(order), checkpoints })
}

/// Catches up with the database once, and neither locks nor writes anything there.
pub(super) fn fill_private_copy(
    local_log: LocalLog,
    setup: &OrderSetup,
    shared: Shared,
) -> Result<LocalLog, EngineError> {
    let mut local_log = begin_copy(local_log, setup)?;
    let mut batch = Batch::default();
    Follower::new(shared, setup.signer.clone()).catch_up(&mut local_log, &mut batch)?;
    local_log.seal(batch)?.commit()?;
    Ok(local_log)
}

/// A checkpoint comes before the first record, so a copy without one has lost it. This one stays
/// out of the database, because the copy has not been compared with the database yet.
fn begin_copy(local_log: LocalLog, setup: &OrderSetup) -> Result<LocalLog, LogError> {
    local_log.store().sync()?;
    setup.checkpoint_file.write(local_log.head())?;
    Ok(local_log.into_copy())
}

impl LogOrder for SharedOrder {
    fn decide(
        &mut self,
        local_log: &mut LocalLog,
        jobs: &mut dyn Iterator<Item = Job>,
        batch: &mut Batch,
    ) -> Result<(), EngineError> {
        let mut work =
            TurnWork { jobs: jobs.collect(), batch: Batch::default(), sent_batch_end: None };
        // Deciding uses a command up, so those that must survive a failure are copied first.
        let outcomes: Vec<Command> =
            work.commands().filter(|command| command.is_an_outcome()).cloned().collect();
        match self.take_turn(local_log, &mut work) {
            Ok(()) => {
                self.owed.clear();
                self.report_recovery();
                *batch = work.batch;
                Ok(())
            }
            Err(EngineError::Log(error)) if error.is_database_unavailable() => {
                self.report_outage(&error);
                self.owe(outcomes, work.sent_batch_end);
                work.abandon(local_log)
            }
            Err(error) => Err(error),
        }
    }

    /// Every turn waits for the database, and perhaps for other nodes.
    fn decides_without_waiting(&self) -> bool {
        false
    }

    /// The commit that counts is the database's, which each turn reports itself.
    fn committed(&mut self, _: CommitReport) {}

    fn is_quiet(&self) -> bool {
        false
    }
}

impl SharedOrder {
    /// When this succeeds, the database has everything that the local log has staged.
    fn take_turn(
        &mut self,
        local_log: &mut LocalLog,
        work: &mut TurnWork,
    ) -> Result<(), EngineError> {
        let began = Instant::now();
        let only_reads = self.owed.is_empty() && work.commands().next().is_none();
        let turn = if only_reads {
            self.follower.catch_up(local_log, &mut work.batch)?
        } else {
            self.follower.lock_and_catch_up(local_log, &mut work.batch)?
        };
        self.decide_in(&turn, local_log, work)?;

        let records = local_log.appender().take_unsent();
        if !records.is_empty() {
            work.sent_batch_end = Some(BatchEnd::of(local_log.head()));
            turn.append(records)?;
            (self.on_commit)(began.elapsed());
        }
        Ok(())
    }

    /// Decides what is still owed, and then the new jobs.
    fn decide_in(
        &mut self,
        turn: &Turn,
        local_log: &mut LocalLog,
        work: &mut TurnWork,
    ) -> Result<(), EngineError> {
        if work.commands().any(changes_policy) {
            turn.may_take_long();
        }
        let turn_began = Instant::now();
        let database_clock = || turn.head.time + turn_began.elapsed();

        self.owed.retain(|owed| !owed.was_committed(local_log, &work.batch));
        let jobs = self.owed.iter().map(OwedOutcome::job).chain(work.jobs.drain(..));
        local_log.decide_jobs(jobs, &database_clock, &mut work.batch)?;
        local_log.check_reads()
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
    matches!(command.unattributed(), Command::Activate(_) | Command::Amend { .. })
}

impl TurnWork {
    fn commands(&self) -> impl Iterator<Item = &Command> {
        self.jobs.iter().filter_map(Job::command)
    }

    /// Drops every job unanswered, but for a change of key, which no one would ask for again.
    fn abandon(self, local_log: &mut LocalLog) -> Result<(), EngineError> {
        for job in self.jobs {
            if let Job::SignWith(key) = job {
                local_log.sign_with(key);
            }
        }
        local_log.discard_staged()
    }
}

impl BatchEnd {
    fn of(head: &Head) -> Self {
        Self { seq: head.seq(), mac: head.mac() }
    }
}

impl OwedOutcome {
    /// The local log must have caught up. `followed` has the records that are not in its store yet.
    fn was_committed(&self, local_log: &LocalLog, followed: &Batch) -> bool {
        let Some(end) = self.sent_batch_end else { return false };
        // The store gives an error for a record that it does not have.
        followed.entries.iter().any(|entry| entry.mac == end.mac)
            || local_log.store().view().mac(end.seq).is_ok_and(|stored| stored == end.mac)
    }

    /// The command's caller has been told of the failure, so no one waits for this answer.
    fn job(&self) -> Job {
        let (caller, _no_one) = oneshot::channel();
        Job::Decide { command: self.command.clone(), caller, place: None }
    }
}
