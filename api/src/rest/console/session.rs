//! One session, now or as it stood after any of its events.

use axum::extract::Path;
use maud::{Markup, html};
use serde::Deserialize;
use talon_domain::{Money, Refusal};
use talon_projections::evidence::Index;
use talon_projections::run::RunView;
use talon_projections::session::{Session, Sessions};
use talon_projections::{Cursor, Order};

use super::layout::{Page, Section};
use super::parts::{
    agent_link, badge, card, fact, grouped, heading, list, money, more, relative, time, url, words,
};
use super::viewer::{Asked, Viewer};
use super::{inbox, timeline};
use crate::rest::query::Whose;
use crate::rest::sessions;

const EVENTS_SHOWN: usize = 100;

#[derive(Deserialize)]
struct Moment {
    event: Option<u64>,
}

pub(super) async fn page(viewer: Viewer, Path(id): Path<String>, asked: Asked) -> Page {
    let (Moment { event }, whose) = (asked.read()?, asked.without("event").read::<Whose>()?);
    let latest = sessions::find(&viewer.app, id, whose.scope(&viewer.caller())).await?;
    let (path, events) = (format!("/console/sessions/{}", latest.id), latest.events);
    let shown = event.unwrap_or(events).clamp(1, events);
    let read = viewer.app.read(move |reader| {
        let Some(session) = Sessions::after_event(reader, &latest, shown)? else { return Ok(None) };
        let page =
            (Cursor::through(session.timeline.last().map_or(0, |it| it.sequence)), EVENTS_SHOWN);
        Ok(Some((Index::list(reader, session.filter(), Order::Newest, page)?.items, session)))
    });
    let (records, session) = read.await?.ok_or(Refusal::SessionNotFound)?;
    let evidence = url("/console/evidence", [("session_id", session.id.to_string())]);
    let earlier = shown.checked_sub(EVENTS_SHOWN as u64).filter(|it| *it > 0);
    let content = html! {
        (heading(html! { a href="/console/sessions" { "Sessions" } " / Session" }, html! { (session.external_session_id) " " (badge(session.status)) }, html! { a.button href=(evidence) { "Evidence" } }))
        form.card.slider.past[shown < events] #slider action=(path) {
            label for="event" { "After event " strong { (grouped(shown)) } " of " (grouped(events)) @for it in records.iter().take(1) { small { (time(it.timestamp)) } } }
            input #event type="range" name="event" min="1" max=(events) value=(shown);
            noscript { button { "Show" } }
            @if shown < events { a.button href=(path) { "Back to now" } } @else { span.badge.good { "Now" } }
        }
        .columns.reversed #details {
            div {
                (card("Summary", summary(&session)))
                @if let Some(it) = &session.run { (card("Run", run(it))) }
            }
            div {
                @if !session.operations.is_empty() { (card("Operations", inbox::operations(session.operations.iter().rev()))) }
                (card("Timeline", html! {
                    (timeline::of(&records))
                    (more(earlier.map(|it| format!("{path}?event={it}")), "Earlier events"))
                }))
            }
        }
    };
    viewer.page(Section::Sessions, session.external_session_id.as_str(), content).await
}

fn summary(it: &Session) -> Markup {
    let source = serde_json::json!(it.source);
    html! {
        dl {
            (fact("Status", badge(it.status)))
            (fact("Agent", agent_link(&it.agent_id)))
            (fact("Managed by", &it.managed_by))
            (fact("Identity source", words(source.as_str().unwrap_or_default())))
            (fact("Last activity", relative(it.last_activity_at)))
            (fact("Attention required", html! { @if it.attention_required { span.badge.warn { "Yes" } } @else { "No" } }))
            (fact("Pending approvals", it.pending_approvals))
            (fact("Waiting on", list(&it.waiting_on)))
            (fact("Unknown outcomes", it.unknown_operations))
            (fact("Recovered failures", it.recovered_failures))
            (fact("Unrecovered failures", it.unrecovered_failures))
            (fact("Last issue", list(&it.last_issue)))
            (fact("Requests", grouped(it.requests)))
            (fact("Denials", grouped(it.denials)))
            (fact("Tokens", grouped(it.total_tokens)))
            (fact("Cost", html! {
                (money(it.total_cost, &it.currency))
                @if it.estimated_cost > Money::ZERO { small { (money(it.estimated_cost, &it.currency)) " of it estimated" } }
            }))
        }
    }
}

fn run(it: &RunView) -> Markup {
    html! {
        dl {
            (fact("Status", badge(it.status)))
            (fact("Model", format!("{} at {}", it.model, it.provider)))
            (fact("Steps", format!("{} of {}", it.steps, it.max_steps)))
            @if let Some(plan) = &it.plan {
                (fact("Plan", html! { a href={ "/console/reviews/" (plan.approval_id) } { "Version " (plan.version) } " " (badge(plan.approval_status)) }))
            }
            @if let Some(awaited) = &it.waiting_on { (fact("Waits for", format!("{} {}", words(&awaited.kind), list(&awaited.approver_groups)))) }
            (fact("Ended because", words(&it.reason_code)))
        }
    }
}
