//! The forms that decide an approval and reconcile an outcome, or the reason why the viewer has none.

use maud::{Markup, html};
use talon_domain::action::{ApprovalStatus, ExecutionProfile, Operation, OperationStatus};
use talon_projections::operation::{ApprovalView, OperationView};
use talon_runtime::{ApproverPermit, ReadPermit};

use super::forms::form;
use super::inbox::PlaceInInbox;
use super::text::list;
use super::viewer::Viewer;
use crate::decisions::is_own;

/// What the viewer is to an operation, which says which forms they are offered. The runtime checks a form in
/// any case.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum ViewersPart {
    Onlooker,
    Approver,
    /// They are one of its approvers, but their own key asked for it.
    Requester,
}

impl ViewersPart {
    pub(super) fn of(permit: &ReadPermit, operation: &Operation) -> Self {
        if !permit.may_decide(&operation.intent) {
            Self::Onlooker
        } else if permit.is_barred_as_requester(operation) {
            Self::Requester
        } else {
            Self::Approver
        }
    }
}

/// Writes the forms of one operation for one viewer.
pub(super) struct ReviewForms<'a> {
    pub(super) viewer: &'a Viewer,
    pub(super) part: ViewersPart,
    pub(super) operation: &'a OperationView,
    pub(super) place: &'a PlaceInInbox,
    /// What was typed into a form that has been refused.
    pub(super) typed_reason: &'a str,
}

impl ReviewForms<'_> {
    fn form(&self, name: &str, fields: Markup) -> Markup {
        let path = format!("/console/reviews/{}/{name}", self.operation.operation_ref);
        form(self.viewer, &self.place.carried_to(&path), fields)
    }

    fn reason_field(&self) -> Markup {
        html! { textarea name="reason" rows="2" maxlength="1024" required { (self.typed_reason) } }
    }

    fn has_approved(&self, approval: &ApprovalView) -> bool {
        let Some(approver) = self.viewer.other_permit::<ApproverPermit>() else { return false };
        approval.decisions.iter().any(|decision| !decision.revoked && is_own(decision, &approver))
    }

    pub(super) fn decision(&self, approval: &ApprovalView) -> Markup {
        let Self { part, operation, .. } = *self;
        let fields = html! {
            label {
                "Reason"
                small { "Needed to reject. The agent may be told it." }
                (self.reason_field())
            }
            .buttons {
                button.danger name="decision" value="reject" { "Reject" }
                @if part == ViewersPart::Approver {
                    button.primary name="decision" value="approve" formnovalidate { "Approve" }
                }
            }
            @if part == ViewersPart::Requester {
                p.notice.info { "Your own key asked for this, so someone else must approve it." }
            }
        };
        html! {
            @if approval.status == ApprovalStatus::Pending {
                @if self.has_approved(approval) {
                    p.notice.info { "You have approved it. It waits for others." }
                } @else if part != ViewersPart::Onlooker {
                    .decide #decide { (self.form("decision", fields)) }
                } @else {
                    p.notice.info {
                        "To decide it, sign in with the credential of an approver in "
                        (list(&approval.approver_groups)) "."
                    }
                }
            }
            @if approval.plan_version.is_some() {
                p.quiet { "An approved plan authorizes no action: each still meets its own rule." }
            } @else if operation.execution_profile == ExecutionProfile::HeldInReply {
                p.quiet {
                    "If the model's reply still waits, approving delivers it to the agent. Otherwise the same "
                    "call passes once in a later reply. Talon does not see the call run."
                }
            } @else if operation.operation_status == OperationStatus::Authorized {
                p.quiet { "Approving sends nothing. The agent makes the attempt." }
            }
        }
    }

    pub(super) fn reconciliation(&self) -> Markup {
        let Self { part, operation, .. } = *self;
        let subject = match &operation.latest_attempt {
            Some(attempt) => format!("attempt {}", attempt.ordinal),
            None => "this".into(),
        };
        let fields = html! {
            input type="hidden" name="attempt_id" value=(operation.attempt_to_reconcile());
            label { "How you know" (self.reason_field()) }
            .buttons {
                button name="outcome" value="failed" { "It had no effect" }
                button.primary name="outcome" value="succeeded" { "It succeeded" }
            }
        };
        html! {
            p {
                "Talon does not know whether " (subject) " had its effect. "
                "Check at the destination. If it had none, the agent may try again."
            }
            @if part != ViewersPart::Onlooker {
                (self.form("reconciliation", fields))
            } @else {
                p.notice.info { "To settle it, sign in with the credential of one of its approvers." }
            }
        }
    }
}
