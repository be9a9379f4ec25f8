//! What waits for a person. Nothing is decided from this list, since a live update may move its rows.

use maud::{Markup, html};
use serde::Deserialize;
use talon_domain::action::{ApprovalStatus, OperationStatus};
use talon_domain::ids::{AgentName, OperationRef, Seq};
use talon_projections::Selection;
use talon_projections::operation::{ApprovalView, OperationView, Operations, Waiting, WaitsFor};
use talon_runtime::{ApproverPermit, ReadPermit};

use super::document::PageResult;
use super::fields::Fields;
use super::filters::{Controls, Slips};
use super::layout::{self, Section};
use super::markup::{badge, card, empty, heading, relative_time};
use super::operation_parts::{self, operations_table};
use super::paging::{LogPosition, Slice};
use super::text::{grouped, list};
use super::viewer::Viewer;
use super::worklist::Worklist;
use super::{tenants, values};
use crate::decisions::is_own;
use crate::error::ApiError;
use crate::queries::operations;
use crate::queries::params::OwnerParams;

const PATH: &str = "/console/reviews";
const CARDS_MAX: usize = 30;
const LATEST_ROWS_MAX: usize = 15;
/// A cut value could mislead, so longer values are left to the operation's own page.
const CARD_VALUES_BYTES_MAX: usize = 600;

/// The fields that say where in the inbox a reviewer is.
const PLACE_FIELDS: [&str; 6] = ["q", "agent_id", "only_new", "seen", "pending", "unknown"];

#[derive(Default, Deserialize)]
#[serde(default)]
struct InboxParams {
    #[serde(rename = "q")]
    search: String,
    agent_id: Option<AgentName>,
    /// The latest arrival when the reviewer opened the inbox. What came after it is new.
    seen: Option<Seq>,
    only_new: bool,
    /// The operation that the reviewer has just dealt with.
    decided: Option<OperationRef>,
}

/// Where in the inbox a reviewer was when they opened an operation. It travels in the address of the
/// operation's page and of its forms.
pub(super) struct PlaceInInbox(Fields);

impl PlaceInInbox {
    pub(super) fn of(query: &Fields) -> Self {
        Self(query.only(&[&PLACE_FIELDS[..], &["then"]].concat()))
    }

    /// An address that carries the place on.
    pub(super) fn carried_to(&self, path: &str) -> String {
        self.0.url(path)
    }

    /// The address of the inbox at that place.
    pub(super) fn url(&self) -> String {
        self.0.without("then").url(PATH)
    }

    /// The same at the next card, with word of a decision. It is `None` if the reviewer came another way.
    pub(super) fn url_after(&self, decided: OperationRef) -> Option<String> {
        let next_card: OperationRef = self.0.get("then").parse().ok()?;
        Some(format!("{}#{next_card}", self.0.without("then").url_with(PATH, "decided", decided)))
    }
}

