//! `/v1/log`: its records, and its verification.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Query, State};
use axum::http::HeaderMap;
use axum::routing::get;
use axum::{Json, Router};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use talon_domain::Seq;
use talon_log::{Checkpoint, Damage, LogError};
use talon_projections::tail::Line;
use talon_runtime::{AdminKey, Fault, Verifier, blocking};

use super::auth::{Admin, admin_key_required, presented};
use super::query::page_size;
use super::{ApiError, App};

/// Shorter than the idle timeout of common proxies.
const WAIT_MAX: Duration = Duration::from_secs(25);

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "status", rename_all = "snake_case")]
pub enum Verification {
    Intact { records: Seq, checkpoint: Checkpoint, verifier_key: String },
    Damaged(Damage),
}

async fn verification(verifier: Arc<Verifier>) -> Result<Json<Verification>, ApiError> {
    match blocking(move || verifier.run()).await {
        Ok(it) => {
            let (records, checkpoint, verifier_key) =
                (it.head.seq(), it.checkpoint, it.verifier_key);
            Ok(Json(Verification::Intact { records, checkpoint, verifier_key }))
        }
        Err(Fault::Log(LogError::Damaged(damage))) => Ok(Json(Verification::Damaged(damage))),
        Err(fault) => Err(fault.into()),
    }
}

pub(super) async fn verify(
    _: Admin,
    State(app): State<App>,
) -> Result<Json<Verification>, ApiError> {
    verification(Arc::new(app.talon.verifier())).await
}

/// That one route by itself, for a stopped log, which may be too damaged to open for the others.
pub fn verification_router(verifier: Verifier, admin_key: AdminKey) -> Router {
    let verifier = Arc::new(verifier);
    let verify = move |headers: HeaderMap| async move {
        presented(&headers).filter(|key| admin_key.matches(key)).ok_or_else(admin_key_required)?;
        verification(verifier).await
    };
    Router::new().route("/v1/log/verification", get(verify))
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Parameters {
    /// Without it, the last records.
    after: Option<Seq>,
    limit: Option<usize>,
    /// Waits a while for a record after `after`.
    wait: bool,
}

pub(super) async fn records(
    _: Admin,
    State(app): State<App>,
    Query(Parameters { after, limit, wait }): Query<Parameters>,
) -> Result<Json<Vec<Line>>, ApiError> {
    let limit = page_size(limit)?;
    if let Some(after) = after.filter(|_| wait) {
        let grown = tokio::time::timeout(WAIT_MAX, app.talon.engine().grown_past(after));
        app.shutdown.run_until_cancelled(grown).await;
    }
    let lines = app.read(move |reader| {
        let after = after.unwrap_or(reader.last_seq()?.saturating_sub(limit as u64));
        reader
            .entries(after.saturating_add(1))
            .take(limit)
            .map(|entry| Ok(Line::from(&entry?)))
            .collect()
    });
    lines.await.map(Json)
}
