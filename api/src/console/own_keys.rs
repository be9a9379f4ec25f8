//! The page on which someone who has signed in makes and revokes their own keys.

use axum::response::{IntoResponse, Redirect};
use maud::{Markup, html};
use secrecy::ExposeSecret;
use serde::Deserialize;
use talon_domain::ids::{AgentKeyId, AgentName};
use talon_projections::keys::KeyView;
use talon_runtime::PersonPermit;

use super::document::{PageResult, standalone};
use super::forms::{SubmittedForm, form};
use super::layout::{self, Section};
use super::markup::{badge, card, empty, fact, heading, relative_time, table, time};
use super::viewer::{SignedIn, Viewer};
use crate::app::App;
use crate::queries::keys;

#[derive(Deserialize)]
struct NewKeyForm {
    agent: AgentName,
}

#[derive(Deserialize)]
struct RevocationForm {
    agent: AgentName,
    id: AgentKeyId,
}

pub(super) async fn page(person: SignedIn<PersonPermit>, app: App) -> PageResult {
    let keys = keys::own(&app, &person.permit).await?;
    let agents = person.permit.person().rights.agents.clone();
    let viewer = Viewer::of_person(app, person);
    let new_key = html! {
        label {
            "Agent"
            select name="agent" { @for agent in &agents { option { (agent) } } }
        }
        .buttons { button.primary { "Make a key" } }
    };
    let content = html! {
        (heading(html! { "Calls with these keys are recorded and charged as yours" }, "My keys", html! {}))
        (card("Keys", html! {
            @if keys.is_empty() {
                (empty("You have no keys", html! { "A key lets a program of yours work as one agent." }))
            } @else {
                (table(["Key", "Agent", "Status", "Expires", "Last used", "Action"], keys.iter().map(|key| row(&viewer, key))))
            }
        }))
        (card("New key", html! {
            @if agents.is_empty() {
                p.quiet { "None of your groups may use an agent. An admin can issue you a key." }
            } @else {
                (form(&viewer, "/console/keys/new", new_key))
            }
        }))
    };
    layout::page(&viewer, Section::OwnKeys, "My keys", content).await
}

fn row(viewer: &Viewer, key: &KeyView) -> [Markup; 6] {
    let revocation = html! {
        input type="hidden" name="agent" value=(key.agent_id);
        input type="hidden" name="id" value=(key.id);
        button.danger { "Revoke" }
    };
    [
        html! { code { (key.id) } },
        html! { (key.agent_id) },
        badge(key.status),
        key.expires_at.map_or_else(|| html! { "Never" }, time),
        key.last_used_at.map_or_else(|| html! { "Never" }, relative_time),
        form(viewer, "/console/keys/revocation", revocation),
    ]
}

/// The key stands on a page that never updates itself, since it could not be shown a second time.
pub(super) async fn issue(
    person: SignedIn<PersonPermit>,
    app: App,
    SubmittedForm(fields): SubmittedForm,
) -> PageResult {
    let NewKeyForm { agent } = fields.parse()?;
    let issued = app.talon.access().issue_own_key(&person.permit, &agent, None).await?;
    let settings = &app.talon.policy().active()?.settings;
    let content = html! {
        h1 { "Your key for " (agent) }
        p { "Copy it now. It is shown only this once." }
        pre.secret #key { (issued.key.expose_secret()) }
        dl {
            (fact("Id", html! { code { (issued.id) } }))
            @if let Some(at) = issued.expires_at { (fact("Expires", time(at))) }
            @if let Some((public_url, proxy)) = settings.public_url.as_ref().zip(settings.proxy.as_ref()) {
                (fact("Base URL", html! {
                    code { (public_url) (proxy.prefix) "/<provider>" }
                    small { "OpenAI's SDKs need " code { "/v1" } " after that." }
                }))
            }
        }
        p { a href="/console/keys" { "Back to my keys" } }
    };
    Ok(standalone("Your new key", content).into_response())
}

pub(super) async fn revoke(
    person: SignedIn<PersonPermit>,
    app: App,
    SubmittedForm(fields): SubmittedForm,
) -> PageResult {
    let RevocationForm { agent, id } = fields.parse()?;
    app.talon.access().revoke_own_key(&person.permit, agent, id).await?;
    Ok(Redirect::to("/console/keys").into_response())
}
