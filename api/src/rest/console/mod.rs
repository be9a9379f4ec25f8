//! The console: pages over the REST API's own handlers and projections. It holds no rule, computes
//! no status, and no GET changes anything.

mod agent;
mod chart;
mod evidence;
mod fleet;
mod inbox;
mod layout;
mod live;
mod parts;
mod record;
mod review;
mod session;
mod sessions;
mod timeline;
mod viewer;

use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::http::{HeaderName, HeaderValue, StatusCode, header};
use axum::middleware::{from_fn_with_state, map_response};
use axum::response::IntoResponse;
use axum::response::{Redirect, Response};
use axum::routing::{get, post};

use self::layout::Problem;
use super::App;

const FORM_BYTES_MAX: usize = 16 * 1024;
const ROWS_PER_PAGE: usize = 50;

const HEADERS: [(HeaderName, &str); 5] = [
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

pub(super) fn router(app: &App) -> Router<App> {
    let file = |kind: &'static str, text: &'static str| {
        get(move || async move { ([(header::CONTENT_TYPE, kind)], text) })
    };
    let home = || get(async || Redirect::to("/console"));
    Router::new()
        .route("/", home())
        .route("/console/", home())
        .route("/console", get(fleet::page))
        .route("/console/sign-in", get(viewer::form).post(viewer::sign_in))
        .route("/console/sign-out", post(viewer::sign_out))
        .route("/console/agents/{name}", get(agent::page))
        .route("/console/agents/{name}/disable", post(agent::switch::<false>))
        .route("/console/agents/{name}/enable", post(agent::switch::<true>))
        .route("/console/sessions", get(sessions::page))
        .route("/console/sessions/{id}", get(session::page))
        .route("/console/reviews", get(inbox::page))
        .route("/console/reviews/{id}", get(review::page))
        .route("/console/reviews/{id}/decision", post(review::decide))
        .route("/console/reviews/{id}/reconciliation", post(review::reconcile))
        .route("/console/evidence", get(evidence::page))
        .route("/console/evidence/export", get(evidence::export))
        .route("/console/evidence/{id}", get(record::page))
        .route("/console/live", get(live::changes))
        .route("/console/console.css", file("text/css", include_str!("console.css")))
        .route("/console/console.js", file("text/javascript", include_str!("console.js")))
        .route("/console/icon.svg", file("image/svg+xml", include_str!("icon.svg")))
        .route(
            "/console/{*other}",
            get(async || Problem(StatusCode::NOT_FOUND, "there is no such page".into())),
        )
        .layer(from_fn_with_state(app.clone(), viewer::admit))
        .layer(DefaultBodyLimit::max(FORM_BYTES_MAX))
        .layer(map_response(async |mut response: Response| {
            let is_a_rejection = response
                .headers()
                .get(header::CONTENT_TYPE)
                .is_some_and(|it| it.as_bytes().starts_with(b"text/plain"));
            if is_a_rejection && response.status().is_client_error() {
                response =
                    Problem(response.status(), "this address names nothing".into()).into_response();
            }
            response
                .headers_mut()
                .extend(HEADERS.map(|(name, it)| (name, HeaderValue::from_static(it))));
            response
        }))
}
