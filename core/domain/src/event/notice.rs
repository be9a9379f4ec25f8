//! The events that webhooks tell of, and how far each webhook has got.

use serde::{Deserialize, Serialize};

use super::Event;
use crate::action::{ApprovalStatus, Change, OperationEvent, OperationStatus};
use crate::choices::choices;
use crate::ids::{Label, Seq};
use crate::state::{Key, Row, Rows};
use crate::time::Timestamp;

choices! {
    /// A kind of event that a webhook can be told of.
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
        /// The log is damaged, a witness has refused it, or the clock has jumped.
        Alarm = "log.alarm",
    }
}

impl Event {
    /// The topic under which webhooks are told of this event, or `None` if they are not.
    #[deny(clippy::wildcard_enum_match_arm, clippy::match_wildcard_for_single_variants)]
    pub fn topic(&self) -> Option<Topic> {
        match self {
            Self::Operation(event) => operation_topic(event),
            Self::BudgetThresholdCrossed(_) => Some(Topic::BudgetThreshold),
            Self::CheckpointPublished { .. } => Some(Topic::Checkpoint),
            Self::Custody(event) => event.is_an_alarm().then_some(Topic::Alarm),
            Self::LogCreated { .. }
            | Self::LogContinued(_)
            | Self::KeysRotated(_)
            | Self::GenerationPart { .. }
            | Self::GenerationActivated { .. }
            | Self::GenerationRejected(_)
            | Self::AgentDisabled { .. }
            | Self::AgentEnabled { .. }
            | Self::SubjectBound { .. }
            | Self::SubjectUnbound { .. }
            | Self::FileBindingEnded { .. }
            | Self::ExternalDenied { .. }
            | Self::SecretSet(_)
            | Self::SecretDeleted { .. }
            | Self::CallDecided(_)
            | Self::CallSettled(_)
            | Self::CallFailed(_)
            | Self::StrayReply(_)
            | Self::IdentityRefused { .. }
            | Self::IdentityRefusalsCounted { .. }
            | Self::AgentRefusalsCounted(_)
            | Self::SessionCompleted { .. }
            | Self::Run(_)
            | Self::ToolCallRefused(_)
            | Self::SelfCallDecided(_)
            | Self::Intercepted(_)
            | Self::McpDecided(_)
            | Self::McpReplied(_)
            | Self::CredentialIssued(_)
            | Self::CredentialRevoked { .. }
            | Self::Access(_)
            | Self::WebhookSwitched { .. }
            | Self::WebhookSkipped { .. }
            | Self::WebhookAdded { .. }
            | Self::WebhookDelivered { .. } => None,
        }
    }
}

#[deny(clippy::wildcard_enum_match_arm, clippy::match_wildcard_for_single_variants)]
fn operation_topic(event: &OperationEvent) -> Option<Topic> {
    let became_unknown =
        event.status == OperationStatus::Unknown && event.was != Some(event.status);
    match event.change {
        Change::ApprovalRequested { .. } => Some(Topic::ApprovalRequested),
        Change::ApprovalDecided { .. } => Some(Topic::ApprovalDecided),
        Change::ApprovalEnded { status: ApprovalStatus::Expired } => Some(Topic::ApprovalExpired),
        Change::ApprovalEnded { status: ApprovalStatus::Invalidated } => {
            Some(Topic::ApprovalInvalidated)
        }
        Change::ApprovalEnded { .. } => Some(Topic::ApprovalCancelled),
        Change::Established { .. }
        | Change::Joined(_)
        | Change::Conflicted { .. }
        | Change::Cancelled
        | Change::Refused { .. }
        | Change::AttemptClaimed { .. }
        | Change::AttemptArmed { .. }
        | Change::AttemptCompleted { .. }
        | Change::Reconciled { .. }
        | Change::Released
        | Change::Erased => became_unknown.then_some(Topic::OutcomeUnknown),
    }
}

/// A record that has a topic. These rows spare a webhook from reading every call.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Notice(pub Seq, pub Topic);

impl Row for Notice {
    const TABLE: u8 = b't';
}

impl Notice {
    /// The key of a record's notice. Keys sort in the order of the log.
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
    /// The key of a webhook's mark, which exists from the moment that the webhook is added.
    pub fn key(webhook: &Label) -> Key<Self> {
        Key::all().text(webhook)
    }
}

/// The moment since which nothing is delivered to a webhook.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Paused(pub Timestamp);

impl Row for Paused {
    const TABLE: u8 = b'W';
}

impl Paused {
    /// The key of a webhook's row, which exists only while it is paused.
    pub fn key(webhook: &Label) -> Key<Self> {
        Key::all().text(webhook)
    }
}

/// Pauses or resumes a webhook, unless it is so already.
pub(crate) fn switch_webhook(name: Label, paused: bool, state: &mut impl Rows) -> Option<Event> {
    let is_paused = state.get(&Paused::key(&name)).is_some();
    (is_paused != paused).then_some(Event::WebhookSwitched { name, paused })
}
