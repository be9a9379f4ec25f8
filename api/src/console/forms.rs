//! Writes the forms that change something, and takes back only those that the console itself served.

use axum::body::Bytes;
use axum::extract::{FromRequest, Request};
use axum::http::HeaderMap;
use maud::{Markup, html};
use talon_runtime::SignIn;

use super::document::ErrorPage;
use super::fields::Fields;
use super::viewer::Viewer;
use crate::app::App;

const TOKEN_FIELD: &str = "csrf";

/// A form that carries its viewer's token, so that [`SubmittedForm`] will take it.
pub(super) fn form(viewer: &Viewer, action: &str, fields: Markup) -> Markup {
    html! {
        form.stack method="post" action=(action) {
            input type="hidden" name=(TOKEN_FIELD) value=(viewer.sign_in.form_token);
            (fields)
        }
    }
}

/// A form that no other site sent. This is all that is asked of signing in and out.
pub(super) struct SameOriginForm(pub(super) Fields);

impl FromRequest<App> for SameOriginForm {
    type Rejection = ErrorPage;

    async fn from_request(request: Request, app: &App) -> Result<Self, ErrorPage> {
        let active = app.talon.policy().active()?;
        if !is_same_origin(request.headers(), active.settings.public_url.as_deref()) {
            let message = "this form was sent from another site; behind a proxy, set public_url";
            return Err(ErrorPage::forbidden(message));
        }
        match Bytes::from_request(request, app).await {
            Ok(body) => Ok(Self(Fields::decode(&body))),
            Err(rejection) => Err(ErrorPage::new(rejection.status(), "a form has at most 16 KiB")),
        }
    }
}

fn is_same_origin(headers: &HeaderMap, public_url: Option<&str>) -> bool {
    // A value that is not text counts as present, and matches nothing.
    let text = |name: &str| headers.get(name).map(|value| value.to_str().unwrap_or_default());
    // Browsers send this header only to https and to loopback.
    if let Some(site) = text("sec-fetch-site") {
        return site == "same-origin";
    }
    let Some(origin) = text("origin") else { return true };
    let origin_host = origin.split_once("://").map(|(_scheme, host)| host);
    public_url == Some(origin) || origin_host == text("host")
}

/// A form from a page that was served to this very sign-in. Its token is left out of the fields.
pub(super) struct SubmittedForm(pub(super) Fields);

impl FromRequest<App> for SubmittedForm {
    type Rejection = ErrorPage;

    async fn from_request(request: Request, app: &App) -> Result<Self, ErrorPage> {
        let sign_in = request.extensions().get::<SignIn>().cloned();
        let SameOriginForm(fields) = SameOriginForm::from_request(request, app).await?;
        if sign_in.is_some_and(|sign_in| sign_in.made_the_form(fields.get(TOKEN_FIELD))) {
            return Ok(Self(fields.without(TOKEN_FIELD)));
        }
        let refusal =
            ErrorPage::forbidden("this form is from another sign-in; load its page again");
        Err(ErrorPage { typed: fields.get("reason").into(), ..refusal })
    }
}
