//! Puts a new store and its files in the place of a data directory's own, so that a crash between two
//! renames loses nothing and never leaves a directory that looks whole.
//!
//! The new files and a plan move into `unfinished/` with one rename. While the plan is there,
//! nothing opens the log, and running the same command again carries out the rest of the plan.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use talon_domain::encoding::to_cbor;
use talon_domain::event::Succession;
use talon_domain::ids::Seq;
use talon_log::{LogError, create_private_dir, write_durably};

use super::data_dir::DataDir;
use crate::error::Fault;

const PLAN: &str = "plan";
/// The operator's reason for accepting a loss. It goes with the files that are replaced.
pub(crate) const REASON: &str = "REASON";

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ReplacementKind {
    Restore,
    /// The restored log then moves into PostgreSQL, and is not whole until it has.
    RestoreIntoDatabase,
    Recovery,
    Repair,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct ReplacementPlan {
    pub(crate) purpose: ReplacementKind,
    pub(crate) records: Seq,
    /// A repair has none, since the same log goes on.
    pub(crate) succession: Option<Succession>,
    /// The name of the directory that takes what is replaced.
    pub(crate) aside: String,
    /// The list is empty once they are all in place.
    pub(crate) parts: Vec<ReplacedEntry>,
}

/// A file or a directory directly in the data directory.
#[derive(Serialize, Deserialize)]
pub(crate) struct ReplacedEntry {
    name: String,
    /// If it has none, the old one is only set aside.
    has_new_version: bool,
}

impl ReplacedEntry {
    /// `path` is where the part is, or would be, in the draft.
    pub(crate) fn of(draft: &DataDir, path: &Path) -> Result<Self, LogError> {
        Ok(Self { name: draft.name_of(path), has_new_version: is_there(path)? })
    }
}

/// A log that continues after a restore or an accepted loss.
pub struct Continued {
    /// How many records of the predecessor it carries on.
    pub records: Seq,
    /// What its first record says of the predecessor.
    pub succession: Succession,
    /// Where the files that it replaced are.
    pub kept_in: Option<PathBuf>,
}

pub(crate) struct Replacement {
    dir: DataDir,
    pub(crate) plan: ReplacementPlan,
}

impl DataDir {
    fn unfinished(&self) -> PathBuf {
        self.path().join("unfinished")
    }

    pub(crate) fn replacement_plan(&self) -> PathBuf {
        self.unfinished().join(PLAN)
    }

    /// Fails while a restore, a recovery or a repair has replaced only some of the files.
    pub(crate) fn require_no_replacement(&self) -> Result<(), Fault> {
        let Some(replacement) = Replacement::find(self)? else { return Ok(()) };
        let remedy = match replacement.plan.purpose {
            ReplacementKind::Restore | ReplacementKind::RestoreIntoDatabase => {
                "run `talon restore` again, with the same backup"
            }
            ReplacementKind::Recovery => "run `talon log recover` again",
            ReplacementKind::Repair => "run `talon log repair` again",
        };
        let path = self.path().display();
        Err(Fault::invalid_request(format!(
            "replacing the log in {path} has not finished; {remedy}"
        )))
    }
}

impl Replacement {
    /// Finds the one that an earlier command began and did not finish.
    pub(crate) fn find(dir: &DataDir) -> Result<Option<Self>, Fault> {
        let dir = dir.local();
        let Some(bytes) = dir.files().read(&dir.replacement_plan())? else { return Ok(None) };
        let plan = ciborium::from_reader(&bytes[..]).map_err(|_| {
            Fault::invalid_request(format!(
                "{} cannot be read; remove it, and run `talon restore --replace`",
                dir.replacement_plan().display()
            ))
        })?;
        Ok(Some(Self { dir, plan }))
    }

    /// Takes the draft's directory, whose files are all on disk. From here on there is no way back.
    pub(crate) fn begin(
        dir: &DataDir,
        draft: &DataDir,
        plan: ReplacementPlan,
    ) -> Result<Self, Fault> {
        // The earlier one's files are then set aside whole, like any other log.
        if let Some(mut earlier) = Self::find(dir)? {
            earlier.put_in_place()?;
            earlier.close()?;
        }
        // A crash can leave the directory behind after its plan has gone.
        dir.files().remove(&dir.unfinished())?;
        write_durably(&draft.path().join(PLAN), &to_cbor(&plan))?;
        rename_durably(draft.path(), &dir.unfinished())?;
        Ok(Self { dir: dir.clone(), plan })
    }

    /// Skips whatever has been done already.
    pub(crate) fn put_in_place(&mut self) -> Result<(), LogError> {
        let reason = self.dir.unfinished().join(REASON);
        if is_there(&reason)? {
            self.set_aside(&reason, REASON)?;
        }
        for part in &self.plan.parts {
            let place = self.dir.path().join(&part.name);
            let new_version = self.dir.unfinished().join(&part.name);
            let is_done = part.has_new_version && !is_there(&new_version)?;
            if is_done {
                continue;
            }
            if is_there(&place)? {
                self.set_aside(&place, &part.name)?;
            }
            if part.has_new_version {
                rename_durably(&new_version, &place)?;
            }
        }
        // A move into the database makes new files with some of these names, which must stay.
        self.plan.parts.clear();
        write_durably(&self.dir.replacement_plan(), &to_cbor(&self.plan))
    }

    fn aside(&self) -> PathBuf {
        self.dir.path().join(&self.plan.aside)
    }

    fn set_aside(&self, path: &Path, name: &str) -> Result<(), LogError> {
        create_private_dir(&self.aside())?;
        rename_durably(path, &self.aside().join(name))
    }

    /// Lets the directory be used again, and says where the replaced files are, if there were any.
    pub(crate) fn close(self) -> Result<Option<PathBuf>, LogError> {
        self.dir.files().remove(&self.dir.replacement_plan())?;
        self.dir.files().remove(&self.dir.unfinished())?;
        Ok(is_there(&self.aside())?.then(|| self.aside()))
    }
}

pub(crate) fn is_there(path: &Path) -> Result<bool, LogError> {
    path.try_exists().map_err(LogError::io(path))
}

/// Syncs both directories, so that no power cut can keep a later rename and lose this one.
fn rename_durably(from: &Path, to: &Path) -> Result<(), LogError> {
    fs::rename(from, to).map_err(LogError::io(from))?;
    for dir in [to.parent(), from.parent()].into_iter().flatten() {
        File::open(dir).and_then(|opened| opened.sync_all()).map_err(LogError::io(dir))?;
    }
    Ok(())
}