pub(super) async fn page(viewer: Viewer, query: Fields) -> PageResult {
    let mut slips = Slips::default();
    let InboxParams { search, agent_id, seen, only_new, decided } = query.read(&mut slips);
    let owner = OwnerParams { tenant_id: None, agent_id };
    let permit = owner.narrow(&viewer.permit).ok_or_else(ApiError::owner_not_found)?;
    // A list that ignored a part of its filter would look like the answer to all of it.
    if !slips.is_empty() {
        let content =
            html! { (heading(html! {}, "Reviews", html! {})) (filter_form(&query)) (slips) };
        return layout::page(&viewer, Section::Reviews, "Reviews", content).await;
    }
    let mut waiting = Worklist::read(&viewer, &permit).await?;
    let seen = seen.unwrap_or(waiting.latest_arrival());
    let lower_case = search.to_lowercase();
    waiting.retain(|operation| {
        lower_case.split_whitespace().all(|word| operation.mentions(word))
            && (!only_new || operation.seq > seen)
    });

    let place = query.only(&PLACE_FIELDS).with("seen", seen);
    let filter = query.only(&["q", "agent_id", "only_new"]);
    let cards = Cards { viewer: &viewer, place: &place, seen };
    let above = html! {
        (waiting.count_in_words()) @if filter.is_empty() { " waiting" } @else { " matching" }
        ", the oldest first"
    };
    let content = html! {
        (heading(above, "Reviews", html! {}))
        (tenants::waiting_elsewhere(&viewer).await?)
        (filter_form(&place))
        (arrivals(&waiting, &place, seen, only_new))
        @if waiting.is_partial {
            p.notice.warn { "More wait than can be listed at once. Filter by agent to see the rest." }
        }
        (cards.section("unknown", "To reconcile", &waiting.to_reconcile).await?)
        (cards.section("pending", "Waiting for approval", &waiting.to_approve).await?)
        @if waiting.is_empty() { .card #nothing { (nothing_waits(!filter.is_empty())) } }
        @if search.is_empty() { (latest_operations(&viewer, &permit, &query).await?) }
        @if let Some(reference) = decided { (confirmation(&viewer, reference).await?) }
    };
    layout::page(&viewer, Section::Reviews, "Reviews", content).await
}

/// The page's script sends `seen` with each update, so that it stays what it was when the page was opened.
fn filter_form(place: &Fields) -> Markup {
    let controls = Controls(place);
    html! {
        form.filters #filters action=(PATH) role="search" aria-label="Reviews" data-seen=(place.get("seen")) {
            (controls.search("Search the inbox", "Id, action, agent, session or group"))
            (controls.text("Agent", "agent_id"))
            button { "Filter" }
        }
    }
}

fn arrivals(waiting: &Worklist, place: &Fields, seen: Seq, only_new: bool) -> Markup {
    let count = waiting.count_arrivals_after(seen);
    let from_the_start = place.without("pending").without("unknown");
    html! {
        #arrivals role="status" {
            @if only_new {
                p.notice.info {
                    "These are only the new ones. "
                    a href=(from_the_start.without("only_new").without("seen").url(PATH)) { "Show all" }
                }
            } @else if count > 0 {
                p.notice.info {
                    (grouped(count)) " new since you opened the inbox. "
                    a href=(from_the_start.url_with(PATH, "only_new", true)) { "Show only those" }
                }
            }
        }
    }
}

fn nothing_waits(is_filtered: bool) -> Markup {
    if is_filtered {
        return empty(
            "Nothing that waits matches",
            html! { a href=(PATH) { "Clear the filter" } "." },
        );
    }
    empty(
        "Nothing is waiting",
        html! {
            "A request appears here as soon as an agent asks for an action that needs approval."
        },
    )
}

/// Says what the viewer has done about an operation. It is read from the log, so a link cannot make it up.
async fn confirmation(viewer: &Viewer, reference: OperationRef) -> Result<Markup, ApiError> {
    let Viewer { app, permit, .. } = viewer;
    let Some(approver) = viewer.other_permit::<ApproverPermit>() else { return Ok(html! {}) };
    // An operation that the viewer may not see has nothing to confirm.
    let Ok(found) = operations::find(app, permit, reference.to_string()).await else {
        return Ok(html! {});
    };
    let operation = operations::view(app, permit, &found).await?;
    let on_approval = operation.approval.iter().flat_map(|approval| &approval.decisions);
    let own =
        on_approval.chain(&operation.reconciliation).filter(|decision| is_own(decision, &approver));
    let done = match own.max_by_key(|decision| decision.at).map(|decision| &*decision.decision) {
        Some("approve") => "You approved ",
        Some("reject") => "You rejected ",
        Some(_) => "You reconciled ",
        None => return Ok(html! {}),
    };
    let still_needed = list(operation.approval.iter().flat_map(ApprovalView::still_needed));
    Ok(html! {
        p.card.confirmation #decided role="status" {
            (done)
            a href={ (PATH) "/" (reference) } { (operation_parts::title(&operation)) " " (operation.operation_id) }
            "."
            @if !still_needed.is_empty() { " It still needs " (still_needed) "." }
        }
    })
}

