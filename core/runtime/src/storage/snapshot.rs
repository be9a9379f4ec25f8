//! A private copy of the store, so that reading it can never harm the original.

use talon_domain::ids::Seq;
use talon_engine::verifier_key_in;
use talon_log::{
    Checkpoint, Depth, DiskReserve, LogError, PrivateCopy, SigningKey, Verification, Verified, View,
};

use super::data_dir::{DataDir, Scratch};

/// From this size on, checking the recent records can take long enough to be worth a message.
const LONG_LOG_RECORDS: Seq = 10_000;

/// The store and its checkpoint at one moment.
pub(crate) struct Snapshot {
    pub(crate) note: Option<String>,
    pub(crate) copy: PrivateCopy,
    pub(crate) scratch: Scratch,
}

/// A snapshot's log, once it has passed.
pub(crate) struct VerifiedLog {
    pub(crate) verified: Verified,
    pub(crate) view: View,
}

impl Snapshot {
    /// Copies a directory on which no server runs.
    pub(crate) fn of(dir: &DataDir) -> Result<Self, LogError> {
        Self::leaving(dir, DiskReserve::NONE)
    }

    /// Copies a directory, and fails if that would take the disk below the reserve.
    pub(crate) fn leaving(dir: &DataDir, reserve: DiskReserve) -> Result<Self, LogError> {
        let note = dir.read_checkpoint()?;
        let scratch = dir.scratch()?;
        let copy = PrivateCopy::leaving(&dir.store(), scratch.path(), reserve)?;
        Ok(Self { note, copy, scratch })
    }

    /// Checks the checkpoint and the latest records, as every start does. Gives `None` if there is no log.
    pub(crate) fn verify_recent(&self, key: &SigningKey) -> Result<Option<VerifiedLog>, LogError> {
        let records = self.note.as_deref().map_or(0, Checkpoint::claimed_size);
        if records >= LONG_LOG_RECORDS {
            tracing::info!(records, "checking the log's recent records");
        }
        self.verify(Verification { depth: Depth::Recent, ..self.whole_verification(key) })
    }

    /// Checks every record. Gives `None` if there is no log.
    pub(crate) fn verify_whole(&self, key: &SigningKey) -> Result<Option<VerifiedLog>, LogError> {
        self.verify(self.whole_verification(key))
    }

    /// The terms of [`verify_whole`](Self::verify_whole), for a caller that changes some.
    pub(crate) fn whole_verification<'a>(&'a self, key: &'a SigningKey) -> Verification<'a> {
        let note = self.note.as_deref();
        Verification { key, note, kept: None, verifier_key_in, depth: Depth::Whole, up_to: None }
    }

    pub(crate) fn verify(&self, terms: Verification<'_>) -> Result<Option<VerifiedLog>, LogError> {
        let passed = terms.of(&self.copy)?;
        Ok(passed.map(|(verified, view)| VerifiedLog { verified, view }))
    }
}

/// Tries up to three times, because a running server can replace a file while it is copied. Real damage
/// shows every time.
pub(crate) fn beside_a_server<T, E>(once: impl Fn() -> Result<T, E>) -> Result<T, E> {
    once().or_else(|_| once()).or_else(|_| once())
}
