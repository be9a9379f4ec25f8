//! One session, as it stands or as it stood after any of its events.

use axum::extract::Path;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Redirect};
use maud::{Markup, html};
use serde::Deserialize;
use talon_domain::command::Refusal;
use talon_domain::money::Money;
use talon_engine::{EngineError, Reader};
use talon_projections::evidence::{Evidence, Index};
use talon_projections::run::RunView;
use talon_projections::session::{Session, Sessions};
use talon_projections::{Cursor, Order};

use super::document::PageResult;
use super::fields::{Fields, url};
use super::filters::Slips;
use super::layout::{self, Section};
use super::markup::{
    agent_link, badge, card, fact, heading, money, relative_time, session_cost, time,
};
use super::operation_parts::operations_table;
use super::text::{grouped, list, words};
use super::timeline::timeline;
use super::viewer::Viewer;
use super::{paging, record};
use crate::queries::params::OwnerParams;
use crate::queries::{names, sessions};

const EVENTS_SHOWN: usize = 100;

#[derive(Default, Deserialize)]
struct EventParams {
    /// The number of an event within the session. The default is the latest.
    event: Option<u64>,
}

/// A session just after one of its events.
struct PastSession {
    session: Session,
    /// The records up to that event, the newest first.
    records: Vec<Evidence>,
}

impl PastSession {
    fn read(reader: &Reader, latest: &Session, event: u64) -> Result<Option<Self>, EngineError> {
        let Some(session) = Sessions::after_event(reader, latest, event)? else { return Ok(None) };
        let cursor = Cursor::through(session.timeline.last().map_or(0, |last| last.sequence));
        let records = Index::page(reader, session.filter(), Order::Newest, cursor, EVENTS_SHOWN)?;
        Ok(Some(Self { session, records: records.items }))
    }
}

pub(super) async fn page(viewer: Viewer, Path(id): Path<String>, query: Fields) -> PageResult {
    if let Some(redirect) = record::redirect_if_a_single_call(&viewer, &id).await? {
        return Ok(redirect);
    }
    let mut slips = Slips::default();
    let EventParams { event } = query.read(&mut slips);
    let owner: OwnerParams = query.only(&["tenant_id", "agent_id"]).read(&mut slips);
    let permit = owner.narrow(&viewer.permit).ok_or(Refusal::SessionNotFound)?;
    let latest = match sessions::find(&viewer.app, &permit, id.clone()).await {
        // Several agents use this id, and the search lists each one's session.
        Err(refusal) if refusal.status() == StatusCode::CONFLICT => {
            return Ok(Redirect::to(&url("/console/search", &[("q", &id)])).into_response());
        }
        latest => latest?,
    };
    let path = format!("/console/sessions/{}", latest.id);
    let event_count = latest.events;
    let shown = event.unwrap_or(event_count).clamp(1, event_count);
    let past = viewer
        .app
        .talon
        .views()
        .read(&permit, move |reader, _| PastSession::read(reader, &latest, shown));
    let PastSession { session, mut records } = past.await?.ok_or(Refusal::SessionNotFound)?;
    names::add_to_all(&viewer.app, &permit, &mut records).await?;

    let above = html! { a href="/console/sessions" { "Sessions" } " / Session" };
    let name = html! { (session.external_session_id) " " (badge(session.status)) };
    let evidence = url("/console/evidence", &[("session_id", &session.id.to_string())]);
    let at_event = |event: u64| format!("{path}?event={event}");
    let earlier = shown.checked_sub(EVENTS_SHOWN as u64).filter(|event| *event > 0);
    let later = (shown < event_count).then(|| event_count.min(shown + EVENTS_SHOWN as u64));
    let labels = ["Later events", "Earlier events"];
    let links = paging::links(later.map(at_event), html! {}, earlier.map(at_event), labels);
    let beside = html! {
        a.button #this-moment href=(at_event(shown)) { "Link to this moment" }
        a.button href=(evidence) { "Evidence" }
    };
    let moment = Moment { shown, event_count, follows_the_session: event.is_none() };
    let content = html! {
        (heading(above, name, beside))
        (slips)
        (slider(&path, moment, records.first()))
        .columns.reversed #details {
            div {
                (card("Summary", summary(&session)))
                @if let Some(run) = &session.run { (card("Run", run_summary(run))) }
            }
            div {
                @if !session.operations.is_empty() {
                    (card("Operations", operations_table(session.operations.iter().rev())))
                }
                (card("Timeline", html! {
                    (timeline(&records))
                    (links)
                }))
            }
        }
    };
    layout::page(&viewer, Section::Sessions, session.external_session_id.as_str(), content).await
}

/// Which of a session's events a page shows.
struct Moment {
    shown: u64,
    event_count: u64,
    /// The address names no event, so the page moves on with each new one.
    follows_the_session: bool,
}

/// The control that moves through the session's events. `record` is that of the event shown.
fn slider(path: &str, moment: Moment, record: Option<&Evidence>) -> Markup {
    let Moment { shown, event_count, follows_the_session } = moment;
    let is_past = shown < event_count;
    html! {
        form.card.slider.past[is_past] #slider action=(path) {
            label for="event" {
                "After event " strong { (grouped(shown)) } " of " (grouped(event_count))
                @if let Some(record) = record { small { (time(record.timestamp)) } }
            }
            input #event type="range" name="event" min="1" max=(event_count) value=(shown);
            noscript { button { "Show" } }
            @if follows_the_session {
                span.badge.good { "Now" }
            } @else {
                a.button href=(path) { "Back to now" }
            }
        }
    }
}

fn summary(session: &Session) -> Markup {
    let source = serde_json::json!(session.source);
    html! {
        dl {
            (fact("Status", badge(session.status)))
            (fact("Agent", agent_link(&session.agent_id)))
            (fact("Managed by", &session.managed_by))
            (fact("Identity source", words(source.as_str().unwrap_or_default())))
            (fact("Last activity", relative_time(session.last_activity_at)))
            (fact("Attention required", html! {
                @if session.attention_required { span.badge.warn { "Yes" } } @else { "No" }
            }))
            (fact("Pending approvals", session.pending_approvals))
            (fact("Waiting on", list(&session.waiting_on)))
            (fact("Unknown outcomes", session.unknown_operations))
            (fact("Recovered failures", session.recovered_failures))
            (fact("Unrecovered failures", session.unrecovered_failures))
            (fact("Last issue", list(&session.last_issue)))
            (fact("Requests", grouped(session.requests)))
            (fact("Denials", grouped(session.all_denials())))
            (fact("Tokens", grouped(session.total_tokens)))
            (fact("Cost", html! {
                (session_cost(session))
                @if session.estimated_cost > Money::ZERO {
                    small { (money(session.estimated_cost, &session.currency)) " of it estimated" }
                }
            }))
        }
    }
}

fn run_summary(run: &RunView) -> Markup {
    html! {
        dl {
            (fact("Status", badge(run.status)))
            (fact("Model", format!("{} at {}", run.model, run.provider)))
            (fact("Steps", format!("{} of {}", run.steps, run.max_steps)))
            @if let Some(plan) = &run.plan {
                (fact("Plan", html! {
                    a href={ "/console/reviews/" (plan.approval_id) } { "Version " (plan.version) }
                    " " (badge(plan.approval_status))
                }))
            }
            @if let Some(awaited) = &run.waiting_on {
                @let groups = list(&awaited.approver_groups);
                (fact("Waits for", format!("{} {groups}", words(&awaited.kind))))
            }
            (fact("Ended because", words(&run.reason_code)))
        }
    }
}
