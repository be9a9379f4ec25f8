//! Signing in with a key, and signing out.

use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{Html, IntoResponse, Redirect, Response};
use maud::html;
use serde::Deserialize;
use talon_runtime::ApproverPermit;

use super::cookies;
use super::document::{PageResult, standalone};
use super::fields::Fields;
use super::forms::{SameOriginForm, SubmittedForm};
use super::viewer::Viewer;
use crate::app::App;

#[derive(Default, Deserialize)]
#[serde(default)]
struct SignInForm {
    key: String,
    /// The page that the person wanted.
    next: String,
}

pub(super) async fn page(query: Fields) -> Html<String> {
    form_page(query.get("next"), None)
}

fn form_page(next: &str, refusal: Option<&str>) -> Html<String> {
    let content = html! {
        h1 { "Sign in to Talon" }
        form.stack method="post" action="/console/sign-in" {
            @if let Some(refusal) = refusal {
                p.notice.bad role="alert" { (refusal) }
            }
            input type="hidden" name="next" value=(next);
            label {
                "Key"
                input type="password" name="key" required autofocus autocomplete="current-password";
            }
            button.primary { "Sign in" }
        }
        p.quiet {
            "Use your approver's credential, a read-only key, or the admin key in "
            code { "keys/admin.key" } "."
        }
    };
    standalone("Sign in", content)
}

pub(super) async fn sign_in(
    app: App,
    headers: HeaderMap,
    SameOriginForm(fields): SameOriginForm,
) -> PageResult {
    let SignInForm { key, next } = fields.parse()?;
    let Some(cookie) = app.talon.access().sign_in(&key).await? else {
        let page = form_page(&next, Some("That key is unknown or revoked, or it is an agent's."));
        return Ok((StatusCode::UNAUTHORIZED, page).into_response());
    };
    let sign_in = app.talon.access().signed_in(&cookie).await?;
    let is_approver =
        sign_in.is_some_and(|sign_in| sign_in.caller().permit::<ApproverPermit>().is_ok());
    let first_page = if is_console_page(&next) {
        &next
    } else if is_approver {
        "/console/reviews"
    } else {
        "/console"
    };
    let origin = headers.get(header::ORIGIN);
    let is_secure = app.talon.policy().active()?.settings.api_tls.is_some()
        || origin.is_some_and(|origin| origin.as_bytes().starts_with(b"https:"));
    let set_cookie = cookies::set(&cookie, is_secure);
    Ok(([(header::SET_COOKIE, set_cookie)], Redirect::to(first_page)).into_response())
}

/// Anyone can write a link to the sign-in page, so it must never lead on to another site.
fn is_console_page(address: &str) -> bool {
    let is_below_console = address.starts_with("/console/") || address.starts_with("/console?");
    is_below_console && address.bytes().all(|byte| byte.is_ascii_graphic())
}

pub(super) async fn sign_out(viewer: Viewer, _: SubmittedForm) -> Response {
    viewer.app.talon.access().sign_out(&viewer.sign_in);
    ([(header::SET_COOKIE, cookies::clear())], Redirect::to("/console/sign-in")).into_response()
}
