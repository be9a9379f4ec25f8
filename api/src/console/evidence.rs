//! The list of evidence, the log's head, and the export of the current filter.

use axum::http::header::CONTENT_DISPOSITION;
use axum::response::IntoResponse;
use maud::{Markup, html};
use talon_log::Checkpoint;
use talon_projections::Order;
use talon_projections::evidence::Evidence;
use talon_runtime::AuditPermit;

use super::document::PageResult;
use super::fields::Fields;
use super::layout::{self, Section};
use super::line::RecordLine;
use super::markup::{ROWS_PER_PAGE, agent_link, empty, fact, heading, more, table, time};
use super::text::grouped;
use super::timeline::session_link;
use super::viewer::Viewer;
use crate::http::download::download;
use crate::queries::{evidence, export};

const PATH: &str = "/console/evidence";

/// The values of `invocation_type` that the filter offers, each with its label.
const RECORD_TYPES: [(&str, &str); 8] = [
    ("", "Any"),
    ("gateway", "Requests"),
    ("gateway_response", "Replies"),
    ("gateway_fail*", "Failures"),
    ("action_lifecycle", "Actions"),
    ("run_lifecycle", "Runs"),
    ("config_reload", "Policy changes"),
    ("agent_state", "Agent switches"),
];

struct OfferedFormat {
    name: &'static str,
    file_ending: &'static str,
    /// A format that holds a checkpoint is offered only to those who may see the log's head.
    is_signed: bool,
}

const FORMATS: [OfferedFormat; 5] = [
    OfferedFormat { name: "csv", file_ending: "csv", is_signed: false },
    OfferedFormat { name: "json", file_ending: "json", is_signed: false },
    OfferedFormat { name: "ndjson", file_ending: "ndjson", is_signed: false },
    OfferedFormat { name: "html", file_ending: "html", is_signed: true },
    OfferedFormat { name: "signed-json", file_ending: "json", is_signed: true },
];

/// The log's latest checkpoint as a signed note, with the key that verifies it.
struct SignedHead {
    note: String,
    verifier_key: String,
}

pub(super) async fn page(viewer: Viewer, query: Fields) -> PageResult {
    let params = query.parse()?;
    let found =
        evidence::list(&viewer.app, &viewer.permit, params, Order::Newest, ROWS_PER_PAGE).await?;
    let head = signed_head(&viewer).await;
    let columns = ["Time", "What happened", "Status", "Agent", "Session"];
    let older = found.next.map(|cursor| query.url_with(PATH, "cursor", cursor));
    let content = html! {
        (heading(html! { "The newest first" }, "Evidence", export_links(&query, head.is_some())))
        @if let Some(head) = &head { (head_card(head)) }
        (filter_form(&query))
        section.card #found {
            @if !found.items.is_empty() {
                (table(columns, found.items.iter().map(row)))
            } @else if query.is_empty() {
                (empty("No record yet", html! {
                    "Each decision appears here. Send a call through the proxy or from a sandbox."
                }))
            } @else {
                (empty("No record matches", html! { a href=(PATH) { "Clear the filter" } "." }))
            }
            (more(older, "Older records"))
        }
    };
    layout::page(&viewer, Section::Evidence, "Evidence", content).await
}

/// Sends the records of the current filter as a file.
pub(super) async fn export(viewer: Viewer, query: Fields) -> PageResult {
    let offered = FORMATS.iter().find(|format| format.name == query.get("format"));
    let file_ending = offered.map_or("txt", |format| format.file_ending);
    let export = export::prepare(&viewer.app, &viewer.permit, query.parse()?).await?;
    let file = download(&viewer.app, export.media_type(), |output| export.write(output))?;
    let disposition = format!("attachment; filename=talon-evidence.{file_ending}");
    Ok(([(CONTENT_DISPOSITION, disposition)], file).into_response())
}

/// Gives `None` to a viewer who does not see every tenant.
async fn signed_head(viewer: &Viewer) -> Option<SignedHead> {
    let auditor = viewer.other_permit::<AuditPermit>()?;
    let audit = viewer.app.talon.audit();
    // The list is still worth showing if the head cannot be read.
    let signer = audit.signed_view(&auditor).await.ok()?.signer;
    let note = audit.checkpoint(&auditor).await.ok()?;
    Some(SignedHead { note, verifier_key: signer.verifier_key().to_string() })
}

fn export_links(query: &Fields, sees_the_head: bool) -> Markup {
    let filter = query.without("cursor");
    html! {
        span.quiet { "Export" }
        nav.tabs aria-label="Export this filter" {
            @for format in FORMATS.iter().filter(|format| sees_the_head || !format.is_signed) {
                a href=(filter.url_with("/console/evidence/export", "format", format.name)) download {
                    (format.name)
                }
            }
        }
    }
}

fn head_card(head: &SignedHead) -> Markup {
    let Some(checkpoint) = Checkpoint::unverified(&head.note) else { return html! {} };
    html! {
        section.card #head {
            dl.across {
                (fact("Head", html! { strong { (grouped(checkpoint.size)) } " records" }))
                (fact("Log", html! { code { (checkpoint.origin) } }))
                (fact("Root", html! { code { (checkpoint.root) } }))
            }
            details {
                summary { "The latest checkpoint" }
                pre { (head.note) }
                p.quiet {
                    "Keep it elsewhere, and " code { "talon log verify --since" }
                    " shows a later rewrite. Its verifier key is " code { (head.verifier_key) }
                }
            }
        }
    }
}

fn filter_form(query: &Fields) -> Markup {
    html! {
        form.filters #filters action=(PATH) role="search" {
            label {
                "Agent"
                input name="agent_id" value=(query.get("agent_id")) autocapitalize="off";
            }
            label.wide {
                "Session"
                input name="session_id" value=(query.get("session_id")) autocapitalize="off";
            }
            label {
                "Type"
                select name="invocation_type" {
                    @for (value, label) in RECORD_TYPES {
                        option value=(value) selected[query.get("invocation_type") == value] { (label) }
                    }
                }
            }
            label { "From" input type="date" name="from" value=(query.get("from")); }
            label { "To" input type="date" name="to" value=(query.get("to")); }
            label.check {
                input type="checkbox" name="violations_only" value="true"
                    checked[query.get("violations_only") == "true"];
                "Denials only"
            }
            button { "Filter" }
        }
    }
}

fn row(record: &Evidence) -> [Markup; 5] {
    let line = RecordLine::of(record);
    [
        time(record.timestamp),
        html! { a href={ (PATH) "/" (record.id) } { (line.title) } small { (line.detail) } },
        line.badges(),
        agent_link(&record.agent_id),
        session_link(record),
    ]
}
