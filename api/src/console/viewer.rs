//! Knows a caller by its cookie, and gives a page or a form the permit that it names. Someone who is
//! not signed in is sent to the sign-in page.

use axum::extract::{FromRequestParts, Request, State};
use axum::http::Method;
use axum::http::request::Parts;
use axum::middleware::Next;
use axum::response::{IntoResponse, Redirect, Response};
use talon_runtime::{AdminPermit, ApproverPermit, Permit, PersonPermit, ReadPermit, SignIn};

use super::cookies::ConsoleCookie;
use super::document::{ErrorPage, PageResult};
use super::fields::url;
use crate::app::App;
use crate::http::admission;
use crate::http::routing::PermitExtractor;

/// Leaves the [`SignIn`] in the request, if its cookie holds, and runs the request within that
/// caller's share.
pub(super) async fn admit_by_cookie(
    State(app): State<App>,
    mut request: Request,
    next: Next,
) -> PageResult {
    let cookie = ConsoleCookie::sign_in().value_in(request.headers());
    let sign_in = app.talon.access().signed_in(&cookie).await?;
    let party = sign_in.as_ref().map(|sign_in| sign_in.caller().party());
    if let Some(mut sign_in) = sign_in {
        if let Ok(tenant) = ConsoleCookie::tenant().value_in(request.headers()).parse() {
            sign_in.choose_tenant(&tenant);
        }
        request.extensions_mut().insert(sign_in);
    }
    let handle = async |request| next.run(request).await;
    Ok(admission::within_share(&app, party, request, handle).await?)
}

/// A person who is signed in. Every page takes this first, and reads with its permit.
pub(super) struct Viewer {
    pub(super) app: App,
    pub(super) permit: ReadPermit,
    pub(super) sign_in: SignIn,
}

impl Viewer {
    /// The viewer of a page that needs no right to read. Its scope may hold nothing.
    pub(super) fn of_person(app: App, person: SignedIn<PersonPermit>) -> Self {
        Self { app, permit: person.permit.read().clone(), sign_in: person.sign_in }
    }

    /// Another permit of this person's, if they have it. A page shows only the forms that would work.
    pub(super) fn other_permit<P: Permit>(&self) -> Option<P> {
        self.sign_in.caller().permit().ok()
    }
}

impl PermitExtractor for Viewer {
    type Permit = ReadPermit;
}

impl FromRequestParts<App> for Viewer {
    type Rejection = Response;

    async fn from_request_parts(request: &mut Parts, app: &App) -> Result<Self, Response> {
        let SignedIn { permit, sign_in } = SignedIn::from_request_parts(request, app).await?;
        let Ok(app) = App::from_request_parts(request, app).await;
        Ok(Self { app, permit, sign_in })
    }
}

/// A sign-in whose person has the permit `P`.
pub(super) struct SignedIn<P> {
    pub(super) permit: P,
    sign_in: SignIn,
}

impl<P> PermitExtractor for SignedIn<P> {
    type Permit = P;
}

impl<P: PersonsPermit> FromRequestParts<App> for SignedIn<P> {
    type Rejection = Response;

    async fn from_request_parts(request: &mut Parts, _: &App) -> Result<Self, Response> {
        let Some(sign_in) = request.extensions.get::<SignIn>().cloned() else {
            return Err(to_sign_in(request).into_response());
        };
        match sign_in.caller().permit() {
            Ok(permit) => Ok(Self { permit, sign_in }),
            Err(_) if request.method == Method::GET && has_only_keys(&sign_in) => {
                Err(Redirect::to("/console/keys").into_response())
            }
            Err(_) => Err(ErrorPage::forbidden(P::REFUSAL).into_response()),
        }
    }
}

/// Whether the person's groups only let them make keys.
pub(super) fn has_only_keys(sign_in: &SignIn) -> bool {
    sign_in.caller().person().is_some_and(|person| !person.sees_views())
}

/// A permit that the console's routes may need.
pub(super) trait PersonsPermit: Permit {
    /// The message for a person who does not have it.
    const REFUSAL: &str;
}

impl PersonsPermit for ReadPermit {
    const REFUSAL: &str = "this key may not see the console";
}

impl PersonsPermit for AdminPermit {
    const REFUSAL: &str = "only the admin key or an admin may do this";
}

impl PersonsPermit for PersonPermit {
    const REFUSAL: &str =
        "only someone who has signed in through the identity provider has keys of their own";
}

impl PersonsPermit for ApproverPermit {
    const REFUSAL: &str = "only an approver may do this";
}

/// Leads to the sign-in page, and from there back to the page that was wanted.
fn to_sign_in(request: &Parts) -> Redirect {
    let address = request.uri.path_and_query().map_or("", |address| address.as_str());
    let page = if request.method == Method::GET {
        address
    } else {
        // A form's address is one part longer than its page's.
        address.rsplit_once('/').map_or("", |(page, _form)| page)
    };
    Redirect::to(&url("/console/sign-in", &[("next", page)]))
}
