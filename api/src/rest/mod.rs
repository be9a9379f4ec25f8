//! The REST API. The command line is one of its clients.

mod agents;
mod auth;
mod config;
mod costs;
mod error;
mod evidence;
mod log;
mod query;
mod secrets;
mod sessions;

use std::sync::Arc;

pub use agents::{AgentDetail, AgentList, Changed, NewBinding};
use axum::extract::{DefaultBodyLimit, State};
use axum::http::StatusCode;
use axum::routing::{delete, get, post, put};
use axum::{Json, Router, middleware};
pub use config::ConfigStatus;
pub use log::{Verification, verification_router};
pub use query::Day;
pub use secrets::{NewSecret, SecretView};
use serde_json::{Value, json};
use talon_engine::{EngineError, Reader};
use talon_runtime::{Talon, blocking};
use tokio_util::sync::CancellationToken;

use self::error::ApiError;

const BODY_BYTES_MAX: usize = 512 * 1024;

#[derive(Clone)]
struct App {
    talon: Arc<Talon>,
    shutdown: CancellationToken,
}

impl App {
    /// Runs a query on a view that holds every answered event.
    async fn read<T: Send + 'static>(
        &self,
        query: impl FnOnce(&Reader) -> Result<T, EngineError> + Send + 'static,
    ) -> Result<T, ApiError> {
        let reader = self.talon.engine().read().await?;
        Ok(blocking(move || query(&reader)).await?)
    }
}

pub fn router(talon: Arc<Talon>, shutdown: CancellationToken) -> Router {
    Router::new()
        .route("/health", get(health))
        .route("/v1/health", get(health))
        .route("/ready", get(ready))
        .route("/v1/sessions", get(sessions::list))
        .route("/v1/sessions/{id}", get(sessions::show))
        .route("/v1/sessions/{id}/complete", post(sessions::complete))
        .route("/v1/agents", get(agents::list))
        .route("/v1/agents/{name}", get(agents::show))
        .route("/v1/agents/{name}/enable", post(agents::switch::<true>))
        .route("/v1/agents/{name}/disable", post(agents::switch::<false>))
        .route("/v1/agents/{name}/bindings", post(agents::bind))
        .route("/v1/agents/{name}/bindings/{sandbox}", delete(agents::unbind))
        .route("/v1/config", get(config::status))
        .route("/v1/config/reload", post(config::reload))
        .route("/v1/secrets", get(secrets::list))
        .route("/v1/secrets/{name}", put(secrets::set).delete(secrets::delete))
        .route("/v1/secrets/{name}/rotate", post(secrets::rotate))
        .route("/v1/evidence", get(evidence::list))
        .route("/v1/evidence/{id}", get(evidence::show))
        .route("/v1/costs", get(costs::report))
        .route("/v1/log/records", get(log::records))
        .route(log::VERIFICATION, get(log::verify))
        .layer(DefaultBodyLimit::max(BODY_BYTES_MAX))
        .layer(middleware::map_response(error::with_code))
        .with_state(App { talon, shutdown })
}

async fn health() -> Json<Value> {
    Json(json!({ "status": "ok", "version": env!("CARGO_PKG_VERSION") }))
}

/// Ready means that the writer answers.
async fn ready(State(app): State<App>) -> (StatusCode, Json<Value>) {
    let engine = app.talon.engine();
    if engine.read().await.is_ok() && engine.fault().is_none() && !app.shutdown.is_cancelled() {
        return (StatusCode::OK, Json(json!({ "status": "ready" })));
    }
    (StatusCode::SERVICE_UNAVAILABLE, Json(json!({ "status": "stopping" })))
}
