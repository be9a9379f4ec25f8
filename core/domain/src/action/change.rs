//! The events of an operation. Each says all that its evidence record shows.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::{
    ApprovalStatus, ArgumentFacts, AttemptStatus, ConditionResults, ExecutionProfile, Intent,
    OperationRefusal, OperationStatus, Reviewer,
};
use crate::access::UsedKey;
use crate::call::ConnectFailure;
use crate::call::{Claims, InSession};
use crate::choices::choices;
use crate::content::{Finding, Unreadable};
use crate::detection::DetectorRun;
use crate::encoding::is_default;
use crate::ids::{Digest, InputDigest, Label, OperationId, OperationRef, RuntimeRef};
use crate::limits::Pace;
use crate::policy::PiiAction;
use crate::time::Timestamp;

/// One step in an operation's life. It repeats the intent, so that it can be read alone.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct OperationEvent {
    pub intent: Intent,
    /// Ordinals count from 1 within the operation, with no gaps.
    pub ordinal: u64,
    #[serde(default, skip_serializing_if = "is_default")]
    pub session: Option<InSession>,
    /// The operation's status before this event, or `None` for its first.
    pub was: Option<OperationStatus>,
    /// The operation's status after this event.
    pub status: OperationStatus,
    pub change: Change,
}

/// What happened to an operation.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Change {
    /// The operation began. `erase_at` says when its sealed content is to be erased.
    Established {
        judged: Judged,
        claims: Claims,
        pace: Pace,
        erase_at: Timestamp,
        #[serde(default, skip_serializing_if = "is_default")]
        facts: ArgumentFacts,
    },
    /// The same call came again under another id, which names this operation from now on.
    Joined(Box<JoiningCall>),
    /// The id was used again with other input, which has this digest.
    Conflicted {
        digest: InputDigest,
    },
    ApprovalRequested {
        expires_at: Timestamp,
    },
    /// `status` is still pending if more approvers are needed. `reason` names the sealed text.
    ApprovalDecided {
        by: Reviewer,
        approves: bool,
        reason: Option<Digest>,
        status: ApprovalStatus,
    },
    /// Time, a change of policy or the owner ended the approval. A reviewer never does.
    ApprovalEnded {
        status: ApprovalStatus,
    },
    Cancelled,
    /// A claim that policy no longer allows, or a reviewer who is in none of the groups, was
    /// refused.
    Refused {
        refusal: OperationRefusal,
        by: Option<Reviewer>,
        judged: Option<Judged>,
    },
    /// After `deadline`, an attempt with no outcome is unknown.
    AttemptClaimed {
        attempt: u32,
        judged: Judged,
        destination: String,
        profile: ExecutionProfile,
        deadline: Timestamp,
    },
    /// Talon may send the request from here on.
    AttemptArmed {
        attempt: u32,
    },
    AttemptCompleted {
        attempt: u32,
        outcome: Outcome,
    },
    /// An approver said whether the operation had its effect. `reason` names the sealed text.
    Reconciled {
        by: Reviewer,
        succeeded: bool,
        reason: Digest,
    },
    /// Talon let the approved call through to the agent, in the reply that held it.
    Released,
    /// The sealed arguments and reasons are gone.
    Erased,
}

/// A call that has joined an open operation, in place of beginning its own.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct JoiningCall {
    pub id: OperationId,
    #[serde(default, skip_serializing_if = "is_default")]
    pub key: Option<UsedKey>,
    /// The reference and the digest that its own operation would have had.
    pub reference: OperationRef,
    pub digest: InputDigest,
    pub facts: ArgumentFacts,
    pub judged: Judged,
    pub claims: Claims,
    pub pace: Pace,
}

/// The facts from which a ruling can be derived again.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Judged {
    /// The version of the rules in the code that decided.
    pub rules: u16,
    pub generation: Digest,
    pub results: ConditionResults,
    /// The sandbox that asked, if no key did.
    pub sandbox: Option<RuntimeRef>,
    /// This is set on a claim whose action is among the untrusted tools.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reads_untrusted: bool,
}

