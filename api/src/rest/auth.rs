//! Extractors that a handler cannot run without.

use axum::body::{Body, to_bytes};
use axum::extract::{FromRequestParts, Request, State};
use axum::http::request::Parts;
use axum::http::{self, HeaderMap, StatusCode};
use axum::middleware::Next;
use axum::response::Response;
use talon_domain::{AgentRoute, Credential, Intent, Method, OperationRefusal, Role};
use talon_projections::Scope;
use talon_runtime::{ASSERTION_HEADER, Acting, Asserted, Principal};

use super::{ApiError, App, BODY_BYTES_MAX};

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

/// A request that carries an assertion comes from a sandbox. It is that sandbox's agent, on an
/// agent's route, or it is refused, whatever other credential it holds.
pub(super) async fn assertion(
    State(app): State<App>,
    request: Request,
    next: Next,
) -> Result<Response, ApiError> {
    let Some(assertion) = request.headers().get(ASSERTION_HEADER).cloned() else {
        return Ok(next.run(request).await);
    };
    let (mut head, body) = request.into_parts();
    let too_large = |_| {
        ApiError::new(
            StatusCode::PAYLOAD_TOO_LARGE,
            "invalid_request",
            "a body has at most 512 KiB",
        )
    };
    let body = to_bytes(body, BODY_BYTES_MAX).await.map_err(too_large)?;
    let method = match head.method {
        http::Method::GET => Method::Get,
        http::Method::POST => Method::Post,
        _ => Method::Other,
    };
    let to = Asserted {
        method,
        path: head.uri.path(),
        query: head.uri.query().unwrap_or_default(),
        body: &body,
    };
    let acting = AgentRoute::at(method, to.path)
        .and_then(|_| app.talon.verify_assertion(assertion.to_str().ok()?, &to));
    head.extensions.insert(acting.ok_or_else(agent_required)?);
    Ok(next.run(Request::from_parts(head, Body::from(body))).await)
}

pub(super) async fn principal(request: &Parts, app: &App) -> Result<Option<Principal>, ApiError> {
    match (request.extensions.get::<Acting>(), presented(&request.headers)) {
        (Some(acting), _) => Ok(Some(Principal::Agent(acting.clone()))),
        (None, Some(key)) => Ok(app.talon.authenticate(key).await?),
        (None, None) => Ok(None),
    }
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

            async fn from_request_parts(request: &mut Parts, app: &App) -> Result<Self, ApiError> {
                if let Some($accepted) = principal(request, app).await? { Ok($made) } else { Err($refusal) }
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
