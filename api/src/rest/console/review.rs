//! One operation or plan, with its exact values and the forms that decide it.

use std::collections::BTreeMap;

use axum::Json;
use axum::extract::{Path, Query};
use axum::response::{IntoResponse, Redirect};
use maud::{Markup, html};
use talon_domain::{ApprovalId, ApprovalStatus, OperationRef, OperationStatus, SessionId};
use talon_projections::evidence::{Filter, Index};
use talon_projections::operation::{ApprovalView, DecisionView, Exact, OperationView};
use talon_projections::{Cursor, Order};

use super::layout::{Page, Problem, Section};
use super::parts::{
    agent_link, badge, card, exact, fact, heading, list, relative, sentence, time, words,
};
use super::timeline;
use super::viewer::{Posted, Viewer};
use crate::rest::query::{Body, Whose};
use crate::rest::{operations, reviews};

pub(super) fn title(it: &OperationView) -> String {
    it.approval
        .as_ref()
        .and_then(|it| it.plan_version)
        .map_or(it.action.to_string(), |it| format!("Plan, version {it}"))
}

/// A string stands in quotes, so that `"40"` and `40` differ. Anything else is JSON as it was written.
pub(super) fn values(values: &Exact) -> Markup {
    let members: BTreeMap<String, Exact> = serde_json::from_str(values.0.get()).unwrap_or_default();
    html! {
        dl.values {
            @for (name, value) in &members {
                div { dt { (exact(name)) } dd {
                    @if let Ok(text) = serde_json::from_str::<String>(value.0.get()) { q { (exact(&text)) } } @else { (exact(value.0.get())) }
                } }
            }
        }
        @if members.is_empty() { p.quiet { "It has no values." } }
    }
}

pub(super) async fn page(viewer: Viewer, Path(id): Path<String>) -> Page {
    shown(&viewer, id, None).await
}

