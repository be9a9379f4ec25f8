//! `/v1/me`: the rights, keys and sign-in of the person who calls.

use axum::Json;
use axum::extract::Path;
use axum::http::{HeaderMap, StatusCode};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use talon_domain::access::Rights;
use talon_domain::ids::{AgentKeyId, AgentName, PersonId};
use talon_domain::time::Timestamp;
use talon_projections::keys::KeyView;
use talon_runtime::{AccessDenied, LoginSecret, Permit, PersonPermit};

use super::agent_keys::IssuedKey;
use super::answers::Changed;
use super::json::JsonBody;
use crate::app::App;
use crate::error::ApiError;
use crate::http::headers::bearer;
use crate::http::permits::Permitted;
use crate::queries::keys;

/// The person who has signed in.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Me {
    pub id: PersonId,
    pub name: String,
    pub rights: Rights,
    /// When this sign-in ends at the latest.
    pub expires_at: Timestamp,
    /// Those that are neither revoked nor expired.
    pub keys: Vec<KeyView>,
}

/// A request for a key of one's own.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewOwnKey {
    pub agent_id: AgentName,
    /// It can only shorten `sso.own_keys.lifetime_days`.
    pub expires_at: Option<Timestamp>,
}

pub(super) async fn show(
    Permitted(permit): Permitted<PersonPermit>,
    app: App,
) -> Result<Json<Me>, ApiError> {
    let person = permit.person();
    let names = app.talon.views().names_of(permit.read(), [person.id.into()].into()).await?;
    Ok(Json(Me {
        id: person.id,
        name: names.name_or_id(person.id),
        rights: person.rights.clone(),
        expires_at: person.expires_at,
        keys: keys::own(&app, &permit).await?,
    }))
}

pub(super) async fn issue_key(
    Permitted(permit): Permitted<PersonPermit>,
    app: App,
    JsonBody(new): JsonBody<NewOwnKey>,
) -> Result<Json<IssuedKey>, ApiError> {
    let issued = app.talon.access().issue_own_key(&permit, &new.agent_id, new.expires_at).await?;
    Ok(Json(issued.into()))
}

pub(super) async fn revoke_key(
    Permitted(permit): Permitted<PersonPermit>,
    app: App,
    Path((agent, id)): Path<(AgentName, AgentKeyId)>,
) -> Result<Json<Changed>, ApiError> {
    Ok(Changed::answer(app.talon.access().revoke_own_key(&permit, agent, id).await?))
}

/// This needs no permit, so that it also ends a token whose rights are not confirmed at the moment.
pub(super) async fn sign_out(app: App, headers: HeaderMap) -> Result<StatusCode, ApiError> {
    // A key is refused, or its holder would believe that it had ended.
    let token = bearer(&headers).filter(|token| LoginSecret::is_in_token(token));
    app.talon.access().end_token(token.ok_or(AccessDenied::SignInRequired)?).await?;
    Ok(StatusCode::NO_CONTENT)
}
