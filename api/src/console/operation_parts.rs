//! The pieces that show operations on more than one page.

use std::collections::BTreeMap;

use maud::{Markup, html};
use talon_projections::operation::{Exact, OperationView};

use super::markup::{badge, exact, relative_time, table};

/// The name of the operation's action, or the version of a plan.
pub(super) fn title(operation: &OperationView) -> String {
    match operation.approval.as_ref().and_then(|approval| approval.plan_version) {
        Some(version) => format!("Plan, version {version}"),
        None => operation.action.to_string(),
    }
}

/// The values that an approver reviews. A string stands in quotes, so that `"40"` and `40` differ.
/// Anything else is JSON as it was written.
pub(super) fn values(object: &Exact) -> Markup {
    // The values under review are always an object.
    let members: BTreeMap<String, Exact> = serde_json::from_str(object.0.get()).unwrap_or_default();
    html! {
        dl.values {
            @for (name, value) in &members {
                div {
                    dt { (exact(name)) }
                    dd {
                        @if let Ok(text) = serde_json::from_str::<String>(value.0.get()) {
                            q { (exact(&text)) }
                        } @else {
                            (exact(value.0.get()))
                        }
                    }
                }
            }
        }
        @if members.is_empty() {
            p.quiet { "It has no values." }
        }
    }
}

/// What a reviewer must know before deciding.
pub(super) fn warnings(operation: &OperationView) -> Markup {
    html! { @for warning in operation.warnings() { p.notice.warn { (warning) } } }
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
        badge(operation.operation_status),
        html! { @if let Some(approval) = &operation.approval { (badge(approval.status)) } },
        html! { @if let Some(attempt) = &operation.latest_attempt { (badge(attempt.status)) } },
        relative_time(operation.updated_at),
    ]
}