/// What came of one attempt, and how Talon knows.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Outcome {
    pub status: AttemptStatus,
    pub provenance: Provenance,
    /// A stable word for what happened, such as `report_overdue`.
    pub code: SmolStr,
    pub http_status: Option<u16>,
    /// A keyed digest of the reply.
    pub reply: Option<Digest>,
    /// The entity types in the reply, and what policy did about each.
    pub reply_findings: BTreeMap<Label, PiiAction>,
    /// The model and the scanner, if they were to read the reply.
    #[serde(default, skip_serializing_if = "is_default")]
    pub detectors: Vec<DetectorRun>,
    /// What the detectors that are on trial found in it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub trial_findings: Vec<Finding>,
    /// Why no connection was made, if that is why the request never left.
    #[serde(default, skip_serializing_if = "is_default")]
    pub connect_failure: Option<ConnectFailure>,
    /// What the reply held that Talon cannot read, such as an image.
    #[serde(default, skip_serializing_if = "is_default")]
    pub not_inspected: BTreeSet<Unreadable>,
    /// The reply held data of the confidential tier.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_confidential: bool,
}

impl Outcome {
    /// The code of a call whose MCP server asked for input that Talon cannot give.
    pub const INPUT_REQUIRED: &str = "mcp_input_required";

    /// The outcome of a request that may have had its effect.
    pub fn unknown(code: &str) -> Self {
        Self {
            status: AttemptStatus::Unknown,
            provenance: Provenance::Unknown,
            code: code.into(),
            http_status: None,
            reply: None,
            reply_findings: BTreeMap::new(),
            detectors: Vec::new(),
            trial_findings: Vec::new(),
            connect_failure: None,
            not_inspected: BTreeSet::new(),
            is_confidential: false,
        }
    }

    /// The outcome of a request that never left, and so can be tried again.
    pub fn not_dispatched(code: &str) -> Self {
        Self {
            status: AttemptStatus::Failed,
            provenance: Provenance::NotDispatched,
            ..Self::unknown(code)
        }
    }
}

choices! {
    /// How Talon knows an outcome.
    Provenance {
        #[default]
        Unknown = "unknown",
        Observed = "observed",
        NotDispatched = "not_dispatched",
        ClientAsserted = "client_asserted",
        ApproverAsserted = "approver_asserted",
    }
}

