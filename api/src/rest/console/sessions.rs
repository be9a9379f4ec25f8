//! The list of sessions.

use maud::{Markup, html};
use serde::Deserialize;
use talon_domain::AgentName;
use talon_projections::session::{Session, Sessions, Status};
use talon_projections::{Cursor, Page as Listed, Scope, Selection};

use super::ROWS_PER_PAGE;
use super::layout::{Page, Section};
use super::parts::{
    agent_link, badge, empty, grouped, heading, list, money, more, relative, table,
};
use super::viewer::{Asked, Viewer};

const PATH: &str = "/console/sessions";

#[derive(Default, Deserialize)]
#[serde(default)]
struct Filter {
    q: String,
    agent_id: Option<AgentName>,
    status: Option<Status>,
    attention: bool,
    cursor: Cursor,
}

pub(super) async fn page(viewer: Viewer, asked: Asked) -> Page {
    let Filter { q, agent_id: agent, status, attention, cursor } = asked.read()?;
    let selection = Selection {
        scope: Scope { agent, ..viewer.caller().scope() },
        cursor,
        limit: ROWS_PER_PAGE,
        ..Selection::default()
    };
    let found = viewer.app.read(move |reader| match &*q {
        "" => Sessions::list(reader, &selection, status, attention),
        text => Ok(Listed {
            items: Sessions::search(reader, text, &selection, (status, attention))?,
            next: None,
        }),
    });
    let Listed { items, next } = found.await?;
    let content = html! {
        (heading(html! { "The newest first" }, "Sessions", html! {}))
        form.filters #filters action=(PATH) role="search" {
            label.wide { "Search" input type="search" name="q" value=(asked.get("q")) placeholder="Id, agent, client or action"; }
            label { "Agent" input name="agent_id" value=(asked.get("agent_id")) autocapitalize="off"; }
            label { "Status" select name="status" {
                @for (value, name) in [("", "Any"), ("open", "Open"), ("completed", "Completed")] {
                    option value=(value) selected[asked.get("status") == value] { (name) }
                }
            } }
            label.check { input type="checkbox" name="attention" value="true" checked[attention]; "Needs attention" }
            button { "Filter" }
        }
        section.card #found {
            @if !items.is_empty() {
                (table(["Session", "Agent", "Status", "Waiting on", "#Requests", "#Denials", "#Cost", "Last activity"], items.iter().map(row)))
            } @else if asked.is_empty() {
                (empty("No session yet", html! { "A client starts one by sending " code { "X-Talon-Session-ID" } " with its calls." }))
            } @else {
                (empty("No session matches", html! { a href=(PATH) { "Clear the filter" } "." }))
            }
            (more(next.map(|it| asked.url(PATH, "cursor", it)), "Older sessions"))
            @if !asked.get("q").is_empty() {
                p.more.quiet { "A search finds any session by the start of its id, and the latest " (Sessions::SEARCHED_MAX) " by any part. It shows up to " (ROWS_PER_PAGE) "." }
            }
        }
    };
    viewer.page(Section::Sessions, "Sessions", content).await
}

fn row(it: &Session) -> [Markup; 8] {
    [
        html! { strong { a href={ (PATH) "/" (it.id) } { (it.external_session_id) } } small { (it.managed_by) } },
        agent_link(&it.agent_id),
        html! { (badge(it.status)) @if it.attention_required { " " (badge("attention")) } },
        html! { (list(&it.waiting_on)) },
        html! { (grouped(it.requests)) },
        html! { (grouped(it.denials)) },
        money(it.total_cost, &it.currency),
        relative(it.last_activity_at),
    ]
}
