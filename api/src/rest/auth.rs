//! Extractors that a handler cannot run without.

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode};
use talon_domain::{Credential, Intent, OperationRefusal, Role};
use talon_projections::Scope;
use talon_runtime::{Acting, Principal};

use super::{ApiError, App};

pub(crate) fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, key) = headers.get("authorization")?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then_some(key.trim())
}

pub(super) fn presented(headers: &HeaderMap) -> Option<&str> {
    let header = |name: &str| headers.get(name)?.to_str().ok();
    bearer(headers).or_else(|| header("x-talon-admin-key")).or_else(|| header("x-api-key"))
}

pub(super) fn admin_key_required() -> ApiError {
    let message = "send the admin key (TALON_ADMIN_KEY, or keys/admin.key in the data directory) \
                   as a bearer token or in X-Talon-Admin-Key";
    ApiError::new(StatusCode::UNAUTHORIZED, "admin_key_required", message)
}

pub(super) fn agent_required() -> ApiError {
    let message = "send an agent's key as a bearer token, or call from a bound sandbox";
    ApiError::new(StatusCode::UNAUTHORIZED, "agent_identity_required", message)
}

/// Whom admission has found the request to come from.
pub(super) fn principal(request: &Parts) -> Option<Principal> {
    request.extensions.get().cloned()
}

/// The holder of any credential.
pub(super) struct Caller(pub(super) Principal);

impl Caller {
    /// All that the caller may see.
    pub(super) fn scope(&self) -> Scope {
        match &self.0 {
            Principal::Admin => Scope::default(),
            Principal::Agent(Acting { owner, .. }) => Scope::of(&owner.tenant, &owner.agent),
            Principal::Holder(credential) => {
                Scope { tenant: credential.role.tenant().cloned(), agent: None }
            }
        }
    }

    /// Whether it may see the values of an operation that is in its scope.
    pub(super) fn may_review(&self, intent: &Intent) -> bool {
        match &self.0 {
            Principal::Admin | Principal::Agent(_) => true,
            Principal::Holder(Credential { role: Role::Approver { groups, .. }, .. }) => {
                intent.admits(groups)
            }
            Principal::Holder(_) => false,
        }
    }
}

pub(super) struct Admin;
pub(super) struct Agent(pub(super) Acting);
pub(super) struct Approver(pub(super) Credential);

impl Approver {
    pub(super) fn as_caller(&self) -> Caller {
        Caller(Principal::Holder(self.0.clone()))
    }
}

macro_rules! extractors {
    ($($name:ident: $accepted:pat => $made:expr, else $refusal:expr;)*) => {$(
        impl FromRequestParts<App> for $name {
            type Rejection = ApiError;

            async fn from_request_parts(request: &mut Parts, _: &App) -> Result<Self, ApiError> {
                if let Some($accepted) = principal(request) { Ok($made) } else { Err($refusal) }
            }
        }
    )*};
}

extractors! {
    Caller: any => Self(any), else {
        let message = "send the admin key, an agent's key or another credential as a bearer token";
        ApiError::new(StatusCode::UNAUTHORIZED, "invalid_agent_key", message)
    };
    Admin: Principal::Admin => Self, else admin_key_required();
    Agent: Principal::Agent(acting) => Self(acting), else agent_required();
    Approver: Principal::Holder(it @ Credential { role: Role::Approver { .. }, .. }) => Self(it),
        else OperationRefusal::NotAuthorized.into();
}