#[deny(clippy::wildcard_enum_match_arm, clippy::match_wildcard_for_single_variants)]
impl Change {
    /// The name that evidence and webhooks know it by.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Established { .. } => "operation_established",
            Self::Joined(_) => "operation_joined",
            Self::Conflicted { .. } => "operation_conflict",
            Self::ApprovalRequested { .. } => "approval_requested",
            Self::ApprovalDecided { .. } => "approval_decided",
            Self::ApprovalEnded { status: ApprovalStatus::Expired } => "approval_expired",
            Self::ApprovalEnded { status: ApprovalStatus::Invalidated } => "approval_invalidated",
            Self::ApprovalEnded { .. } => "approval_cancelled",
            Self::Cancelled => "operation_cancelled",
            Self::Refused { .. } => "authorization_refused",
            Self::AttemptClaimed { .. } => "attempt_claimed",
            Self::AttemptArmed { .. } => "attempt_armed",
            Self::AttemptCompleted { .. } => "attempt_completed",
            Self::Reconciled { .. } => "operation_reconciled",
            Self::Released => "call_released",
            Self::Erased => "content_erased",
        }
    }

    /// The facts that policy ruled on, if this change involved a ruling.
    pub fn judged(&self) -> Option<&Judged> {
        match self {
            Self::Established { judged, .. } | Self::AttemptClaimed { judged, .. } => Some(judged),
            Self::Joined(call) => Some(&call.judged),
            Self::Refused { judged, .. } => judged.as_ref(),
            Self::Conflicted { .. }
            | Self::ApprovalRequested { .. }
            | Self::ApprovalDecided { .. }
            | Self::ApprovalEnded { .. }
            | Self::Cancelled
            | Self::AttemptArmed { .. }
            | Self::AttemptCompleted { .. }
            | Self::Reconciled { .. }
            | Self::Released
            | Self::Erased => None,
        }
    }

    /// The person who made this change, if a person did.
    pub fn reviewer(&self) -> Option<&Reviewer> {
        match self {
            Self::ApprovalDecided { by, .. } | Self::Reconciled { by, .. } => Some(by),
            Self::Refused { by, .. } => by.as_ref(),
            Self::Established { .. }
            | Self::Joined(_)
            | Self::Conflicted { .. }
            | Self::ApprovalRequested { .. }
            | Self::ApprovalEnded { .. }
            | Self::Cancelled
            | Self::AttemptClaimed { .. }
            | Self::AttemptArmed { .. }
            | Self::AttemptCompleted { .. }
            | Self::Released
            | Self::Erased => None,
        }
    }

    /// The ordinal of the attempt that this change is about.
    pub fn attempt(&self) -> Option<u32> {
        match self {
            Self::AttemptClaimed { attempt, .. }
            | Self::AttemptArmed { attempt }
            | Self::AttemptCompleted { attempt, .. } => Some(*attempt),
            Self::Established { .. }
            | Self::Joined(_)
            | Self::Conflicted { .. }
            | Self::ApprovalRequested { .. }
            | Self::ApprovalDecided { .. }
            | Self::ApprovalEnded { .. }
            | Self::Cancelled
            | Self::Refused { .. }
            | Self::Reconciled { .. }
            | Self::Released
            | Self::Erased => None,
        }
    }

    /// The approval's status after this change, if the change is about the approval.
    pub fn approval_status(&self) -> Option<ApprovalStatus> {
        match self {
            Self::ApprovalRequested { .. } => Some(ApprovalStatus::Pending),
            Self::ApprovalDecided { status, .. } | Self::ApprovalEnded { status } => Some(*status),
            Self::Established { .. }
            | Self::Joined(_)
            | Self::Conflicted { .. }
            | Self::Cancelled
            | Self::Refused { .. }
            | Self::AttemptClaimed { .. }
            | Self::AttemptArmed { .. }
            | Self::AttemptCompleted { .. }
            | Self::Reconciled { .. }
            | Self::Released
            | Self::Erased => None,
        }
    }
}

#[deny(clippy::wildcard_enum_match_arm, clippy::match_wildcard_for_single_variants)]
impl OperationEvent {
    /// The approval's status after this event, if the event changes it.
    pub fn approval_status(&self) -> Option<ApprovalStatus> {
        // An operation that turns out to have happened already is past being approved.
        let is_moot = self.was == Some(OperationStatus::AwaitingApproval)
            && self.status == OperationStatus::Succeeded;
        self.change.approval_status().or(is_moot.then_some(ApprovalStatus::Cancelled))
    }

    /// What the caller was told, if this event records a refusal.
    pub fn refusal(&self) -> Option<OperationRefusal> {
        match self.change {
            Change::Established { .. } if self.status == OperationStatus::Denied => {
                Some(self.intent.ruling.refusal())
            }
            Change::Conflicted { .. } => Some(OperationRefusal::Conflict),
            Change::Refused { refusal, .. } => Some(refusal),
            Change::Established { .. }
            | Change::Joined(_)
            | Change::ApprovalRequested { .. }
            | Change::ApprovalDecided { .. }
            | Change::ApprovalEnded { .. }
            | Change::Cancelled
            | Change::AttemptClaimed { .. }
            | Change::AttemptArmed { .. }
            | Change::AttemptCompleted { .. }
            | Change::Reconciled { .. }
            | Change::Released
            | Change::Erased => None,
        }
    }

    /// Keeps a count of the operations that are in one status.
    pub fn recount(&self, status: OperationStatus, count: &mut u64) {
        if self.status == status {
            *count += 1;
        }
        if self.was == Some(status) {
            *count = count.saturating_sub(1);
        }
    }
}
