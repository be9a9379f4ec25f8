//! The way to the identity provider and back, for the console and for `talon login`.

use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Redirect};
use maud::html;
use talon_runtime::{BegunSignIn, FinishedSignIn, ProviderAnswer, SignInFailure, SignInPurpose};

use super::cookies::ConsoleCookie;
use super::document::{ErrorPage, PageResult, standalone};
use super::fields::{Fields, url};
use super::sign_in::enter;
use crate::app::App;

/// The page that was wanted travels in a cookie, which has at most 4 KiB.
const NEXT_BYTES_MAX: usize = 2048;

fn refusal(failure: SignInFailure) -> ErrorPage {
    let status = match failure {
        SignInFailure::NotConfigured => StatusCode::NOT_FOUND,
        _ if failure.is_a_fault() => StatusCode::SERVICE_UNAVAILABLE,
        _ => StatusCode::UNAUTHORIZED,
    };
    ErrorPage::new(status, failure.to_string())
}

fn public_url(app: &App) -> Result<String, ErrorPage> {
    let settings = &app.talon.policy().active()?.settings;
    let public_url = settings.sso.as_ref().and(settings.public_url.clone());
    public_url.ok_or_else(|| refusal(SignInFailure::NotConfigured))
}

/// The provider sends people back to `public_url`, so the cookie must be set there, under whichever name
/// they have reached this server.
pub(super) async fn to_the_public_url(app: App, query: Fields) -> PageResult {
    let passed_on = ["next", "challenge", "port"].map(|name| (name, query.get(name)));
    let start = url(&format!("{}/console/sso/start", public_url(&app)?), &passed_on);
    Ok(Redirect::to(&start).into_response())
}

fn purpose_in(query: &Fields) -> Option<SignInPurpose> {
    if query.get("challenge").is_empty() {
        let next = Some(query.get("next")).filter(|next| next.len() <= NEXT_BYTES_MAX);
        return Some(SignInPurpose::Console { next: next.unwrap_or_default().into() });
    }
    let port = match query.get("port") {
        "" => None,
        port => Some(port.parse().ok()?),
    };
    Some(SignInPurpose::CommandLine { challenge: query.get("challenge").parse().ok()?, port })
}

pub(super) async fn start(app: App, query: Fields) -> PageResult {
    let Some(purpose) = purpose_in(&query) else {
        return Err(ErrorPage::new(
            StatusCode::BAD_REQUEST,
            "this address is not whole; copy it again",
        ));
    };
    let is_secure = public_url(&app)?.starts_with("https:");
    let begun = app.talon.access().begin_single_sign_on(purpose).await;
    let BegunSignIn { url, state, cookie } = begun.map_err(refusal)?;
    let set_cookie = ConsoleCookie::begun_sign_in(state).set(&cookie, is_secure);
    Ok(([(header::SET_COOKIE, set_cookie)], Redirect::to(&url)).into_response())
}

pub(super) async fn callback(app: App, headers: HeaderMap, query: Fields) -> PageResult {
    let is_secure = public_url(&app)?.starts_with("https:");
    let state = query.get("state");
    let begun = state.parse().map(ConsoleCookie::begun_sign_in);
    let begun = begun.map_err(|_| refusal(SignInFailure::NotBegunHere))?;
    let code = match query.get("code") {
        "" => Err(query.get("error")),
        code => Ok(code),
    };
    let answer = ProviderAnswer { state, code, cookie: &begun.value_in(&headers) };
    let finished = app.talon.access().finish_single_sign_on(answer).await;
    let FinishedSignIn { purpose, ticket } = finished.map_err(refusal)?;

    let mut response = match purpose {
        SignInPurpose::Console { next } => enter(&app, &ticket, &next, is_secure).await?,
        SignInPurpose::CommandLine { port: Some(port), .. } => {
            link_to_the_command_line(port, &ticket).into_response()
        }
        SignInPurpose::CommandLine { port: None, .. } => code_to_paste(&ticket).into_response(),
    };
    if let Ok(clear) = HeaderValue::try_from(begun.clear()) {
        response.headers_mut().append(header::SET_COOKIE, clear);
    }
    Ok(response)
}

/// A redirect would hand the sign-in to whoever listens on that port, with no more than a click on a link
/// that anyone can write.
fn link_to_the_command_line(port: u16, ticket: &str) -> impl IntoResponse + use<> {
    let address = url(&format!("http://127.0.0.1:{port}/"), &[("code", ticket)]);
    let content = html! {
        h1 { "Finish signing in" }
        p { "Go on only if you have just run " code { "talon login" } " on this machine." }
        p { a.button.primary #finish href=(address) { "Sign in to the command line" } }
    };
    standalone("Finish signing in", content)
}

fn code_to_paste(ticket: &str) -> impl IntoResponse + use<> {
    let content = html! {
        h1 { "Finish signing in" }
        p { "Paste this code into the terminal in which you ran " code { "talon login" } "." }
        pre.secret #code { (ticket) }
        p.notice.warn { "If someone else sent you here, close this page. With this code they could act as you." }
    };
    standalone("Finish signing in", content)
}
