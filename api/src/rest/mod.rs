//! The REST API. The command line is one of its clients.

mod action_gateway;
mod actions;
mod admission;
mod agents;
mod auth;
mod config;
mod console;
mod costs;
mod credentials;
mod deadline;
mod download;
mod error;
mod events;
mod evidence;
mod listener;
mod log;
mod maintenance;
mod mcp;
mod metrics;
mod openapi;
mod operations;
mod query;
mod reviews;
mod routes;
mod runs;
mod secrets;
mod sessions;

use std::sync::Arc;

pub use crate::openshell::ocsf::{LineResult, denial_in};
pub use action_gateway::WithOperation;
pub use actions::{Rehearsed, Trial};
pub use agents::{AgentList, Changed, NewBinding};
pub(crate) use auth::bearer;
use axum::extract::DefaultBodyLimit;
use axum::routing::any;
use axum::{Router, middleware};
pub use config::ConfigStatus;
pub use credentials::{CredentialView, Issued, NewCredential};
pub use listener::{serve, tls_acceptor};
pub use log::{Verification, verification_router};
pub use maintenance::{Erased, Erasure, ExternalEvents, LineOutcome, NewRotation};
pub use query::Day;
pub use reviews::{Review, ReviewList};
pub use runs::NewRun;
pub use secrets::{NewSecret, SecretView};
use talon_engine::{EngineError, Reader};
use talon_runtime::{Lease, Party, Resource, Share, Talon, Work};
use tokio_util::sync::CancellationToken;

use self::error::ApiError;

const BODY_BYTES_MAX: usize = 512 * 1024;

#[derive(Clone)]
struct App {
    talon: Arc<Talon>,
    shutdown: CancellationToken,
    /// In a handler, the share of the request's caller.
    share: Share,
}

impl App {
    /// Runs a query on a view that holds every answered event.
    async fn read<T: Send + 'static>(
        &self,
        query: impl FnOnce(&Reader) -> Result<T, EngineError> + Send + 'static,
    ) -> Result<T, ApiError> {
        let reader = self.talon.engine().read().await?;
        Ok(self.share.in_turn(Work::Storage, move || query(&reader)).await??)
    }

    /// Why new work would be refused, if it would.
    async fn unready(&self) -> Option<&'static str> {
        let engine = self.talon.engine();
        let answers = tokio::select! {
            biased;
            () = engine.stalled() => return Some("store_stalled"),
            answer = engine.peek(|_| ()) => answer.is_ok(),
        };
        if engine.fault().is_some() || self.shutdown.is_cancelled() {
            return Some("stopping");
        }
        (!answers)
            .then(|| engine.trouble().map_or("stopping", |_| "database_unavailable"))
            .or(engine.check_room().err().map(|_| "disk_full"))
    }

    fn place_to_wait(&self) -> Result<Lease, ApiError> {
        Ok(self.share.take(Resource::Waiters, 1)?)
    }
}

pub fn router(talon: Arc<Talon>, shutdown: CancellationToken) -> Router {
    let app = App { share: talon.share_of(Party::Strangers), talon, shutdown };
    let api = routes::all()
        .into_router()
        .route("/mcp", any(mcp::serve))
        .layer(middleware::from_fn_with_state(app.clone(), admission::admit_api))
        .layer(DefaultBodyLimit::max(BODY_BYTES_MAX))
        .layer(middleware::map_response(error::with_code));
    // The later one answers for unknown routes.
    console::router(&app)
        .merge(api)
        .layer(middleware::map_request(deadline::on_the_body))
        .with_state(app)
}

/// The OpenAPI document of [`router`].
pub fn document() -> serde_json::Value {
    routes::all().into_document()
}
