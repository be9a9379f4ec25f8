//! What a command can ask of a run, and why it may be refused.

use super::{RunChange, RunStatus};
use crate::access::{Actor, UsedKey};
use crate::ids::{Digest, ModelName, Owner, ProviderName, RunId};

/// A request for a new run.
#[derive(Debug, Clone)]
pub struct StartRun {
    pub id: RunId,
    pub owner: Owner,
    pub key: Option<UsedKey>,
    pub provider: ProviderName,
    pub model: ModelName,
    pub by: Actor,
    /// The sealed checkpoint that holds the prompt.
    pub checkpoint: Digest,
}

/// A request to move an existing run on.
#[derive(Debug, Clone)]
pub enum RunStep {
    /// Records only what time or a restore has brought about. Every other step does that first.
    Lapse,
    /// Records the driver's next step. `after` is the checkpoint that it went on from, so that two
    /// drivers cannot both go on.
    Advance { after: Digest, change: RunChange, status: RunStatus },
    /// Ends the run, and withdraws the operation that it awaits if that is still possible.
    Cancel,
    /// Records that the checkpoints have been destroyed.
    Erased,
}

/// Why a run was not started or moved on.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum RunRefusal {
    #[error("there is no such run; `talon runs list` shows them")]
    NotFound,
    #[error("the run has ended")]
    Ended,
    #[error("the run has a later checkpoint")]
    Moved,
    #[error("this Idempotency-Key started a run with another prompt")]
    Conflict,
    #[error("the agent has 1,000 open runs; wait for one, or cancel one")]
    TooMany,
}
