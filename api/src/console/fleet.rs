//! The fleet: what needs attention, and then each agent and provider.

use std::collections::BTreeMap;

use axum::http::HeaderMap;
use maud::{Markup, html};
use serde::Deserialize;
use talon_domain::access::Scope;
use talon_domain::ids::{Owner, ProviderName, SecretName, TenantId};
use talon_engine::{EngineError, Reader};
use talon_projections::fleet::{
    AgentView, Fleet, Notice, ProviderHealth, Severity, UnboundSandbox,
};
use talon_projections::trend::{self, Trend, Window};
use talon_runtime::{AuditPermit, Fault, LogStatus, now};

use super::chart::{self, WindowParams};
use super::document::PageResult;
use super::fields::{Fields, url};
use super::filters::{OwnerChoices, Slips};
use super::first_steps::FirstSteps;
use super::fleet_table::{self, FleetRow};
use super::layout::{self, Section};
use super::markup::{card, exact, heading, relative_time, table};
use super::paging::Slice;
use super::text::{counted, grouped};
use super::viewer::Viewer;
use super::{attention, providers};
use crate::queries::agents::AgentReader;
use crate::queries::params::OwnerParams;

pub(super) const PATH: &str = "/console";
const NOTICES_PER_PAGE: usize = 10;

#[derive(Default, Deserialize)]
#[serde(default)]
struct TenantParams {
    tenant_id: Option<TenantId>,
}

/// All that the page shows of the log, from one view of it.
struct Overview {
    window: Window,
    /// It has every agent of the policy, and those that have left it and were active within the window.
    rows: Vec<FleetRow>,
    trend_of_all: Trend,
    has_had_a_success: bool,
    providers: BTreeMap<ProviderName, ProviderHealth>,
    /// These two belong to no tenant, so they are empty unless the scope has no limit.
    notices_of_no_agent: Vec<Notice>,
    unbound: Vec<UnboundSandbox>,
}

impl Overview {
    fn read(
        reader: &Reader,
        scope: &Scope,
        agents: &AgentReader,
        chosen: WindowParams,
    ) -> Result<Self, EngineError> {
        let now = now();
        let generation = &agents.active.generation;
        let window = chosen.or_fitting(reader, now)?;
        let trend_of = |owners: &[Owner]| {
            trend::in_currency(reader, owners, window, &generation.policy().currency, now)
        };
        let mut overview = Self {
            window,
            rows: Vec::new(),
            trend_of_all: trend_of(&[])?,
            has_had_a_success: false,
            providers: Fleet::provider_health(reader, scope, now)?,
            notices_of_no_agent: Vec::new(),
            unbound: Vec::new(),
        };
        for (name, agent) in &generation.policy().agents {
            if scope.holds(&agent.tenant, name) {
                let view = agents.view(reader, scope, name, agent)?;
                overview.has_had_a_success |= view.activity.last_success_at.is_some();
                overview.add(FleetRow::new(view.owner(), trend_of(&[view.owner()])?, Some(view)));
            }
        }
        for owner in Fleet::removed_agents(reader, generation, scope)? {
            overview.has_had_a_success |=
                Fleet::activity(reader, &owner)?.last_success_at.is_some();
            let row = FleetRow::new(owner.clone(), trend_of(&[owner])?, None);
            if row.was_active() {
                overview.add(row);
            }
        }
        if *scope == Scope::default() {
            overview.notices_of_no_agent = Fleet::notices_of_no_agent(reader, now)?;
            overview.unbound = Fleet::unbound_sandboxes(reader, generation, now)?;
        }
        Ok(overview)
    }

    fn add(&mut self, row: FleetRow) {
        self.trend_of_all.add(&row.trend);
        self.rows.push(row);
    }

    fn agents(&self) -> impl Iterator<Item = &AgentView> {
        self.rows.iter().filter_map(|row| row.agent.as_ref())
    }
}

/// What only those who see every tenant are told.
#[derive(Default)]
struct ServerState {
    troubles: Vec<String>,
    missing_secrets: Vec<SecretName>,
}

impl ServerState {
    async fn of(viewer: &Viewer) -> Result<Self, Fault> {
        let Some(auditor) = viewer.other_permit::<AuditPermit>() else {
            return Ok(Self::default());
        };
        let talon = &viewer.app.talon;
        let mut troubles = talon.health().attention(&auditor);
        let LogStatus { alarms, warnings, .. } = talon.audit().status(&auditor).await?;
        troubles.extend(alarms.into_iter().chain(warnings));
        troubles.extend(talon.webhooks().attention(&auditor).await?);
        Ok(Self { troubles, missing_secrets: talon.health().missing_secrets().await? })
    }
}

