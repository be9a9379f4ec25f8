//! Backups, key rotation, erasure and imports.

use std::collections::BTreeSet;

use axum::Json;
use axum::response::Response;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use talon_domain::{AgentName, Attribution, Digest, KeyKind, RunId, RuntimeRef, TenantId};
use talon_projections::Scope;
use talon_projections::operation::{OperationView, Operations};
use talon_runtime::{Erasable, NewKeys, Rotated};

use super::auth::Admin;
use super::query::Body;
use super::{ApiError, App, operations, sessions};
use crate::openshell::ocsf::{self, LineResult};

const ERASED_LISTED_MAX: usize = 1000;
const LINES_MAX: usize = 1000;

pub(super) async fn archive<const IS_BACKUP: bool>(
    _: Admin,
    app: App,
) -> Result<Response, ApiError> {
    app.download("application/octet-stream", app.talon.archive(IS_BACKUP).await?)
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct NewRotation {
    /// The default is all.
    pub keys: BTreeSet<KeyKind>,
    /// They replace the operator's keys, with the chain's and the vault's.
    pub signing_key: Option<String>,
    pub secrets_key: Option<String>,
}

pub(super) async fn rotate(
    _: Admin,
    app: App,
    Body(NewRotation { keys, signing_key, secrets_key }): Body<NewRotation>,
) -> Result<Json<Rotated>, ApiError> {
    let kinds = if keys.is_empty() { KeyKind::ALL.iter().copied().collect() } else { keys };
    let new =
        NewKeys { signing: signing_key.map(Into::into), secrets: secrets_key.map(Into::into) };
    Ok(Json(app.talon.rotate_keys(kinds, new).await?))
}

/// It has one of the first three.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Erasure {
    pub operation_id: Option<String>,
    pub session_id: Option<String>,
    pub containing: Option<String>,
    pub tenant_id: Option<TenantId>,
    pub agent_id: Option<AgentName>,
    pub dry_run: bool,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Erased {
    pub dry_run: bool,
    pub count: usize,
    /// The first 1,000.
    pub operations: Vec<OperationView>,
    /// Their checkpoints go too. One that was open is cancelled.
    pub runs: Vec<RunId>,
}

pub(super) async fn erase(
    _: Admin,
    app: App,
    Body(erasure): Body<Erasure>,
) -> Result<Json<Erased>, ApiError> {
    let Erasure {
        operation_id,
        session_id,
        containing,
        tenant_id: tenant,
        agent_id: agent,
        dry_run,
    } = erasure;
    let scope = Some(Scope { tenant: tenant.clone(), agent: agent.clone() });
    let what = match (operation_id, session_id, containing.as_deref().map(str::trim)) {
        (Some(id), None, None) => {
            Erasable::Operation(operations::find(&app, id, scope).await?.intent.reference)
        }
        (None, Some(id), None) => Erasable::Session(sessions::find(&app, id, scope).await?.id),
        (None, None, Some(text)) if !text.is_empty() => {
            Erasable::Containing { text: text.into(), tenant, agent }
        }
        _ => {
            return Err(ApiError::invalid(
                "name one operation, one session or one value that is not empty",
            ));
        }
    };
    let found = app.talon.erasable(what).await?;
    let (count, runs) = (found.0.len(), found.1.clone());
    let listed = found.0[..count.min(ERASED_LISTED_MAX)].to_vec();
    if !dry_run {
        app.talon.erase(found).await?;
    }
    let operations = app.read(move |reader| {
        let found = listed
            .into_iter()
            .filter_map(|it| Operations::get(reader, it, &Scope::default()).transpose());
        found.map(|it| Ok(OperationView::from(&it?))).collect()
    });
    Ok(Json(Erased { dry_run, count, runs, operations: operations.await? }))
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ExternalEvents {
    /// `openshell`.
    pub runtime: String,
    pub runtime_id: Option<RuntimeRef>,
    #[serde(default)]
    pub dry_run: bool,
    /// 1,000 at most.
    pub lines: Vec<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct LineOutcome {
    pub result: LineResult,
    /// The same for every copy of a denial.
    pub id: Option<Digest>,
}

pub(super) async fn import(
    _: Admin,
    app: App,
    Body(events): Body<ExternalEvents>,
) -> Result<Json<Vec<LineOutcome>>, ApiError> {
    if events.runtime != "openshell" || events.lines.len() > LINES_MAX {
        return Err(ApiError::invalid(
            "runtime is openshell, and a request has at most 1,000 lines",
        ));
    }
    let mut denials = Vec::new();
    let skipped: Vec<_> = events
        .lines
        .iter()
        .map(|line| ocsf::denial_in(line).map(|it| denials.push(it)).err())
        .collect();
    let mut recorded =
        app.talon.import(denials, events.runtime_id, events.dry_run).await?.into_iter().map(
            |(id, whose)| {
                let result = match whose {
                    Attribution::To(_) => LineResult::Imported,
                    Attribution::ImportedBefore => LineResult::ImportedBefore,
                    Attribution::NeverBound => LineResult::UnboundSandbox,
                };
                LineOutcome { result, id: Some(id) }
            },
        );
    Ok(Json(
        skipped
            .into_iter()
            .filter_map(|it| {
                it.map(|result| LineOutcome { result, id: None }).or_else(|| recorded.next())
            })
            .collect(),
    ))
}
