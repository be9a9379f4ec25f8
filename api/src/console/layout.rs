//! The navigation around every page of someone who is signed in.

use axum::response::IntoResponse;
use maud::{Markup, html};
use talon_domain::access::{Credential, Role};
use talon_runtime::{Fault, Principal};

use super::document::{PageResult, document};
use super::forms::form;
use super::tenants;
use super::text::{capitalized, list};
use super::viewer::{Viewer, has_only_keys};
use super::worklist::Worklist;

/// The part of the console that a page belongs to.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Section {
    Fleet,
    Sessions,
    Reviews,
    Evidence,
    Costs,
    Search,
    OwnKeys,
}

/// Puts a page's content into the layout.
pub(super) async fn page(
    viewer: &Viewer,
    section: Section,
    title: &str,
    content: Markup,
) -> PageResult {
    page_with_search(viewer, section, title, "", content).await
}

/// Does the same, with a text in the search box.
pub(super) async fn page_with_search(
    viewer: &Viewer,
    section: Section,
    title: &str,
    search_text: &str,
    content: Markup,
) -> PageResult {
    let waiting = Worklist::read(viewer, &viewer.permit).await?;
    let name_and_role = name_and_role(viewer).await?;
    let body = html! {
        a.skip href="#main" { "Skip to the content" }
        header.side {
            a.brand href="/console" {
                img src="/console/icon.svg" alt="" width="26" height="26";
                "Talon"
            }
            @if !has_only_keys(&viewer.sign_in) {
                form #search action="/console/search" role="search" aria-label="Everything" {
                    input type="search" name="q" value=(search_text) required autocapitalize="off"
                        aria-label="Search for a record, session, operation, agent or person"
                        placeholder="Search ids and names";
                }
            }
            (navigation(viewer, section, &waiting))
            .who {
                @if !has_only_keys(&viewer.sign_in) { span #live role="status" {} }
                .name { (name_and_role) }
                (tenants::chooser(viewer))
                (form(viewer, "/console/sign-out", html! { button.plain { "Sign out" } }))
            }
        }
        main #main tabindex="-1" { (content) }
    };
    Ok(document(title, body).into_response())
}

fn navigation(viewer: &Viewer, current: Section, waiting: &Worklist) -> Markup {
    let views = [
        (Section::Fleet, "Fleet", "/console"),
        (Section::Sessions, "Sessions", "/console/sessions"),
        (Section::Reviews, "Reviews", "/console/reviews"),
        (Section::Evidence, "Evidence", "/console/evidence"),
        (Section::Costs, "Costs", "/console/costs"),
    ];
    let mut sections = if has_only_keys(&viewer.sign_in) { Vec::new() } else { views.to_vec() };
    if viewer.sign_in.caller().person().is_some() {
        sections.push((Section::OwnKeys, "My keys", "/console/keys"));
    }
    html! {
        nav #nav aria-label="Sections" {
            @for (section, name, href) in sections {
                a href=(href) aria-current=[(section == current).then_some("page")] {
                    (name)
                    @if section == Section::Reviews && !waiting.is_empty() {
                        span.count { (waiting.count_in_words()) }
                    }
                }
            }
        }
    }
}

/// Says who is signed in. This only words it, and decides nothing.
async fn name_and_role(viewer: &Viewer) -> Result<Markup, Fault> {
    let shown = |name: &str, role: &str| html! { strong { (name) } small { (role) } };
    Ok(match viewer.sign_in.caller().principal() {
        Principal::Holder(Credential { name, role: Role::Approver { groups, .. }, .. }) => {
            shown(name.as_str(), &format!("Approver in {}", list(groups)))
        }
        Principal::Holder(credential) => shown(credential.name.as_str(), "Read-only"),
        Principal::Person(person) => {
            let names = viewer
                .app
                .talon
                .views()
                .names_of(&viewer.permit, [person.id.into()].into())
                .await?;
            shown(&names.name_or_id(person.id), &capitalized(&person.rights.to_string()))
        }
        // An agent cannot sign in.
        Principal::Admin | Principal::Agent(_) => shown("Admin", "The admin key"),
    })
}
