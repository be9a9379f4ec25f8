//! What can be wrong with a log.

use std::path::{Path, PathBuf};
use std::{fmt, io};

use rustix::io::Errno;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use talon_domain::Seq;

#[derive(Debug, thiserror::Error)]
pub enum LogError {
    #[error("{0}")]
    Damaged(Damage),
    #[error("record {seq} has format {version}, which this Talon does not know; use a newer one")]
    NewerFormat { seq: Seq, version: u8 },
    #[error("{0}")]
    NoArchive(&'static str),
    #[error("cannot read or write the file")]
    Transfer(#[from] io::Error),
    #[error("cannot use {}: {cause}", path.display())]
    Io { path: PathBuf, cause: io::Error },
    #[error("the store failed: {0}; check the disk, then run `talon log verify`")]
    Store(String),
    /// It has harmed nothing, and the same call may work later.
    #[error("the database is not available: {cause}")]
    Away { cause: String, is_passing: bool },
    #[error("{0}")]
    Database(String),
}

impl LogError {
    pub fn io(path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::Io { path: path.to_owned(), cause }
    }

    /// Whether this is [`Away`](Self::Away).
    pub fn is_database_unavailable(&self) -> bool {
        matches!(self, Self::Away { .. })
    }

    /// Whether the process or the system had no file descriptor left. The same call may work later.
    pub fn is_lack_of_descriptors(&self) -> bool {
        let Self::Io { cause, .. } = self else { return false };
        matches!(Errno::from_io_error(cause), Some(Errno::MFILE | Errno::NFILE))
    }

    /// Whether a read failed because of what is stored, and not for want of some resource.
    pub fn is_about_stored_bytes(&self) -> bool {
        matches!(self, Self::Damaged(_) | Self::Store(_))
    }
}

/// Whether the system refused a call for a reason that would hold for any file.
fn is_lack_of_resources(error: &io::Error) -> bool {
    const LACKS: [Errno; 10] = [
        Errno::MFILE,
        Errno::NFILE,
        Errno::NOMEM,
        Errno::AGAIN,
        Errno::NOSPC,
        Errno::DQUOT,
        Errno::FBIG,
        Errno::ROFS,
        Errno::ACCESS,
        Errno::PERM,
    ];
    Errno::from_io_error(error).is_some_and(|errno| LACKS.contains(&errno))
}

impl From<fjall::Error> for LogError {
    fn from(error: fjall::Error) -> Self {
        Self::Store(match error {
            fjall::Error::Io(cause) | fjall::Error::Storage(fjall::LsmError::Io(cause)) => {
                // Verification takes a `Store` error for damage, so this must not be one.
                if is_lack_of_resources(&cause) {
                    return Self::Io { path: "the store".into(), cause };
                }
                cause.to_string()
            }
            fjall::Error::Poisoned => "an earlier write failed".into(),
            fjall::Error::Locked => "another process has it open".into(),
            other => format!("its files fail their own checks ({other})"),
        })
    }
}

/// The first thing found wrong.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Damage {
    pub kind: DamageKind,
    pub part: Part,
    /// The first record that cannot be trusted, or is not there.
    pub record: Option<Seq>,
    pub detail: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum DamageKind {
    Changed,
    Missing,
    Reordered,
    CutShort,
    WrongKey,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Part {
    Chain,
    Tree,
    Checkpoint,
    /// One that was kept elsewhere.
    KeptCheckpoint,
    Archive,
    Database,
}

impl DamageKind {
    pub fn at(self, record: Seq, detail: impl Into<String>) -> LogError {
        self.of(Part::Chain, Some(record), detail)
    }

    pub(crate) fn of(self, part: Part, record: Option<Seq>, detail: impl Into<String>) -> LogError {
        LogError::Damaged(Damage { kind: self, part, record, detail: detail.into() })
    }
}

impl fmt::Display for Damage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = match self.kind {
            DamageKind::Changed => "changed",
            DamageKind::Missing => "missing",
            DamageKind::Reordered => "reordered",
            DamageKind::CutShort => "cut short",
            DamageKind::WrongKey => "wrong key",
        };
        match (self.part, self.record) {
            (Part::Chain, Some(seq)) => write!(f, "record {seq}")?,
            (Part::Tree, Some(seq)) => write!(f, "the tree at record {seq}")?,
            (Part::Checkpoint, _) => write!(f, "the checkpoint")?,
            (Part::KeptCheckpoint, _) => {
                write!(f, "the log, against the checkpoint that was kept")?
            }
            (Part::Archive, Some(seq)) => write!(f, "record {seq} of the archive")?,
            (Part::Archive, None) => write!(f, "the archive")?,
            (Part::Database, Some(seq)) => write!(f, "record {seq} in the database")?,
            (Part::Database, None) => write!(f, "the database")?,
            (_, None) => write!(f, "the store")?,
        }
        let fix = match (self.kind, self.part) {
            (DamageKind::WrongKey, Part::Archive) => {
                "give the TALON_SIGNING_KEY or the --verifier-key of the time when it was made"
            }
            (DamageKind::WrongKey, _) => "check TALON_SIGNING_KEY and the key file",
            (_, Part::Archive) => "use another copy",
            (_, Part::Database) => {
                "keep it and each node's data directory, and see \"Damage\" in docs/cluster.md"
            }
            (_, Part::KeptCheckpoint) => "keep both as evidence",
            _ => {
                "keep these files, and run `talon restore` or, with no backup, \
                 `talon log recover --accept-loss --reason <why>`"
            }
        };
        write!(f, ": {kind} ({}); {fix}", self.detail)
    }
}
