//! Joins REST, MCP and the console into one router, each behind its admission.

use std::sync::Arc;

use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::middleware::{from_fn_with_state, map_request, map_response};
use talon_runtime::Talon;
use tokio_util::sync::CancellationToken;

use crate::app::App;
use crate::http::body::{self, BODY_BYTES_MAX};
use crate::http::identify::{self, KeyAdmission};
use crate::http::rejections;
use crate::rest::routes as rest_routes;
use crate::{console, mcp};

/// The router of REST, MCP and the console. It identifies its callers itself, so it may be served on
/// any socket. Cancelling `shutdown` ends its long polls, feeds and downloads.
pub fn router(talon: Arc<Talon>, shutdown: CancellationToken) -> Router {
    let app = App::new(talon, shutdown);
    let rest = rest_routes::all().into_table();
    let admission = KeyAdmission { app: app.clone(), open_paths: rest.open_paths().into() };
    let with_keys = rest
        .into_router()
        .merge(mcp::router())
        .layer(from_fn_with_state(admission, identify::admit_by_key))
        .layer(DefaultBodyLimit::max(BODY_BYTES_MAX))
        .layer(map_response(rejections::add_code));
    // The router that is merged last answers for unknown routes.
    console::router(&app).merge(with_keys).layer(map_request(body::with_deadline)).with_state(app)
}
