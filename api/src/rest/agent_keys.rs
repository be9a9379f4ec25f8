//! `/v1/agents/{name}/keys`: an agent's keys.

use axum::Json;
use axum::extract::Path;
use schemars::JsonSchema;
use secrecy::ExposeSecret;
use serde::{Deserialize, Serialize};
use talon_domain::ids::{AgentKeyId, AgentName, PersonId};
use talon_domain::time::Timestamp;
use talon_projections::keys::KeyView;
use talon_runtime::{AdminPermit, IssuedAgentKey};

use super::answers::Changed;
use super::json::JsonBody;
use crate::app::App;
use crate::error::ApiError;
use crate::http::permits::Permitted;
use crate::queries::keys;

/// A request for one more key of an agent's.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct NewAgentKey {
    /// A person's name as they sign in, usually an e-mail address. It is sealed, and can be erased.
    pub holder: Option<String>,
    pub expires_at: Option<Timestamp>,
}

/// A new key, with the id by which it is listed and revoked.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct IssuedKey {
    pub id: AgentKeyId,
    /// Shown this once.
    pub key: String,
    pub holder: Option<PersonId>,
    pub expires_at: Option<Timestamp>,
}

/// A key whose agent and id are wanted.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct KeyLookup {
    pub key: String,
}

impl From<IssuedAgentKey> for IssuedKey {
    fn from(IssuedAgentKey { id, key, holder, expires_at }: IssuedAgentKey) -> Self {
        Self { id, key: key.expose_secret().into(), holder, expires_at }
    }
}

pub(super) async fn list(
    Permitted(permit): Permitted<AdminPermit>,
    app: App,
    Path(agent): Path<AgentName>,
) -> Result<Json<Vec<KeyView>>, ApiError> {
    let owner = app.talon.policy().owner(&agent)?;
    keys::of_agent(&app, &permit, owner).await.map(Json)
}

pub(super) async fn issue(
    Permitted(permit): Permitted<AdminPermit>,
    app: App,
    Path(agent): Path<AgentName>,
    JsonBody(new): JsonBody<NewAgentKey>,
) -> Result<Json<IssuedKey>, ApiError> {
    let owner = app.talon.policy().owner_after_reload(&permit, &agent).await?;
    let issued = app
        .talon
        .access()
        .issue_agent_key(&permit, owner, new.holder.as_deref(), new.expires_at)
        .await?;
    Ok(Json(issued.into()))
}

pub(super) async fn revoke(
    Permitted(permit): Permitted<AdminPermit>,
    app: App,
    Path((agent, id)): Path<(AgentName, AgentKeyId)>,
) -> Result<Json<Changed>, ApiError> {
    Ok(Changed::answer(app.talon.access().revoke_agent_key(&permit, agent, id).await?))
}

pub(super) async fn look_up(
    Permitted(permit): Permitted<AdminPermit>,
    app: App,
    JsonBody(lookup): JsonBody<KeyLookup>,
) -> Result<Json<KeyView>, ApiError> {
    let unknown = || ApiError::not_found("that is no working key of any agent");
    let presented =
        app.talon.access().look_up_key(&permit, &lookup.key).await?.ok_or_else(unknown)?;
    let keys = keys::of_agent(&app, &permit, presented.owner).await?;
    keys.into_iter().find(|key| key.id == presented.key.id).map(Json).ok_or_else(unknown)
}
