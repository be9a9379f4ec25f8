//! What waits for a person. Nothing is decided from this list, since a live update may move its rows.

use maud::{Markup, html};
use serde::Deserialize;
use talon_domain::{AgentName, ApprovalStatus, Operation, OperationStatus};
use talon_engine::{EngineError, Reader};
use talon_projections::operation::{OperationView, Operations};
use talon_projections::{Cursor, Order, Page as Listed, Scope, Selection};

use super::layout::{Page, Problem, Section};
use super::parts::{badge, card, empty, heading, list, more, relative, table};
use super::review;
use super::viewer::{Asked, Viewer};

const PATH: &str = "/console/reviews";
const CARDS_MAX: usize = 30;
/// Bounds the work of passing over what is for other groups.
const PAGES_EXAMINED_MAX: usize = 50;

#[derive(Clone, Copy)]
enum Shelf {
    Pending,
    Unknown,
    Latest,
}

impl Shelf {
    fn list(
        self,
        reader: &Reader,
        selection: &Selection,
    ) -> Result<Listed<Operation>, EngineError> {
        match self {
            Self::Pending => {
                Operations::with_approval(reader, selection, Some(ApprovalStatus::Pending))
            }
            Self::Unknown => Operations::list(reader, selection, Some(OperationStatus::Unknown)),
            Self::Latest => Operations::list(reader, selection, None),
        }
    }

    /// An approver gets only what is theirs to decide.
    async fn of(
        self,
        viewer: &Viewer,
        mut selection: Selection,
    ) -> Result<Listed<Operation>, Problem> {
        let (caller, is_approver) = (viewer.caller(), viewer.approver().is_ok());
        let read = viewer.app.read(move |reader| {
            let mut found = Listed::default();
            for _ in 0..PAGES_EXAMINED_MAX {
                let Listed { items, next } = self.list(reader, &selection)?;
                found.items.extend(
                    items.into_iter().filter(|it| !is_approver || caller.may_review(&it.intent)),
                );
                found.next = next;
                let Some(next) = next.filter(|_| found.items.len() < selection.limit) else {
                    break;
                };
                selection.cursor = next;
            }
            Ok(found)
        });
        Ok(read.await?)
    }
}

pub(super) async fn count(viewer: &Viewer, limit: usize) -> Result<usize, Problem> {
    let selection = Selection { scope: viewer.caller().scope(), limit, ..Selection::default() };
    Ok(Shelf::Pending.of(viewer, selection.clone()).await?.items.len()
        + Shelf::Unknown.of(viewer, selection).await?.items.len())
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Filter {
    agent_id: Option<AgentName>,
    pending: Cursor,
    unknown: Cursor,
    latest: Cursor,
}

pub(super) async fn page(viewer: Viewer, asked: Asked) -> Page {
    let filter: Filter = asked.read()?;
    let scope = Scope { agent: filter.agent_id, ..viewer.caller().scope() };
    let from = |cursor, order, limit| Selection {
        scope: scope.clone(),
        session: None,
        order,
        cursor,
        limit,
    };
    let pending =
        Shelf::Pending.of(&viewer, from(filter.pending, Order::Oldest, CARDS_MAX)).await?;
    let unknown =
        Shelf::Unknown.of(&viewer, from(filter.unknown, Order::Oldest, CARDS_MAX)).await?;
    let latest = Shelf::Latest.of(&viewer, from(filter.latest, Order::Newest, 15)).await?;
    let next =
        |name, page: &Listed<_>, label| more(page.next.map(|it| asked.url(PATH, name, it)), label);
    let (to_approve, to_reconcile) =
        (cards(&viewer, &pending.items).await?, cards(&viewer, &unknown.items).await?);
    let content = html! {
        (heading(html! { "The oldest first" @if let Some(it) = &scope.agent { ", for " (it) } }, "Reviews", html! {}))
        section #pending {
            h2 { "Waiting for approval" }
            @if pending.items.is_empty() {
                .card { (empty("Nothing is waiting", html! { "A request appears here as soon as an agent asks for an action that needs approval." })) }
            }
            (to_approve) (next("pending", &pending, "More approvals"))
        }
        @if !unknown.items.is_empty() {
            section #unknown { h2 { "Unknown outcomes" } (to_reconcile) (next("unknown", &unknown, "More outcomes")) }
        }
        @if !latest.items.is_empty() {
            @let views: Vec<_> = latest.items.iter().map(OperationView::from).collect();
            (card("Latest operations", html! { (operations(views.iter())) (next("latest", &latest, "Older operations")) }))
        }
    };
    viewer.page(Section::Reviews, "Reviews", content).await
}

async fn cards(viewer: &Viewer, operations: &[Operation]) -> Result<Markup, Problem> {
    let mut views = Vec::new();
    for it in operations {
        let may_review = viewer.caller().may_review(&it.intent);
        views.push(if may_review { viewer.app.disclosed(it).await? } else { it.into() });
    }
    Ok(html! { .cards { @for it in &views { (one(it)) } } })
}

fn one(it: &OperationView) -> Markup {
    let pending = it.approval.as_ref().filter(|it| it.status == ApprovalStatus::Pending);
    // A cut value could mislead, so a long one is left to its own page.
    let values = it.review.as_ref().filter(|it| it.0.get().len() <= 600);
    html! {
        article.card.review id=(it.operation_ref) {
            header { h3 { (review::title(it)) } (badge(it.operation_status)) }
            p.quiet { (it.agent_id) " · " (it.operation_id) }
            @if let Some(values) = values { (review::values(values)) }
            footer {
                span {
                    @if let Some(approval) = pending {
                        strong { (relative(approval.expires_at)) }
                        small { "Needs " (approval.required_approvals) " of " (list(&approval.approver_groups))
                            @if !approval.decisions.is_empty() { ". Approved by " (list(approval.decisions.iter().map(|it| &it.by))) } }
                    } @else { strong { (relative(it.updated_at)) } small { (it.outcome_code) } }
                }
                a.button.primary href={ (PATH) "/" (it.operation_ref) } { @if pending.is_some() { "Review" } @else { "Reconcile" } }
            }
        }
    }
}

pub(super) fn operations<'a>(all: impl Iterator<Item = &'a OperationView>) -> Markup {
    let row = |it: &OperationView| {
        [
            html! { strong { a href={ (PATH) "/" (it.operation_ref) } { (it.action) } } small { (it.agent_id) " · " (it.operation_id) } },
            badge(it.operation_status),
            html! { @if let Some(it) = &it.approval { (badge(it.status)) } },
            html! { @if let Some(it) = &it.latest_attempt { (badge(it.status)) } },
            relative(it.updated_at),
        ]
    };
    table(["Action", "Operation", "Approval", "Attempt", "Updated"], all.map(row))
}
