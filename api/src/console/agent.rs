//! One agent: its spend, its effective policy, and the switch.

use axum::extract::Path;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Redirect};
use maud::{Markup, html};
use talon_domain::access::{KeyStatus, Scope};
use talon_domain::command::Refusal;
use talon_domain::ids::{AgentName, Owner};
use talon_domain::money::Money;
use talon_projections::fleet::{AgentView, Fleet};
use talon_projections::keys::KeyView;
use talon_projections::trend::{self, Trend, Window};
use talon_runtime::{AdminPermit, AuditPermit, now};

use super::agent_parts::{owners, status_badge};
use super::chart::{self, WindowParams};
use super::document::PageResult;
use super::fields::{Fields, url};
use super::filters::Slips;
use super::forms::{SubmittedForm, form};
use super::layout::{self, Section};
use super::markup::{
    amounts, badge, card, exact, fact, heading, money, relative_time, table, time,
};
use super::text::{counted, words};
use super::viewer::{SignedIn, Viewer};
use super::{attention, policy_table};
use crate::app::App;
use crate::error::ApiError;
use crate::queries::{agents, keys};

const KEYS_SHOWN_MAX: usize = 50;

pub(super) async fn page(viewer: Viewer, Path(name): Path<AgentName>, query: Fields) -> PageResult {
    let path = format!("/console/agents/{name}");
    let mut slips = Slips::default();
    let chosen: WindowParams = query.read(&mut slips);
    let agent = match agents::view(&viewer.app, &viewer.permit, name.clone()).await {
        Err(refusal) if refusal.status() == StatusCode::NOT_FOUND => {
            return page_of_removed(&viewer, name, chosen, &query).await;
        }
        agent => agent?,
    };
    let (window, trend) = read_trend(&viewer, vec![agent.owner()], chosen).await?;
    let admin = viewer.other_permit::<AdminPermit>();
    let keys = match &admin {
        Some(admin) => keys::of_agent(&viewer.app, admin, agent.owner()).await?,
        None => Vec::new(),
    };

    let beside = html! {
        (chart::window_tabs(&path, &query, window))
        @if admin.is_some() && agent.enabled {
            div #disable {
                (form(&viewer, &format!("{path}/disable"), html! { button.danger { "Disable now" } }))
            }
        } @else if admin.is_some() {
            // This takes the button's place, so that a second click lands on nothing.
            .vacated {}
        }
    };
    let content = html! {
        (heading(crumbs(), html! { (agent.name) " " (status_badge(&agent)) }, beside))
        (slips)
        (state(&viewer, &agent, &path))
        (file_errors(&viewer))
        @if !agent.notices.is_empty() {
            (card("Needs attention", html! {
                ul.notices { @for notice in &agent.notices { (attention::notice(Some(&agent.name), notice)) } }
            }))
        }
        (chart::charts(&trend, window))
        .columns #details {
            div {
                (card("Effective policy", policy_table::settings(&agent.effective, &trend.currency)))
                @if admin.is_some() { (card("Keys", keys_table(&agent.name, &keys))) }
            }
            div {
                (card("Budgets", budgets(&agent)))
                (card("About", about(&agent)))
            }
        }
    };
    layout::page(&viewer, Section::Fleet, agent.name.as_str(), content).await
}

/// Records and costs still name an agent that has left the policy, so their links must lead somewhere.
async fn page_of_removed(
    viewer: &Viewer,
    name: AgentName,
    chosen: WindowParams,
    query: &Fields,
) -> PageResult {
    let active = viewer.app.talon.policy().active()?;
    let agent = Some(name.clone());
    let owners = viewer.app.talon.views().read(&viewer.permit, move |reader, scope| {
        Fleet::removed_agents(reader, &active.generation, &Scope { agent, ..scope.clone() })
    });
    let owners = owners.await?;
    if owners.is_empty() {
        return Err(Refusal::AgentNotFound(name).into());
    }
    let (window, trend) = read_trend(viewer, owners, chosen).await?;
    let tabs = chart::window_tabs(&format!("/console/agents/{name}"), query, window);
    let content = html! {
        (heading(crumbs(), html! { (name) " " (badge("removed")) }, tabs))
        p.notice.info { "It is no longer in the policy. Its history stays: " (links_to_history(&name)) }
        (chart::charts(&trend, window))
    };
    layout::page(viewer, Section::Fleet, name.as_str(), content).await
}

fn crumbs() -> Markup {
    html! { a href="/console" { "Fleet" } " / Agent" }
}

