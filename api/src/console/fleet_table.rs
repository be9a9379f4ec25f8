//! The fleet's table of agents, with its search and its sorting.

use std::cmp::Reverse;

use maud::{Markup, html};
use serde::Deserialize;
use talon_domain::ids::Owner;
use talon_domain::limits::Period;
use talon_domain::money::Money;
use talon_projections::fleet::{AgentView, Notice};
use talon_projections::search::is_about_agent;
use talon_projections::trend::{Step, Trend, Window};

use super::agent_parts::{owners, status_badge};
use super::chart;
use super::fields::Fields;
use super::filters::{Controls, OwnerChoices};
use super::fleet::PATH;
use super::markup::{agent_link, amounts, badge, empty, money, relative_time, table};
use super::paging::{ROWS_PER_PAGE, Slice};
use super::text::grouped;

const COLUMNS: [&str; 9] = [
    "Agent",
    "Status",
    "Owners",
    "Today",
    "This month",
    "Activity",
    "#Requests",
    "#Denials",
    "#Cost",
];

const SORTS: [(&str, &str); 6] = [
    ("", "Most urgent"),
    ("name", "Name"),
    ("requests", "Most requests"),
    ("denials", "Most denials"),
    ("cost", "Highest cost"),
    ("activity", "Latest activity"),
];

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Sort {
    Name,
    Requests,
    Denials,
    Cost,
    Activity,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct TableParams {
    #[serde(rename = "q")]
    search: String,
    /// Without it, the agents with the most urgent notices come first.
    sort: Option<Sort>,
}

/// An agent with what it has done within the window.
pub(super) struct FleetRow {
    owner: Owner,
    /// It is absent for an agent that has left the policy or its tenant.
    pub(super) agent: Option<AgentView>,
    pub(super) trend: Trend,
    total: Step,
}

impl FleetRow {
    pub(super) fn new(owner: Owner, trend: Trend, agent: Option<AgentView>) -> Self {
        Self { owner, agent, total: trend.total(), trend }
    }

    pub(super) fn was_active(&self) -> bool {
        let Step { requests, denials, cost, .. } = self.total;
        requests > 0 || denials > 0 || cost > Money::ZERO || !self.trend.other_currencies.is_empty()
    }

    fn most_urgent_notice(&self) -> Option<&Notice> {
        self.agent.as_ref()?.notices.first()
    }

    fn is_about(&self, lower_case: &str) -> bool {
        let profile = self.agent.as_ref().and_then(|agent| agent.profile.as_ref());
        is_about_agent(lower_case, &self.owner.agent, profile)
    }
}

/// Rows that are equal in the chosen respect stay in the order of their names.
fn sort(rows: &mut [&FleetRow], sort: Option<Sort>) {
    rows.sort_by_key(|row| &row.owner.agent);
    match sort {
        None => rows.sort_by_key(|row| {
            let severity = row.most_urgent_notice().map(|notice| notice.severity);
            (severity.is_none(), severity)
        }),
        Some(Sort::Name) => {}
        Some(Sort::Requests) => rows.sort_by_key(|row| Reverse(row.total.requests)),
        Some(Sort::Denials) => rows.sort_by_key(|row| Reverse(row.total.denials)),
        Some(Sort::Cost) => rows.sort_by_key(|row| Reverse(row.total.cost)),
        Some(Sort::Activity) => rows.sort_by_key(|row| {
            Reverse(row.agent.as_ref().and_then(|agent| agent.activity.last_activity_at))
        }),
    }
}

pub(super) fn with_filter(
    all: &[FleetRow],
    params: TableParams,
    window: Window,
    choices: &OwnerChoices,
    query: &Fields,
) -> Markup {
    if all.is_empty() && query.get("tenant_id").is_empty() {
        let hint = html! { "Run " code { "talon agents add <name>" } " beside the configuration." };
        return empty("No agent yet", hint);
    }
    let lower_case = params.search.to_lowercase();
    let mut rows: Vec<_> = all.iter().filter(|row| row.is_about(&lower_case)).collect();
    sort(&mut rows, params.sort);
    let slice = Slice::of(query, "from", ROWS_PER_PAGE, rows.len());
    html! {
        (filter_form(choices, query))
        @if rows.is_empty() {
            (empty("No agent matches", html! { a href=(PATH) { "Clear the filter" } "." }))
        } @else {
            p.quiet #window {
                "Activity, requests, denials and cost are those of " (chart::window_in_words(window)) "."
            }
            (table(COLUMNS, rows[slice.shown.clone()].iter().map(|row| cells(row))))
            (slice.links(PATH, query, "agents"))
        }
    }
}

fn filter_form(choices: &OwnerChoices, query: &Fields) -> Markup {
    let controls = Controls(query);
    html! {
        form.filters #filters action={ (PATH) "#agents" } role="search" aria-label="Agents" {
            (controls.search("Search the agents", "Name, team or owner"))
            (controls.tenant(choices))
            (controls.select("Sort by", "sort", &SORTS))
            (controls.hidden("window"))
            button { "Filter" }
        }
    }
}

fn cells(row: &FleetRow) -> [Markup; 9] {
    let FleetRow { owner, agent, trend, total } = row;
    let budget = |period| {
        let Some(agent) = agent else { return html! {} };
        match agent.budgets.iter().find(|budget| budget.period == period) {
            Some(budget) => chart::meter(budget),
            None => html! { span.quiet { "No cap" } },
        }
    };
    [
        html! {
            strong { (agent_link(&owner.agent)) }
            small { (owner.tenant) @if let Some(agent) = agent { " · " (last_activity(agent)) } }
        },
        html! {
            (agent.as_ref().map_or_else(|| badge("removed"), status_badge))
            @if let Some(notice) = row.most_urgent_notice() { " " (badge(notice.severity)) }
        },
        html! { @for named in agent.iter().flat_map(owners) { div.owner title=(named.role) { (named.name) } } },
        budget(Period::Daily),
        budget(Period::Monthly),
        chart::sparkline(&trend.steps),
        html! { (grouped(total.requests)) },
        html! { (grouped(total.denials)) },
        html! {
            (money(total.cost, &trend.currency))
            @if !trend.other_currencies.is_empty() { small { "and " (amounts(&trend.other_currencies)) } }
        },
    ]
}

fn last_activity(agent: &AgentView) -> Markup {
    agent.activity.last_activity_at.map_or_else(|| html! { "no calls yet" }, relative_time)
}
