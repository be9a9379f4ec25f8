//! Signing in with a key, and signing out.

use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{Html, IntoResponse, Redirect};
use maud::html;
use serde::Deserialize;
use talon_runtime::ApproverPermit;

use super::cookies::ConsoleCookie;
use super::document::{PageResult, standalone};
use super::fields::{Fields, url};
use super::forms::SameOriginForm;
use crate::app::App;

#[derive(Default, Deserialize)]
#[serde(default)]
struct SignInForm {
    key: String,
    /// The page that the person wanted.
    next: String,
}

pub(super) async fn page(app: App, query: Fields) -> Html<String> {
    form_page(&app, query.get("next"), None)
}

fn form_page(app: &App, next: &str, refusal: Option<&str>) -> Html<String> {
    let has_sso = app.talon.policy().active().is_ok_and(|active| active.settings.sso.is_some());
    let content = html! {
        h1 { "Sign in to Talon" }
        @if has_sso {
            p {
                a.button.primary #sso href=(url("/console/sso", &[("next", next)])) autofocus {
                    "Sign in with your company account"
                }
            }
            p.quiet { "Or sign in with a key." }
        }
        form.stack method="post" action="/console/sign-in" {
            @if let Some(refusal) = refusal {
                p.notice.bad role="alert" { (refusal) }
            }
            input type="hidden" name="next" value=(next);
            label {
                "Key"
                input type="password" name="key" required autofocus[!has_sso] autocomplete="current-password";
            }
            button.primary[!has_sso] { "Sign in" }
        }
        p.quiet {
            "Use your approver's credential, a read-only key, or the admin key in "
            code { "keys/admin.key" } " in the data directory, which is usually " code { "~/.talon" } "."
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
        let page = form_page(
            &app,
            &next,
            Some("That key is unknown or revoked, has expired, or is an agent's."),
        );
        return Ok((StatusCode::UNAUTHORIZED, page).into_response());
    };
    let origin = headers.get(header::ORIGIN);
    let is_secure = app.talon.policy().active()?.settings.api_tls.is_some()
        || origin.is_some_and(|origin| origin.as_bytes().starts_with(b"https:"));
    enter(&app, &cookie, &next, is_secure).await
}

/// Sets a new sign-in's cookie, and leads to the page that was wanted or else to the most useful one.
pub(super) async fn enter(app: &App, cookie: &str, next: &str, is_secure: bool) -> PageResult {
    let sign_in = app.talon.access().signed_in(cookie).await?;
    let is_approver =
        sign_in.is_some_and(|sign_in| sign_in.caller().permit::<ApproverPermit>().is_ok());
    let first_page = if is_console_page(next) {
        next
    } else if is_approver {
        "/console/reviews"
    } else {
        "/console"
    };
    let set_cookie = ConsoleCookie::sign_in().set(cookie, is_secure);
    Ok(([(header::SET_COOKIE, set_cookie)], Redirect::to(first_page)).into_response())
}

/// Anyone can write a link to the sign-in page, so it must never lead on to another site.
fn is_console_page(address: &str) -> bool {
    let is_below_console = address.starts_with("/console/") || address.starts_with("/console?");
    is_below_console && address.bytes().all(|byte| byte.is_ascii_graphic())
}

/// This needs no permit, so that it also ends a sign-in whose rights are not confirmed at the moment. It
/// needs no token either, since a tab from before the latest sign-in has an older one.
pub(super) async fn sign_out(app: App, headers: HeaderMap, _: SameOriginForm) -> PageResult {
    let cookie = ConsoleCookie::sign_in();
    app.talon.access().end_cookie(&cookie.value_in(&headers)).await?;
    Ok(([(header::SET_COOKIE, cookie.clear())], Redirect::to("/console/sign-in")).into_response())
}
