//! A run as its own events, and those of its operations, have left it.

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::{RunChange, RunEvent, RunStatus, Task};
use crate::action::{ApprovalStatus, Change, OperationEvent, OperationStatus};
use crate::event::{Entry, Event};
use crate::ids::{ActionName, Digest, Group, OperationId, OperationRef, RunId, Seq};
use crate::state::{Continued, Key, Row, Rows};
use crate::time::Timestamp;

/// A native run as the state holds it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Run {
    pub task: Task,
    pub status: RunStatus,
    /// How many times the model has replied.
    pub steps: u32,
    /// The checkpoint that holds the prompt.
    pub first_checkpoint: Digest,
    /// The latest checkpoint, from which the earlier ones can be found.
    pub checkpoint: Digest,
    /// The operation or plan whose result the model has not been given.
    pub awaited: Option<Awaited>,
    /// The latest version of its plan.
    pub plan: Option<Plan>,
    /// Why the run ended. It is empty while the run is open.
    pub code: SmolStr,
    /// The record that started the run.
    pub started: Seq,
    pub started_at: Timestamp,
    pub ended_at: Option<Timestamp>,
    /// When the checkpoints are to be erased, or `None` once they have been.
    pub erase_at: Option<Timestamp>,
}

/// The operation that a run is waiting for.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Awaited {
    pub reference: OperationRef,
    pub id: OperationId,
    pub action: ActionName,
    pub status: OperationStatus,
    /// The groups whose members may decide or reconcile it.
    pub groups: Vec<Group>,
    /// When its approval expires, if it needs one.
    pub expires_at: Option<Timestamp>,
}

/// One version of a run's plan, which is reviewed as the operation `reference`.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    pub version: u32,
    pub reference: OperationRef,
    pub status: ApprovalStatus,
}

impl Row for Run {
    const TABLE: u8 = b'R';
}

impl Run {
    /// The key of the run's row in the state.
    pub fn key(id: RunId) -> Key<Self> {
        Key::all().bytes(id)
    }

    /// Applies an entry of a run's session to the run. The result is `None` until the run starts.
    #[deny(clippy::wildcard_enum_match_arm, clippy::match_wildcard_for_single_variants)]
    pub fn fold(run: Option<Self>, entry: &Entry) -> Option<Self> {
        match &entry.event {
            Event::Run(event) => {
                let mut run = run.or_else(|| Self::started_by(event, entry))?;
                run.apply(event, entry.time);
                Some(run)
            }
            Event::Operation(event) => {
                let mut run = run?;
                if event.intent.run.is_some() {
                    run.follow(event);
                }
                Some(run)
            }
            Event::LogCreated { .. }
            | Event::LogContinued(_)
            | Event::KeysRotated(_)
            | Event::CheckpointPublished { .. }
            | Event::GenerationPart { .. }
            | Event::GenerationActivated { .. }
            | Event::GenerationRejected(_)
            | Event::AgentDisabled { .. }
            | Event::AgentEnabled { .. }
            | Event::SubjectBound { .. }
            | Event::SubjectUnbound { .. }
            | Event::FileBindingEnded { .. }
            | Event::ExternalDenied { .. }
            | Event::SecretSet(_)
            | Event::SecretDeleted { .. }
            | Event::CallDecided(_)
            | Event::CallSettled(_)
            | Event::CallFailed(_)
            | Event::StrayReply(_)
            | Event::IdentityRefused { .. }
            | Event::IdentityRefusalsCounted { .. }
            | Event::AgentRefusalsCounted(_)
            | Event::SessionCompleted { .. }
            | Event::BudgetThresholdCrossed(_)
            | Event::ToolCallRefused(_)
            | Event::SelfCallDecided(_)
            | Event::Intercepted(_)
            | Event::McpDecided(_)
            | Event::McpReplied(_)
            | Event::CredentialIssued(_)
            | Event::CredentialRevoked { .. }
            | Event::Access(_)
            | Event::Custody(_)
            | Event::WebhookSwitched { .. }
            | Event::WebhookSkipped { .. }
            | Event::WebhookAdded { .. }
            | Event::WebhookDelivered { .. } => run,
        }
    }

