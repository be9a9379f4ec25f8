//! The list of evidence, the log's head, and the export of the current filter.

use axum::http::header::CONTENT_DISPOSITION;
use axum::response::IntoResponse;
use maud::{Markup, html};
use talon_log::Checkpoint;
use talon_projections::evidence::Evidence;
use talon_runtime::{AuditPermit, SignedExportPermit};

use super::document::PageResult;
use super::evidence_filter::{self, FIELDS, FORMATS, Suggestions};
use super::fields::{Fields, url};
use super::filters::{OwnerChoices, Slips};
use super::layout::{self, Section};
use super::line::RecordLine;
use super::markup::{agent_link, card, empty, exact, fact, heading, record_link, table, time};
use super::paging::{LogPage, LogPosition, ROWS_PER_PAGE};
use super::record;
use super::text::grouped;
use super::timeline::session_link;
use super::viewer::Viewer;
use crate::http::download::download;
use crate::queries::evidence::{self, EvidenceParams};
use crate::queries::export;

const PATH: &str = "/console/evidence";

pub(super) async fn page(viewer: Viewer, query: Fields) -> PageResult {
    if let Some(redirect) =
        record::redirect_if_a_single_call(&viewer, query.get("session_id")).await?
    {
        return Ok(redirect);
    }
    let mut slips = Slips::default();
    let mut params: EvidenceParams = query.only(&FIELDS).read(&mut slips);
    // A list that ignored a part of its filter would look like the answer to all of it.
    let mut found = None;
    if slips.is_empty() {
        let position = LogPosition::of(&query);
        params.cursor = Some(position.cursor);
        let listed =
            evidence::list(&viewer.app, &viewer.permit, params, position.order, ROWS_PER_PAGE);
        found = slips.take(listed.await)?.map(|page| position.arrange(page, ROWS_PER_PAGE));
    }
    render(&viewer, &query.only(&FIELDS), &slips, found).await
}

async fn render(
    viewer: &Viewer,
    filter: &Fields,
    slips: &Slips,
    found: Option<LogPage<Evidence>>,
) -> PageResult {
    let suggestions = viewer.app.talon.views().read(&viewer.permit, Suggestions::read).await?;
    // A link names a person by their id, so that no address holds a name.
    let mut shown = found.iter().flat_map(|found| &found.items);
    let person = shown.find_map(|record| record.names.get(filter.get("person")));
    let above = html! { "The newest first" @if let Some(name) = person { ", of " (exact(name)) } };
    let content = html! {
        (heading(above, "Evidence", html! {}))
        (evidence_filter::form(filter, &suggestions, &OwnerChoices::of(viewer)?))
        (slips)
        @if let Some(found) = &found { section.card #found aria-label="Records" { (records(found, filter)) } }
        (proof(viewer).await)
    };
    layout::page(viewer, Section::Evidence, "Evidence", content).await
}

fn records(found: &LogPage<Evidence>, filter: &Fields) -> Markup {
    let columns = ["What happened", "Status", "Time", "Agent", "Session"];
    let session = filter.get("session_id");
    html! {
        @if !found.items.is_empty() {
            (table(columns, found.items.iter().map(row)))
        } @else if found.is_whole_list() && filter.is_empty() {
            (empty("No record yet", html! {
                "Each decision appears here. Send a call through the proxy or from a sandbox."
            }))
        } @else if found.is_whole_list() {
            (empty("No record matches", html! {
                a href=(PATH) { "Clear the filter" } "."
                @if !session.is_empty() {
                    " It takes a session's exact id. "
                    a href=(url("/console/search", &[("q", session)])) { "The search" }
                    " takes a part, in any letter case."
                }
            }))
        }
        (found.links(PATH, filter, "records"))
    }
}

/// Sends the records of the form's filter as a file. If that is refused, the list's page says why.
pub(super) async fn export(viewer: Viewer, query: Fields) -> PageResult {
    let mut slips = Slips::default();
    let params =
        query.only(&[&FIELDS[..], &["format", "limit", "with_content"]].concat()).read(&mut slips);
    let mut export = None;
    if slips.is_empty() {
        export = slips.take(export::prepare(&viewer.app, &viewer.permit, params).await)?;
    }
    let Some(export) = export else {
        slips.add("nothing was exported".into());
        return render(&viewer, &query.only(&FIELDS), &slips, None).await;
    };
    let offered = FORMATS.iter().find(|(format, _)| *format == query.get("format"));
    let file_ending = offered.map_or("txt", |(_, ending)| ending);
    let file = download(&viewer.app, export.media_type(), |output| export.write(output))?;
    let disposition = format!("attachment; filename=talon-evidence.{file_ending}");
    Ok(([(CONTENT_DISPOSITION, disposition)], file).into_response())
}

/// The key that verifies a signed export and, for a viewer who sees every tenant, the log's head. The list
/// is still worth showing if they cannot be read.
async fn proof(viewer: &Viewer) -> Markup {
    let audit = viewer.app.talon.audit();
    let Some(exporter) = viewer.other_permit::<SignedExportPermit>() else { return html! {} };
    let Ok(view) = audit.view_for_export(&exporter).await else { return html! {} };
    let mut note = None;
    if let Some(auditor) = viewer.other_permit::<AuditPermit>() {
        note = audit.checkpoint(&auditor).await.ok();
    }
    card(
        "Proof",
        html! {
            @if let Some(note) = &note { (head(note)) }
            p.quiet {
                code { "talon audit verify --file" } " checks a signed export with this verifier key: "
                code #verifier-key { (view.signer.verifier_key()) }
            }
        },
    )
}

fn head(note: &str) -> Markup {
    let Some(checkpoint) = Checkpoint::unverified(note) else { return html! {} };
    html! {
        dl.across #head {
            (fact("Head", html! { strong { (grouped(checkpoint.size)) } " records" }))
            (fact("Log", html! { code { (checkpoint.origin) } }))
            (fact("Root", html! { code { (checkpoint.root) } }))
        }
        details {
            summary { "The latest checkpoint" }
            pre { (note) }
            p.quiet { "Keep it elsewhere, and " code { "talon log verify --since" } " shows a later rewrite." }
        }
    }
}

fn row(record: &Evidence) -> [Markup; 5] {
    let line = RecordLine::of(record);
    [
        html! { (record_link(&record.id, &line.title)) small { (line.detail) } },
        line.badges(),
        html! { (time(record.timestamp)) small { code.id { (record.id) } } },
        agent_link(&record.agent_id),
        session_link(record),
    ]
}
