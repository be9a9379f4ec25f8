//! Those who have signed in or been issued a key, and the single sign-on that they use.

use std::collections::BTreeMap;

use axum::Json;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use talon_domain::access::{AgentKey, Rights};
use talon_domain::ids::{AgentKeyId, AgentName, CredentialId, PersonId};
use talon_projections::keys::{Keys, PersonView};
use talon_runtime::{AdminPermit, Permit, now};

use super::json::JsonBody;
use crate::app::App;
use crate::error::ApiError;
use crate::http::permits::Permitted;
use crate::queries::names;

/// Whom to offboard. The name is in the body, since addresses end up in the logs of proxies.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewOffboarding {
    /// Their name in any letter case, or their id.
    pub person: String,
}

/// What an offboarding has ended, besides the person's sign-ins.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Offboarded {
    /// It is null for someone who only had credentials.
    pub id: Option<PersonId>,
    pub revoked_keys: Vec<RevokedKey>,
    /// The approver's credentials and read-only keys that had the person's name.
    pub revoked_credentials: Vec<CredentialId>,
}

/// One key of one agent's.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct RevokedKey {
    pub agent_id: AgentName,
    pub id: AgentKeyId,
}

/// Whether people can sign in through the identity provider.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct SsoStatus {
    /// The address that the provider must allow. It is null if single sign-on is not set up.
    pub redirect_url: Option<String>,
    /// What each of the provider's groups may do.
    pub groups: BTreeMap<String, Rights>,
    /// Why the provider cannot be used now.
    pub problem: Option<String>,
    /// What was amiss with the latest sign-in on this node.
    pub warning: Option<String>,
}

impl From<&AgentKey> for RevokedKey {
    fn from(key: &AgentKey) -> Self {
        Self { agent_id: key.owner.agent.clone(), id: key.id() }
    }
}

pub(super) async fn list(
    Permitted(permit): Permitted<AdminPermit>,
    app: App,
) -> Result<Json<Vec<PersonView>>, ApiError> {
    let mut people =
        app.talon.views().read(permit.read(), |reader, _| Keys::people(reader, now())).await?;
    names::add_to_all(&app, permit.read(), &mut people).await?;
    people.sort_by_cached_key(|person| (person.name.is_empty(), person.name.to_lowercase()));
    Ok(Json(people))
}

pub(super) async fn offboard(
    Permitted(permit): Permitted<AdminPermit>,
    app: App,
    JsonBody(new): JsonBody<NewOffboarding>,
) -> Result<Json<Offboarded>, ApiError> {
    let ended = app.talon.access().offboard(&permit, &new.person).await?;
    Ok(Json(Offboarded {
        id: ended.person,
        revoked_keys: ended.keys.iter().map(RevokedKey::from).collect(),
        revoked_credentials: ended.credentials.iter().map(|credential| credential.id).collect(),
    }))
}

pub(super) async fn check_single_sign_on(
    Permitted(permit): Permitted<AdminPermit>,
    app: App,
) -> Result<Json<SsoStatus>, ApiError> {
    let active = app.talon.policy().active()?;
    let sso = active.settings.sso.as_ref();
    let problem = app.talon.access().single_sign_on_problem(&permit).await;
    Ok(Json(SsoStatus {
        redirect_url: sso.map(|sso| sso.redirect_url.clone()),
        groups: sso.map(|sso| sso.groups.clone()).unwrap_or_default(),
        warning: sso.and(app.talon.access().single_sign_on_warning(&permit)).map(String::from),
        problem: problem.map(|problem| problem.to_string()),
    }))
}
