//! One operation or plan, with its exact values and the forms that decide it.

use axum::extract::Path;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Redirect};
use maud::{Markup, html};
use talon_domain::action::{ApprovalStatus, ExecutionProfile, Operation, OperationStatus};
use talon_domain::ids::{ApprovalId, OperationRef, SessionId};
use talon_projections::evidence::{Filter, Index};
use talon_projections::operation::{ApprovalView, DecisionView, OperationView};
use talon_projections::{Cursor, Order};
use talon_runtime::{ApproverPermit, ReadPermit};

use super::document::PageResult;
use super::forms::{SubmittedForm, form};
use super::layout::{self, Section};
use super::markup::{agent_link, badge, card, exact, fact, heading, relative_time, time};
use super::operation_parts::{title, values, warnings};
use super::tenants;
use super::text::{capitalized, list, words};
use super::timeline::timeline;
use super::viewer::{SignedIn, Viewer};
use crate::decisions::{Decision, Reconciliation};
use crate::error::ApiError;
use crate::queries::{names, operations};

const HISTORY_RECORDS_MAX: usize = 100;

pub(super) async fn page(viewer: Viewer, Path(id): Path<String>) -> PageResult {
    match render(&viewer, id.clone(), None).await {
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
    SubmittedForm(fields): SubmittedForm,
) -> PageResult {
    let decision: Decision = fields.parse()?;
    let approval_id = ApprovalId(reference.0).to_string();
    let decided = decision.submit(&viewer.app, &approver.permit, &approval_id).await;
    back_to_the_page(&viewer, reference, decided).await
}

pub(super) async fn reconcile(
    approver: SignedIn<ApproverPermit>,
    viewer: Viewer,
    Path(reference): Path<OperationRef>,
    SubmittedForm(fields): SubmittedForm,
) -> PageResult {
    let reconciliation: Reconciliation = fields.parse()?;
    let operation = operations::find(&viewer.app, &viewer.permit, reference.to_string()).await?;
    let settled =
        reconciliation.submit(&viewer.app, &approver.permit, operation.intent.reference).await;
    back_to_the_page(&viewer, reference, settled).await
}

/// Leads back to the operation's page. If the form was refused, the page says why.
async fn back_to_the_page(
    viewer: &Viewer,
    reference: OperationRef,
    outcome: Result<Operation, ApiError>,
) -> PageResult {
    let Err(refusal) = outcome else {
        return Ok(Redirect::to(&format!("/console/reviews/{reference}")).into_response());
    };
    let page = render(viewer, reference.to_string(), Some(refusal.message())).await?;
    Ok((refusal.status(), page).into_response())
}

async fn render(viewer: &Viewer, id: String, refusal: Option<&str>) -> PageResult {
    let Viewer { app, permit, .. } = viewer;
    let found = operations::find(app, permit, id).await?;
    let operation = operations::view(app, permit, &found).await?;
    let part = ViewersPart::of(permit, &found);
    let history = app.talon.views().read(permit, move |reader, scope| {
        let operation = Some(found.intent.reference);
        let filter = Filter { scope: scope.clone(), operation, ..Filter::default() };
        Index::page(reader, filter, Order::Newest, Cursor::default(), HISTORY_RECORDS_MAX)
    });
    let mut history = history.await?.items;
    names::add_to_all(app, permit, &mut history).await?;

    let above = html! { a href="/console/reviews" { "Reviews" } " / " (operation.operation_id) };
    let name = html! { (title(&operation)) " " (badge(operation.operation_status)) };
    let needs_reconciling =
        operation.operation_status == OperationStatus::Unknown || operation.recovery_hold;
    let content = html! {
        (heading(above, name, html! {}))
        @if let Some(refusal) = refusal {
            p.notice.bad #refusal data-kept role="alert" { (capitalized(refusal)) "." }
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
                        (decision_form(viewer, part, &operation, approval))
                    }))
                }
                @if needs_reconciling {
                    (card("Reconcile", reconciliation_form(viewer, part, &operation)))
                }
            }
            div {
                (card("Operation", about(&operation)))
                (card("History", timeline(&history)))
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
        Some(reviewed) => values(reviewed),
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
                        " needs " (needed.quorum.approvers) " of " (list(&needed.quorum.groups))
                    }
                }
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

/// What the viewer is to an operation, which says which forms they are offered. The runtime checks a form in
/// any case.
#[derive(Clone, Copy, PartialEq)]
enum ViewersPart {
    Onlooker,
    Approver,
    /// They are one of its approvers, but their own key asked for it.
    Requester,
}

impl ViewersPart {
    fn of(permit: &ReadPermit, operation: &Operation) -> Self {
        if !permit.may_decide(&operation.intent) {
            Self::Onlooker
        } else if permit.is_barred_as_requester(operation) {
            Self::Requester
        } else {
            Self::Approver
        }
    }
}

fn has_decided(viewer: &Viewer, approval: &ApprovalView) -> bool {
    let Some(approver) = viewer.other_permit::<ApproverPermit>() else { return false };
    approval
        .decisions
        .iter()
        .any(|decision| !decision.revoked && decision.by == approver.credential().name)
}

fn decision_form(
    viewer: &Viewer,
    part: ViewersPart,
    operation: &OperationView,
    approval: &ApprovalView,
) -> Markup {
    let action = format!("/console/reviews/{}/decision", operation.operation_ref);
    let fields = html! {
        label {
            "Reason"
            small { "Needed to reject. The agent may be told it." }
            textarea name="reason" rows="2" maxlength="1024" required {}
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
            @if has_decided(viewer, approval) {
                p.notice.info { "You have approved it. It waits for others." }
            } @else if part != ViewersPart::Onlooker {
                .decide #decide { (form(viewer, &action, fields)) }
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

fn reconciliation_form(viewer: &Viewer, part: ViewersPart, operation: &OperationView) -> Markup {
    let action = format!("/console/reviews/{}/reconciliation", operation.operation_ref);
    let subject = match &operation.latest_attempt {
        Some(attempt) => format!("attempt {}", attempt.ordinal),
        None => "this".into(),
    };
    let fields = html! {
        input type="hidden" name="attempt_id" value=(operation.attempt_to_reconcile());
        label { "How you know" textarea name="reason" rows="2" maxlength="1024" required {} }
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
            (form(viewer, &action, fields))
        } @else {
            p.notice.info { "To settle it, sign in with the credential of one of its approvers." }
        }
    }
}

fn about(operation: &OperationView) -> Markup {
    html! {
        dl {
            (fact("Status", badge(operation.operation_status)))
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
