//! The page behind the search box.

use maud::{Markup, html};
use talon_projections::search::{AgentMatch, Found, PersonMatch, SearchResults};

use super::document::PageResult;
use super::fields::{Fields, url};
use super::filters::Slips;
use super::layout::{self, Section};
use super::markup::{agent_link, badge, card, empty, exact, heading, more_matches};
use super::operation_parts::operations_table;
use super::record;
use super::sessions::sessions_table;
use super::timeline::timeline;
use super::viewer::Viewer;
use crate::queries::search;

/// The matches of one kind.
struct Group {
    has_exact_match: bool,
    card: Markup,
}

pub(super) async fn page(viewer: Viewer, query: Fields) -> PageResult {
    let text = query.get("q");
    let mut slips = Slips::default();
    let mut results = SearchResults::default();
    if !text.is_empty() {
        results =
            slips.take(search::all(&viewer.app, &viewer.permit, text).await)?.unwrap_or_default();
    }
    let mut groups = groups(&results, text);
    if let Some(found) = &results.record {
        // A number can be meant as a part of an id too, so it never leads straight to its record.
        if groups.is_empty() && text.parse::<u64>().is_err() {
            return Ok(record::redirect_to(found));
        }
        let card = card("Record", timeline(results.record.as_slice()));
        groups.push(Group { has_exact_match: false, card });
    }
    groups.sort_by_key(|group| !group.has_exact_match);

    let title = html! { "Search" @if !text.is_empty() { ": " (exact(text)) } };
    let content = html! {
        (heading(html! { "In all of history" }, title, html! {}))
        (slips)
        @for group in &groups { (group.card) }
        @if groups.is_empty() && slips.is_empty() {
            .card #nothing {
                (empty(if text.is_empty() { "Type into the search box" } else { "Nothing matches" }, html! {
                    "It takes an evidence id, an agent or a person, or the start of any part of the id that "
                    "a caller gave a session or an operation. An end user is found only by their whole name."
                }))
            }
        }
    };
    layout::page_with_search(&viewer, Section::Search, "Search", text, content).await
}

fn groups(results: &SearchResults, text: &str) -> Vec<Group> {
    let SearchResults { sessions, operations, agents, people, .. } = results;
    let is_exact = |name: &str| name.to_lowercase() == text.to_lowercase();
    let groups = [
        group("Sessions", sessions, sessions_table, |session| {
            is_exact(session.external_session_id.as_str())
        }),
        group(
            "Operations",
            operations,
            |all| operations_table(all.iter()),
            |operation| is_exact(operation.operation_id.as_str()),
        ),
        group("Agents", agents, agent_list, |agent| is_exact(agent.name.as_str())),
        group("People", people, people_list, |person| is_exact(&person.name)),
    ];
    groups.into_iter().flatten().collect()
}

fn group<T>(
    title: &str,
    found: &Found<T>,
    show: impl Fn(&[T]) -> Markup,
    is_exact: impl Fn(&T) -> bool,
) -> Option<Group> {
    if found.items.is_empty() && !found.has_more {
        return None;
    }
    let body = html! { (show(&found.items)) @if found.has_more { (more_matches()) } };
    Some(Group {
        has_exact_match: found.items.first().is_some_and(is_exact),
        card: card(title, body),
    })
}

fn agent_list(agents: &[AgentMatch]) -> Markup {
    html! {
        ul.matches {
            @for agent in agents {
                li {
                    (agent_link(&agent.name))
                    @if agent.removed { " " (badge("removed")) }
                    small { (agent.tenant_id) }
                }
            }
        }
    }
}

fn people_list(people: &[PersonMatch]) -> Markup {
    html! {
        ul.matches {
            @for person in people {
                li {
                    a href=(url("/console/evidence", &[("person", &person.id)])) { (exact(&person.name)) }
                    @if person.id != person.name { small { (person.id) } }
                }
            }
        }
    }
}
