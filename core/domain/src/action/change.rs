//! The events of an operation. Each says all that its evidence record shows.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::{
    ApprovalStatus, AttemptStatus, ConditionResults, ExecutionProfile, OperationRefusal,
    OperationStatus, Ruling, Terms,
};
use crate::call::{Claims, InSession};
use crate::choices::choices;
use crate::encoding::is_default;
use crate::ids::{
    ActionName, CredentialId, Digest, Group, InputDigest, Label, OperationId, OperationRef, Owner,
    PersonName, RunId, RuntimeRef, Token,
};
use crate::limits::Pace;
use crate::policy::PiiAction;
use crate::time::Timestamp;

/// What an operation is. It never changes.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Intent {
    pub reference: OperationRef,
    pub id: OperationId,
    pub owner: Owner,
    #[serde(default, skip_serializing_if = "is_default")]
    pub team: SmolStr,
    pub action: ActionName,
    /// Salted, of the owner, the action and the arguments.
    pub digest: InputDigest,
    pub terms: Terms,
    pub destination: String,
    pub profile: ExecutionProfile,
    pub ruling: Ruling,
    /// The asserted id of the session that it joined.
    #[serde(default, skip_serializing_if = "is_default")]
    pub session: Option<Token>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub run: Option<RunId>,
    /// It is this version of the run's plan, from 1, and no side effect.
    #[serde(default, skip_serializing_if = "is_default")]
    pub plan: Option<u32>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct OperationEvent {
    pub intent: Intent,
    /// From 1, with no gaps.
    pub ordinal: u64,
    #[serde(default, skip_serializing_if = "is_default")]
    pub session: Option<InSession>,
    /// The operation's status before and after.
    pub was: Option<OperationStatus>,
    pub status: OperationStatus,
    pub change: Change,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Change {
    Established {
        judged: Judged,
        claims: Claims,
        pace: Pace,
        erase_at: Timestamp,
    },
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
    /// By time, by a change of policy or by the owner, and never by a reviewer.
    ApprovalEnded {
        status: ApprovalStatus,
    },
    Cancelled,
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
    Reconciled {
        by: Reviewer,
        succeeded: bool,
        reason: Digest,
    },
    /// The sealed arguments and reasons are gone.
    Erased,
}

/// The facts from which a ruling can be derived again.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Judged {
    pub rules: u16,
    pub generation: Digest,
    pub results: ConditionResults,
    /// The sandbox that asked, if no key did.
    pub sandbox: Option<RuntimeRef>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reviewer {
    pub credential: CredentialId,
    pub name: PersonName,
    pub groups: Vec<Group>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Outcome {
    pub status: AttemptStatus,
    pub provenance: Provenance,
    pub code: SmolStr,
    pub http_status: Option<u16>,
    /// Keyed, of the reply.
    pub reply: Option<Digest>,
    /// The entity types in the reply, and what policy did about each.
    pub reply_findings: BTreeMap<Label, PiiAction>,
}

impl Outcome {
    /// The request may have had its effect.
    pub fn unknown(code: &str) -> Self {
        let (status, provenance) = (AttemptStatus::Unknown, Provenance::Unknown);
        Self {
            status,
            provenance,
            code: code.into(),
            http_status: None,
            reply: None,
            reply_findings: BTreeMap::new(),
        }
    }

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

impl Change {
    /// The name that evidence and webhooks know it by.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Established { .. } => "operation_established",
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
            Self::Erased => "content_erased",
        }
    }

    pub fn judged(&self) -> Option<&Judged> {
        match self {
            Self::Established { judged, .. } | Self::AttemptClaimed { judged, .. } => Some(judged),
            Self::Refused { judged, .. } => judged.as_ref(),
            _ => None,
        }
    }

    pub fn reviewer(&self) -> Option<&Reviewer> {
        match self {
            Self::ApprovalDecided { by, .. } | Self::Reconciled { by, .. } => Some(by),
            Self::Refused { by, .. } => by.as_ref(),
            _ => None,
        }
    }

    pub fn attempt(&self) -> Option<u32> {
        match self {
            Self::AttemptClaimed { attempt, .. }
            | Self::AttemptArmed { attempt }
            | Self::AttemptCompleted { attempt, .. } => Some(*attempt),
            _ => None,
        }
    }

    /// What it leaves the approval at, if it is about the approval.
    pub fn approval_status(&self) -> Option<ApprovalStatus> {
        match self {
            Self::ApprovalRequested { .. } => Some(ApprovalStatus::Pending),
            Self::ApprovalDecided { status, .. } | Self::ApprovalEnded { status } => Some(*status),
            _ => None,
        }
    }
}

impl OperationEvent {
    /// What it leaves the approval at, if it changes that.
    pub fn approval_status(&self) -> Option<ApprovalStatus> {
        let is_moot = (self.was, self.status)
            == (Some(OperationStatus::AwaitingApproval), OperationStatus::Succeeded);
        self.change.approval_status().or(is_moot.then_some(ApprovalStatus::Cancelled))
    }

    pub fn refusal(&self) -> Option<OperationRefusal> {
        match self.change {
            Change::Established { .. } if self.status == OperationStatus::Denied => {
                Some(OperationRefusal::PolicyDenied)
            }
            Change::Conflicted { .. } => Some(OperationRefusal::Conflict),
            Change::Refused { refusal, .. } => Some(refusal),
            _ => None,
        }
    }

    /// Keeps a count of the operations that are in one status.
    pub fn recount(&self, status: OperationStatus, count: &mut u64) {
        *count = (*count + u64::from(self.status == status))
            .saturating_sub((self.was == Some(status)).into());
    }
}
