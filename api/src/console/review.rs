//! One operation or plan, with its exact values and the forms that decide it.

use axum::extract::Path;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Redirect};
use maud::{Markup, html};
use talon_domain::action::{ApprovalStatus, Operation, OperationStatus};
use talon_domain::ids::{ApprovalId, OperationRef, SessionId};
use talon_projections::evidence::{Filter, Index};
use talon_projections::operation::{ApprovalView, DecisionView, OperationView};
use talon_projections::{Cursor, Order};
use talon_runtime::ApproverPermit;

use super::document::PageResult;
use super::fields::{Fields, url};
use super::forms::SubmittedForm;
use super::inbox::PlaceInInbox;
use super::layout::{self, Section};
use super::markup::{agent_link, badge, card, exact, fact, heading, relative_time, time};
use super::operation_parts::{left_out, status, title, warnings};
use super::review_forms::{ReviewForms, ViewersPart};
use super::tenants;
use super::text::{capitalized, join, words};
use super::timeline::timeline;
use super::values::exact_values;
use super::viewer::{SignedIn, Viewer};
use crate::decisions::{Decision, Reconciliation};
use crate::error::ApiError;
use crate::queries::{names, operations};

const HISTORY_RECORDS_MAX: usize = 100;

/// Why a form was refused, and the reason that had been typed into it.
#[derive(Clone, Copy)]
struct RefusedForm<'a> {
    message: &'a str,
    typed_reason: &'a str,
}

pub(super) async fn page(viewer: Viewer, Path(id): Path<String>, query: Fields) -> PageResult {
    match render(&viewer, id.clone(), &PlaceInInbox::of(&query), None).await {
        Err(refusal) if refusal.status == StatusCode::NOT_FOUND => {
            tenants::follow_operation(&viewer, &id).await?.ok_or(refusal)
        }
        page => page,
    }
}

pub(super) async fn decide(
    approver: SignedIn<ApproverPermit>,
    viewer: Viewer,
    Path(reference): Path<OperationRef>,
    query: Fields,
    SubmittedForm(fields): SubmittedForm,
) -> PageResult {
    let decision: Decision = fields.parse()?;
    let approval_id = ApprovalId(reference.0).to_string();
    let decided = decision.submit(&viewer.app, &approver.permit, &approval_id).await;
    lead_on(&viewer, reference, &PlaceInInbox::of(&query), &fields, decided).await
}

pub(super) async fn reconcile(
    approver: SignedIn<ApproverPermit>,
    viewer: Viewer,
    Path(reference): Path<OperationRef>,
    query: Fields,
    SubmittedForm(fields): SubmittedForm,
) -> PageResult {
    let reconciliation: Reconciliation = fields.parse()?;
    let operation = operations::find(&viewer.app, &viewer.permit, reference.to_string()).await?;
    let settled =
        reconciliation.submit(&viewer.app, &approver.permit, operation.intent.reference).await;
    lead_on(&viewer, reference, &PlaceInInbox::of(&query), &fields, settled).await
}

/// Leads back to the inbox if the reviewer came from there, and else to the operation's page. If the form
/// was refused, that page says why.
async fn lead_on(
    viewer: &Viewer,
    reference: OperationRef,
    place: &PlaceInInbox,
    form: &Fields,
    outcome: Result<Operation, ApiError>,
) -> PageResult {
    let Err(refusal) = outcome else {
        let own_page = format!("/console/reviews/{reference}");
        return Ok(Redirect::to(&place.url_after(reference).unwrap_or(own_page)).into_response());
    };
    let refused = RefusedForm { message: refusal.message(), typed_reason: form.get("reason") };
    let page = render(viewer, reference.to_string(), place, Some(refused)).await?;
    Ok((refusal.status(), page).into_response())
}

