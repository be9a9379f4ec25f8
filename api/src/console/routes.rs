//! Every route of the console with the permit that it needs, and what is added to every answer.

use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::http::{HeaderName, HeaderValue, StatusCode, header};
use axum::middleware::{from_fn_with_state, map_response};
use axum::response::{IntoResponse, Redirect, Response};
use talon_config::Sso;
use talon_runtime::{AdminPermit, ApproverPermit, PersonPermit, ReadPermit};

use super::document::ErrorPage;
use super::{
    agent, costs, evidence, fleet, inbox, live, own_keys, record, review, search, session,
    sessions, sign_in, single_sign_on, tenants, viewer,
};
use crate::app::App;
use crate::http::routing::{Anyone, RouteEntry, RouteTable, get, post};

const FORM_BYTES_MAX: usize = 16 * 1024;

const SECURITY_HEADERS: [(HeaderName, &str); 5] = [
    (
        header::CONTENT_SECURITY_POLICY,
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
         connect-src 'self'; form-action 'self'; frame-ancestors 'none'; base-uri 'none'",
    ),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::X_FRAME_OPTIONS, "DENY"),
    (header::REFERRER_POLICY, "same-origin"),
    (header::CACHE_CONTROL, "no-store"),
];

fn table() -> RouteTable {
    let mut routes = RouteTable::default();
    routes.add(get::<Anyone>("/"), to_the_fleet);
    routes.add(get::<Anyone>("/console/"), to_the_fleet);
    routes.add(get::<Anyone>("/console/sign-in"), sign_in::page);
    routes.add(post::<Anyone>("/console/sign-in"), sign_in::sign_in);
    routes.add(post::<Anyone>("/console/sign-out"), sign_in::sign_out);
    routes.add(get::<Anyone>("/console/sso"), single_sign_on::to_the_public_url);
    routes.add(get::<Anyone>("/console/sso/start"), single_sign_on::start);
    routes.add(get::<Anyone>(Sso::CALLBACK_PATH), single_sign_on::callback);
    routes.add(post::<ReadPermit>("/console/tenant"), tenants::choose);
    routes.add(get::<PersonPermit>("/console/keys"), own_keys::page);
    routes.add(post::<PersonPermit>("/console/keys/new"), own_keys::issue);
    routes.add(post::<PersonPermit>("/console/keys/revocation"), own_keys::revoke);

    routes.add(get::<ReadPermit>("/console"), fleet::page);
    routes.add(get::<ReadPermit>("/console/agents/{name}"), agent::page);
    routes.add(post::<AdminPermit>("/console/agents/{name}/disable"), agent::switch::<false>);
    routes.add(post::<AdminPermit>("/console/agents/{name}/enable"), agent::switch::<true>);
    routes.add(get::<ReadPermit>("/console/sessions"), sessions::page);
    routes.add(get::<ReadPermit>("/console/sessions/{id}"), session::page);
    routes.add(get::<ReadPermit>("/console/reviews"), inbox::page);
    routes.add(get::<ReadPermit>("/console/reviews/{id}"), review::page);
    routes.add(post::<ApproverPermit>("/console/reviews/{id}/decision"), review::decide);
    routes.add(post::<ApproverPermit>("/console/reviews/{id}/reconciliation"), review::reconcile);
    routes.add(get::<ReadPermit>("/console/evidence"), evidence::page);
    routes.add(get::<ReadPermit>("/console/evidence/export"), evidence::export);
    routes.add(get::<ReadPermit>("/console/evidence/{id}"), record::page);
    routes.add(get::<ReadPermit>("/console/costs"), costs::page);
    routes.add(get::<ReadPermit>("/console/costs/export"), costs::export);
    routes.add(get::<ReadPermit>("/console/search"), search::page);
    routes.add(get::<ReadPermit>("/console/live"), live::changes);

    routes.add(get::<Anyone>("/console/console.css"), style_sheet);
    routes.add(get::<Anyone>("/console/console.js"), script);
    routes.add(get::<Anyone>("/console/icon.svg"), icon);
    routes.add(get::<Anyone>("/console/{*other}"), no_such_page);
    routes
}

/// Lists every route that the console serves. An agent cannot sign in, so it reaches none of those that
/// need a permit, whatever their rule allows.
pub fn routes() -> Vec<RouteEntry> {
    table().into_entries()
}

/// The console's routes behind its own admission, which knows a caller by its cookie.
pub(crate) fn router(app: &App) -> Router<App> {
    table()
        .into_router()
        .layer(from_fn_with_state(app.clone(), viewer::admit_by_cookie))
        .layer(DefaultBodyLimit::max(FORM_BYTES_MAX))
        .layer(map_response(give_rejection_a_page))
        .layer(map_response(add_security_headers))
}

/// axum refuses a malformed address in plain text.
async fn give_rejection_a_page(response: Response) -> Response {
    let media_type = response.headers().get(header::CONTENT_TYPE);
    let is_plain_text = media_type.is_some_and(|value| value.as_bytes().starts_with(b"text/plain"));
    if is_plain_text && response.status().is_client_error() {
        return ErrorPage::new(response.status(), "this address names nothing").into_response();
    }
    response
}

async fn add_security_headers(mut response: Response) -> Response {
    for (name, value) in SECURITY_HEADERS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

async fn to_the_fleet() -> Redirect {
    Redirect::to("/console")
}

async fn style_sheet() -> impl IntoResponse {
    ([(header::CONTENT_TYPE, "text/css")], include_str!("console.css"))
}

async fn script() -> impl IntoResponse {
    ([(header::CONTENT_TYPE, "text/javascript")], include_str!("console.js"))
}

async fn icon() -> impl IntoResponse {
    ([(header::CONTENT_TYPE, "image/svg+xml")], include_str!("icon.svg"))
}

async fn no_such_page() -> ErrorPage {
    ErrorPage::new(StatusCode::NOT_FOUND, "there is no such page")
}
