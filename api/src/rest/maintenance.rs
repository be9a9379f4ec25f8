//! Archives, backups and the rotation of keys.

use std::collections::BTreeSet;

use axum::Json;
use axum::response::Response;
use schemars::JsonSchema;
use secrecy::SecretString;
use serde::{Deserialize, Serialize};
use talon_domain::event::KeyKind;
use talon_runtime::{AdminPermit, ArchiveKind, NewKeys, Rotated};

use super::json::JsonBody;
use crate::app::App;
use crate::error::ApiError;
use crate::http::download::download;
use crate::http::permits::Permitted;

const ARCHIVE_MEDIA_TYPE: &str = "application/octet-stream";

pub(super) async fn log_archive(
    Permitted(permit): Permitted<AdminPermit>,
    app: App,
) -> Result<Response, ApiError> {
    let archive = app.talon.audit().archive(&permit, ArchiveKind::LogOnly).await?;
    download(&app, ARCHIVE_MEDIA_TYPE, |output| archive.write_to(output))
}

pub(super) async fn backup(
    Permitted(permit): Permitted<AdminPermit>,
    app: App,
) -> Result<Response, ApiError> {
    let archive = app.talon.audit().archive(&permit, ArchiveKind::Backup).await?;
    download(&app, ARCHIVE_MEDIA_TYPE, |output| archive.write_to(output))
}

// A request to rotate keys.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct NewRotation {
    /// The default is all.
    pub keys: BTreeSet<KeyKind>,
    /// They replace the operator's keys, with the chain's and the vault's.
    pub signing_key: Option<String>,
    pub secrets_key: Option<String>,
}

pub(super) async fn rotate_keys(
    Permitted(permit): Permitted<AdminPermit>,
    app: App,
    JsonBody(rotation): JsonBody<NewRotation>,
) -> Result<Json<Rotated>, ApiError> {
    let NewRotation { keys, signing_key, secrets_key } = rotation;
    let kinds = if keys.is_empty() { KeyKind::ALL.iter().copied().collect() } else { keys };
    let new_keys = NewKeys {
        signing: signing_key.map(SecretString::from),
        secrets: secrets_key.map(SecretString::from),
    };
    Ok(Json(app.talon.audit().rotate_keys(&permit, kinds, new_keys).await?))
}
