//! One agent: its spend, its effective policy, and the switch.

use axum::Json;
use axum::extract::Path;
use axum::response::{IntoResponse, Redirect};
use maud::{Markup, html};
use serde_json::Value;
use talon_domain::{AgentName, Money};
use talon_projections::fleet::{AgentView, Budget};
use talon_projections::trend;

use super::chart::{self, Chosen};
use super::fleet;
use super::layout::{Page, Section};
use super::parts::{card, counted, fact, heading, list, money, table, time, url, words};
use super::viewer::{Asked, Posted, Viewer};
use crate::rest::agents;

pub(super) async fn page(viewer: Viewer, Path(name): Path<AgentName>, asked: Asked) -> Page {
    let Json(agent) = agents::show(viewer.caller(), viewer.app.clone(), Path(name.clone())).await?;
    let (chosen, path) = (asked.read::<Chosen>()?, format!("/console/agents/{name}"));
    let owner = agent.owner();
    let read = viewer.app.read(move |reader| {
        let when = chosen.or_fitting(reader)?;
        Ok((trend::of_owners(reader, &[owner], when)?, when.0))
    });
    let ((steps, window), currency) =
        (read.await?, viewer.app.talon.active()?.generation.policy().currency.clone());
    let beside = html! {
        (chart::windows(&path, &asked, window))
        @if viewer.admin().is_ok() {
            // Its id changes with it, so that a live update never turns one button into the other.
            @if agent.enabled { div #disable { (viewer.form(&format!("{path}/disable"), html! { button.danger { "Disable now" } })) } }
            @else { div #enable { (viewer.form(&format!("{path}/enable"), html! { button.primary { "Enable" } })) } }
        }
    };
    let settings = agent.effective.iter().map(|it| {
        [
            html! { code { (it.key) } },
            html! { (value(&it.value)) },
            html! { span.badge { (it.source) } },
        ]
    });
    let content = html! {
        (heading(html! { a href="/console" { "Fleet" } " / Agent" }, html! { (agent.name) " " (fleet::status(&agent)) }, beside))
        @if !agent.enabled {
            p.notice.bad #disabled { "Its calls and actions are denied. It was disabled by " @if agent.switched_by_command { "a command." } @else { "its file." } }
        }
        @if !agent.attention.is_empty() {
            (card("Needs attention", html! { ul.notices { @for it in fleet::notices(&agent) { (it) } } }))
        }
        (chart::charts(&steps, window, &currency))
        .columns #details {
            (card("Effective policy", table(["Setting", "Value", "Source"], settings)))
            div {
                (card("Budgets", html! { dl { @for it in &agent.budgets { (fact(&words(it.period), budget(it))) } } }))
                (card("About", about(&agent)))
            }
        }
    };
    viewer.page(Section::Fleet, agent.name.as_str(), content).await
}

fn value(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Array(items) => list(items.iter().map(self::value)),
        other => other.to_string(),
    }
}

fn budget(it: &Budget) -> Markup {
    html! {
        (chart::meter(it))
        small { @if it.estimated > Money::ZERO { (money(it.estimated, &it.currency)) " of it estimated. " } "Resets " (time(it.resets_at)) }
    }
}

fn about(agent: &AgentView) -> Markup {
    let own = |path| url(path, [("agent_id", agent.name.as_str())]);
    html! {
        dl {
            (fact("Tenant", html! { (agent.tenant_id) }))
            @if let Some(it) = &agent.profile {
                (fact("Description", it.description.as_deref().unwrap_or_default()))
                (fact("Purpose", &it.use_case.purpose))
                (fact("Team", &it.metadata.team))
            }
            @for (role, it) in fleet::owners(agent) { (fact(role, it)) }
            (fact("So far", format!("{}, {}", counted(agent.activity.requests, "request"), counted(agent.activity.denials, "denial"))))
            (fact("Sandboxes", html! { @for it in &agent.bindings { div { code { (it.subject) } } } }))
            (fact("See", html! { a href=(own("/console/sessions")) { "Sessions" } " · " a href=(own("/console/reviews")) { "Reviews" } " · " a href=(own("/console/evidence")) { "Evidence" } }))
        }
    }
}

pub(super) async fn switch<const ENABLED: bool>(
    Path(name): Path<AgentName>,
    Posted(viewer, _): Posted,
) -> Page {
    let page = format!("/console/agents/{name}");
    let _changed =
        agents::switch::<ENABLED>(viewer.admin()?, viewer.app.clone(), Path(name)).await?;
    Ok(Redirect::to(&page).into_response())
}