async fn shown(viewer: &Viewer, id: String, refusal: Option<String>) -> Page {
    let Json(it) =
        operations::show(viewer.caller(), viewer.app.clone(), Path(id), Query(Whose::default()))
            .await?;
    let filter = Filter { operation: Some(it.operation_ref), ..Filter::default() };
    let records = viewer
        .app
        .read(|reader| Index::list(reader, filter, Order::Newest, (Cursor::default(), 100)))
        .await?;
    let content = html! {
        (heading(html! { a href="/console/reviews" { "Reviews" } " / " (it.operation_id) }, html! { (title(&it)) " " (badge(it.operation_status)) }, html! {}))
        @if let Some(refusal) = refusal { p.notice.bad #refusal data-kept role="alert" { (sentence(&refusal)) "." } }
        @if it.stale { p.notice.warn #stale { "Its action or rules have changed since, so it can no longer be carried out." } }
        .columns #details {
            div {
                (card("Exact values", html! {
                    @match &it.review {
                        Some(shown) => { (values(shown)) }
                        None if it.payload.erase_at.is_none() => p.quiet { "They have been erased." }
                        None => p.quiet { "Only the admin and this operation's approvers see them." }
                    }
                }))
                @if let Some(approval) = &it.approval { (card("Approval", html! { (progress(approval)) (decision(viewer, &it, approval)) })) }
                @if it.operation_status == OperationStatus::Unknown || it.recovery_hold { (card("Reconcile", reconciliation(viewer, &it))) }
            }
            div {
                (card("Operation", about(&it)))
                (card("History", timeline::of(&records.items)))
            }
        }
    };
    viewer.page(Section::Reviews, &title(&it), content).await
}

fn decided(it: &DecisionView) -> Markup {
    html! {
        div {
            strong { (it.by) } ": " (it.decision) ", " (relative(it.at))
            @if it.revoked { " (revoked, so it does not count)" }
            small { (exact(&it.reason)) }
        }
    }
}

fn progress(it: &ApprovalView) -> Markup {
    html! {
        dl {
            (fact("Status", badge(it.status)))
            (fact("Rule", html! { @for needed in &it.requirements {
                div { code { (needed.rule) } " needs " (needed.quorum.approvers) " of " (list(&needed.quorum.groups)) }
            } }))
            (fact("Decisions", html! { @for it in &it.decisions { (decided(it)) } @if it.decisions.is_empty() { "None yet" } }))
            @if it.status == ApprovalStatus::Pending { (fact("Time", html! { (relative(it.expires_at)) small { "Until " (time(it.expires_at)) } })) }
        }
    }
}

/// An approver is shown the values only of what is theirs to decide.
fn may_decide(viewer: &Viewer, it: &OperationView) -> bool {
    viewer.approver().is_ok() && (it.review.is_some() || it.payload.erase_at.is_none())
}

fn decision(viewer: &Viewer, it: &OperationView, approval: &ApprovalView) -> Markup {
    let has_decided = viewer
        .approver()
        .is_ok_and(|own| approval.decisions.iter().any(|it| !it.revoked && it.by == own.0.name));
    let fields = html! {
        label { "Reason" small { "Needed to reject. The agent may be told it." } textarea name="reason" rows="2" maxlength="1024" required {} }
        .buttons {
            button.danger name="decision" value="reject" { "Reject" }
            button.primary name="decision" value="approve" formnovalidate { "Approve" }
        }
    };
    html! {
        @if approval.status == ApprovalStatus::Pending {
            @if has_decided { p.notice.info { "You have approved it. It waits for others." } }
            @else if may_decide(viewer, it) { .decide #decide { (viewer.form(&format!("/console/reviews/{}/decision", it.operation_ref), fields)) } }
            @else { p.notice.info { "To decide it, sign in with the credential of an approver in " (list(&approval.approver_groups)) "." } }
        }
        @if approval.plan_version.is_some() { p.quiet { "An approved plan authorizes no action: each still meets its own rule." } }
        @else if it.operation_status == OperationStatus::Authorized { p.quiet { "Approving sends nothing. The agent makes the attempt." } }
    }
}

fn reconciliation(viewer: &Viewer, it: &OperationView) -> Markup {
    let fields = html! {
        input type="hidden" name="attempt_id" value=(it.attempt_to_reconcile());
        label { "How you know" textarea name="reason" rows="2" maxlength="1024" required {} }
        .buttons {
            button name="outcome" value="failed" { "It had no effect" }
            button.primary name="outcome" value="succeeded" { "It succeeded" }
        }
    };
    html! {
        @let subject = it.latest_attempt.as_ref().map_or("this".into(), |attempt| format!("attempt {}", attempt.ordinal));
        p { "Talon does not know whether " (subject) " had its effect. Check at the destination. If it had none, the agent may try again." }
        @if may_decide(viewer, it) { (viewer.form(&format!("/console/reviews/{}/reconciliation", it.operation_ref), fields)) }
        @else { p.notice.info { "To settle it, sign in with the credential of one of its approvers." } }
    }
}

fn about(it: &OperationView) -> Markup {
    let session =
        it.session_id.as_ref().map(|id| (SessionId::of(&it.tenant_id, &it.agent_id, id), id));
    html! {
        dl {
            (fact("Status", badge(it.operation_status)))
            (fact("Agent", agent_link(&it.agent_id)))
            (fact("Session", html! { @if let Some((id, name)) = session { a href={ "/console/sessions/" (id) } { (name) } } }))
            (fact("Destination", html! { code { (it.destination_id) } }))
            (fact("Asked", time(it.created_at)))
            @if let Some(attempt) = &it.latest_attempt {
                (fact(&format!("Attempt {}", attempt.ordinal), html! { (badge(attempt.status)) small { (attempt.outcome_code) } }))
                (fact("Idempotency key", html! { code { (attempt.idempotency_key) } }))
            }
            (fact("Outcome", list(it.outcome_provenance.map(words))))
            @if let Some(it) = &it.reconciliation { (fact("Reconciled", decided(it))) }
            (fact("Digest", html! { code { (it.digest) } }))
        }
    }
}

/// Back to the page, which says why if it was refused.
async fn after<T>(
    viewer: &Viewer,
    reference: OperationRef,
    result: Result<T, impl Into<Problem>>,
) -> Page {
    match result.map(drop).map_err(Into::into) {
        Ok(()) => Ok(Redirect::to(&format!("/console/reviews/{reference}")).into_response()),
        Err(Problem(status, why)) => {
            Ok((status, shown(viewer, reference.to_string(), Some(why)).await?).into_response())
        }
    }
}

pub(super) async fn decide(
    Path(reference): Path<OperationRef>,
    Posted(viewer, form): Posted,
) -> Page {
    let approval = Path(ApprovalId(reference.0).to_string());
    let decided =
        reviews::decide(viewer.approver()?, viewer.app.clone(), approval, Body(form.read()?)).await;
    after(&viewer, reference, decided).await
}

pub(super) async fn reconcile(
    Path(reference): Path<OperationRef>,
    Posted(viewer, form): Posted,
) -> Page {
    let (id, whose) = (Path(reference.to_string()), Query(Whose::default()));
    let settled =
        reviews::reconcile(viewer.approver()?, viewer.app.clone(), id, whose, Body(form.read()?))
            .await;
    after(&viewer, reference, settled).await
}
