//! The file `moving`, which says how far a move of the log into or out of PostgreSQL has come.
//! While it is there nothing opens the log, and only a move in the same direction can go on.

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use talon_domain::{Mac, Seq, to_cbor};
use talon_log::LogError;

use super::Migration;
use crate::{DataDir, Fault};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Direction {
    Postgres,
    Embedded,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Move {
    to: Direction,
    /// Set once the destination has everything, when all that is left is to give up the source.
    pub(super) copied: Option<Copied>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Copied {
    pub(super) records: Seq,
    pub(super) last_mac: Mac,
    pub(super) files: usize,
    pub(super) checkpoint: String,
}

impl From<Copied> for Migration {
    fn from(copied: Copied) -> Self {
        Self { records: copied.records, files: copied.files, checkpoint: copied.checkpoint }
    }
}

impl DataDir {
    pub(crate) fn move_mark(&self) -> PathBuf {
        self.path().join("moving")
    }

    fn read_move(&self) -> Result<Option<Move>, Fault> {
        let path = self.move_mark();
        let Some(bytes) = DataDir::new(self.path()).read(&path)? else { return Ok(None) };
        ciborium::from_reader(&bytes[..]).map(Some).map_err(|_| {
            let path = path.display();
            Fault::refused(format!("{path} cannot be read; remove it, and repeat the last move"))
        })
    }

    fn refusal_for(&self, unfinished: &Move) -> Fault {
        let to = match unfinished.to {
            Direction::Postgres => "postgres",
            Direction::Embedded => "embedded",
        };
        Fault::refused(format!(
            "moving the log of {} has not finished; run `talon log migrate --to {to}` again",
            self.path().display()
        ))
    }

    pub(crate) fn require_no_move(&self) -> Result<(), Fault> {
        match self.read_move()? {
            Some(unfinished) => Err(self.refusal_for(&unfinished)),
            None => Ok(()),
        }
    }

    /// Fails if the unfinished move goes the other way, since its destination is not whole.
    pub(super) fn unfinished_move(&self, to: Direction) -> Result<Option<Move>, Fault> {
        match self.read_move()? {
            Some(unfinished) if unfinished.to != to => Err(self.refusal_for(&unfinished)),
            unfinished => Ok(unfinished),
        }
    }

    pub(super) fn mark_move(&self, to: Direction, copied: Option<Copied>) -> Result<(), LogError> {
        self.write(&self.move_mark(), to_cbor(&Move { to, copied }))
    }

    pub(super) fn end_move(&self) -> Result<(), LogError> {
        self.remove(&self.move_mark(), Duration::ZERO)
    }
}