pub(super) async fn page(viewer: Viewer, headers: HeaderMap, query: Fields) -> PageResult {
    let mut slips = Slips::default();
    let chosen: WindowParams = query.read(&mut slips);
    let TenantParams { tenant_id } = query.read(&mut slips);
    let table_params = query.read(&mut slips);
    let narrowed =
        OwnerParams { tenant_id: tenant_id.clone(), agent_id: None }.narrow(&viewer.permit);
    let is_of_one_tenant = tenant_id.is_some() && narrowed.is_some();
    if narrowed.is_none() {
        slips.add("there is no such tenant".into());
    }
    let permit = narrowed.unwrap_or(viewer.permit.clone());

    let agents = AgentReader::new(&viewer.app)?;
    let active = agents.active.clone();
    let overview = viewer
        .app
        .talon
        .views()
        .read(&permit, move |reader, scope| Overview::read(reader, scope, &agents, chosen));
    let overview = overview.await?;
    let server = ServerState::of(&viewer).await?;

    let policy = active.generation.policy();
    let owners = OwnerChoices::of(&viewer)?;
    let is_new = !overview.has_had_a_success && !is_of_one_tenant;
    let first_steps = FirstSteps {
        active: &active,
        headers: &headers,
        agent: overview.agents().next().map(|agent| &agent.name),
        missing_secrets: &server.missing_secrets,
    };
    let notices = notices(&server.troubles, &overview);
    let agents =
        fleet_table::with_filter(&overview.rows, table_params, overview.window, &owners, &query);
    let above = html! {
        (counted(overview.agents().count() as u64, "agent"))
        @if is_of_one_tenant { " of " (query.get("tenant_id")) }
    };
    let content = html! {
        (heading(above, "Fleet", chart::window_tabs(PATH, &query, overview.window)))
        (slips)
        @if is_new { (card("First steps", first_steps.list())) }
        @if !is_new || !notices.is_empty() { (card("Needs attention", notice_list(&notices, &query))) }
        (chart::charts(&overview.trend_of_all, overview.window))
        @if !policy.providers.is_empty() {
            (card("Providers", providers::health(policy, &overview.providers, &server.missing_secrets)))
        }
        @if !overview.unbound.is_empty() { (card("Unbound sandboxes", unbound_table(&overview.unbound))) }
        (card("Agents", agents))
    };
    layout::page(&viewer, Section::Fleet, "Fleet", content).await
}

/// The server's own troubles come first, and then all others from the most urgent.
fn notices(server_troubles: &[String], overview: &Overview) -> Vec<Markup> {
    let mut all: Vec<_> =
        overview.notices_of_no_agent.iter().map(|notice| (None, notice)).collect();
    for agent in overview.agents() {
        all.extend(agent.notices.iter().map(|notice| (Some(&agent.name), notice)));
    }
    all.sort_by_key(|(_, notice)| notice.urgency());
    let critical_count = all.partition_point(|(_, notice)| notice.severity == Severity::Critical);
    let mut items: Vec<_> =
        all.into_iter().map(|(agent, notice)| attention::notice(agent, notice)).collect();

    let of_providers =
        overview.providers.iter().filter_map(|(name, health)| providers::notice(name, health));
    items.splice(
        critical_count..critical_count,
        of_providers.chain(unbound_notice(&overview.unbound)),
    );
    let of_the_server = server_troubles.iter().map(|trouble| {
        attention::item(Severity::Critical, html! { "This server" }, exact(trouble), html! {})
    });
    of_the_server.chain(items).collect()
}

fn notice_list(notices: &[Markup], query: &Fields) -> Markup {
    let slice = Slice::of(query, "notices", NOTICES_PER_PAGE, notices.len());
    html! {
        ul.notices {
            @for notice in &notices[slice.shown.clone()] { (notice) }
            @if notices.is_empty() { li.good { span { "Nothing needs attention." } } }
        }
        (slice.links(PATH, query, "needs-attention"))
    }
}

fn unbound_notice(sandboxes: &[UnboundSandbox]) -> Option<Markup> {
    let latest = sandboxes.first()?;
    let text = html! {
        "Sandboxes that were refused, since they are bound to no agent: " (sandboxes.len())
        small { "The latest was " (relative_time(latest.last_at)) "." }
    };
    let link = html! { a href="#unbound-sandboxes" { "Sandboxes" } };
    Some(attention::item(Severity::Warning, html! { "No agent" }, text, link))
}

fn unbound_table(sandboxes: &[UnboundSandbox]) -> Markup {
    let row = |sandbox: &UnboundSandbox| {
        let records = url("/console/evidence", &[("sandbox_id", sandbox.id.as_str())]);
        [
            html! { a href=(records) { code { (sandbox.id) } } },
            html! { (grouped(sandbox.refusals)) },
            relative_time(sandbox.last_at),
        ]
    };
    html! {
        p { "To let one work, run " code { "talon agents bind <agent> <sandbox>" } "." }
        (table(["Sandbox", "#Refused calls", "Latest"], sandboxes.iter().map(row)))
    }
}
