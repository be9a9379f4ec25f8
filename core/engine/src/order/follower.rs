//! Brings a node's copy of a shared log up to the database's head, checking each record.

use talon_domain::event::Event;
use talon_domain::ids::LogId;
use talon_log::{CheckpointSigner, Database, LogError, Record, SigningKey, Turn};
use tokio::sync::watch;

use crate::entries::announced_key;
use crate::jobs::Batch;
use crate::local_log::LocalLog;
use crate::progress::Progress;
use crate::{EngineError, entry_of, verifier_key_in};

type ReadKeys = dyn Fn(LogId) -> Result<(SigningKey, CheckpointSigner), LogError> + Send;

/// How an engine reaches a log that several nodes share.
pub struct Shared {
    /// The database that orders the log. Each engine needs one that it opened for itself.
    pub database: Database,
    /// Reads a log's current keys. The engine calls it when another node may have rotated them.
    pub keys: Box<ReadKeys>,
    /// Whether the engine appends to the shared log. If not, its store must be a private copy: the
    /// engine catches up once, at its start, and no other node sees what it decides.
    pub takes_part: bool,
}

pub(super) struct Follower {
    database: Database,
    read_keys: Box<ReadKeys>,
    signer: watch::Sender<CheckpointSigner>,
}

impl Follower {
    pub(super) fn new(shared: Shared, signer: watch::Sender<CheckpointSigner>) -> Self {
        Self { database: shared.database, read_keys: shared.keys, signer }
    }

    /// Stages in `batch` what the copy lacks. Other nodes may append meanwhile.
    pub(super) fn catch_up(
        &self,
        local_log: &mut LocalLog,
        batch: &mut Batch,
    ) -> Result<Turn, EngineError> {
        let turn = self.database.turn(local_log.head().seq(), false)?;
        self.follow_to_head(turn, local_log, batch)
    }

    /// Stages in `batch` what the copy lacks. No other node appends until the turn is dropped.
    pub(super) fn lock_and_catch_up(
        &self,
        local_log: &mut LocalLog,
        batch: &mut Batch,
    ) -> Result<Turn, EngineError> {
        let mut turn = self.database.turn(local_log.head().seq(), true)?;
        if !turn.is_near(local_log.head()) {
            // The other nodes must not wait while this one makes up a long way.
            drop(turn);
            self.catch_up(local_log, batch)?;
            turn = self.database.turn(local_log.head().seq(), true)?;
        }
        self.follow_to_head(turn, local_log, batch)
    }

    /// Publishes every page of records but the last, which stays staged in `batch`.
    fn follow_to_head(
        &self,
        mut turn: Turn,
        local_log: &mut LocalLog,
        batch: &mut Batch,
    ) -> Result<Turn, EngineError> {
        turn.head.in_place()?;
        let mut progress =
            Progress::start("catching up with the database", local_log.head().seq(), turn.head.seq);
        loop {
            for record in self.stage_page(&mut turn, local_log)? {
                let entry = entry_of(&record)?;
                if matches!(entry.event, Event::GenerationPart { .. }) {
                    turn.may_take_long();
                }
                if announced_key(&entry.event).is_some() {
                    let (key, signer) = (self.read_keys)(entry.log)?;
                    local_log.sign_with(key);
                    self.signer.send_replace(signer);
                }
                local_log.fold_staged(entry, batch)?;
            }
            progress.reach(local_log.head().seq());
            if local_log.head().seq() == turn.head.seq {
                return Ok(turn);
            }
            local_log.seal(std::mem::take(batch))?.commit()?;
        }
    }

    /// Reads the keys again if a record is signed with one that this node does not have yet.
    fn stage_page(
        &self,
        turn: &mut Turn,
        local_log: &mut LocalLog,
    ) -> Result<Vec<Record>, LogError> {
        let log = local_log.head().log();
        let mut newer_key = None;
        let records = turn.follow(local_log.appender(), verifier_key_in, |appender| {
            let (key, _signer) = (self.read_keys)(log)?;
            appender.sign_with(key.clone());
            newer_key = Some(key);
            Ok(())
        });
        // The key is kept even if a later record of the page failed.
        if let Some(key) = newer_key {
            local_log.sign_with(key);
        }
        records
    }
}
