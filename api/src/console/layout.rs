//! The navigation around every page of someone who is signed in.

use axum::response::IntoResponse;
use maud::{Markup, html};
use talon_domain::access::{Credential, Role};
use talon_runtime::Principal;

use super::document::{PageResult, document};
use super::forms::form;
use super::text::list;
use super::viewer::Viewer;
use super::worklist;

/// Above this, the number beside "Reviews" only says that there are more.
const WAITING_SHOWN_MAX: usize = 9;

/// The part of the console that a page belongs to.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Section {
    Fleet,
    Sessions,
    Reviews,
    Evidence,
}

/// Puts a page's content into the layout.
pub(super) async fn page(
    viewer: &Viewer,
    section: Section,
    title: &str,
    content: Markup,
) -> PageResult {
    let waiting = worklist::count_waiting(viewer, WAITING_SHOWN_MAX + 1).await?;
    let body = html! {
        a.skip href="#main" { "Skip to the content" }
        header.side {
            a.brand href="/console" {
                img src="/console/icon.svg" alt="" width="26" height="26";
                "Talon"
            }
            (navigation(section, waiting))
            .who {
                span #live role="status" {}
                .name { (name_and_role(viewer)) }
                (form(viewer, "/console/sign-out", html! { button.plain { "Sign out" } }))
            }
        }
        main #main tabindex="-1" { (content) }
    };
    Ok(document(title, body).into_response())
}

fn navigation(current: Section, waiting: usize) -> Markup {
    let sections = [
        (Section::Fleet, "Fleet", "/console"),
        (Section::Sessions, "Sessions", "/console/sessions"),
        (Section::Reviews, "Reviews", "/console/reviews"),
        (Section::Evidence, "Evidence", "/console/evidence"),
    ];
    html! {
        nav #nav aria-label="Sections" {
            @for (section, name, href) in sections {
                a href=(href) aria-current=[(section == current).then_some("page")] {
                    (name)
                    @if section == Section::Reviews && waiting > 0 {
                        span.count {
                            (waiting.min(WAITING_SHOWN_MAX))
                            @if waiting > WAITING_SHOWN_MAX { "+" }
                        }
                    }
                }
            }
        }
    }
}

/// Says who is signed in. This only words it, and decides nothing.
fn name_and_role(viewer: &Viewer) -> Markup {
    let shown = |name: &str, role: &str| html! { strong { (name) } small { (role) } };
    match viewer.sign_in.caller().principal() {
        Principal::Holder(Credential { name, role: Role::Approver { groups, .. }, .. }) => {
            shown(name.as_str(), &format!("Approver in {}", list(groups)))
        }
        Principal::Holder(credential) => shown(credential.name.as_str(), "Read-only"),
        // An agent cannot sign in.
        Principal::Admin | Principal::Agent(_) => shown("Admin", "The admin key"),
    }
}
