//! The fleet: what needs attention, and then each agent.

use std::collections::BTreeSet;

use maud::{Markup, html};
use serde::Deserialize;
use talon_domain::access::Scope;
use talon_domain::ids::AgentName;
use talon_domain::limits::Period;
use talon_engine::{EngineError, Reader};
use talon_projections::fleet::{AgentView, Fleet};
use talon_projections::trend::{self, Step, Trend, Window};
use talon_runtime::{Active, AuditPermit, Fault, now};

use super::agent_parts::{notices, owners, status_badge};
use super::chart::{self, WindowParams};
use super::document::PageResult;
use super::fields::Fields;
use super::layout::{self, Section};
use super::markup::{
    ROWS_PER_PAGE, agent_link, badge, card, empty, exact, heading, more, relative_time, table,
};
use super::text::{counted, grouped};
use super::viewer::Viewer;

const PATH: &str = "/console";
const NOTICES_MAX: usize = 20;

#[derive(Default, Deserialize)]
#[serde(default)]
struct FleetParams {
    /// How many agents the earlier pages have shown.
    from: usize,
}

/// All that the page shows of the log, from one view of it.
struct Overview {
    window: Window,
    /// Those that need attention come first.
    agents: Vec<AgentView>,
    trend_of_all: Trend,
    /// It has one trend for each agent on this page.
    trends_of_shown: Vec<Vec<Step>>,
}

impl Overview {
    fn read(
        reader: &Reader,
        scope: &Scope,
        active: &Active,
        with_tool_changes: &BTreeSet<AgentName>,
        chosen: WindowParams,
        from: usize,
    ) -> Result<Self, EngineError> {
        let now = now();
        let window = chosen.or_fitting(reader, now)?;
        let agents = Fleet::views(reader, &active.generation, &active.settings, scope, now);
        let mut agents = agents.collect::<Result<Vec<_>, _>>()?;
        for agent in &mut agents {
            agent.note_tool_changes(with_tool_changes);
        }
        agents.sort_by_key(|agent| agent.attention.is_empty());
        let owners: Vec<_> = agents.iter().map(AgentView::owner).collect();
        let currency = &active.generation.policy().currency;
        let trend_of_all = trend::in_currency(reader, &owners, window, currency, now)?;
        let mut trends_of_shown = Vec::new();
        for owner in owners.into_iter().skip(from).take(ROWS_PER_PAGE) {
            trends_of_shown
                .push(trend::in_currency(reader, &[owner], window, currency, now)?.steps);
        }
        Ok(Self { window, agents, trend_of_all, trends_of_shown })
    }
}

pub(super) async fn page(viewer: Viewer, query: Fields) -> PageResult {
    let chosen: WindowParams = query.parse()?;
    let FleetParams { from } = query.parse()?;
    let active = viewer.app.talon.policy().active()?;
    let with_tool_changes = viewer.app.talon.policy().agents_with_tool_changes();
    let overview = viewer.app.talon.views().read(&viewer.permit, move |reader, scope| {
        Overview::read(reader, scope, &active, &with_tool_changes, chosen, from)
    });
    let overview = overview.await?;
    let troubles = troubles_of_the_server(&viewer).await?;

    let above = html! { (counted(overview.agents.len() as u64, "agent")) };
    let content = html! {
        (heading(above, "Fleet", chart::window_tabs(PATH, &query, overview.window)))
        (card("Needs attention", attention(&troubles, &overview.agents)))
        (chart::charts(&overview.trend_of_all, overview.window))
        (card("Agents", agents_table(&overview, from, &query)))
    };
    layout::page(&viewer, Section::Fleet, "Fleet", content).await
}

/// Only those who see every tenant are told of these.
async fn troubles_of_the_server(viewer: &Viewer) -> Result<Vec<String>, Fault> {
    let Some(auditor) = viewer.other_permit::<AuditPermit>() else { return Ok(Vec::new()) };
    let mut troubles = viewer.app.talon.health().attention(&auditor);
    troubles.extend(viewer.app.talon.webhooks().attention(&auditor).await?);
    Ok(troubles)
}

/// The server's own troubles come first.
fn attention(troubles: &[String], agents: &[AgentView]) -> Markup {
    let mut items = Vec::new();
    for trouble in troubles {
        items.push(html! { li.bad { strong { "This server" } span { (exact(trouble)) } } });
    }
    items.extend(agents.iter().flat_map(notices));
    html! {
        ul.notices {
            @for item in items.iter().take(NOTICES_MAX) { (item) }
            @if items.len() > NOTICES_MAX {
                li { span { "And " (items.len() - NOTICES_MAX) " more, in the list below." } }
            }
            @if items.is_empty() {
                li.good { span { "Nothing needs attention." } }
            }
        }
    }
}

fn agents_table(overview: &Overview, from: usize, query: &Fields) -> Markup {
    if overview.agents.is_empty() {
        let hint = html! { "Run " code { "talon agents add <name>" } " beside the configuration." };
        return empty("No agent yet", hint);
    }
    let columns =
        ["Agent", "Status", "Owners", "Today", "This month", "Activity", "#Requests", "#Denials"];
    let shown = overview.agents.iter().skip(from).zip(&overview.trends_of_shown);
    let next_from = from.saturating_add(ROWS_PER_PAGE);
    html! {
        (table(columns, shown.map(|(agent, steps)| row(agent, steps))))
        @if next_from < overview.agents.len() {
            (more(Some(query.url_with(PATH, "from", next_from)), "More agents"))
        }
    }
}

fn row(agent: &AgentView, steps: &[Step]) -> [Markup; 8] {
    let budget = |period| match agent.budgets.iter().find(|budget| budget.period == period) {
        Some(budget) => chart::meter(budget),
        None => html! { span.quiet { "No cap" } },
    };
    let last_activity = match agent.activity.last_activity_at {
        Some(at) => relative_time(at),
        None => html! { "no calls yet" },
    };
    [
        html! {
            strong { (agent_link(&agent.name)) }
            small { (agent.tenant_id) " · " (last_activity) }
        },
        html! {
            (status_badge(agent))
            @if !agent.attention.is_empty() { " " (badge("attention")) }
        },
        html! { @for owner in owners(agent) { div title=(owner.role) { (owner.name) } } },
        budget(Period::Daily),
        budget(Period::Monthly),
        chart::sparkline(steps),
        html! { (grouped(agent.activity.requests)) },
        html! { (grouped(agent.activity.denials)) },
    ]
}