async fn read_trend(
    viewer: &Viewer,
    owners: Vec<Owner>,
    chosen: WindowParams,
) -> Result<(Window, Trend), ApiError> {
    let currency = viewer.app.talon.policy().active()?.generation.policy().currency.clone();
    let trend = viewer.app.talon.views().read(&viewer.permit, move |reader, _| {
        let now = now();
        let window = chosen.or_fitting(reader, now)?;
        Ok((window, trend::in_currency(reader, &owners, window, &currency, now)?))
    });
    Ok(trend.await?)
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

/// Says why the agent is disabled, or that a command keeps it enabled. Enabling takes two clicks in two
/// places, so that no repeated click on "Disable now" can do it.
fn state(viewer: &Viewer, agent: &AgentView, path: &str) -> Markup {
    let switches = url(
        "/console/evidence",
        &[("agent_id", agent.name.as_str()), ("invocation_type", "agent_state")],
    );
    let enable = html! { .buttons { button.primary { "Enable" } } };
    html! {
        @if !agent.enabled {
            .notice.bad #disabled {
                p {
                    "Its calls and actions are denied. It was disabled by "
                    @if agent.switched_by_command { a href=(switches) { "an admin" } "." } @else { "its file." }
                }
                @if viewer.other_permit::<AdminPermit>().is_some() {
                    details #enable {
                        summary { "Let it work again" }
                        @if agent.disabled_in_file {
                            p { "This overrides " code { "enabled: false" } " in its file." }
                        }
                        (form(viewer, &format!("{path}/enable"), enable))
                    }
                }
            }
        } @else if agent.disabled_in_file {
            p.notice.warn #overridden {
                "Its file says " code { "enabled: false" }
                ", but " a href=(switches) { "an admin" } " has enabled it, which overrides the file."
            }
        }
    }
}

/// One broken file keeps the edits of all files out of force. An error's message may quote any of them, so
/// only those who see every tenant are shown it.
fn file_errors(viewer: &Viewer) -> Markup {
    let Some(auditor) = viewer.other_permit::<AuditPermit>() else { return html! {} };
    let errors = viewer.app.talon.health().status(&auditor).errors;
    html! {
        @if let Some(first) = errors.first() {
            .notice.bad #file-errors {
                p {
                    "The files have " (counted(errors.len() as u64, "error"))
                    ", so this page shows the last good policy."
                }
                p { (exact(&first.to_string())) }
            }
        }
    }
}

/// The keys that work come first, and among them the newest.
fn keys_table(agent: &AgentName, keys: &[KeyView]) -> Markup {
    let mut keys: Vec<_> = keys.iter().rev().collect();
    keys.sort_by_key(|key| key.status != KeyStatus::Active);
    let row = |key: &&KeyView| {
        [
            html! {
                code { (key.id) }
                @if let Some(secret) = &key.secret_name { small { "The secret " (secret) } }
            },
            html! {
                @if let Some(holder) = key.holder {
                    a href=(url("/console/evidence", &[("person", &holder.to_string())])) {
                        @if key.holder_name.is_empty() { (holder) } @else { (exact(&key.holder_name)) }
                    }
                }
            },
            html! {
                (badge(key.status))
                @if let Some(at) = key.expires_at { small { "Expiry: " (relative_time(at)) } }
            },
            key.last_used_at.map_or_else(|| html! { "Never" }, relative_time),
        ]
    };
    html! {
        @if keys.is_empty() {
            p.quiet { "It has none. " code { "talon agents keys add " (agent) } " issues one." }
        } @else {
            (table(["Key", "Holder", "Status", "Last used"], keys.iter().take(KEYS_SHOWN_MAX).map(row)))
        }
        @if keys.len() > KEYS_SHOWN_MAX {
            p.quiet { code { "talon agents keys list " (agent) } " shows all " (keys.len()) "." }
        }
    }
}

fn links_to_history(agent: &AgentName) -> Markup {
    let only_its_own = |path| url(path, &[("agent_id", agent.as_str())]);
    html! {
        a href=(only_its_own("/console/sessions")) { "Sessions" } " · "
        a href=(only_its_own("/console/reviews")) { "Reviews" } " · "
        a href=(only_its_own("/console/evidence")) { "Evidence" } " · "
        a href={ (only_its_own("/console/costs")) "&group_by=model" } { "Costs" }
    }
}

fn links_to_flow_verdicts(agent: &AgentName) -> Markup {
    let with_reason =
        |reason| url("/console/evidence", &[("agent_id", agent.as_str()), ("reason", reason)]);
    html! {
        a href=(with_reason("flow_policy_violation")) { "Denied" } " · "
        a href=(with_reason("flow_approval")) { "Held for approval" } " · "
        a href=(with_reason("flow_warning")) { "Warned of" }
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
    let requests = counted(agent.activity.requests, "request");
    let denials = counted(agent.activity.all_denials(), "denial");
    html! {
        dl {
            (fact("Tenant", html! { (agent.tenant_id) }))
            @if let Some(profile) = &agent.profile {
                (fact("Description", profile.description.as_deref().unwrap_or_default()))
                (fact("Purpose", &profile.use_case.purpose))
                (fact("Team", &profile.metadata.team))
                (fact("File", html! { code { (profile.file.display()) } }))
            }
            @for owner in owners(agent) { (fact(owner.role, owner.name)) }
            (fact("In all", format!("{requests}, {denials}")))
            (fact("Sandboxes", html! {
                @for binding in &agent.bindings { div { code { (binding.subject) } } }
            }))
            @if agent.effective.iter().any(|setting| setting.key == "flow_rules") {
                (fact("Flow verdicts", links_to_flow_verdicts(&agent.name)))
            }
            (fact("See", links_to_history(&agent.name)))
        }
    }
}
