//! `/v1/log`: its records, its checkpoints and their proofs.

use std::time::Duration;

use axum::Json;
use axum::extract::Query;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use talon_domain::ids::Seq;
use talon_log::{Prover, encode_hash};
use talon_projections::tail::Line;
use talon_runtime::{
    AdminPermit, AuditPermit, Fault, LogStatus, Permit, SignedExportPermit, blocking,
};

use super::paging::page_size;
use crate::app::App;
use crate::error::ApiError;
use crate::http::permits::Permitted;

/// This is shorter than the idle timeout of common proxies.
const WAIT_MAX: Duration = Duration::from_secs(25);

pub(super) async fn verifier_key(
    Permitted(permit): Permitted<SignedExportPermit>,
    app: App,
) -> Result<String, ApiError> {
    let view = app.talon.audit().view_for_export(&permit).await?;
    Ok(format!("{}\n", view.signer.verifier_key()))
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct CheckpointParams {
    /// Gives the latest checkpoint that witnesses have cosigned, with their cosignatures.
    witnessed: bool,
}

pub(super) async fn checkpoint(
    Permitted(permit): Permitted<AuditPermit>,
    app: App,
    Query(CheckpointParams { witnessed }): Query<CheckpointParams>,
) -> Result<String, ApiError> {
    let audit = app.talon.audit();
    if !witnessed {
        return Ok(audit.checkpoint(&permit).await?);
    }
    let newest_first = audit.cosigned_checkpoints(&permit.read().caller().permit()?).await?;
    Ok(newest_first.into_iter().next().unwrap_or_default())
}

pub(super) async fn status(
    Permitted(permit): Permitted<AuditPermit>,
    app: App,
) -> Result<Json<LogStatus>, ApiError> {
    Ok(Json(app.talon.audit().status(&permit).await?))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct ConsistencyParams {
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
    Permitted(permit): Permitted<AuditPermit>,
    app: App,
    Query(ConsistencyParams { from, to }): Query<ConsistencyParams>,
) -> Result<Json<Consistency>, ApiError> {
    let reader = app.talon.audit().signed_view(&permit).await?.reader;
    let size = reader.last_seq()?;
    let to = to.unwrap_or(size);
    if !(1..=to).contains(&from) || to > size {
        return Err(ApiError::invalid(format!("from and to are sizes from 1 to {size}, in order")));
    }
    let hashes = blocking(move || Prover::new(reader.log()).consistency(from, to)).await;
    let proof = hashes.map_err(Fault::Log)?.iter().map(encode_hash).collect();
    Ok(Json(Consistency { from, to, proof }))
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct RecordsParams {
    /// Without it, the last records.
    after: Option<Seq>,
    limit: Option<usize>,
    /// Waits a while for a record after `after`.
    wait: bool,
}

pub(super) async fn records(
    Permitted(permit): Permitted<AdminPermit>,
    app: App,
    Query(RecordsParams { after, limit, wait }): Query<RecordsParams>,
) -> Result<Json<Vec<Line>>, ApiError> {
    let limit = page_size(limit)?;
    let views = app.talon.views();
    if wait && let Some(after) = after {
        // However the wait ends, the answer is whatever the log then holds.
        let grown = tokio::time::timeout(WAIT_MAX, views.grown_past(after));
        app.shutdown.run_until_cancelled(grown).await;
    }
    let lines = views.read(permit.read(), move |reader, _| {
        let after = after.unwrap_or(reader.last_seq()?.saturating_sub(limit as u64));
        let mut lines = Vec::new();
        for entry in reader.entries(after.saturating_add(1)).take(limit) {
            lines.push(Line::from(&entry?));
        }
        Ok(lines)
    });
    Ok(Json(lines.await?))
}
