//! The writer's turn at a log that several nodes share: lock the head, fold what is lacking,
//! decide, append. While the database is away, jobs are dropped and their callers told why.

use std::sync::Arc;
use std::time::Instant;

use talon_domain::{Command, Entry, Event, LogId, Mac, Seq};
use talon_log::{Appender, CheckpointSigner, Database, LogError, SigningKey, Turn};
use tokio::sync::{oneshot, watch};

use crate::folds::Folds;
use crate::progress::Progress;
use crate::writer::{Batch, Job, Writer};
use crate::{EngineError, entry_of, verifier_key_in};

type Keys = dyn Fn(LogId) -> Result<(SigningKey, CheckpointSigner), LogError> + Send;

pub struct Shared {
    pub database: Database,
    /// Reads the keys again, since another node may have rotated them.
    pub keys: Box<Keys>,
    /// If not, the engine only catches up, on a private copy.
    pub takes_part: bool,
}

pub(crate) struct Node {
    pub(crate) shared: Shared,
    pub(crate) signer: watch::Sender<CheckpointSigner>,
    /// Why the last batch was dropped, until one is not.
    pub(crate) trouble: watch::Sender<Option<String>>,
    /// Settlements and outcomes that met an absent database. One whose commit was unclear has the head that it would have made.
    pub(crate) owed: Vec<(Command, Option<(Seq, Mac)>)>,
}

impl Node {
    pub(crate) fn run(
        &mut self,
        writer: &mut Writer,
        mut jobs: Vec<Job>,
    ) -> Result<(), EngineError> {
        let mut would_end = None;
        let outcomes = jobs.iter().filter_map(|job| match job {
            Job::Decide { command, .. } if command.is_an_outcome() => Some((command.clone(), None)),
            _ => None,
        });
        let outcomes: Vec<_> = outcomes.collect();
        // It outlives a failure, as the jobs do, so that no caller asks for the reason before it is known.
        let mut batch = Batch::default();
        let Err(error) = self.take_turn(writer, (&mut jobs, &mut batch), &mut would_end) else {
            self.owed.clear();
            if self.trouble.send_replace(None).is_some() {
                tracing::info!("the database is back");
            }
            return writer.publish(batch);
        };
        let EngineError::Log(away @ LogError::Away { .. }) = error else { return Err(error) };
        if self.trouble.send_replace(Some(away.to_string())).is_none() {
            tracing::error!("{away}; all work is denied until it is");
        }
        self.owed.extend(outcomes);
        jobs.into_iter().for_each(|job| {
            if let Job::SignWith(key) = job {
                writer.sign_with(key)
            }
        });
        if would_end.is_some() {
            self.owed.iter_mut().for_each(|it| it.1 = would_end);
        }
        writer.rewind()
    }

    fn take_turn(
        &mut self,
        writer: &mut Writer,
        (jobs, batch): (&mut Vec<Job>, &mut Batch),
        would_end: &mut Option<(Seq, Mac)>,
    ) -> Result<(), EngineError> {
        let decides =
            !self.owed.is_empty() || jobs.iter().any(|job| matches!(job, Job::Decide { .. }));
        let began = Instant::now();
        let turn = self.catch_up(writer, decides, batch)?;
        if jobs.iter().any(|job| {
            matches!(job, Job::Decide { command: Command::Activate(_) | Command::Amend { .. }, .. })
        }) {
            turn.may_take_long();
        }
        let (time, since) = (turn.head.time, Instant::now());
        writer.clock = Box::new(move || time + since.elapsed());

        let (followed, view) = (&batch.entries, writer.store.view());
        let is_there = |(seq, mac)| {
            followed.iter().any(|it| it.mac == mac) || view.mac(seq).is_ok_and(|it| it == mac)
        };
        self.owed.retain(|it| !it.1.is_some_and(is_there));
        let owed = self.owed.iter().map(|(command, _)| Job::Decide {
            command: command.clone(),
            answer: oneshot::channel().0,
            place: None,
        });
        writer.take(owed.chain(jobs.drain(..)), batch)?;

        writer.folds.state().rows.check()?;
        let (records, head) = (writer.log.take_unsent(), writer.log.head());
        let appends = !records.is_empty();
        *would_end = appends.then(|| (head.seq(), head.mac()));
        if appends {
            turn.append(records)?;
            (writer.on_commit)(began.elapsed());
        }
        Ok(())
    }

    /// Stages what the copy lacks. The lock is not held while a long way is made up.
    pub(crate) fn catch_up(
        &mut self,
        writer: &mut Writer,
        locks: bool,
        batch: &mut Batch,
    ) -> Result<Turn, EngineError> {
        let mut turn = self.shared.database.turn(writer.log.head().seq(), locks)?;
        if locks && !turn.is_near(writer.log.head()) {
            drop(turn);
            self.catch_up(writer, false, batch)?;
            turn = self.shared.database.turn(writer.log.head().seq(), true)?;
        }
        turn.head.in_place()?;
        let mut progress = Progress::start(
            "catching up with the database",
            writer.log.head().seq(),
            turn.head.seq,
        );
        loop {
            let (log, mut rekeyed) = (writer.log.head().log(), None);
            let records = turn.follow(&mut writer.log, verifier_key_in, |copy| {
                copy.sign_with(rekeyed.insert((self.shared.keys)(log)?.0).clone());
                Ok(())
            });
            rekeyed.into_iter().for_each(|key| writer.sign_with(key));
            for record in records? {
                let entry = entry_of(&record)?;
                if matches!(entry.event, Event::GenerationPart { .. }) {
                    turn.may_take_long();
                }
                self.observe(writer, &entry)?;
                batch.entries.push(Arc::new(entry));
            }
            let copied = writer.log.head().seq();
            progress.reach(copied);
            if copied == turn.head.seq {
                return Ok(turn);
            }
            writer.publish(std::mem::take(batch))?;
        }
    }

    fn observe(&self, writer: &mut Writer, entry: &Entry) -> Result<(), EngineError> {
        if matches!(
            entry.event,
            Event::LogCreated { .. } | Event::LogContinued(_) | Event::KeysRotated(_)
        ) {
            let (key, signer) = (self.shared.keys)(entry.log)?;
            writer.sign_with(key);
            self.signer.send_replace(signer);
        }
        writer.generations.observe(&entry.event)?;
        writer.folds.state().apply(entry);
        Ok(())
    }
}

impl Writer {
    /// Forgets what is staged, and all that was folded from it.
    fn rewind(&mut self) -> Result<(), EngineError> {
        let durable = self.durable.borrow().clone();
        if self.log.head().seq() > durable.seq() {
            self.log = Appender::new(self.store.clone(), self.key.clone(), durable)?.into_copy();
            self.folds = Folds::open(self.store.clone(), self.projections)?;
            self.restore_folds()?;
        }
        Ok(())
    }
}
