//! Knows a caller by its cookie, and gives a page or a form the permit that it names. Someone who is
//! not signed in is sent to the sign-in page.

use axum::extract::{FromRequestParts, Request, State};
use axum::http::Method;
use axum::http::request::Parts;
use axum::middleware::Next;
use axum::response::{IntoResponse, Redirect, Response};
use talon_runtime::{AdminPermit, ApproverPermit, Permit, ReadPermit, SignIn};

use super::cookies;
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
    let sign_in = app.talon.access().signed_in(&cookies::value_in(request.headers())).await?;
    let party = sign_in.as_ref().map(|sign_in| sign_in.caller().party());
    if let Some(sign_in) = sign_in {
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
            Err(_) => Err(ErrorPage::forbidden(P::REFUSAL).into_response()),
        }
    }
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
    const REFUSAL: &str = "only the admin key may do this";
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
