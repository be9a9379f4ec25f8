//! `/v1/secrets`: the vault. No route returns a value.

use std::collections::BTreeSet;

use axum::Json;
use axum::extract::Path;
use axum::http::StatusCode;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use talon_domain::encoding::is_default;
use talon_domain::ids::{AgentName, SecretName, TenantId};
use talon_domain::state::VaultEntry;
use talon_domain::time::Timestamp;
use talon_runtime::{AdminPermit, SECRET_BYTES_MAX, SecretToStore};

use super::json::JsonBody;
use crate::app::App;
use crate::error::ApiError;
use crate::http::permits::Permitted;

// A value for the vault, and the tenants and agents that may use it. An empty list sets no limit.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewSecret {
    pub value: String,
    #[serde(default)]
    pub tenants: Vec<TenantId>,
    #[serde(default)]
    pub agents: Vec<AgentName>,
}

// An entry of the vault, without its value.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct SecretView {
    pub name: SecretName,
    pub set_at: Timestamp,
    /// Who may use it. An empty list sets no limit.
    pub tenants: Vec<TenantId>,
    pub agents: Vec<AgentName>,
    /// The agent whose file names it as its key.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key_of: Option<AgentName>,
    /// It is an agent's key, and has under 20 characters or under 8 different ones.
    #[serde(default, skip_serializing_if = "is_default")]
    pub guessable: bool,
}

pub(super) async fn list(
    Permitted(permit): Permitted<AdminPermit>,
    app: App,
) -> Result<Json<Vec<SecretView>>, ApiError> {
    let entries = app.talon.secrets().list(&permit).await?;
    // The vault can be listed while no files have ever loaded.
    let active = app.talon.policy().active().ok();
    let guessable = BTreeSet::from_iter(app.talon.health().guessable_keys().await);
    let views = entries.into_iter().map(|VaultEntry { secret, set_at }| SecretView {
        key_of: active
            .as_ref()
            .and_then(|active| active.generation.key_holder(&secret.name).cloned()),
        guessable: guessable.contains(&secret.name),
        name: secret.name,
        set_at,
        tenants: secret.tenants,
        agents: secret.agents,
    });
    Ok(Json(views.collect()))
}

pub(super) async fn set(
    Permitted(permit): Permitted<AdminPermit>,
    app: App,
    Path(name): Path<SecretName>,
    JsonBody(new): JsonBody<NewSecret>,
) -> Result<StatusCode, ApiError> {
    if !(1..=SECRET_BYTES_MAX).contains(&new.value.len()) {
        return Err(ApiError::invalid(format!("a secret has 1 to {SECRET_BYTES_MAX} bytes")));
    }
    let secret =
        SecretToStore { value: new.value.into(), tenants: new.tenants, agents: new.agents };
    app.talon.secrets().set(&permit, name, secret).await?;
    Ok(StatusCode::NO_CONTENT)
}

pub(super) async fn rotate(
    Permitted(permit): Permitted<AdminPermit>,
    app: App,
    Path(name): Path<SecretName>,
) -> Result<StatusCode, ApiError> {
    app.talon.secrets().reseal(&permit, name).await?;
    Ok(StatusCode::NO_CONTENT)
}

pub(super) async fn delete(
    Permitted(permit): Permitted<AdminPermit>,
    app: App,
    Path(name): Path<SecretName>,
) -> Result<StatusCode, ApiError> {
    app.talon.secrets().delete(&permit, name).await?;
    Ok(StatusCode::NO_CONTENT)
}
