//! One agent: its spend, its effective policy, and the switch.

use axum::extract::Path;
use axum::response::{IntoResponse, Redirect};
use maud::{Markup, html};
use serde_json::Value;
use talon_domain::ids::AgentName;
use talon_domain::money::Money;
use talon_projections::fleet::AgentView;
use talon_projections::trend;
use talon_runtime::{AdminPermit, now};

use super::agent_parts::{notices, owners, status_badge};
use super::chart::{self, WindowParams};
use super::document::PageResult;
use super::fields::{Fields, url};
use super::forms::{SubmittedForm, form};
use super::layout::{self, Section};
use super::markup::{amounts, card, fact, heading, money, table, time};
use super::text::{counted, list, words};
use super::viewer::{SignedIn, Viewer};
use crate::app::App;
use crate::queries::agents;

pub(super) async fn page(viewer: Viewer, Path(name): Path<AgentName>, query: Fields) -> PageResult {
    let path = format!("/console/agents/{name}");
    let agent = agents::view(&viewer.app, &viewer.permit, name).await?;
    let chosen: WindowParams = query.parse()?;
    let owner = agent.owner();
    let currency = viewer.app.talon.policy().active()?.generation.policy().currency.clone();
    let trend = viewer.app.talon.views().read(&viewer.permit, move |reader, _| {
        let now = now();
        let window = chosen.or_fitting(reader, now)?;
        Ok((window, trend::in_currency(reader, &[owner], window, &currency, now)?))
    });
    let (window, trend) = trend.await?;

    let above = html! { a href="/console" { "Fleet" } " / Agent" };
    let beside = html! {
        (chart::window_tabs(&path, &query, window))
        @if viewer.other_permit::<AdminPermit>().is_some() { (switch_form(&viewer, &agent, &path)) }
    };
    let content = html! {
        (heading(above, html! { (agent.name) " " (status_badge(&agent)) }, beside))
        @if !agent.enabled {
            p.notice.bad #disabled {
                "Its calls and actions are denied. It was disabled by "
                @if agent.switched_by_command { "a command." } @else { "its file." }
            }
        }
        @if !agent.attention.is_empty() {
            (card("Needs attention", html! {
                ul.notices { @for notice in notices(&agent) { (notice) } }
            }))
        }
        (chart::charts(&trend, window))
        .columns #details {
            (card("Effective policy", effective_policy(&agent)))
            div {
                (card("Budgets", budgets(&agent)))
                (card("About", about(&agent)))
            }
        }
    };
    layout::page(&viewer, Section::Fleet, agent.name.as_str(), content).await
}

/// Enables or disables the agent, and leads back to its page.
pub(super) async fn switch<const ENABLED: bool>(
    admin: SignedIn<AdminPermit>,
    app: App,
    Path(name): Path<AgentName>,
    _: SubmittedForm,
) -> PageResult {
    let page = format!("/console/agents/{name}");
    app.talon.policy().switch_agent(&admin.permit, name, ENABLED).await?;
    Ok(Redirect::to(&page).into_response())
}

/// The two forms have different ids, so that a live update never turns one button into the other.
fn switch_form(viewer: &Viewer, agent: &AgentView, path: &str) -> Markup {
    if agent.enabled {
        let button = html! { button.danger { "Disable now" } };
        html! { div #disable { (form(viewer, &format!("{path}/disable"), button)) } }
    } else {
        let button = html! { button.primary { "Enable" } };
        html! { div #enable { (form(viewer, &format!("{path}/enable"), button)) } }
    }
}

fn effective_policy(agent: &AgentView) -> Markup {
    let rows = agent.effective.iter().map(|setting| {
        [
            html! { code { (setting.key) } },
            html! { (setting_text(&setting.value)) },
            html! { span.badge { (setting.source) } },
        ]
    });
    table(["Setting", "Value", "Source"], rows)
}

fn setting_text(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Array(items) => list(items.iter().map(setting_text)),
        other => other.to_string(),
    }
}

fn budgets(agent: &AgentView) -> Markup {
    html! {
        dl {
            @for budget in &agent.budgets {
                (fact(&words(budget.period), html! {
                    (chart::meter(budget))
                    small {
                        @if budget.estimated > Money::ZERO {
                            (money(budget.estimated, &budget.currency)) " of it estimated. "
                        }
                        @if !budget.other_currencies.is_empty() {
                            "Not counted: " (amounts(&budget.other_currencies)) ". "
                        }
                        "Resets " (time(budget.resets_at))
                    }
                }))
            }
            @for budget in &agent.shared_budgets {
                (fact(&format!("{}, {}", words(budget.period), budget.whose()), html! {
                    (money(budget.spent, &budget.currency))
                    span.quiet { " of " (money(budget.limit, &budget.currency)) }
                }))
            }
        }
    }
}

fn about(agent: &AgentView) -> Markup {
    let only_its_own = |path| url(path, &[("agent_id", agent.name.as_str())]);
    let requests = counted(agent.activity.requests, "request");
    let denials = counted(agent.activity.denials, "denial");
    html! {
        dl {
            (fact("Tenant", html! { (agent.tenant_id) }))
            @if let Some(profile) = &agent.profile {
                (fact("Description", profile.description.as_deref().unwrap_or_default()))
                (fact("Purpose", &profile.use_case.purpose))
                (fact("Team", &profile.metadata.team))
            }
            @for owner in owners(agent) { (fact(owner.role, owner.name)) }
            (fact("So far", format!("{requests}, {denials}")))
            (fact("Sandboxes", html! {
                @for binding in &agent.bindings { div { code { (binding.subject) } } }
            }))
            (fact("See", html! {
                a href=(only_its_own("/console/sessions")) { "Sessions" } " · "
                a href=(only_its_own("/console/reviews")) { "Reviews" } " · "
                a href=(only_its_own("/console/evidence")) { "Evidence" }
            }))
        }
    }
}
