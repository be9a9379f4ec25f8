//! The statuses of an operation, of its approval and of an attempt, which stay apart.

use crate::choices::choices;

choices! {
    /// Where an operation stands. Its approval and its attempt have statuses of their own.
    OperationStatus {
        #[default]
        AwaitingApproval = "awaiting_approval",
        Authorized = "authorized",
        Executing = "executing",
        Succeeded = "succeeded",
        /// It had no effect, and may be claimed again.
        Failed = "failed",
        /// It may have had its effect. Only a reconciliation or a late outcome moves it on.
        Unknown = "unknown",
        Cancelled = "cancelled",
        Denied = "denied",
        /// Talon has let an approved tool call through to the agent, and does not know whether it ran.
        Released = "released",
    }
    /// Where an approval stands.
    ApprovalStatus {
        #[default]
        Pending = "pending",
        Approved = "approved",
        Rejected = "rejected",
        Expired = "expired",
        Cancelled = "cancelled",
        Invalidated = "invalidated",
    }
    /// Where one attempt stands.
    AttemptStatus {
        #[default]
        Started = "started",
        Succeeded = "succeeded",
        Failed = "failed",
        Unknown = "unknown",
    }
}

impl OperationStatus {
    /// Whether a person or a destination has yet to answer.
    pub fn is_open(self) -> bool {
        matches!(self, Self::AwaitingApproval | Self::Executing | Self::Unknown)
    }
}
