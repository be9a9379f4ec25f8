//! What is around every page, and the page of a refusal.

use axum::http::StatusCode;
use axum::response::{Html, IntoResponse, Response};
use maud::{DOCTYPE, Markup, html};
use talon_domain::{Credential, Role};
use talon_runtime::Principal;

use super::inbox;
use super::parts::{list, sentence};
use super::viewer::{FORM_TOKEN, Viewer};
use crate::rest::error::ApiError;

const COUNTED_MAX: usize = 9;

pub(super) type Page = Result<Response, Problem>;

pub(super) struct Problem(pub(super) StatusCode, pub(super) String);

impl Problem {
    pub(super) fn forbidden(message: &str) -> Self {
        Self(StatusCode::FORBIDDEN, message.into())
    }
}

impl<E: Into<ApiError>> From<E> for Problem {
    fn from(error: E) -> Self {
        let (status, message) = error.into().into_parts();
        Self(status, message)
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let title = self.0.canonical_reason().unwrap_or_default();
        let body = html! { h1 { (title) } p role="alert" { (sentence(&self.1)) "." } p { a href="/console" { "Back to the console" } } };
        (self.0, alone(title, body)).into_response()
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Section {
    Fleet,
    Sessions,
    Reviews,
    Evidence,
}

fn document(title: &str, body: Markup) -> Html<String> {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width,initial-scale=1";
                title { (title) " · Talon" }
                link rel="icon" href="/console/icon.svg";
                link rel="stylesheet" href="/console/console.css";
                script type="module" src="/console/console.js" {}
            }
            body { (body) }
        }
    };
    Html(page.into_string())
}

/// A page with no navigation.
pub(super) fn alone(title: &str, body: Markup) -> Html<String> {
    document(
        title,
        html! { main.alone.card { img src="/console/icon.svg" alt="" width="40" height="40"; (body) } },
    )
}

impl Viewer {
    /// A form that changes something.
    pub(super) fn form(&self, action: &str, fields: Markup) -> Markup {
        html! {
            form.stack method="post" action=(action) {
                input type="hidden" name=(FORM_TOKEN) value=(self.sign_in.form_token);
                (fields)
            }
        }
    }

    fn name_and_role(&self) -> (&str, String) {
        match &self.sign_in.principal {
            Principal::Holder(Credential { name, role: Role::Approver { groups, .. }, .. }) => {
                (name.as_str(), format!("Approver in {}", list(groups)))
            }
            Principal::Holder(it) => (it.name.as_str(), "Read-only".into()),
            _ => ("Admin", "The admin key".into()),
        }
    }

    pub(super) async fn page(&self, section: Section, title: &str, content: Markup) -> Page {
        let (waiting, seen) = (inbox::count(self, COUNTED_MAX + 1).await?, self.name_and_role());
        let sections = [
            (Section::Fleet, "Fleet", "/console"),
            (Section::Sessions, "Sessions", "/console/sessions"),
            (Section::Reviews, "Reviews", "/console/reviews"),
            (Section::Evidence, "Evidence", "/console/evidence"),
        ];
        let body = html! {
            a.skip href="#main" { "Skip to the content" }
            header.side {
                a.brand href="/console" { img src="/console/icon.svg" alt="" width="26" height="26"; "Talon" }
                nav #nav aria-label="Sections" {
                    @for (it, name, href) in sections {
                        a href=(href) aria-current=[(it == section).then_some("page")] {
                            (name)
                            @if it == Section::Reviews && waiting > 0 {
                                span.count { (waiting.min(COUNTED_MAX)) @if waiting > COUNTED_MAX { "+" } }
                            }
                        }
                    }
                }
                .who {
                    span #live role="status" {}
                    .name { strong { (seen.0) } small { (seen.1) } }
                    (self.form("/console/sign-out", html! { button.plain { "Sign out" } }))
                }
            }
            main #main tabindex="-1" { (content) }
        };
        Ok(document(title, body).into_response())
    }
}
