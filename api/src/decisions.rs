//! An approver's two commands, which REST takes as JSON and the console as forms.

use axum::http::StatusCode;
use schemars::JsonSchema;
use serde::Deserialize;
use talon_domain::action::{ApprovalStatus, Operation, OperationRefusal};
use talon_domain::ids::OperationRef;
use talon_projections::operation::{ApprovalView, DecisionView};
use talon_runtime::{ApprovalDecision, ApproverPermit, CheckedOutcome, Permit};

use crate::app::App;
use crate::error::ApiError;
use crate::queries::operations;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Decision {
    decision: Choice,
    /// At most 1024 characters. Required to reject.
    #[serde(default)]
    reason: String,
}

#[derive(PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Choice {
    Approve,
    Reject,
}

impl Decision {
    /// Records the decision, and gives the operation as it then stands.
    pub(crate) async fn submit(
        self,
        app: &App,
        permit: &ApproverPermit,
        approval_id: &str,
    ) -> Result<Operation, ApiError> {
        let operation = operations::of_approval(app, permit.read(), approval_id).await?;
        let reference = operation.intent.reference;
        let decision =
            ApprovalDecision { approves: self.decision == Choice::Approve, reason: &self.reason };
        let decided = app.talon.actions().decide_approval(permit, reference, decision).await;
        match operations::explained(app, permit.read(), reference, decided).await {
            Err(refusal) if refusal.code() == OperationRefusal::AlreadyDecided.code() => {
                let operation = operations::of_approval(app, permit.read(), approval_id).await?;
                let view = operations::view(app, permit.read(), &operation).await?;
                let Some(approval) = &view.approval else { return Err(refusal) };
                Err(refusal.with_message(self.why_it_came_too_late(approval, permit)))
            }
            outcome => outcome,
        }
    }

    fn why_it_came_too_late(&self, approval: &ApprovalView, permit: &ApproverPermit) -> String {
        let (own_word, repeated, noun) = match self.decision {
            Choice::Approve => ("approve", "approved", "approval"),
            Choice::Reject => ("reject", "rejected", "rejection"),
        };
        let is_repeat =
            |earlier: &DecisionView| is_own(earlier, permit) && earlier.decision == own_word;
        // A pending approval is refused only to someone who has approved it, perhaps under another sign-in.
        let is_pending = approval.status == ApprovalStatus::Pending;
        match approval.decisions.last() {
            Some(settling) if !is_pending && !approval.decisions.iter().any(is_repeat) => {
                let who = if is_own(settling, permit) { "you" } else { settling.who() };
                let settled = if settling.decision == "approve" { "approved" } else { "rejected" };
                format!("your {noun} was not recorded: {who} {settled} it first")
            }
            _ => format!("you already {repeated} this"),
        }
    }
}

/// Whether a decision is this approver's.
pub(crate) fn is_own(decision: &DecisionView, permit: &ApproverPermit) -> bool {
    decision.by == permit.credential().name
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Reconciliation {
    outcome: Settled,
    /// The attempt that the approver has checked: the `id` of the `latest_attempt` that they saw, or `none`
    /// if there was none. If another awaits reconciling by now, the answer is 409. Without this field,
    /// the latest attempt is settled.
    #[serde(default)]
    attempt_id: Option<String>,
    /// How the approver knows. Required, and at most 1024 characters.
    #[serde(default)]
    reason: String,
}

#[derive(PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Settled {
    Succeeded,
    /// It had no effect, and may be attempted again unchanged.
    Failed,
}

impl Reconciliation {
    /// Settles the operation's unknown outcome, and gives the operation as it then stands.
    pub(crate) async fn submit(
        self,
        app: &App,
        permit: &ApproverPermit,
        reference: OperationRef,
    ) -> Result<Operation, ApiError> {
        let outcome = CheckedOutcome {
            attempt_id: self.attempt_id.as_deref(),
            succeeded: self.outcome == Settled::Succeeded,
            reason: &self.reason,
        };
        let settled = app.talon.actions().reconcile(permit, reference, outcome).await;
        match operations::explained(app, permit.read(), reference, settled).await {
            Err(refusal) if refusal.status() == StatusCode::CONFLICT => {
                let operation = operations::find(app, permit.read(), reference.to_string()).await?;
                let view = operations::view(app, permit.read(), &operation).await?;
                let Some(earlier) = &view.reconciliation else { return Err(refusal) };
                let found = &earlier.decision;
                Err(refusal.with_message(if is_own(earlier, permit) {
                    format!("you already reconciled this as {found}")
                } else {
                    format!(
                        "your finding was not recorded: {} reconciled it first, as {found}",
                        earlier.who()
                    )
                }))
            }
            outcome => outcome,
        }
    }
}