async fn latest_operations(
    viewer: &Viewer,
    permit: &ReadPermit,
    query: &Fields,
) -> Result<Markup, ApiError> {
    let position = LogPosition::of(query);
    let LogPosition { order, cursor } = position;
    let page = viewer.app.talon.views().read(permit, move |reader, scope| {
        let selection = Selection {
            scope: scope.clone(),
            session: None,
            order,
            cursor,
            limit: LATEST_ROWS_MAX,
        };
        let page = Operations::list(reader, &selection, None)?;
        operations::as_they_stand(reader, page)
    });
    let page = position.arrange(page.await?, LATEST_ROWS_MAX);
    Ok(html! {
        @if !page.items.is_empty() || !page.is_whole_list() {
            (card("Latest operations", html! {
                (operations_table(page.items.iter()))
                (page.links(PATH, &query.without("decided"), "operations"))
            }))
        }
    })
}

/// Writes the cards of one page of the inbox.
struct Cards<'a> {
    viewer: &'a Viewer,
    place: &'a Fields,
    seen: Seq,
}

impl Cards<'_> {
    /// `id` names the section's element, and the field that holds its page.
    async fn section(
        &self,
        id: &'static str,
        title: &str,
        all: &[Waiting],
    ) -> Result<Markup, ApiError> {
        let Viewer { app, permit, .. } = self.viewer;
        let slice = Slice::of(self.place, id, CARDS_MAX, all.len());
        let mut cards = Vec::new();
        for index in slice.shown.clone() {
            let found = operations::find(app, permit, all[index].reference.to_string()).await?;
            let operation = operations::view(app, permit, &found).await?;
            let next = all.get(index + 1).unwrap_or(&all[index.saturating_sub(1)]);
            cards.push(self.card(&operation, &all[index], next.reference));
        }
        Ok(html! {
            @if !all.is_empty() {
                section id=(id) {
                    h2 { (title) " " span.quiet { (grouped(all.len() as u64)) } }
                    .cards { @for card in cards { (card) } }
                    (slice.links(PATH, self.place, id))
                }
            }
        })
    }

    /// After a decision on this operation, the reviewer comes back to the card of `next`.
    fn card(&self, operation: &OperationView, waiting: &Waiting, next: OperationRef) -> Markup {
        let approval = operation.approval.as_ref();
        let pending = approval.filter(|approval| approval.status == ApprovalStatus::Pending);
        let values = operation.review.as_ref();
        let short_values = values.filter(|values| values.0.get().len() <= CARD_VALUES_BYTES_MAX);
        let own_page =
            self.place.url_with(&format!("{PATH}/{}", operation.operation_ref), "then", next);
        html! {
            article.card.review id=(operation.operation_ref) {
                header {
                    h3 { (operation_parts::title(operation)) }
                    span.statuses {
                        @if waiting.seq > self.seen { (badge("new")) " " }
                        (operation_parts::status(operation))
                    }
                }
                p.quiet { (operation.agent_id) " · " (operation.operation_id) }
                (operation_parts::warnings(operation))
                @if let Some(values) = short_values {
                    (values::exact_values(values))
                    (operation_parts::left_out(operation))
                } @else if values.is_some() {
                    p.quiet { "Its values are long. Open it to see them." }
                }
                footer {
                    span {
                        @if let Some(approval) = pending {
                            (what_it_needs(approval))
                        } @else {
                            strong { (relative_time(waiting.since)) }
                            @if operation.operation_status == OperationStatus::Unknown {
                                small { (operation.outcome_code) }
                            }
                        }
                    }
                    a.button.primary href=(own_page) {
                        @if waiting.waits_for == WaitsFor::Approval { "Review" } @else { "Reconcile" }
                    }
                }
            }
        }
    }
}

fn what_it_needs(approval: &ApprovalView) -> Markup {
    let standing = approval.decisions.iter().filter(|decision| !decision.revoked);
    let approvers = list(standing.map(|decision| decision.who()));
    html! {
        strong { (relative_time(approval.expires_at)) }
        @for rule in approval.still_needed() { small.needed { "Needs " (rule) } }
        @if !approvers.is_empty() { small { "Approved by " (approvers) } }
    }
}