async fn render(
    viewer: &Viewer,
    id: String,
    place: &PlaceInInbox,
    refused: Option<RefusedForm<'_>>,
) -> PageResult {
    let Viewer { app, permit, .. } = viewer;
    let found = operations::find(app, permit, id).await?;
    let operation = operations::view(app, permit, &found).await?;
    let forms = ReviewForms {
        viewer,
        part: ViewersPart::of(permit, &found),
        operation: &operation,
        place,
        typed_reason: refused.map_or("", |refused| refused.typed_reason),
    };
    let history = app.talon.views().read(permit, move |reader, scope| {
        let operation = Some(found.intent.reference);
        let filter = Filter { scope: scope.clone(), operation, ..Filter::default() };
        Index::page(reader, filter, Order::Newest, Cursor::default(), HISTORY_RECORDS_MAX)
    });
    let mut history = history.await?;
    names::add_to_all(app, permit, &mut history.items).await?;
    let all_records =
        url("/console/evidence", &[("operation_id", &operation.operation_ref.to_string())]);

    let above = html! { a href=(place.url()) { "Reviews" } " / " (operation.operation_id) };
    let name = html! { (title(&operation)) " " (status(&operation)) };
    let needs_reconciling =
        operation.operation_status == OperationStatus::Unknown || operation.recovery_hold;
    let has_a_form =
        needs_reconciling || operation.operation_status == OperationStatus::AwaitingApproval;
    let content = html! {
        (heading(above, name, html! {}))
        @if let Some(RefusedForm { message, typed_reason }) = refused {
            .notice.bad #refusal data-kept role="alert" {
                p { (exact(&capitalized(message))) "." }
                @if !typed_reason.is_empty() && !has_a_form {
                    p { "You wrote: " q { (exact(typed_reason)) } }
                }
            }
        }
        @if operation.stale {
            p.notice.warn #stale {
                "Its action or rules have changed since, so it can no longer be carried out."
            }
        }
        #warnings { (warnings(&operation)) }
        .columns #details {
            div {
                (card("Exact values", values_or_why_not(&operation)))
                @if let Some(approval) = &operation.approval {
                    (card("Approval", html! {
                        (progress(approval))
                        (forms.decision(approval))
                    }))
                }
                @if needs_reconciling {
                    (card("Reconcile", forms.reconciliation()))
                }
            }
            div {
                (card("Operation", about(&operation)))
                (card("History", html! {
                    (timeline(&history.items))
                    @if history.next.is_some() { p.more { a.button href=(all_records) { "All records" } } }
                }))
            }
        }
    };
    layout::page(viewer, Section::Reviews, &title(&operation), content).await
}

fn is_erased(operation: &OperationView) -> bool {
    operation.payload.erase_at.is_none()
}

fn values_or_why_not(operation: &OperationView) -> Markup {
    match &operation.review {
        Some(reviewed) => html! { (exact_values(reviewed)) (left_out(operation)) },
        None if is_erased(operation) => html! { p.quiet { "They have been erased." } },
        None => html! { p.quiet { "Only the admin and this operation's approvers see them." } },
    }
}

fn decision_line(decision: &DecisionView) -> Markup {
    html! {
        div {
            strong { (decision.who()) } ": " (decision.decision) ", " (relative_time(decision.at))
            @if decision.revoked { " (revoked, so it does not count)" }
            small { (exact(&decision.reason)) }
        }
    }
}

fn progress(approval: &ApprovalView) -> Markup {
    html! {
        dl {
            (fact("Status", badge(approval.status)))
            (fact("Rule", html! {
                @for needed in &approval.requirements {
                    div {
                        code { (needed.rule) }
                        " asks for " (needed.quorum.approvers) " from " (join(&needed.quorum.groups, " or "))
                    }
                }
            }))
            (fact("Still needed", html! {
                @for rule in approval.still_needed() { div.needed { strong { (rule) } } }
            }))
            (fact("Decisions", html! {
                @for decision in &approval.decisions { (decision_line(decision)) }
                @if approval.decisions.is_empty() { "None yet" }
            }))
            @if approval.status == ApprovalStatus::Pending {
                (fact("Time", html! {
                    (relative_time(approval.expires_at))
                    small { "Until " (time(approval.expires_at)) }
                }))
            }
        }
    }
}

fn about(operation: &OperationView) -> Markup {
    html! {
        dl {
            (fact("Status", status(operation)))
            (fact("Agent", agent_link(&operation.agent_id)))
            @if let Some(name) = &operation.session_id {
                @let id = SessionId::of(&operation.tenant_id, &operation.agent_id, name);
                (fact("Session", html! { a href={ "/console/sessions/" (id) } { (name) } }))
            }
            (fact("Destination", html! { code { (operation.destination_id) } }))
            (fact("Asked by", operation.asked_by()))
            (fact("Asked", time(operation.created_at)))
            @if let Some(attempt) = &operation.latest_attempt {
                (fact(&format!("Attempt {}", attempt.ordinal), html! {
                    (badge(attempt.status))
                    small { (attempt.outcome_code) }
                }))
                (fact("Idempotency key", html! { code { (attempt.idempotency_key) } }))
            }
            @if let Some(provenance) = operation.outcome_provenance {
                (fact("Outcome", words(provenance)))
            }
            @if let Some(reconciliation) = &operation.reconciliation {
                (fact("Reconciled", decision_line(reconciliation)))
            }
            (fact("Digest", html! { code { (operation.digest) } }))
        }
    }
}
