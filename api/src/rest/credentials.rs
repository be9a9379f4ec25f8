//! `/v1/credentials`: approvers, and read-only keys.

use axum::Json;
use axum::extract::Path;
use schemars::JsonSchema;
use secrecy::ExposeSecret;
use serde::{Deserialize, Serialize};
use talon_domain::access::{Credential, Role};
use talon_domain::ids::{CredentialId, Group, PersonName, TenantId};
use talon_domain::time::Timestamp;
use talon_runtime::AdminPermit;

use super::answers::Changed;
use super::json::JsonBody;
use crate::app::App;
use crate::error::ApiError;
use crate::http::permits::Permitted;

const GROUPS_MAX: usize = 32;

// A request for a credential. An approver has 1 to 32 groups, and a reader has none.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewCredential {
    /// `approver` or `reader`.
    pub role: String,
    /// It stays in the log for good.
    pub name: PersonName,
    /// Without one, an approver is of the tenant `default`, and a reader sees all tenants.
    pub tenant_id: Option<TenantId>,
    #[serde(default)]
    pub groups: Vec<Group>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expires_at: Option<Timestamp>,
}

// A new credential, with the id by which it is listed and revoked.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Issued {
    pub id: CredentialId,
    /// Shown this once.
    pub credential: String,
}

// A credential without its key. A revoked one stays in the list.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct CredentialView {
    pub id: CredentialId,
    pub role: String,
    pub name: PersonName,
    pub tenant_id: Option<TenantId>,
    pub groups: Vec<Group>,
    pub issued_at: Timestamp,
    pub revoked_at: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expires_at: Option<Timestamp>,
}

impl CredentialView {
    /// Whether it is neither revoked nor expired.
    pub fn works_at(&self, now: Timestamp) -> bool {
        self.revoked_at.is_none() && self.expires_at.is_none_or(|at| now < at)
    }
}

impl From<Credential> for CredentialView {
    fn from(credential: Credential) -> Self {
        let Credential { id, name, role, issued_at, revoked_at, expires_at, .. } = credential;
        let view = |role: &str, tenant_id, groups| Self {
            id,
            role: role.into(),
            name,
            tenant_id,
            groups,
            issued_at,
            revoked_at,
            expires_at,
        };
        match role {
            Role::Approver { tenant, groups } => view("approver", Some(tenant), groups),
            Role::Reader { tenant } => view("reader", tenant, Vec::new()),
        }
    }
}

pub(super) async fn list(
    Permitted(permit): Permitted<AdminPermit>,
    app: App,
) -> Result<Json<Vec<CredentialView>>, ApiError> {
    let credentials = app.talon.access().credentials(&permit).await?;
    Ok(Json(credentials.into_iter().map(CredentialView::from).collect()))
}

pub(super) async fn issue(
    Permitted(permit): Permitted<AdminPermit>,
    app: App,
    JsonBody(new): JsonBody<NewCredential>,
) -> Result<Json<Issued>, ApiError> {
    let role = match new.role.as_str() {
        "approver" if (1..=GROUPS_MAX).contains(&new.groups.len()) => {
            Role::Approver { tenant: new.tenant_id.unwrap_or_default(), groups: new.groups }
        }
        "reader" if new.groups.is_empty() => Role::Reader { tenant: new.tenant_id },
        _ => {
            let message = "the role is approver, with 1 to 32 groups, or reader, with none";
            return Err(ApiError::invalid(message));
        }
    };
    let issued =
        app.talon.access().issue_credential_until(&permit, new.name, role, new.expires_at).await?;
    Ok(Json(Issued { id: issued.id, credential: issued.key.expose_secret().into() }))
}

pub(super) async fn revoke(
    Permitted(permit): Permitted<AdminPermit>,
    app: App,
    Path(id): Path<CredentialId>,
) -> Result<Json<Changed>, ApiError> {
    let effect = app.talon.access().revoke_credential(&permit, id).await?;
    Ok(Changed::answer(effect))
}
