//! Why a step of an operation is refused.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

macro_rules! refusals {
    ($($variant:ident = $code:literal: $message:literal,)*) => {
        /// Why a step of an operation was refused.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, thiserror::Error)]
        pub enum OperationRefusal {
            $(#[serde(rename = $code)] #[error($message)] $variant,)*
        }

        impl OperationRefusal {
            /// The stable code that the caller is given and the log holds.
            pub fn code(self) -> &'static str {
                match self { $(Self::$variant => $code,)* }
            }
        }
    };
}

refusals! {
    NotFound = "not_found": "there is no such operation, approval or attempt",
    ActionNotFound = "action_not_found": "the agent's catalog has no such action; `talon actions list` shows it",
    AgentDisabled = "agent_disabled": "the agent is disabled; run `talon agents enable`",
    SessionCompleted = "session_completed": "the session is completed; send a new session id for new work",
    RateLimited = "rate_limited": "the agent's rate limit is used up; try again shortly",
    Conflict = "operation_conflict": "this id is bound to another action or other arguments; use a new id",
    PolicyDenied = "policy_denied": "policy denies this operation, and no approval overrides that",
    FlowViolation = "flow_policy_violation": "a flow rule denies this call, since untrusted text may have led to it",
    ApprovalRequired = "approval_required": "policy now asks for an approval; establish the operation under a new id",
    ApprovalPending = "approval_pending": "the operation is waiting for its approval",
    ApprovalRejected = "approval_rejected": "the approval was rejected",
    ApprovalExpired = "approval_expired": "the approval has expired; establish the operation under a new id",
    AlreadyDecided = "approval_already_decided": "the approval is decided, or has this approver's decision",
    BindingStale = "approval_binding_stale": "the action or its rules have changed; cancel it, and use a new id",
    NotAuthorized = "approval_not_authorized": "this takes the credential of an approver in one of the rule's groups",
    SelfApproval = "self_approval_refused": "your own key asked for this, so someone else must approve it",
    RequesterErased = "requester_erased": "the person whose key asked for this has been erased, so no one may approve it; reject it",
    Cancelled = "operation_cancelled": "the operation was withdrawn",
    AlreadySucceeded = "operation_already_succeeded": "the operation has succeeded, and is closed",
    AlreadyReleased = "operation_already_released": "the call has been released to its agent, and is closed",
    OutcomeUnknown = "operation_outcome_unknown": "the last attempt may have had its effect; an approver must reconcile it",
    InProgress = "attempt_already_in_progress": "an attempt is in progress",
    NotUnknown = "operation_not_unknown": "only an unknown outcome can be reconciled",
    OtherAttempt = "attempt_mismatch": "another attempt awaits reconciling; look at the operation again, and check that attempt",
    NotExternal = "attempt_not_external": "Talon made this attempt, and takes no report on it",
    AttemptSettled = "attempt_already_settled": "the attempt has another outcome, or a later attempt",
    RecoveryHold = "recovery_hold": "the log was restored, and this may have happened since; an approver must reconcile it",
    RunEnded = "run_ended": "the operation's run has ended, or has gone on without it",
    PlanNotApproved = "plan_not_approved": "the run has no approved plan",
    InputRequired = "mcp_input_required": "the tool stopped to ask its caller for input, which Talon cannot give; do not repeat it",
    PayloadUnavailable = "payload_unavailable": "the operation's arguments have been erased",
}
