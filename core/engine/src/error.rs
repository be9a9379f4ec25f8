//! Faults of the engine, and the ways in which a command can fail to take effect.

use talon_domain::command::Refusal;
use talon_domain::ids::Seq;
use talon_domain::policy::UnreadableGeneration;
use talon_log::LogError;

/// Why the engine could not start, read or replay.
#[derive(Debug, thiserror::Error)]
pub enum EngineError {
    /// The log is damaged, or its store or database failed.
    #[error(transparent)]
    Log(#[from] LogError),
    /// The record of this number is authentic, but its event cannot be decoded.
    #[error("record {0} holds an event that this Talon does not know; use a newer one")]
    UnknownEvent(Seq),
    /// The parts of a generation in the log do not make a policy.
    #[error(transparent)]
    Generation(#[from] UnreadableGeneration),
    /// A fold's row on disk cannot be decoded.
    #[error(
        "a row of the views cannot be read; stop Talon and run `talon log repair`, which builds them again"
    )]
    UnreadableRow,
    /// The writer gave no answer, because of a fault, a shutdown or an unavailable database.
    #[error("the log has stopped taking records: {0}")]
    Stopped(String),
}

/// Why a command was not carried out, or may not have been.
#[derive(Debug, thiserror::Error)]
pub enum SubmitError {
    /// The writer decided against the command.
    #[error(transparent)]
    Refused(#[from] Refusal),
    /// Too much new work waits already. The command was not queued.
    #[error(
        "Talon has no room for more of this caller's work now; let some of it finish, and try again"
    )]
    Overloaded,
    /// A write to the store has not returned for a long time. The command was not queued.
    #[error("Talon's disk has stalled, so no new work is taken; try again, or check the disk")]
    Stalled,
    /// The disk is marked as full. The command was not queued.
    #[error("the disk is nearly full, so no new work is taken; free some space")]
    DiskFull,
    /// The writer gave no answer. The command's events may or may not be in the log.
    #[error("the log has stopped taking records: {0}")]
    Stopped(String),
}
