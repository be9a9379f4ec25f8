//! Verifies the log as it lies on disk. That needs the signing key and nothing else.

use talon_config::Installation;
use talon_domain::ids::Seq;
use talon_engine::verifier_key_in;
use talon_log::{Depth, DiskReserve, LogError, Reading, SigningKey, Verification, Verified};

use crate::error::Fault;
use crate::storage::data_dir::{DataDir, Lock};
use crate::storage::keys::{IfAbsent, OperatorKey};
use crate::storage::snapshot::{Snapshot, beside_a_server};

/// Checks every record of a log. It works on a private copy, and so changes nothing.
pub struct Verifier {
    dir: DataDir,
    key: OperatorKey,
    log: LogToVerify,
}

enum LogToVerify {
    Stopped(Snapshot),
    /// It is copied for each run, and must reach the record that its server knows to be durable.
    Serving {
        durable: Seq,
        reserve: DiskReserve,
    },
}

impl Verifier {
    /// Takes its copy now and releases the lock, so that a server can start while it works.
    pub fn of_stopped(installation: &Installation, lock: Lock) -> Result<Self, Fault> {
        let dir = DataDir::of(installation)?;
        dir.require_log()?;
        let key = OperatorKey::find(installation, IfAbsent::Fail)?;
        let snapshot = Snapshot::of(&dir)?;
        lock.release();
        Ok(Self { dir, key, log: LogToVerify::Stopped(snapshot) })
    }

    pub(crate) fn of_serving(
        dir: DataDir,
        key: OperatorKey,
        durable: Seq,
        reserve: DiskReserve,
    ) -> Self {
        Self { dir, key, log: LogToVerify::Serving { durable, reserve } }
    }

    /// Reads every record. `kept` is an earlier checkpoint that the log must continue. Damage is a
    /// [`LogError::Damaged`].
    pub fn run(&self, kept: Option<&str>) -> Result<Verified, Fault> {
        let key = self.key.chain_in(&self.dir)?;
        if self.dir.database().is_some() {
            // A node's copy may be behind the checkpoint that was kept, so only the database is held to it.
            self.verify_store(&key, None, Depth::Whole)?;
        }
        if let Some(mut reading) = self.read_database(kept)? {
            return Ok(reading.finish()?);
        }
        let verified = self.verify_store(&key, kept, Depth::Whole)?;
        verified.ok_or_else(|| Fault::NoLog(self.dir.path().to_owned()))
    }

    /// Checks what a start checks: the checkpoint, and the records that the journals can hold.
    pub(crate) fn verify_recent(&self) -> Result<(), Fault> {
        self.verify_store(&self.key.chain_in(&self.dir)?, None, Depth::Recent)?;
        Ok(())
    }

    /// Begins a pass over the records in the database, if the log is shared.
    pub(crate) fn read_database(&self, kept: Option<&str>) -> Result<Option<Reading>, Fault> {
        let Some(database) = self.dir.database() else { return Ok(None) };
        let key = self.key.chain_in(&self.dir)?;
        let own_checkpoint = self.dir.read_checkpoint()?;
        Ok(Some(database.read((key, verifier_key_in), own_checkpoint, kept.map(Into::into))?))
    }

    fn verify_store(
        &self,
        key: &SigningKey,
        kept: Option<&str>,
        depth: Depth,
    ) -> Result<Option<Verified>, LogError> {
        let verify = |snapshot: &Snapshot, up_to| {
            let terms = Verification { kept, up_to, depth, ..snapshot.whole_verification(key) };
            Ok(snapshot.verify(terms)?.map(|log| log.verified))
        };
        match &self.log {
            LogToVerify::Stopped(snapshot) => verify(snapshot, None),
            LogToVerify::Serving { durable, reserve } => {
                beside_a_server(|| verify(&Snapshot::leaving(&self.dir, *reserve)?, Some(*durable)))
            }
        }
    }
}
