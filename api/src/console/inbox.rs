//! What waits for a person. Nothing is decided from this list, since a live update may move its rows.

use maud::{Markup, html};
use serde::Deserialize;
use talon_domain::action::{ApprovalStatus, Operation};
use talon_domain::ids::AgentName;
use talon_projections::operation::{ApprovalView, OperationView};
use talon_projections::{Cursor, Order, Page};

use super::document::PageResult;
use super::fields::Fields;
use super::layout::{self, Section};
use super::markup::{badge, card, empty, heading, more, relative_time};
use super::operation_parts::{self, operations_table};
use super::tenants;
use super::text::list;
use super::viewer::Viewer;
use super::worklist::Worklist;
use crate::error::ApiError;
use crate::queries::operations;
use crate::queries::params::OwnerParams;

const PATH: &str = "/console/reviews";
const CARDS_MAX: usize = 30;
const LATEST_ROWS_MAX: usize = 15;
/// A cut value could mislead, so longer values are left to the operation's own page.
const CARD_VALUES_BYTES_MAX: usize = 600;

/// Each of the three lists has a cursor of its own.
#[derive(Default, Deserialize)]
#[serde(default)]
struct InboxParams {
    agent_id: Option<AgentName>,
    pending: Cursor,
    unknown: Cursor,
    latest: Cursor,
}

pub(super) async fn page(viewer: Viewer, query: Fields) -> PageResult {
    let params: InboxParams = query.parse()?;
    let owner = OwnerParams { tenant_id: None, agent_id: params.agent_id.clone() };
    let permit = owner.narrow(&viewer.permit).ok_or_else(ApiError::owner_not_found)?;
    let pending =
        Worklist::Pending.page(&viewer, &permit, Order::Oldest, params.pending, CARDS_MAX).await?;
    let unknown =
        Worklist::Unknown.page(&viewer, &permit, Order::Oldest, params.unknown, CARDS_MAX).await?;
    let latest = Worklist::Latest
        .page(&viewer, &permit, Order::Newest, params.latest, LATEST_ROWS_MAX)
        .await?;
    let to_approve = cards(&viewer, &pending.items).await?;
    let to_reconcile = cards(&viewer, &unknown.items).await?;
    let latest_views: Vec<_> = latest.items.iter().map(OperationView::from).collect();

    let elsewhere = tenants::waiting_elsewhere(&viewer).await?;

    let link_to_rest = |cursor_name, page: &Page<Operation>, label| {
        more(page.next.map(|cursor| query.url_with(PATH, cursor_name, cursor)), label)
    };
    let above = html! {
        "The oldest first"
        @if let Some(agent) = &params.agent_id { ", for " (agent) }
    };
    let content = html! {
        (heading(above, "Reviews", html! {}))
        (elsewhere)
        section #pending {
            h2 { "Waiting for approval" }
            @if pending.items.is_empty() {
                .card {
                    (empty("Nothing is waiting", html! {
                        "A request appears here as soon as an agent asks for an action that needs approval."
                    }))
                }
            }
            (to_approve)
            (link_to_rest("pending", &pending, "More approvals"))
        }
        @if !unknown.items.is_empty() {
            section #unknown {
                h2 { "Unknown outcomes" }
                (to_reconcile)
                (link_to_rest("unknown", &unknown, "More outcomes"))
            }
        }
        @if !latest.items.is_empty() {
            (card("Latest operations", html! {
                (operations_table(latest_views.iter()))
                (link_to_rest("latest", &latest, "Older operations"))
            }))
        }
    };
    layout::page(&viewer, Section::Reviews, "Reviews", content).await
}

async fn cards(viewer: &Viewer, listed: &[Operation]) -> Result<Markup, ApiError> {
    let mut views = Vec::new();
    for operation in listed {
        views.push(operations::view(&viewer.app, &viewer.permit, operation).await?);
    }
    Ok(html! { .cards { @for view in &views { (operation_card(view)) } } })
}

fn operation_card(operation: &OperationView) -> Markup {
    let approval = operation.approval.as_ref();
    let pending = approval.filter(|approval| approval.status == ApprovalStatus::Pending);
    let values = operation.review.as_ref();
    let short_values = values.filter(|values| values.0.get().len() <= CARD_VALUES_BYTES_MAX);
    html! {
        article.card.review id=(operation.operation_ref) {
            header {
                h3 { (operation_parts::title(operation)) }
                (badge(operation.operation_status))
            }
            p.quiet { (operation.agent_id) " · " (operation.operation_id) }
            (operation_parts::warnings(operation))
            @if let Some(values) = short_values { (operation_parts::values(values)) }
            footer {
                span {
                    @if let Some(approval) = pending {
                        (what_it_needs(approval))
                    } @else {
                        strong { (relative_time(operation.updated_at)) }
                        small { (operation.outcome_code) }
                    }
                }
                a.button.primary href={ (PATH) "/" (operation.operation_ref) } {
                    @if pending.is_some() { "Review" } @else { "Reconcile" }
                }
            }
        }
    }
}

fn what_it_needs(approval: &ApprovalView) -> Markup {
    html! {
        strong { (relative_time(approval.expires_at)) }
        small {
            "Needs " (approval.required_approvals) " of " (list(&approval.approver_groups))
            @if !approval.decisions.is_empty() {
                ". Approved by " (list(approval.decisions.iter().map(|decision| decision.who())))
            }
        }
    }
}
