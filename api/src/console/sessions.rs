//! The list of sessions, with its filter and its search.

use maud::{Markup, html};
use serde::Deserialize;
use talon_domain::ids::AgentName;
use talon_projections::Selection;
use talon_projections::session::{Session, Sessions, Status};
use talon_runtime::ReadPermit;

use super::document::PageResult;
use super::fields::Fields;
use super::filters::{Controls, Slips};
use super::layout::{self, Section};
use super::markup::{
    agent_link, badge, empty, heading, more_matches, relative_time, session_cost, table,
};
use super::paging::{LogPosition, ROWS_PER_PAGE};
use super::record;
use super::text::{grouped, list};
use super::viewer::Viewer;
use crate::error::ApiError;
use crate::queries::params::OwnerParams;
use crate::queries::search;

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
}

pub(super) async fn page(viewer: Viewer, query: Fields) -> PageResult {
    let filter = query.only(&["q", "agent_id", "status", "attention"]);
    let mut slips = Slips::default();
    let params: SessionsParams = filter.read(&mut slips);
    if let Some(redirect) = record::redirect_if_a_single_call(&viewer, &params.search).await? {
        return Ok(redirect);
    }
    let is_a_search = !params.search.is_empty();
    // A list that ignored a part of its filter would look like the answer to all of it.
    let found = if !slips.is_empty() {
        None
    } else if is_a_search {
        slips.take(matches(&viewer, params).await)?
    } else {
        slips.take(latest(&viewer, params, &LogPosition::of(&query), &filter).await)?
    };
    let order = if is_a_search { "The best match first" } else { "The newest first" };
    let content = html! {
        (heading(html! { (order) }, "Sessions", html! {}))
        (filter_form(&filter))
        (slips)
        @if let Some(found) = found { section.card #found aria-label="Sessions" { (found) } }
    };
    layout::page(&viewer, Section::Sessions, "Sessions", content).await
}

fn permit_for(viewer: &Viewer, agent_id: Option<AgentName>) -> Result<ReadPermit, ApiError> {
    OwnerParams { tenant_id: None, agent_id }
        .narrow(&viewer.permit)
        .ok_or_else(ApiError::owner_not_found)
}

async fn latest(
    viewer: &Viewer,
    params: SessionsParams,
    position: &LogPosition,
    filter: &Fields,
) -> Result<Markup, ApiError> {
    let SessionsParams { agent_id, status, attention, .. } = params;
    let LogPosition { order, cursor } = *position;
    let permit = permit_for(viewer, agent_id)?;
    let page = viewer.app.talon.views().read(&permit, move |reader, scope| {
        let selection =
            Selection { scope: scope.clone(), session: None, order, cursor, limit: ROWS_PER_PAGE };
        Sessions::list(reader, &selection, status, attention)
    });
    let page = position.arrange(page.await?, ROWS_PER_PAGE);
    Ok(html! {
        @if !page.items.is_empty() {
            (sessions_table(&page.items))
        } @else if page.is_whole_list() && filter.is_empty() {
            (empty("No session yet", html! {
                "A client starts one by sending " code { "X-Talon-Session-ID" } " with its calls."
            }))
        } @else if page.is_whole_list() {
            (no_match())
        }
        (page.links(PATH, filter, "sessions"))
    })
}

/// A search gives only one page.
async fn matches(viewer: &Viewer, params: SessionsParams) -> Result<Markup, ApiError> {
    let SessionsParams { search, agent_id, status, attention } = params;
    let permit = permit_for(viewer, agent_id)?;
    let texts = search::session_texts(&viewer.app, &permit, &search)?;
    let found = viewer.app.talon.views().read(&permit, move |reader, scope| {
        let selection =
            Selection { scope: scope.clone(), limit: ROWS_PER_PAGE, ..Selection::default() };
        Sessions::find_by_text(reader, &texts, &selection, status, attention)
    });
    let found = found.await?;
    Ok(html! {
        @if !found.items.is_empty() {
            (sessions_table(&found.items))
        } @else if !found.has_more {
            (no_match())
        }
        @if found.has_more { (more_matches()) }
        p.more.quiet {
            "Any session is found by the start of a part of its id. Only the latest " (Sessions::SEARCHED_MAX)
            " are found by other letters of it, or by their agent, client or awaited action."
        }
    })
}

fn no_match() -> Markup {
    empty("No session matches", html! { a href=(PATH) { "Clear the filter" } "." })
}

fn filter_form(filter: &Fields) -> Markup {
    let controls = Controls(filter);
    html! {
        form.filters #filters action=(PATH) role="search" aria-label="Sessions" {
            (controls.search("Search the sessions", "A part of an id"))
            (controls.text("Agent", "agent_id"))
            (controls.select("Status", "status", &[("", "Any"), ("open", "Open"), ("completed", "Completed")]))
            (controls.checkbox("Needs attention", "attention"))
            button { "Filter" }
        }
    }
}

pub(super) fn sessions_table(sessions: &[Session]) -> Markup {
    table(COLUMNS, sessions.iter().map(row))
}

fn row(session: &Session) -> [Markup; 8] {
    [
        html! {
            strong { a href={ (PATH) "/" (session.id) } { (session.external_session_id) } }
            @if session.managed_by != "unknown" { small { (session.managed_by) } }
        },
        agent_link(&session.agent_id),
        html! {
            (badge(session.status))
            @if session.attention_required { " " (badge("attention")) }
        },
        html! { (list(&session.waiting_on)) },
        html! { (grouped(session.requests)) },
        html! { (grouped(session.all_denials())) },
        session_cost(session),
        relative_time(session.last_activity_at),
    ]
}
