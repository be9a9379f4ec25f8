//! The HTML document around every page, and the page that shows an error.

use axum::http::StatusCode;
use axum::response::{Html, IntoResponse, Response};
use maud::{DOCTYPE, Markup, html};

use super::text::capitalized;
use crate::error::ApiError;

/// What a console handler gives.
pub(super) type PageResult = Result<Response, ErrorPage>;

pub(super) fn document(title: &str, body: Markup) -> Html<String> {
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

/// A page with no navigation, for someone who may not be signed in.
pub(super) fn standalone(title: &str, content: Markup) -> Html<String> {
    let body = html! {
        main.alone.card {
            img src="/console/icon.svg" alt="" width="40" height="40";
            (content)
        }
    };
    document(title, body)
}

/// A refusal or a fault, shown as a page of its own.
pub(super) struct ErrorPage {
    pub(super) status: StatusCode,
    /// It is written without a capital and a full stop, as REST's messages are.
    pub(super) message: String,
    /// The text of a refused form, which is shown so that it need not be typed again.
    pub(super) typed: String,
}

impl ErrorPage {
    pub(super) fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Self { status, message: message.into(), typed: String::new() }
    }

    pub(super) fn forbidden(message: &str) -> Self {
        Self::new(StatusCode::FORBIDDEN, message)
    }
}

impl<Error: Into<ApiError>> From<Error> for ErrorPage {
    fn from(error: Error) -> Self {
        let error: ApiError = error.into();
        Self::new(error.status(), error.message())
    }
}

impl IntoResponse for ErrorPage {
    fn into_response(self) -> Response {
        let title = self.status.canonical_reason().unwrap_or_default();
        let content = html! {
            h1 { (title) }
            p role="alert" { (capitalized(&self.message)) "." }
            @if !self.typed.is_empty() { p { "You wrote:" } pre { (self.typed) } }
            p { a href="/console" { "Back to the console" } }
        };
        (self.status, standalone(title, content)).into_response()
    }
}