    fn started_by(event: &RunEvent, entry: &Entry) -> Option<Self> {
        let RunChange::Started { checkpoint, erase_at, .. } = event.change else { return None };
        Some(Self {
            task: event.task.clone(),
            status: event.status,
            steps: 0,
            first_checkpoint: checkpoint,
            checkpoint,
            awaited: None,
            plan: None,
            code: SmolStr::default(),
            started: entry.seq,
            started_at: entry.time,
            ended_at: None,
            erase_at: Some(erase_at),
        })
    }

    #[deny(clippy::wildcard_enum_match_arm, clippy::match_wildcard_for_single_variants)]
    pub(super) fn apply(&mut self, event: &RunEvent, at: Timestamp) {
        self.status = event.status;
        self.steps = event.steps;
        self.awaited = None;
        self.checkpoint = event.change.checkpoint().unwrap_or(self.checkpoint);
        match &event.change {
            RunChange::Ended { code, .. } => {
                self.code = code.clone();
                self.ended_at = Some(at);
            }
            RunChange::Erased => self.erase_at = None,
            RunChange::Started { .. } | RunChange::Replied { .. } | RunChange::Answered { .. } => {}
        }
    }

    /// Applies an event of one of the run's operations. The run's status follows from those events,
    /// so the two can never disagree.
    fn follow(&mut self, event: &OperationEvent) {
        let intent = &event.intent;
        if event.ordinal == 1 {
            self.begin_waiting(event);
        }
        if let Some(plan) = &mut self.plan
            && plan.reference == intent.reference
            && let Some(status) = event.approval_status()
        {
            plan.status = status;
        }
        if let Some(awaited) = &mut self.awaited
            && awaited.reference == intent.reference
        {
            awaited.status = event.status;
            if let Change::ApprovalRequested { expires_at } = event.change {
                awaited.expires_at = Some(expires_at);
            }
            self.status = status_while_awaiting(event);
        }
    }

    fn begin_waiting(&mut self, event: &OperationEvent) {
        let intent = &event.intent;
        self.awaited = Some(Awaited {
            reference: intent.reference,
            id: intent.id.clone(),
            action: intent.action.clone(),
            status: event.status,
            groups: intent.groups().cloned().collect(),
            expires_at: None,
        });
        if let Some(version) = intent.plan {
            let status = ApprovalStatus::Pending;
            self.plan = Some(Plan { version, reference: intent.reference, status });
        }
    }

    /// Whether the latest version of the plan is approved.
    pub fn has_approved_plan(&self) -> bool {
        self.plan.is_some_and(|plan| plan.status == ApprovalStatus::Approved)
    }

    /// A restored log may lack steps that were taken, and going on would take them again.
    pub(crate) fn predates_a_restore(&self, state: &mut impl Rows) -> bool {
        state.get(&Continued::key()).is_some_and(|Continued(seq)| seq > self.started)
    }

    /// The run, if it may still call a model or act.
    pub(crate) fn live(id: RunId, now: Timestamp, state: &mut impl Rows) -> Option<Self> {
        let run = state.get(&Self::key(id))?;
        if run.status.is_final() || now >= run.task.deadline || run.predates_a_restore(state) {
            return None;
        }
        Some(run)
    }
}

/// The status of a run after this event of the operation that it awaits.
fn status_while_awaiting(event: &OperationEvent) -> RunStatus {
    let is_a_plan = event.intent.plan.is_some();
    match event.status {
        OperationStatus::AwaitingApproval if is_a_plan => RunStatus::WaitingForPlanApproval,
        _ if is_a_plan => RunStatus::Running,
        OperationStatus::AwaitingApproval => RunStatus::WaitingForActionApproval,
        OperationStatus::Authorized | OperationStatus::Executing | OperationStatus::Unknown => {
            RunStatus::Executing
        }
        OperationStatus::Succeeded
        | OperationStatus::Released
        | OperationStatus::Failed
        | OperationStatus::Cancelled
        | OperationStatus::Denied => RunStatus::Running,
    }
}
