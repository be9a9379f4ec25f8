//! Verifies the log as it lies on disk. That needs the signing key and nothing else.

use talon_config::Installation;
use talon_domain::Seq;
use talon_engine::verifier_key_in;
use talon_log::{Depth, LogError, PrivateCopy, SigningKey, Verification, Verified};

use crate::data_dir::Scratch;
use crate::keys::{IfAbsent, signing_key};
use crate::{DataDir, Fault, Lock};

/// A running server can replace a file while it is copied. Real damage shows every time.
const TRIES_WHILE_SERVING: usize = 3;

/// The store and its checkpoint at one moment.
pub(crate) struct Snapshot {
    note: Option<String>,
    pub(crate) copy: PrivateCopy,
    pub(crate) scratch: Scratch,
}

impl Snapshot {
    pub(crate) fn of(dir: &DataDir) -> Result<Self, LogError> {
        let (note, scratch) = (dir.read_checkpoint()?, dir.scratch()?);
        Ok(Self { note, copy: PrivateCopy::of(&dir.store(), scratch.path())?, scratch })
    }

    pub(crate) fn verify(
        &self,
        key: &SigningKey,
        depth: Depth,
        up_to: Option<Seq>,
    ) -> Result<Option<Verified>, LogError> {
        let note = self.note.as_deref();
        Verification { key, note, verifier_key: verifier_key_in, depth, up_to }.of(&self.copy)
    }
}

pub struct Verifier {
    dir: DataDir,
    key: SigningKey,
    subject: Subject,
}

enum Subject {
    Stopped(Snapshot),
    Serving { durable: Seq },
}

impl Verifier {
    /// Takes its copy now, so that a server can start while it works.
    pub fn of_stopped(installation: &Installation, lock: Lock) -> Result<Self, Fault> {
        let dir = DataDir::new(&installation.data_dir);
        if !dir.has_log() {
            return Err(Fault::NoLog(installation.data_dir.clone()));
        }
        let (key, snapshot) = (signing_key(installation, IfAbsent::Fail)?, Snapshot::of(&dir)?);
        lock.release();
        Ok(Self { dir, key, subject: Subject::Stopped(snapshot) })
    }

    pub(crate) fn of_serving(dir: DataDir, key: SigningKey, durable: Seq) -> Self {
        Self { dir, key, subject: Subject::Serving { durable } }
    }

    /// Reads every record.
    pub fn run(&self) -> Result<Verified, Fault> {
        let verified = match &self.subject {
            Subject::Stopped(snapshot) => snapshot.verify(&self.key, Depth::Whole, None),
            Subject::Serving { durable } => {
                let once =
                    || Snapshot::of(&self.dir)?.verify(&self.key, Depth::Whole, Some(*durable));
                (1..TRIES_WHILE_SERVING).fold(once(), |result, _| result.or_else(|_| once()))
            }
        };
        verified?.ok_or_else(|| Fault::NoLog(self.dir.path().to_owned()))
    }
}
