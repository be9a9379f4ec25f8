//! The file `moving`, which says how far a move of the log into or out of PostgreSQL has come.
//! While it is there nothing opens the log, and only a move in the same direction can go on.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use talon_domain::encoding::to_cbor;
use talon_domain::ids::{Mac, Seq};
use talon_log::LogError;

use super::data_dir::DataDir;
use crate::error::Fault;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Direction {
    Postgres,
    Embedded,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Move {
    to: Direction,
    /// This is set once the destination has everything, when all that is left is to give up the source.
    pub(crate) copied: Option<Copied>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Copied {
    pub(crate) records: Seq,
    pub(crate) last_mac: Mac,
    pub(crate) files: usize,
    pub(crate) checkpoint: String,
}

impl DataDir {
    pub(crate) fn move_mark(&self) -> PathBuf {
        self.path().join("moving")
    }

    fn read_move(&self) -> Result<Option<Move>, Fault> {
        let path = self.move_mark();
        let Some(bytes) = self.local().files().read(&path)? else { return Ok(None) };
        ciborium::from_reader(&bytes[..]).map(Some).map_err(|_| {
            let path = path.display();
            Fault::invalid_request(format!(
                "{path} cannot be read; remove it, and repeat the last move"
            ))
        })
    }

    fn refusal_for(&self, unfinished: &Move) -> Fault {
        let to = match unfinished.to {
            Direction::Postgres => "postgres",
            Direction::Embedded => "embedded",
        };
        Fault::invalid_request(format!(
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
    pub(crate) fn unfinished_move(&self, to: Direction) -> Result<Option<Move>, Fault> {
        match self.read_move()? {
            Some(unfinished) if unfinished.to != to => Err(self.refusal_for(&unfinished)),
            unfinished => Ok(unfinished),
        }
    }

    pub(crate) fn mark_move(&self, to: Direction, copied: Option<Copied>) -> Result<(), LogError> {
        self.files().write(&self.move_mark(), to_cbor(&Move { to, copied }))
    }

    pub(crate) fn end_move(&self) -> Result<(), LogError> {
        self.files().remove(&self.move_mark())
    }
}
