//! An approver's two commands, which REST takes as JSON and the console as forms.

use schemars::JsonSchema;
use serde::Deserialize;
use talon_domain::action::Operation;
use talon_domain::ids::OperationRef;
use talon_runtime::{ApprovalDecision, ApproverPermit, CheckedOutcome, Permit};

use crate::app::App;
use crate::error::ApiError;
use crate::queries::operations;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Decision {
    decision: Choice,
    /// At most 1024 bytes. Required to reject.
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
        operations::explained(app, permit.read(), reference, decided).await
    }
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
    /// How the approver knows. Required, and at most 1024 bytes.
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
        operations::explained(app, permit.read(), reference, settled).await
    }
}
