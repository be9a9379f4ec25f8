//! Extractors that a handler cannot run without.

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode};
use talon_runtime::Principal;

use super::{ApiError, App};

pub(super) fn presented(headers: &HeaderMap) -> Option<&str> {
    let header = |name: &str| headers.get(name)?.to_str().ok();
    let bearer = || {
        let (scheme, key) = header("authorization")?.split_once(' ')?;
        scheme.eq_ignore_ascii_case("bearer").then_some(key.trim())
    };
    header("x-talon-admin-key").or_else(bearer).or_else(|| header("x-api-key"))
}

pub(super) fn admin_key_required() -> ApiError {
    let message = "send the admin key (TALON_ADMIN_KEY, or keys/admin.key in the data directory) \
                   as a bearer token or in X-Talon-Admin-Key";
    ApiError::Coded(StatusCode::UNAUTHORIZED, "admin_key_required", message.into())
}

/// The holder of the admin key or of an agent's key.
pub(super) struct Caller(pub(super) Principal);

impl FromRequestParts<App> for Caller {
    type Rejection = ApiError;

    async fn from_request_parts(request: &mut Parts, app: &App) -> Result<Self, ApiError> {
        let principal = match presented(&request.headers) {
            Some(key) => app.talon.authenticate(key).await?,
            None => None,
        };
        let message = "send an agent's key or the admin key as a bearer token";
        let unknown =
            || ApiError::Coded(StatusCode::UNAUTHORIZED, "invalid_agent_key", message.into());
        principal.map(Self).ok_or_else(unknown)
    }
}

pub(super) struct Admin;

impl FromRequestParts<App> for Admin {
    type Rejection = ApiError;

    async fn from_request_parts(request: &mut Parts, app: &App) -> Result<Self, ApiError> {
        let is_admin =
            presented(&request.headers).is_some_and(|key| app.talon.admin_key().matches(key));
        is_admin.then_some(Self).ok_or_else(admin_key_required)
    }
}
