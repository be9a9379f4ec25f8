//! `/v1/secrets`. No route returns a value.

use axum::Json;
use axum::extract::Path;
use axum::http::StatusCode;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use talon_domain::{AgentName, Key, SecretName, TenantId, Timestamp, VaultEntry};
use talon_runtime::SECRET_BYTES_MAX;

use super::auth::Admin;
use super::query::Body;
use super::{ApiError, App};

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewSecret {
    pub value: String,
    #[serde(default)]
    pub tenants: Vec<TenantId>,
    #[serde(default)]
    pub agents: Vec<AgentName>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct SecretView {
    pub name: SecretName,
    pub set_at: Timestamp,
    /// Who may use it. An empty list sets no limit.
    pub tenants: Vec<TenantId>,
    pub agents: Vec<AgentName>,
}

pub(super) async fn list(_: Admin, app: App) -> Result<Json<Vec<SecretView>>, ApiError> {
    let view = |VaultEntry { secret, set_at }| SecretView {
        name: secret.name,
        set_at,
        tenants: secret.tenants,
        agents: secret.agents,
    };
    let secrets = app.read(move |reader| {
        reader
            .fold::<talon_engine::State>()
            .under(Key::all())
            .map(|entry| entry.map(view))
            .collect()
    });
    secrets.await.map(Json)
}

pub(super) async fn set(
    _: Admin,
    app: App,
    Path(name): Path<SecretName>,
    Body(NewSecret { value, tenants, agents }): Body<NewSecret>,
) -> Result<StatusCode, ApiError> {
    if !(1..=SECRET_BYTES_MAX).contains(&value.len()) {
        return Err(ApiError::invalid(format!("a secret has 1 to {SECRET_BYTES_MAX} bytes")));
    }
    app.talon.set_secret(name, value.into(), (tenants, agents)).await?;
    Ok(StatusCode::NO_CONTENT)
}

pub(super) async fn rotate(
    _: Admin,
    app: App,
    Path(name): Path<SecretName>,
) -> Result<StatusCode, ApiError> {
    app.talon.reseal_secret(name).await?;
    Ok(StatusCode::NO_CONTENT)
}

pub(super) async fn delete(
    _: Admin,
    app: App,
    Path(name): Path<SecretName>,
) -> Result<StatusCode, ApiError> {
    app.talon.delete_secret(name).await?;
    Ok(StatusCode::NO_CONTENT)
}
