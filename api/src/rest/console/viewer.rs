//! Signing in, and the extractors that a page or a form cannot run without.

use axum::body::Bytes;
use axum::extract::{FromRequest, FromRequestParts, Request, State};
use axum::http::request::Parts;
use axum::http::{HeaderMap, Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Redirect, Response};
use maud::html;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use talon_domain::{Credential, IdentityFailure, Role};
use talon_runtime::{Party, Principal, SignIn};

use super::layout::{self, Page, Problem};
use super::parts::url;
use crate::rest::auth::{Admin, Approver, Caller};
use crate::rest::{App, admission};

const COOKIE: &str = "talon_console";
pub(super) const FORM_TOKEN: &str = "csrf";

pub(super) struct Viewer {
    pub(super) app: App,
    pub(super) sign_in: SignIn,
    pub(super) cookie: String,
}

impl Viewer {
    pub(super) fn caller(&self) -> Caller {
        Caller(self.sign_in.principal.clone())
    }

    pub(super) fn admin(&self) -> Result<Admin, Problem> {
        (self.sign_in.principal == Principal::Admin)
            .then_some(Admin)
            .ok_or_else(|| Problem::forbidden("only the admin key may do this"))
    }

    pub(super) fn approver(&self) -> Result<Approver, Problem> {
        match &self.sign_in.principal {
            Principal::Holder(it @ Credential { role: Role::Approver { .. }, .. }) => {
                Ok(Approver(it.clone()))
            }
            _ => Err(Problem::forbidden("only an approver may do this")),
        }
    }
}

fn cookie_in(headers: &HeaderMap) -> &str {
    let lines = headers.get_all(header::COOKIE).iter();
    let mut pairs = lines.flat_map(|line| line.as_bytes().split(|byte| *byte == b';'));
    let value_of_ours =
        |pair| str::from_utf8(pair).ok()?.trim().strip_prefix(COOKIE)?.strip_prefix('=');
    pairs.find_map(value_of_ours).unwrap_or_default()
}

/// The console knows its callers by their cookie. This leaves the [`SignIn`] in the request.
pub(super) async fn admit(State(app): State<App>, mut request: Request, next: Next) -> Page {
    let sign_in = app.talon.signed_in(cookie_in(request.headers())).await?;
    let party = sign_in.as_ref().map(|sign_in| Party::from(&sign_in.principal));
    if let Some(sign_in) = sign_in {
        request.extensions_mut().insert(sign_in);
    }
    Ok(admission::admit::<Problem>(&app, party, request, async |request| next.run(request).await)
        .await)
}

impl FromRequestParts<App> for Viewer {
    type Rejection = Response;

    async fn from_request_parts(request: &mut Parts, app: &App) -> Result<Self, Response> {
        let Ok(app) = App::from_request_parts(request, app).await;
        if let Some(sign_in) = request.extensions.get::<SignIn>().cloned() {
            return Ok(Self { app, sign_in, cookie: cookie_in(&request.headers).into() });
        }
        // A form's address is one part longer than its page's.
        let asked = request.uri.path_and_query().map_or("", |it| it.as_str());
        let next = if request.method == Method::GET {
            asked
        } else {
            asked.rsplit_once('/').unwrap_or_default().0
        };
        Err(Redirect::to(&url("/console/sign-in", [("next", next)])).into_response())
    }
}

/// A page's query, without the fields that its form left blank.
#[derive(Clone)]
pub(super) struct Asked(Vec<(String, String)>);

impl Asked {
    fn of(encoded: &[u8]) -> Self {
        let pairs: Vec<(String, String)> =
            serde_urlencoded::from_bytes(encoded).unwrap_or_default();
        let typed = pairs.into_iter().map(|(name, it)| (name, it.trim().replace("\r\n", "\n")));
        Self(typed.filter(|(_, it)| !it.is_empty()).collect())
    }

    pub(super) fn get(&self, name: &str) -> &str {
        self.0.iter().find(|it| it.0 == name).map_or("", |it| &it.1)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn without(&self, name: &str) -> Self {
        Self(self.0.iter().filter(|it| it.0 != name).cloned().collect())
    }

    /// The same query at `path`, with one field changed.
    pub(super) fn url(&self, path: &str, name: &str, value: impl ToString) -> String {
        url(path, self.without(name).0.into_iter().chain([(name.into(), value.to_string())]))
    }

    pub(super) fn read<T: DeserializeOwned>(&self) -> Result<T, Problem> {
        let encoded = serde_urlencoded::to_string(&self.0).unwrap_or_default();
        serde_urlencoded::from_str(&encoded).map_err(|it| {
            Problem(
                StatusCode::BAD_REQUEST,
                format!("a field of this address or form is wrong ({it})"),
            )
        })
    }
}

impl FromRequestParts<App> for Asked {
    type Rejection = Problem;

