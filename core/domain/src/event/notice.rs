//! The events that webhooks tell of, and how far each webhook has got.

use serde::{Deserialize, Serialize};

use super::Event;
use crate::action::{ApprovalStatus, Change, OperationStatus};
use crate::choices::choices;
use crate::ids::{Label, Seq};
use crate::state::{Key, Row};

choices! {
    Topic {
        #[default]
        ApprovalRequested = "approval.requested",
        /// One approver's decision. The approval may still be pending.
        ApprovalDecided = "approval.decided",
        ApprovalExpired = "approval.expired",
        ApprovalInvalidated = "approval.invalidated",
        ApprovalCancelled = "approval.cancelled",
        OutcomeUnknown = "operation.unknown",
        BudgetThreshold = "budget.threshold",
/// Once a day, and only for a webhook that asks for it.
Checkpoint = "log.checkpoint",
    }
}

impl Event {
    pub fn topic(&self) -> Option<Topic> {
        let event = match self {
            Self::Operation(event) => event,
            Self::BudgetThresholdCrossed(_) => return Some(Topic::BudgetThreshold),
            Self::CheckpointPublished { .. } => return Some(Topic::Checkpoint),
            _ => return None,
        };
        let became_unknown =
            event.status == OperationStatus::Unknown && event.was != Some(event.status);
        match event.change {
            Change::ApprovalRequested { .. } => Some(Topic::ApprovalRequested),
            Change::ApprovalDecided { .. } => Some(Topic::ApprovalDecided),
            Change::ApprovalEnded { status: ApprovalStatus::Expired } => {
                Some(Topic::ApprovalExpired)
            }
            Change::ApprovalEnded { status: ApprovalStatus::Invalidated } => {
                Some(Topic::ApprovalInvalidated)
            }
            Change::ApprovalEnded { .. } => Some(Topic::ApprovalCancelled),
            _ => became_unknown.then_some(Topic::OutcomeUnknown),
        }
    }
}

/// A record that has a topic. These rows spare a webhook from reading every call.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Notice(pub Seq, pub Topic);

impl Row for Notice {
    const TABLE: u8 = b't';
}

impl Notice {
    pub fn key(seq: Seq) -> Key<Self> {
        Key::all().number(seq)
    }
}

/// The last record that a webhook need not be told of.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Delivered(pub Seq);

impl Row for Delivered {
    const TABLE: u8 = b'w';
}

impl Delivered {
    pub fn key(webhook: &Label) -> Key<Self> {
        Key::all().text(webhook)
    }
}
