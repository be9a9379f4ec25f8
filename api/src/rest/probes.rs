//! `/health` and `/ready`, for load balancers and orchestrators.

use axum::Json;
use axum::http::StatusCode;
use serde_json::{Value, json};
use talon_runtime::Unready;

use crate::app::App;

pub(super) async fn health() -> Json<Value> {
    Json(json!({ "status": "ok", "version": env!("CARGO_PKG_VERSION") }))
}

pub(super) async fn ready(app: App) -> (StatusCode, Json<Value>) {
    match unready(&app).await {
        None => (StatusCode::OK, Json(json!({ "status": "ready" }))),
        Some(reason) => (StatusCode::SERVICE_UNAVAILABLE, Json(json!({ "status": reason.code() }))),
    }
}

/// Why new work should go elsewhere, if it should. The runtime does not know that the server has been
/// asked to stop.
pub(super) async fn unready(app: &App) -> Option<Unready> {
    match app.talon.health().unready().await {
        Some(Unready::StoreStalled) => Some(Unready::StoreStalled),
        _ if app.shutdown.is_cancelled() => Some(Unready::Stopping),
        of_the_runtime => of_the_runtime,
    }
}
