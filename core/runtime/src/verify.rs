//! Verifies the log as it lies on disk. That needs the signing key and nothing else.

use talon_config::Installation;
use talon_domain::Seq;
use talon_engine::verifier_key_in;
use talon_log::{
    Checkpoint, Depth, DiskReserve, LogError, PrivateCopy, SigningKey, Verification, Verified, View,
};

use crate::data_dir::Scratch;
use crate::keys::{IfAbsent, OperatorKey};
use crate::{DataDir, Fault, Lock};

/// From this size on, checking the recent records can take long enough to be worth a message.
const LONG_LOG_RECORDS: Seq = 10_000;

/// The store and its checkpoint at one moment.
pub(crate) struct Snapshot {
    pub(crate) note: Option<String>,
    pub(crate) copy: PrivateCopy,
    pub(crate) scratch: Scratch,
}

impl Snapshot {
    /// For a directory on which no server runs.
    pub(crate) fn of(dir: &DataDir) -> Result<Self, LogError> {
        Self::leaving(dir, DiskReserve::NONE)
    }

    pub(crate) fn leaving(dir: &DataDir, reserve: DiskReserve) -> Result<Self, LogError> {
        let note = dir.read_checkpoint()?;
        let scratch = dir.scratch()?;
        let copy = PrivateCopy::leaving(&dir.store(), scratch.path(), reserve)?;
        Ok(Self { note, copy, scratch })
    }

    pub(crate) fn verify(
        &self,
        key: &SigningKey,
        (depth, up_to): (Depth, Option<Seq>),
        kept: Option<&str>,
    ) -> Result<Option<(Verified, View)>, LogError> {
        let checkpoint = self.note.as_deref().and_then(Checkpoint::unverified);
        let records = checkpoint.map_or(0, |checkpoint| checkpoint.size);
        if depth == Depth::Recent && records >= LONG_LOG_RECORDS {
            tracing::info!(records, "checking the log's recent records");
        }
        Verification { key, note: self.note.as_deref(), kept, verifier_key_in, depth, up_to }
            .of(&self.copy)
    }
}

/// A running server can replace a file while it is copied. Real damage shows every time.
pub(crate) fn while_serving<T, E>(once: impl Fn() -> Result<T, E>) -> Result<T, E> {
    once().or_else(|_| once()).or_else(|_| once())
}

pub struct Verifier {
    dir: DataDir,
    key: OperatorKey,
    subject: Subject,
}

enum Subject {
    Stopped(Snapshot),
    Serving { durable: Seq, reserve: DiskReserve },
}

impl Verifier {
    /// Takes its copy now, so that a server can start while it works.
    pub fn of_stopped(installation: &Installation, lock: Lock) -> Result<Self, Fault> {
        let dir = DataDir::of(installation)?;
        dir.require_log()?;
        let (key, snapshot) =
            (OperatorKey::find(installation, IfAbsent::Fail)?, Snapshot::of(&dir)?);
        lock.release();
        Ok(Self { dir, key, subject: Subject::Stopped(snapshot) })
    }

    pub(crate) fn of_serving(
        dir: DataDir,
        key: OperatorKey,
        durable: Seq,
        reserve: DiskReserve,
    ) -> Self {
        Self { dir, key, subject: Subject::Serving { durable, reserve } }
    }

    /// Reads every record. `kept` is an earlier checkpoint that the log must continue.
    pub fn run(&self, kept: Option<&str>) -> Result<Verified, Fault> {
        let (key, database) = (self.key.chain_in(&self.dir)?, self.dir.database.as_ref());
        // A copy may be behind the checkpoint that was kept.
        let of_store = kept.filter(|_| database.is_none());
        let whole = |snapshot: &Snapshot, up_to| {
            Ok::<_, LogError>(
                snapshot.verify(&key, (Depth::Whole, up_to), of_store)?.map(|it| it.0),
            )
        };
        let verified = match &self.subject {
            Subject::Stopped(snapshot) => whole(snapshot, None),
            Subject::Serving { durable, reserve } => {
                while_serving(|| whole(&Snapshot::leaving(&self.dir, *reserve)?, Some(*durable)))
            }
        }?;
        if let Some(database) = database {
            return Ok(database
                .read((key, verifier_key_in), self.dir.read_checkpoint()?, kept.map(Into::into))?
                .finish()?);
        }
        verified.ok_or_else(|| Fault::NoLog(self.dir.path().to_owned()))
    }
}
