//! The list of sessions, with its filter and its search.

use maud::{Markup, html};
use serde::Deserialize;
use talon_domain::ids::AgentName;
use talon_projections::session::{Session, Sessions, Status};
use talon_projections::{Cursor, Page, Selection};

use super::document::PageResult;
use super::fields::Fields;
use super::layout::{self, Section};
use super::markup::{
    ROWS_PER_PAGE, agent_link, badge, empty, heading, more, relative_time, session_cost, table,
};
use super::text::{grouped, list};
use super::viewer::Viewer;
use crate::error::ApiError;
use crate::queries::params::OwnerParams;
use crate::queries::sessions;

const PATH: &str = "/console/sessions";
const COLUMNS: [&str; 8] =
    ["Session", "Agent", "Status", "Waiting on", "#Requests", "#Denials", "#Cost", "Last activity"];

#[derive(Default, Deserialize)]
#[serde(default)]
struct SessionsParams {
    #[serde(rename = "q")]
    search: String,
    agent_id: Option<AgentName>,
    status: Option<Status>,
    /// Whether to list only the sessions that need attention.
    attention: bool,
    cursor: Cursor,
}

pub(super) async fn page(viewer: Viewer, query: Fields) -> PageResult {
    let params: SessionsParams = query.parse()?;
    let filter = filter_form(&query, params.attention);
    let found = find(&viewer, params).await?;
    let older = found.next.map(|cursor| query.url_with(PATH, "cursor", cursor));
    let content = html! {
        (heading(html! { "The newest first" }, "Sessions", html! {}))
        (filter)
        section.card #found {
            @if !found.items.is_empty() {
                (table(COLUMNS, found.items.iter().map(row)))
            } @else if query.is_empty() {
                (empty("No session yet", html! {
                    "A client starts one by sending " code { "X-Talon-Session-ID" } " with its calls."
                }))
            } @else {
                (empty("No session matches", html! { a href=(PATH) { "Clear the filter" } "." }))
            }
            (more(older, "Older sessions"))
            @if !query.get("q").is_empty() {
                p.more.quiet {
                    "A search finds any session by the start of its id, and the latest "
                    (Sessions::SEARCHED_MAX) " by any part. It shows up to " (ROWS_PER_PAGE) "."
                }
            }
        }
    };
    layout::page(&viewer, Section::Sessions, "Sessions", content).await
}

/// A search gives only one page.
async fn find(viewer: &Viewer, params: SessionsParams) -> Result<Page<Session>, ApiError> {
    let SessionsParams { search, agent_id, status, attention, cursor } = params;
    let owner = OwnerParams { tenant_id: None, agent_id };
    let Some(permit) = owner.narrow(&viewer.permit) else { return Ok(Page::default()) };
    let stored_id = sessions::stored_id(&viewer.app, &permit, search).await?;
    let found = viewer.app.talon.views().read(&permit, move |reader, scope| {
        let selection = Selection {
            scope: scope.clone(),
            cursor,
            limit: ROWS_PER_PAGE,
            ..Selection::default()
        };
        if stored_id.is_empty() {
            return Sessions::list(reader, &selection, status, attention);
        }
        let items = Sessions::matching(reader, &stored_id, &selection, status, attention)?;
        Ok(Page { items, next: None })
    });
    Ok(found.await?)
}

fn filter_form(query: &Fields, attention: bool) -> Markup {
    html! {
        form.filters #filters action=(PATH) role="search" {
            label.wide {
                "Search"
                input type="search" name="q" value=(query.get("q"))
                    placeholder="Id, agent, client or action";
            }
            label {
                "Agent"
                input name="agent_id" value=(query.get("agent_id")) autocapitalize="off";
            }
            label {
                "Status"
                select name="status" {
                    @for (value, label) in [("", "Any"), ("open", "Open"), ("completed", "Completed")] {
                        option value=(value) selected[query.get("status") == value] { (label) }
                    }
                }
            }
            label.check {
                input type="checkbox" name="attention" value="true" checked[attention];
                "Needs attention"
            }
            button { "Filter" }
        }
    }
}

fn row(session: &Session) -> [Markup; 8] {
    [
        html! {
            strong { a href={ (PATH) "/" (session.id) } { (session.external_session_id) } }
            small { (session.managed_by) }
        },
        agent_link(&session.agent_id),
        html! {
            (badge(session.status))
            @if session.attention_required { " " (badge("attention")) }
        },
        html! { (list(&session.waiting_on)) },
        html! { (grouped(session.requests)) },
        html! { (grouped(session.denials)) },
        session_cost(session),
        relative_time(session.last_activity_at),
    ]
}
