//! `/v1/log/verification`, for a running server and for a stopped log.

use std::sync::Arc;

use axum::extract::Query;
use axum::http::HeaderMap;
use axum::routing::get;
use axum::{Json, Router};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use talon_domain::ids::Seq;
use talon_log::{Checkpoint, Damage, LogError, Verified};
use talon_runtime::{AdminKey, AdminPermit, Fault, Permit, Verifier, blocking};

use crate::app::App;
use crate::error::ApiError;
use crate::http::headers::presented_key;
use crate::http::permits::Permitted;

// The result of checking every record on disk, with the head that was reached or the first damage.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "status", rename_all = "snake_case")]
pub enum Verification {
    Intact { records: Seq, checkpoint: Checkpoint, verifier_key: String },
    Damaged(Damage),
}

impl Verification {
    /// Damage is an answer. Any other fault means that the log could not be checked, and stays an error.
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
pub(super) struct VerifyParams {
    /// An earlier checkpoint, which the log must continue.
    since: Option<String>,
}

pub(super) async fn verify(
    Permitted(permit): Permitted<AdminPermit>,
    app: App,
    Query(params): Query<VerifyParams>,
) -> Result<Json<Verification>, ApiError> {
    run(Arc::new(app.talon.audit().verifier(&permit)), params).await
}

/// Serves only `/v1/log/verification`, and only to the admin key. It is for a stopped log, which may be
/// too damaged to open for the other routes.
pub fn verification_router(verifier: Verifier, admin_key: AdminKey) -> Router {
    let verifier = Arc::new(verifier);
    let verify = move |headers: HeaderMap, Query(params): Query<VerifyParams>| async move {
        // No log is open, so there is no access service to give a permit.
        if !presented_key(&headers).is_some_and(|key| admin_key.matches(key)) {
            return Err(AdminPermit::RULE.without_key.into());
        }
        run(verifier, params).await
    };
    Router::new().route("/v1/log/verification", get(verify))
}

async fn run(
    verifier: Arc<Verifier>,
    params: VerifyParams,
) -> Result<Json<Verification>, ApiError> {
    let checked = blocking(move || verifier.run(params.since.as_deref())).await;
    Ok(Json(Verification::of(checked)?))
}