    async fn from_request_parts(request: &mut Parts, _: &App) -> Result<Self, Problem> {
        Ok(Self::of(request.uri.query().unwrap_or_default().as_bytes()))
    }
}

/// A form that no other site sent.
pub(super) struct OwnForm(Asked);

impl FromRequest<App> for OwnForm {
    type Rejection = Problem;

    async fn from_request(request: Request, app: &App) -> Result<Self, Problem> {
        let headers = request.headers();
        let text = |name: &str| headers.get(name).map(|it| it.to_str().unwrap_or_default());
        let public_url = app.talon.active()?.settings.public_url.clone();
        let is_ours = |origin: &str| {
            public_url.as_deref() == Some(origin)
                || origin.split_once("://").map(|it| it.1) == text("host")
        };
        // Browsers send the first only to https and to loopback.
        if !text("sec-fetch-site")
            .map_or(text("origin").is_none_or(is_ours), |it| it == "same-origin")
        {
            return Err(Problem::forbidden(
                "this form was sent from another site; behind a proxy, set public_url",
            ));
        }
        let body = Bytes::from_request(request, app).await;
        Ok(Self(Asked::of(
            &body.map_err(|it| Problem(it.status(), "a form has at most 16 KiB".into()))?,
        )))
    }
}

/// A form from a page that this viewer was served.
pub(super) struct Posted(pub(super) Viewer, pub(super) Asked);

impl FromRequest<App> for Posted {
    type Rejection = Response;

    async fn from_request(request: Request, app: &App) -> Result<Self, Response> {
        let (mut head, body) = request.into_parts();
        let viewer = Viewer::from_request_parts(&mut head, app).await?;
        let form = OwnForm::from_request(Request::from_parts(head, body), app).await;
        let OwnForm(fields) = form.map_err(IntoResponse::into_response)?;
        if !viewer.sign_in.made_the_form(fields.get(FORM_TOKEN)) {
            return Err(Problem::forbidden(
                "this form is from another sign-in; load its page again",
            )
            .into_response());
        }
        Ok(Self(viewer, fields.without(FORM_TOKEN)))
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Attempt {
    key: String,
    next: String,
}

fn form_page(next: &str, refusal: Option<&str>) -> Response {
    let body = html! {
        h1 { "Sign in to Talon" }
        form.stack method="post" action="/console/sign-in" {
            @if let Some(refusal) = refusal { p.notice.bad role="alert" { (refusal) } }
            input type="hidden" name="next" value=(next);
            label { "Key" input type="password" name="key" required autofocus autocomplete="current-password"; }
            button.primary { "Sign in" }
        }
        p.quiet { "Use your approver's credential, a read-only key, or the admin key in " code { "keys/admin.key" } "." }
    };
    (refusal.map_or(StatusCode::OK, |_| StatusCode::UNAUTHORIZED), layout::alone("Sign in", body))
        .into_response()
}

pub(super) async fn form(asked: Asked) -> Response {
    form_page(asked.get("next"), None)
}

pub(super) async fn sign_in(app: App, headers: HeaderMap, OwnForm(fields): OwnForm) -> Page {
    let Attempt { key, next } = fields.read()?;
    let Some(cookie) = app.talon.sign_in(&key).await? else {
        app.talon.refuse_credential(IdentityFailure::SignIn).await;
        return Ok(form_page(&next, Some("That key is unknown or revoked, or it is an agent's.")));
    };
    let viewer = app.talon.signed_in(&cookie).await?.map(|sign_in| Viewer {
        app: app.clone(),
        sign_in,
        cookie: String::new(),
    });
    let is_a_page = next.starts_with("/console/") || next.starts_with("/console?");
    let next = match viewer.map(|it| it.approver()) {
        _ if is_a_page && next.bytes().all(|it| it.is_ascii_graphic()) => &next,
        Some(Ok(_)) => "/console/reviews",
        _ => "/console",
    };
    let is_secure = app.talon.active()?.settings.api_tls.is_some()
        || headers.get(header::ORIGIN).is_some_and(|it| it.as_bytes().starts_with(b"https:"));
    Ok(with_cookie(&cookie, SignIn::LIFETIME.as_secs(), is_secure, next))
}

pub(super) async fn sign_out(Posted(viewer, _): Posted) -> Response {
    viewer.app.talon.sign_out(&viewer.sign_in);
    with_cookie("", 0, false, "/console/sign-in")
}

/// `Strict` would make a link from a chat room look signed out.
fn with_cookie(value: &str, seconds: u64, is_secure: bool, next: &str) -> Response {
    let secure = if is_secure { "; Secure" } else { "" };
    let cookie = format!(
        "{COOKIE}={value}; Path=/console; Max-Age={seconds}; HttpOnly; SameSite=Lax{secure}"
    );
    ([(header::SET_COOKIE, cookie)], Redirect::to(next)).into_response()
}
