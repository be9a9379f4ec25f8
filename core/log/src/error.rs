//! What can be wrong with a log.

use std::path::{Path, PathBuf};
use std::{fmt, io};

use rustix::io::Errno;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use talon_domain::ids::Seq;

/// Why a log could not be read or written. Each message is fit to show to an operator.
#[derive(Debug, thiserror::Error)]
pub enum LogError {
    /// What is stored is not what was written.
    #[error("{0}")]
    Damaged(Damage),
    /// The record was written by a newer Talon.
    #[error("record {seq} has format {version}, which this Talon does not know; use a newer one")]
    NewerFormat { seq: Seq, version: u8 },
    /// The input is not an archive that this Talon can read. The text says why.
    #[error("{0}")]
    NoArchive(&'static str),
    /// The stream of an archive failed.
    #[error("cannot read or write the file")]
    Transfer(#[from] io::Error),
    /// The system refused a call. That says nothing about what is stored.
    #[error("cannot use {}: {cause}", path.display())]
    Io { path: PathBuf, cause: io::Error },
    /// fjall failed, perhaps because its files are damaged.
    #[error("the store failed: {0}; check the disk, then run `talon log verify`")]
    Store(String),
    /// The database is unavailable. That has harmed nothing, and the same call may work later.
    /// Make it with [`database_unavailable`](Self::database_unavailable), and recognise it with
    /// [`is_database_unavailable`](Self::is_database_unavailable).
    #[error("the database is not available: {cause}")]
    Away { cause: String, is_passing: bool },
    /// The database cannot be used as it is set up, and trying again will not help.
    #[error("{0}")]
    Database(String),
}

impl LogError {
    /// Gives a function for `map_err` that adds the path to an error of the system.
    pub fn io(path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::Io { path: path.to_owned(), cause }
    }

    /// Makes the error for a database that cannot be used just now. `is_passing` says whether that
    /// may end by itself, as a restart does and a wrong password does not.
    pub fn database_unavailable(cause: impl Into<String>, is_passing: bool) -> Self {
        Self::Away { cause: cause.into(), is_passing }
    }

    /// Whether the database is unavailable for a reason that may end by itself.
    pub fn is_passing_outage(&self) -> bool {
        matches!(self, Self::Away { is_passing: true, .. })
    }

    /// Whether the database is unavailable, for whatever reason.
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
            fjall::Error::Storage(fjall::LsmError::ChecksumMismatch { .. }) => {
                "a block of its files fails its checksum".into()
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

/// How what was found differs from what was written.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum DamageKind {
    Changed,
    Missing,
    Reordered,
    CutShort,
    WrongKey,
}

/// The part of a log in which the damage was found.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Part {
    Chain,
    Tree,
    Checkpoint,
    /// A checkpoint that was kept elsewhere, and that the log does not agree with.
    KeptCheckpoint,
    Archive,
    Database,
}

impl DamageKind {
    /// Makes the error for this kind of damage to a record of the chain.
    pub fn at(self, record: Seq, detail: impl Into<String>) -> LogError {
        self.of(Part::Chain, Some(record), detail)
    }

    pub(crate) fn of(self, part: Part, record: Option<Seq>, detail: impl Into<String>) -> LogError {
        LogError::Damaged(Damage { kind: self, part, record, detail: detail.into() })
    }

    fn in_words(self) -> &'static str {
        match self {
            Self::Changed => "changed",
            Self::Missing => "missing",
            Self::Reordered => "reordered",
            Self::CutShort => "cut short",
            Self::WrongKey => "wrong key",
        }
    }
}

impl Damage {
    /// Says where the damage is and what it is, without the remedy that its `Display` adds.
    pub fn description(&self) -> String {
        format!("{}: {} ({})", self.place(), self.kind.in_words(), self.detail)
    }

    fn place(&self) -> String {
        match (self.part, self.record) {
            (Part::Chain, Some(seq)) => format!("record {seq}"),
            (Part::Tree, Some(seq)) => format!("the tree at record {seq}"),
            (Part::Chain | Part::Tree, None) => "the store".into(),
            (Part::Checkpoint, _) => "the checkpoint".into(),
            (Part::KeptCheckpoint, _) => "the log, against the checkpoint that was kept".into(),
            (Part::Archive, Some(seq)) => format!("record {seq} of the archive"),
            (Part::Archive, None) => "the archive".into(),
            (Part::Database, Some(seq)) => format!("record {seq} in the database"),
            (Part::Database, None) => "the database".into(),
        }
    }

    fn remedy(&self) -> &'static str {
        match (self.kind, self.part) {
            (DamageKind::WrongKey, Part::Archive) => {
                "give the TALON_SIGNING_KEY or the --verifier-key of the time when it was made"
            }
            (DamageKind::WrongKey, _) => "check TALON_SIGNING_KEY and the key file",
            (_, Part::Archive) => "use another copy",
            (_, Part::Database) => {
                "keep it and each node's data directory, and see \"Damage\" in docs/cluster.md"
            }
            (_, Part::KeptCheckpoint) => "keep both as evidence",
            (_, Part::Checkpoint) => {
                "keep these files, and run `talon log recover --dry-run`; a repair needs an intact checkpoint"
            }
            (_, Part::Chain | Part::Tree) => {
                "keep these files, and run `talon log repair --from <a backup>` or, with no copy, \
                 `talon log recover --dry-run`"
            }
        }
    }
}

impl fmt::Display for Damage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}; {}", self.description(), self.remedy())
    }
}
