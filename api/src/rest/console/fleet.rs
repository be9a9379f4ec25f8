//! The fleet: what needs attention, and then each agent.

use maud::{Markup, html};
use serde::Deserialize;
use talon_domain::Period;
use talon_projections::Scope;
use talon_projections::fleet::{AgentView, Fleet};
use talon_projections::trend::{self, Step};

use super::ROWS_PER_PAGE;
use super::chart::{self, Chosen};
use super::layout::{Page, Section};
use super::parts::{
    agent_link, badge, card, counted, empty, exact, grouped, heading, more, relative, table, url,
    words,
};
use super::viewer::{Asked, Viewer};

const NOTICES_MAX: usize = 20;

#[derive(Default, Deserialize)]
#[serde(default)]
struct From {
    from: usize,
}

pub(super) async fn page(viewer: Viewer, asked: Asked) -> Page {
    let (chosen, From { from }) = (asked.read::<Chosen>()?, asked.read()?);
    let (scope, active) = (viewer.caller().scope(), viewer.app.talon.active()?);
    let (currency, sees_all) =
        (active.generation.policy().currency.clone(), scope == Scope::default());
    let read = viewer.app.read(move |reader| {
        let when = chosen.or_fitting(reader)?;
        let agents = Fleet::all(reader, (&active.generation, &active.settings), &scope, when.1);
        let mut agents = agents.collect::<Result<Vec<_>, _>>()?;
        agents.sort_by_key(|it| it.attention.is_empty());
        let owners: Vec<_> = agents.iter().map(AgentView::owner).collect();
        let shown = owners.chunks(1).skip(from).take(ROWS_PER_PAGE);
        let own = shown.map(|owner| trend::of_owners(reader, owner, when));
        let own = own.collect::<Result<Vec<_>, _>>()?;
        Ok((trend::of_owners(reader, &owners, when)?, own, agents, when.0))
    });
    let (all, own, agents, window) = read.await?;
    let of_the_server = viewer.app.talon.attention().into_iter().filter(|_| sees_all);
    let of_the_server =
        of_the_server.map(|it| html! { li.bad { strong { "This server" } span { (exact(&it)) } } });
    let notices: Vec<_> = of_the_server.chain(agents.iter().flat_map(notices)).collect();
    let next = Some(from.saturating_add(ROWS_PER_PAGE)).filter(|it| *it < agents.len());
    let content = html! {
        (heading(html! { (counted(agents.len() as u64, "agent")) }, "Fleet", chart::windows("/console", &asked, window)))
        (card("Needs attention", html! {
            ul.notices {
                @for notice in notices.iter().take(NOTICES_MAX) { (notice) }
                @if notices.len() > NOTICES_MAX { li { span { "And " (notices.len() - NOTICES_MAX) " more, in the list below." } } }
                @if notices.is_empty() { li.good { span { "Nothing needs attention." } } }
            }
        }))
        (chart::charts(&all, window, &currency))
        (card("Agents", html! {
            @if agents.is_empty() {
                (empty("No agent yet", html! { "Run " code { "talon agents add <name>" } " beside the configuration." }))
            } @else {
                (table(["Agent", "Status", "Owners", "Today", "This month", "Activity", "#Requests", "#Denials"], agents.iter().skip(from).zip(&own).map(|(it, steps)| row(it, steps))))
                (more(next.map(|it| asked.url("/console", "from", it)), "More agents"))
            }
        }))
    };
    viewer.page(Section::Fleet, "Fleet", content).await
}

/// Each reason that the projection gives, with where to see to it.
pub(super) fn notices(agent: &AgentView) -> impl Iterator<Item = Markup> {
    agent.attention.iter().map(|reason| {
        let (name, activity) = (agent.name.as_str(), &agent.activity);
        let (reviews, own) =
            (url("/console/reviews", [("agent_id", name)]), format!("/console/agents/{name}"));
        let (tone, text, href, action) = match &**reason {
            "pending_approvals" => (
                "warn",
                format!("{} waiting", counted(activity.pending_approvals, "approval")),
                reviews,
                "Review",
            ),
            "unknown_outcomes" => (
                "bad",
                format!(
                    "{} with an unknown outcome",
                    counted(activity.unknown_operations, "operation")
                ),
                reviews,
                "Reconcile",
            ),
            "recent_failures" => {
                let href = url("/console/sessions", [("agent_id", name), ("attention", "true")]);
                (
                    "bad",
                    "A model call failed for good in the last 24 hours".into(),
                    href,
                    "Sessions",
                )
            }
            "unpriced_model" => (
                "warn",
                "A model with no price is charged at its provider's highest".into(),
                own,
                "Agent",
            ),
            "ignored_header" => {
                ("warn", "A malformed session header was left out".into(), own, "Agent")
            }
            other => ("warn", words(other), own, "Budget"),
        };
        html! { li class=(tone) { strong { (name) } span { (text) } a href=(href) { (action) } } }
    })
}

pub(super) fn owners(agent: &AgentView) -> Vec<(&'static str, &str)> {
    let named = agent.profile.iter().flat_map(|it| {
        let owners = &it.use_case.owners;
        [
            ("Owner", &it.metadata.owner),
            ("Business", &owners.business),
            ("Technical", &owners.technical),
            ("Budget", &owners.budget),
            ("Risk", &owners.risk),
        ]
    });
    named.filter(|it| !it.1.is_empty()).map(|(role, it)| (role, it.as_str())).collect()
}

pub(super) fn status(agent: &AgentView) -> Markup {
    badge(if agent.enabled { "enabled" } else { "disabled" })
}

fn row(agent: &AgentView, steps: &[Step]) -> [Markup; 8] {
    let budget = |period| {
        agent
            .budgets
            .iter()
            .find(|it| it.period == period)
            .map_or(html! { span.quiet { "No cap" } }, chart::meter)
    };
    [
        html! { strong { (agent_link(&agent.name)) } small { (agent.tenant_id) " · " (agent.activity.last_activity_at.map_or(html! { "no calls yet" }, relative)) } },
        html! { (status(agent)) @if !agent.attention.is_empty() { " " (badge("attention")) } },
        html! { @for (role, it) in owners(agent) { div title=(role) { (it) } } },
        budget(Period::Daily),
        budget(Period::Monthly),
        chart::bars(
            steps,
            ("info spark", "Requests"),
            |it| it.requests as f64,
            |it| counted(it.requests, "request"),
        ),
        html! { (grouped(agent.activity.requests)) },
        html! { (grouped(agent.activity.denials)) },
    ]
}
