//! The events of a run.

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use crate::access::{Actor, UsedKey};
use crate::call::InSession;
use crate::choices::choices;
use crate::encoding::is_default;
use crate::ids::{Digest, ModelName, Owner, ProviderName, RunId, Token};
use crate::time::Timestamp;

choices! {
    /// Where a native run stands.
    RunStatus {
        #[default]
        Running = "running",
        WaitingForPlanApproval = "waiting_for_plan_approval",
        WaitingForActionApproval = "waiting_for_action_approval",
        /// An attempt is in flight, or its outcome is unknown.
        Executing = "executing",
        Completed = "completed",
        Failed = "failed",
        TimedOut = "timed_out",
        Cancelled = "cancelled",
    }
}

impl RunStatus {
    /// Whether the run has ended. A run never leaves a final status.
    pub fn is_final(self) -> bool {
        self >= Self::Completed
    }
}

/// What a run is. It never changes.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Task {
    pub id: RunId,
    pub owner: Owner,
    #[serde(default, skip_serializing_if = "is_default")]
    pub team: SmolStr,
    /// The key that started it, if an agent's key did.
    #[serde(default, skip_serializing_if = "is_default")]
    pub key: Option<UsedKey>,
    /// The asserted id of the run's session, which is the run's own id as text.
    pub session: Token,
    pub provider: ProviderName,
    pub model: ModelName,
    pub max_steps: u32,
    pub deadline: Timestamp,
}

/// One step in a run's life. It repeats the task, so that it can be read alone.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RunEvent {
    pub task: Task,
    pub session: InSession,
    /// The run's status after this event.
    pub status: RunStatus,
    /// How many times the model has replied, after this event.
    pub steps: u32,
    pub change: RunChange,
}

/// What happened to a run. Each checkpoint is sealed, and names the one before it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum RunChange {
    Started {
        by: Actor,
        checkpoint: Digest,
        erase_at: Timestamp,
    },
    /// The model took a turn. With a `refusal`, policy withheld what it said.
    Replied {
        checkpoint: Digest,
        refusal: Option<SmolStr>,
    },
    /// A tool call or a plan has its result.
    Answered {
        checkpoint: Digest,
        refusal: Option<SmolStr>,
    },
    /// The run reached a final status, for the reason in `code`.
    Ended {
        code: SmolStr,
        checkpoint: Option<Digest>,
    },
    /// The checkpoints are gone.
    Erased,
}

impl RunChange {
    /// The checkpoint that this change adds, if it adds one.
    pub fn checkpoint(&self) -> Option<Digest> {
        match self {
            Self::Started { checkpoint, .. }
            | Self::Replied { checkpoint, .. }
            | Self::Answered { checkpoint, .. } => Some(*checkpoint),
            Self::Ended { checkpoint, .. } => *checkpoint,
            Self::Erased => None,
        }
    }
}
