//! Faults of the engine, and the ways in which a command can fail to take effect.

use talon_domain::{Refusal, Seq, UnreadableGeneration};
use talon_log::LogError;

#[derive(Debug, thiserror::Error)]
pub enum EngineError {
    #[error(transparent)]
    Log(#[from] LogError),
    #[error("record {0} holds an event that this Talon does not know; use a newer one")]
    UnknownEvent(Seq),
    #[error(transparent)]
    Generation(#[from] UnreadableGeneration),
    #[error("a stored row cannot be read; run `talon log verify`")]
    UnreadableRow,
    #[error("the log has stopped taking records: {0}")]
    Stopped(String),
}

#[derive(Debug, thiserror::Error)]
pub enum SubmitError {
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error(
        "Talon has no room for more of this caller's work now; let some of it finish, and try again"
    )]
    Overloaded,
    #[error("Talon's disk has stalled, so no new work is taken; try again, or check the disk")]
    Stalled,
    #[error("the disk is nearly full, so no new work is taken; free some space")]
    DiskFull,
    /// The command's events may or may not be in the log.
    #[error("the log has stopped taking records: {0}")]
    Stopped(String),
}
