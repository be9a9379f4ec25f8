//! `/v1/credentials`: approvers, and read-only keys.

use axum::Json;
use axum::extract::Path;
use schemars::JsonSchema;
use secrecy::ExposeSecret;
use serde::{Deserialize, Serialize};
use talon_domain::{
    Command, Credential, CredentialId, Group, Key, PersonName, Role, TenantId, Timestamp,
};

use super::auth::Admin;
use super::query::Body;
use super::{ApiError, App, Changed};

const GROUPS_MAX: usize = 32;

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
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Issued {
    pub id: CredentialId,
    /// Shown this once.
    pub credential: String,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct CredentialView {
    pub id: CredentialId,
    pub role: String,
    pub name: PersonName,
    pub tenant_id: Option<TenantId>,
    pub groups: Vec<Group>,
    pub issued_at: Timestamp,
    pub revoked_at: Option<Timestamp>,
}

impl From<Credential> for CredentialView {
    fn from(Credential { id, name, role, issued_at, revoked_at, .. }: Credential) -> Self {
        let (role, tenant_id, groups) = match role {
            Role::Approver { tenant, groups } => ("approver", Some(tenant), groups),
            Role::Reader { tenant } => ("reader", tenant, Vec::new()),
        };
        Self { id, role: role.into(), name, tenant_id, groups, issued_at, revoked_at }
    }
}

pub(super) async fn list(_: Admin, app: App) -> Result<Json<Vec<CredentialView>>, ApiError> {
    let all = app.read(|reader| {
        reader
            .fold::<talon_engine::State>()
            .under(Key::<Credential>::all())
            .map(|it| it.map(Into::into))
            .collect()
    });
    let mut all: Vec<CredentialView> = all.await?;
    all.sort_by_key(|credential| credential.issued_at);
    Ok(Json(all))
}

pub(super) async fn issue(
    _: Admin,
    app: App,
    Body(new): Body<NewCredential>,
) -> Result<Json<Issued>, ApiError> {
    let role = match (new.role.as_str(), new.groups.len()) {
        ("approver", 1..=GROUPS_MAX) => {
            Role::Approver { tenant: new.tenant_id.unwrap_or_default(), groups: new.groups }
        }
        ("reader", 0) => Role::Reader { tenant: new.tenant_id },
        _ => {
            return Err(ApiError::invalid(
                "the role is approver, with 1 to 32 groups, or reader, with none",
            ));
        }
    };
    let (id, secret) = app.talon.issue_credential(new.name, role).await?;
    Ok(Json(Issued { id, credential: secret.expose_secret().into() }))
}

pub(super) async fn revoke(
    _: Admin,
    app: App,
    Path(id): Path<CredentialId>,
) -> Result<Json<Changed>, ApiError> {
    Ok(Json(Changed {
        changed: !app.talon.engine().submit(Command::RevokeCredential(id)).await?.is_empty(),
    }))
}
