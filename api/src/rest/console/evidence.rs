//! The list of evidence, the log's head, and the export of the current filter.

use axum::extract::Query;
use axum::http::header::CONTENT_DISPOSITION;
use axum::response::IntoResponse;
use maud::{Markup, html};
use talon_log::Checkpoint;
use talon_projections::evidence::{Evidence, Index};
use talon_projections::{Order, Page as Listed};

use super::ROWS_PER_PAGE;
use super::layout::{Page, Section};
use super::parts::{agent_link, empty, fact, grouped, heading, more, table, time};
use super::timeline::Line;
use super::viewer::{Asked, Viewer};
use crate::rest::evidence::{self, Parameters};

const PATH: &str = "/console/evidence";
const TYPES: [(&str, &str); 8] = [
    ("", "Any"),
    ("gateway", "Requests"),
    ("gateway_response", "Replies"),
    ("gateway_fail*", "Failures"),
    ("action_lifecycle", "Actions"),
    ("run_lifecycle", "Runs"),
    ("config_reload", "Policy changes"),
    ("agent_state", "Agent switches"),
];
/// Each with its file's ending, and whether it holds a checkpoint.
const FORMATS: [(&str, &str, bool); 5] = [
    ("csv", "csv", false),
    ("json", "json", false),
    ("ndjson", "ndjson", false),
    ("html", "html", true),
    ("signed-json", "json", true),
];

pub(super) async fn page(viewer: Viewer, asked: Asked) -> Page {
    let (parameters, caller) = (asked.read::<Parameters>()?, viewer.caller());
    let page = (parameters.cursor.unwrap_or_default(), ROWS_PER_PAGE);
    let Listed { items, next } = match parameters.filter(&viewer.app, &caller).await? {
        Some(filter) => {
            viewer.app.read(move |reader| Index::list(reader, filter, Order::Newest, page)).await?
        }
        None => Listed::default(),
    };
    let signer = viewer.app.signed_view(&caller).await.ok().map(|it| it.1);
    let formats = FORMATS.iter().filter(|(_, _, is_signed)| signer.is_some() || !is_signed);
    let exports = html! {
        span.quiet { "Export" }
        nav.tabs aria-label="Export this filter" {
            @for (format, ..) in formats { a href=(asked.without("cursor").url("/console/evidence/export", "format", format)) download { (format) } }
        }
    };
    let content = html! {
        (heading(html! { "The newest first" }, "Evidence", exports))
        @if let Some(signer) = &signer {
            (head(&viewer.app.talon.engine().durable_head().checkpoint(signer), &signer.verifier_key().to_string()))
        }
        (filters(&asked))
        section.card #found {
            @if !items.is_empty() { (table(["Time", "What happened", "Status", "Agent", "Session"], items.iter().map(row))) }
            @else if asked.is_empty() { (empty("No record yet", html! { "Each decision appears here. Send a call through the proxy or from a sandbox." })) }
            @else { (empty("No record matches", html! { a href=(PATH) { "Clear the filter" } "." })) }
            (more(next.map(|it| asked.url(PATH, "cursor", it)), "Older records"))
        }
    };
    viewer.page(Section::Evidence, "Evidence", content).await
}

fn head(note: &str, verifier_key: &str) -> Markup {
    html! {
        @if let Some(it) = Checkpoint::unverified(note) {
            section.card #head {
                dl.across {
                    (fact("Head", html! { strong { (grouped(it.size)) } " records" }))
                    (fact("Log", html! { code { (it.origin) } }))
                    (fact("Root", html! { code { (it.root) } }))
                }
                details {
                    summary { "The latest checkpoint" }
                    pre { (note) }
                    p.quiet { "Keep it elsewhere, and " code { "talon log verify --since" } " shows a later rewrite. Its verifier key is " code { (verifier_key) } }
                }
            }
        }
    }
}

fn filters(asked: &Asked) -> Markup {
    html! {
        form.filters #filters action=(PATH) role="search" {
            label { "Agent" input name="agent_id" value=(asked.get("agent_id")) autocapitalize="off"; }
            label.wide { "Session" input name="session_id" value=(asked.get("session_id")) autocapitalize="off"; }
            label { "Type" select name="invocation_type" {
                @for (value, name) in TYPES { option value=(value) selected[asked.get("invocation_type") == value] { (name) } }
            } }
            label { "From" input type="date" name="from" value=(asked.get("from")); }
            label { "To" input type="date" name="to" value=(asked.get("to")); }
            label.check { input type="checkbox" name="violations_only" value="true" checked[asked.get("violations_only") == "true"]; "Denials only" }
            button { "Filter" }
        }
    }
}

pub(super) fn session_link(it: &Evidence) -> Markup {
    html! { @if let Some(place) = &it.session { a href={ "/console/sessions/" (place.id) "?event=" (place.sequence) } { (it.session_id) } } }
}

fn row(it: &Evidence) -> [Markup; 5] {
    let line = Line::of(it);
    [
        time(it.timestamp),
        html! { a href={ (PATH) "/" (it.id) } { (line.title) } small { (line.detail) } },
        line.badges(),
        agent_link(&it.agent_id),
        session_link(it),
    ]
}

pub(super) async fn export(viewer: Viewer, asked: Asked) -> Page {
    let ending = FORMATS.iter().find(|it| it.0 == asked.get("format")).map_or("txt", |it| it.1);
    let file = evidence::export(viewer.caller(), viewer.app.clone(), Query(asked.read()?)).await?;
    Ok(([(CONTENT_DISPOSITION, format!("attachment; filename=talon-evidence.{ending}"))], file)
        .into_response())
}
