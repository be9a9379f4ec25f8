//! One evidence record in plain words.

use axum::extract::Path;
use maud::{Markup, html};
use talon_projections::evidence::Evidence;

use super::account::Account;
use super::document::PageResult;
use super::layout::{self, Section};
use super::line::RecordLine;
use super::markup::{agent_link, card, fact, heading, time};
use super::text::{capitalized, list};
use super::timeline::session_link;
use super::viewer::Viewer;
use crate::queries::evidence;

pub(super) async fn page(viewer: Viewer, Path(id): Path<String>) -> PageResult {
    let record = evidence::find(&viewer.app, &viewer.permit, id).await?;
    let line = RecordLine::of(&record);
    let Account { mut observed, expected } = Account::of(&record);
    observed.extend(record.flow_sentences());
    let json = serde_json::to_string_pretty(&record).expect("evidence is plain data");
    let above = html! { a href="/console/evidence" { "Evidence" } " / " (record.id) };
    let content = html! {
        (heading(above, html! { (line.title) " " (line.badges()) }, html! {}))
        .columns #details {
            div {
                (card("What was decided", decision(&record, &line)))
                (card("What Talon observed", sentences(&observed, "Only what is said above.")))
                (card("What Talon only expects or was told", sentences(&expected, "Nothing.")))
            }
            div {
                (card("Record", about(&record)))
                details.card { summary { "As JSON" } pre { (json) } }
            }
        }
    };
    layout::page(&viewer, Section::Evidence, &record.id, content).await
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
    let is_a_request = record.request.is_some() && record.response.is_none();
    html! {
        p.lead {
            @if !decision.allowed && !decision.reason_code.is_empty() {
                "It was refused as " code { (decision.reason_code) } "."
            } @else if is_a_request && record.classification.pii_redacted {
                "Talon allowed this request, once it was redacted."
            } @else if is_a_request {
                "Talon allowed this request."
            } @else {
                (line.title) "." small { (line.detail) }
            }
        }
        dl {
            @for explanation in &record.explanations {
                (fact("Because", capitalized(&explanation.reason)))
                (fact("Rule", html! { code { (explanation.policy_ref) } }))
                (fact("To change it", capitalized(&explanation.fix)))
            }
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

fn about(record: &Evidence) -> Markup {
    let request_id = record.response.as_ref().map_or("", |response| &response.request_record);
    html! {
        dl {
            (fact("Time", time(record.timestamp)))
            (fact("Agent", agent_link(&record.agent_id)))
            (fact("Session", session_link(record)))
            (fact("Key", record.key_and_holder()))
            (fact("End user", list(record.end_user.map(|id| record.name_of(id)))))
            (fact("Tags", list(record.tags.iter().map(|id| record.name_of(*id)))))
            (fact("Changed by", record.administrator().unwrap_or_default()))
            (fact("Trace", &record.trace_id))
            @if !request_id.is_empty() {
                (fact("Its request", html! {
                    a href={ "/console/evidence/" (request_id) } { (request_id) }
                }))
            }
            (fact("Type", html! { code { (record.invocation_type) } }))
            (fact("Place in the log", record.log.sequence))
            (fact("MAC", html! { code { (record.signature) } }))
        }
    }
}
