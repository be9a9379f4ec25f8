//! One evidence record in plain words. A record of a model call stands within the whole of that call.

use axum::extract::Path;
use axum::response::{IntoResponse, Redirect, Response};
use maud::{Markup, html};
use talon_domain::ids::PersonId;
use talon_projections::evidence::{Evidence, Index};
use talon_projections::session::Sessions;

use super::account::Account;
use super::call;
use super::document::PageResult;
use super::fields::url;
use super::layout::{self, Section};
use super::line::RecordLine;
use super::markup::{agent_link, card, exact, fact, heading, time};
use super::text::list;
use super::timeline::{session_link, timeline};
use super::viewer::Viewer;
use crate::error::ApiError;
use crate::queries::evidence;

pub(super) async fn page(viewer: Viewer, Path(id): Path<String>) -> PageResult {
    let record = evidence::find(&viewer.app, &viewer.permit, id).await?;
    let whole_call = evidence::whole_call(&viewer.app, &viewer.permit, record.id.clone()).await?;
    let line = RecordLine::of(&record);
    let Account { mut observed, expected } = Account::of(&record);
    observed.extend(record.flow_sentences());
    let json = serde_json::to_string_pretty(&record).expect("evidence is plain data");
    let above = html! { a href="/console/evidence" { "Evidence" } " / " (record.id) };
    let title = match &whole_call {
        Some(whole_call) => call::title(whole_call),
        None => html! { (line.title) " " (line.badges()) },
    };
    let content = html! {
        (heading(above, title, html! {}))
        .columns #details {
            div {
                @if let Some(whole_call) = &whole_call {
                    (card("The whole call", call::story(whole_call)))
                    (card("Its records", timeline(&whole_call.records)))
                } @else {
                    (card("What was decided", decision(&record, &line)))
                }
            }
            div {
                (card("What Talon observed in this record", sentences(&observed, "Nothing more.")))
                (card("What Talon only expects or was told", sentences(&expected, "Nothing.")))
                (card("This record", about(&record)))
                details.card { summary { "As JSON" } pre { (json) } }
            }
        }
    };
    layout::page(&viewer, Section::Evidence, &record.id, content).await
}

/// The proxy gives a call that named no session an id that is made from its record's. This leads from such
/// an id to the call, unless a client has since used it for a real session.
pub(super) async fn redirect_if_a_single_call(
    viewer: &Viewer,
    session_id: &str,
) -> Result<Option<Response>, ApiError> {
    if session_id.is_empty() {
        return Ok(None);
    }
    let id = session_id.to_owned();
    let record = viewer.app.talon.views().read(&viewer.permit, move |reader, scope| {
        let is_a_session = !Sessions::find(reader, &id, scope)?.is_empty();
        if is_a_session { Ok(None) } else { Index::get(reader, &id, scope) }
    });
    Ok(record.await?.map(|record| redirect_to(&record)))
}

pub(super) fn redirect_to(record: &Evidence) -> Response {
    Redirect::to(&format!("/console/evidence/{}", record.id)).into_response()
}

fn sentences(all: &[String], if_none: &str) -> Markup {
    html! {
        ul.sentences {
            @for sentence in all { li { (sentence) } }
            @if all.is_empty() { li.quiet { (if_none) } }
        }
    }
}

fn decision(record: &Evidence, line: &RecordLine) -> Markup {
    let decision = &record.policy_decision;
    html! {
        p.lead {
            @if !decision.allowed && !decision.reason_code.is_empty() {
                "It was refused as " code { (decision.reason_code) } "."
            } @else {
                (line.title) "." small { (line.detail) }
            }
        }
        dl {
            (call::explanations(record))
            @if let Some(step) = &record.action_lifecycle {
                (fact("Because", list(&decision.reasons)))
                (fact("Rule", html! {
                    @if step.matched_rule_id.is_empty() {
                        "None matches this action"
                    } @else {
                        code { (step.matched_rule_id) }
                    }
                }))
                (fact("Operation", html! {
                    a href={ "/console/reviews/" (step.operation_ref) } { (step.operation_id) }
                }))
            }
            @if !decision.policy_version.is_empty() {
                (fact("Policy generation", html! { code { (decision.policy_version) } }))
            }
        }
    }
}

/// Leads to a sandbox's records, among which an MCP message's answer is. An empty id gives nothing.
fn sandbox_link(id: &str) -> Markup {
    html! { @if !id.is_empty() { a href=(url("/console/evidence", &[("sandbox_id", id)])) { (id) } } }
}

fn about(record: &Evidence) -> Markup {
    let person = |id: PersonId| {
        html! { a href=(url("/console/evidence", &[("person", &id.to_string())])) { (exact(&record.name_of(id))) } }
    };
    html! {
        dl {
            (fact("Time", time(record.timestamp)))
            (fact("Agent", agent_link(&record.agent_id)))
            (fact("Session", session_link(record)))
            @if let Some(enforcement) = &record.enforcement {
                (fact("Sandbox", sandbox_link(&enforcement.runtime.reference)))
            }
            @if let Some(key) = &record.key {
                (fact("Key", html! { (key.id) @if let Some(holder) = key.holder { ", held by " (person(holder)) } }))
            }
            @if let Some(end_user) = record.end_user { (fact("End user", person(end_user))) }
            (fact("Tags", list(record.tags.iter().map(|id| record.name_of(*id)))))
            (fact("Changed by", record.administrator().unwrap_or_default()))
            (fact("Trace", &record.trace_id))
            (fact("Type", html! { code { (record.invocation_type) } }))
            (fact("Place in the log", record.log.sequence))
            (fact("MAC", html! { code { (record.signature) } }))
        }
    }
}
