//! The pieces that show operations on more than one page.

use maud::{Markup, html};
use talon_projections::operation::OperationView;

use super::markup::{badge, relative_time, table};

/// The name of the operation's action, or the version of a plan.
pub(super) fn title(operation: &OperationView) -> String {
    match operation.approval.as_ref().and_then(|approval| approval.plan_version) {
        Some(version) => format!("Plan, version {version}"),
        None => operation.action.to_string(),
    }
}

/// The operation's status, and whether a restore holds it.
pub(super) fn status(operation: &OperationView) -> Markup {
    html! {
        @if operation.recovery_hold { (badge("held")) " " }
        (badge(operation.operation_status))
    }
}

/// What a reviewer must know before deciding.
pub(super) fn warnings(operation: &OperationView) -> Markup {
    html! {
        @if operation.recovery_hold {
            p.notice.bad {
                "It was open when the log was restored, so it may have been carried out since the backup. "
                "It is held until an approver reconciles it."
            }
        }
        @for warning in operation.warnings() { p.notice.warn { (warning) } }
    }
}

/// What stands below the values if they are not all that will be sent.
pub(super) fn left_out(operation: &OperationView) -> Markup {
    html! { @if !operation.left_out_of_review.is_empty() { p.quiet.left-out { (operation.left_out_in_words()) } } }
}

/// A table with the statuses of each operation, of its approval and of its latest attempt.
pub(super) fn operations_table<'a>(operations: impl Iterator<Item = &'a OperationView>) -> Markup {
    table(["Action", "Operation", "Approval", "Attempt", "Updated"], operations.map(row))
}

fn row(operation: &OperationView) -> [Markup; 5] {
    [
        html! {
            strong { a href={ "/console/reviews/" (operation.operation_ref) } { (operation.action) } }
            small { (operation.agent_id) " · " (operation.operation_id) }
        },
        status(operation),
        html! { @if let Some(approval) = &operation.approval { (badge(approval.status)) } },
        html! { @if let Some(attempt) = &operation.latest_attempt { (badge(attempt.status)) } },
        relative_time(operation.updated_at),
    ]
}
