//! `/v1/log`: its records, its checkpoints and its verification.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::Query;
use axum::http::HeaderMap;
use axum::routing::get;
use axum::{Json, Router};
use base64::prelude::{BASE64_STANDARD as BASE64, Engine};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use talon_domain::Seq;
use talon_engine::Reader;
use talon_log::{Checkpoint, CheckpointSigner, Damage, LogError, Prover, Verified};
use talon_projections::Scope;
use talon_projections::tail::Line;
use talon_runtime::{AdminKey, Fault, Verifier, blocking};

use super::auth::{Admin, Caller, admin_key_required, presented};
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

impl Verification {
    pub fn of(result: Result<Verified, Fault>) -> Result<Self, Fault> {
        match result {
            Ok(Verified { head, checkpoint, verifier_key }) => Ok(Self::Intact {
                records: head.seq(),
                checkpoint,
                verifier_key: verifier_key.to_string(),
            }),
            Err(Fault::Log(LogError::Damaged(damage))) => Ok(Self::Damaged(damage)),
            Err(fault) => Err(fault),
        }
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Since {
    /// An earlier checkpoint, which the log must continue.
    since: Option<String>,
}

async fn verification(
    verifier: Arc<Verifier>,
    Since { since }: Since,
) -> Result<Json<Verification>, ApiError> {
    Ok(Json(Verification::of(blocking(move || verifier.run(since.as_deref())).await)?))
}

pub(super) async fn verify(
    _: Admin,
    app: App,
    Query(since): Query<Since>,
) -> Result<Json<Verification>, ApiError> {
    verification(Arc::new(app.talon.verifier()), since).await
}

impl App {
    /// The log's size says something about every tenant.
    pub(super) async fn signed_view(
        &self,
        caller: &Caller,
    ) -> Result<(Reader, CheckpointSigner), ApiError> {
        if caller.scope() != Scope::default() {
            return Err(admin_key_required());
        }
        Ok(self.talon.signed_view().await?)
    }
}

pub(super) async fn verifier_key(caller: Caller, app: App) -> Result<String, ApiError> {
    Ok(format!("{}\n", app.signed_view(&caller).await?.1.verifier_key()))
}

pub(super) async fn checkpoint(caller: Caller, app: App) -> Result<String, ApiError> {
    let (_, signer) = app.signed_view(&caller).await?;
    Ok(app.talon.engine().durable_head().checkpoint(&signer))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Sizes {
    from: Seq,
    /// The default is the log's size.
    to: Option<Seq>,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Consistency {
    from: Seq,
    to: Seq,
    /// The hashes of RFC 9162's proof, in base64.
    proof: Vec<String>,
}

pub(super) async fn consistency(
    caller: Caller,
    app: App,
    Query(Sizes { from, to }): Query<Sizes>,
) -> Result<Json<Consistency>, ApiError> {
    let (reader, _) = app.signed_view(&caller).await?;
    let size = reader.last_seq()?;
    let to = to.unwrap_or(size);
    if !(1..=to).contains(&from) || to > size {
        return Err(ApiError::invalid(format!("from and to are sizes from 1 to {size}, in order")));
    }
    let proof = blocking(move || Prover::new(reader.log()).consistency(from, to))
        .await
        .map_err(Fault::Log)?;
    Ok(Json(Consistency { from, to, proof: proof.iter().map(|it| BASE64.encode(it)).collect() }))
}

/// That one route by itself, for a stopped log, which may be too damaged to open for the others.
pub fn verification_router(verifier: Verifier, admin_key: AdminKey) -> Router {
    let verifier = Arc::new(verifier);
    let verify = move |headers: HeaderMap, Query(since): Query<Since>| async move {
        presented(&headers).filter(|key| admin_key.matches(key)).ok_or_else(admin_key_required)?;
        verification(verifier, since).await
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
    app: App,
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
