//! A witness's directory: its key, and one file for each log that it knows.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::{Checkpoint, LogError, create_private_dir, write_durably};

/// The witness's name and private key.
#[derive(Serialize, Deserialize)]
pub(super) struct Identity {
    pub(super) name: String,
    /// It is 64 hex digits.
    pub(super) private_key: String,
}

/// All that a witness remembers of one log.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct WitnessedLog {
    pub origin: String,
    /// The verifier keys, any of which may sign its checkpoints.
    pub keys: Vec<String>,
    /// The last checkpoint that was cosigned, with that cosignature. A successor starts with its predecessor's.
    pub latest: Option<String>,
    /// The first request that the log signed and that contradicts what was cosigned, kept as evidence.
    pub contradiction: Option<String>,
    /// The origin of its successor. A log that has one is no longer cosigned.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub continued_by: Option<String>,
}

impl WitnessedLog {
    /// What the last cosigned checkpoint says.
    pub fn latest_checkpoint(&self) -> Option<Checkpoint> {
        Checkpoint::unverified(self.latest.as_deref()?)
    }

    /// The last cosigned checkpoint, unless it is a predecessor's.
    pub fn own_latest(&self) -> Option<&str> {
        let is_its_own = self.latest_checkpoint()?.origin == self.origin;
        self.latest.as_deref().filter(|_| is_its_own)
    }
}

/// The hash by which the protocol's paths, and the files here, name a log.
pub(super) fn hash_of_origin(origin: &str) -> String {
    hex::encode(Sha256::digest(origin))
}

/// The directory with its lock, which makes a check and the write that follows it one step.
pub(super) struct LockedDir {
    path: PathBuf,
    _lock: File,
}

impl LockedDir {
    /// Waits for any other thread or process that has the lock.
    pub(super) fn lock(path: &Path) -> Result<Self, LogError> {
        let lock = File::open(path).map_err(LogError::io(path))?;
        lock.lock().map_err(LogError::io(path))?;
        Ok(Self { path: path.to_owned(), _lock: lock })
    }

    fn identity_file(&self) -> PathBuf {
        self.path.join("key.json")
    }

    fn logs_dir(&self) -> PathBuf {
        self.path.join("logs")
    }

    fn log_file(&self, origin_hash: &str) -> PathBuf {
        self.logs_dir().join(format!("{origin_hash}.json"))
    }

    pub(super) fn identity(&self) -> Result<Option<Identity>, LogError> {
        read_json(&self.identity_file())
    }

    pub(super) fn write_identity(&self, identity: &Identity) -> Result<(), LogError> {
        create_private_dir(&self.logs_dir())?;
        write_json(&self.identity_file(), identity)
    }

    /// `origin_hash` must be hex digits.
    pub(super) fn log(&self, origin_hash: &str) -> Result<Option<WitnessedLog>, LogError> {
        read_json(&self.log_file(origin_hash))
    }

    pub(super) fn write_log(&self, log: &WitnessedLog) -> Result<(), LogError> {
        write_json(&self.log_file(&hash_of_origin(&log.origin)), log)
    }

    pub(super) fn logs(&self) -> Result<Vec<WitnessedLog>, LogError> {
        let dir = self.logs_dir();
        let mut logs: Vec<WitnessedLog> = Vec::new();
        for entry in fs::read_dir(&dir).map_err(LogError::io(&dir))? {
            let path = entry.map_err(LogError::io(&dir))?.path();
            // A crash can leave a temporary file here.
            if path.extension().is_some_and(|extension| extension == "json") {
                logs.extend(read_json(&path)?);
            }
        }
        logs.sort_by(|left, right| left.origin.cmp(&right.origin));
        Ok(logs)
    }
}

/// A file that cannot be read is an error. Taking it for absent would let a log start over.
fn read_json<T: DeserializeOwned>(path: &Path) -> Result<Option<T>, LogError> {
    let bytes = match fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        read => read.map_err(LogError::io(path))?,
    };
    let parsed = serde_json::from_slice(&bytes).map_err(io::Error::from);
    parsed.map(Some).map_err(LogError::io(path))
}

fn write_json(path: &Path, value: &impl Serialize) -> Result<(), LogError> {
    write_durably(path, &serde_json::to_vec_pretty(value).map_err(io::Error::from)?)
}
