//! Identifies a caller of REST or MCP from the head of its request, by a key or by a sandbox's
//! assertion. No handler reads a stranger's body.

use std::sync::Arc;

use axum::body::{Body, to_bytes};
use axum::extract::{Query, Request, State};
use axum::http::request::Parts;
use axum::http::{self, HeaderMap, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use serde::Deserialize;
use talon_domain::call::Method;
use talon_domain::ids::{ApprovalId, OperationRef, TenantId};
use talon_runtime::{
    ASSERTION_HEADER, Access, AccessDenied, Assertion, LoginSecret, RequestTarget, VerifiedCaller,
};

use super::admission;
use super::body::BODY_BYTES_MAX;
use super::headers::{presented_key, presented_keys};
use crate::app::App;
use crate::error::ApiError;

/// The state of [`admit_by_key`].
#[derive(Clone)]
pub(crate) struct KeyAdmission {
    pub(crate) app: App,
    /// No key is checked on these paths. A probe is then answered whatever key it sends, and even
    /// while no key can be checked.
    pub(crate) open_paths: Arc<[&'static str]>,
}

/// Who the head of a request shows its caller to be.
enum Identified {
    Stranger,
    ByKey(VerifiedCaller),
    /// An assertion holds only for the body that it names.
    ByAssertion(Assertion),
}

/// Leaves the [`VerifiedCaller`] in the request, unless it is a stranger, and runs the request within that
/// caller's share.
pub(crate) async fn admit_by_key(
    State(admission): State<KeyAdmission>,
    request: Request,
    next: Next,
) -> Result<Response, ApiError> {
    let (mut head, body) = request.into_parts();
    let identified = identify(&admission, &mut head).await?;
    let caller = match &identified {
        Identified::Stranger => None,
        Identified::ByKey(caller) => Some(caller.clone()),
        Identified::ByAssertion(assertion) => Some(assertion.caller().clone()),
    };
    let party = caller.as_ref().map(VerifiedCaller::party);
    if let Some(caller) = caller {
        head.extensions.insert(caller);
    }
    let handle = async |request| match identified {
        Identified::ByAssertion(assertion) => {
            run_if_covered(&assertion, request, next).await.into_response()
        }
        Identified::Stranger | Identified::ByKey(_) => next.run(request).await,
    };
    let request = Request::from_parts(head, body);
    Ok(admission::within_share(&admission.app, party, request, handle).await?)
}

/// A request that carries an assertion comes from a sandbox. It is that sandbox's agent, on an agent's
/// route, or it is refused, whatever other credential it holds.
async fn identify(admission: &KeyAdmission, head: &mut Parts) -> Result<Identified, ApiError> {
    let access = admission.app.talon.access();
    if let Some(written) = head.headers.get(ASSERTION_HEADER) {
        let assertion = access.identify_sandbox(written.as_bytes(), target_of(head)).await?;
        return Ok(Identified::ByAssertion(assertion));
    }
    if admission.open_paths.contains(&head.uri.path()) {
        return Ok(Identified::Stranger);
    }
    let caller = identify_by_key(access, &mut head.headers).await?;
    match caller {
        Some(caller) => Ok(Identified::ByKey(in_chosen_tenant(access, caller, head).await?)),
        // Any other refusal would send this caller looking for a key.
        None if presented_key(&head.headers).is_some_and(LoginSecret::is_in_token) => {
            Err(AccessDenied::SignInRequired.into())
        }
        None => Ok(Identified::Stranger),
    }
}

/// A person with several tenants works in the one that the request is about: that of the operation in its
/// path, or the one that its query or else its header names. For anyone else this changes nothing.
async fn in_chosen_tenant(
    access: &Access,
    caller: VerifiedCaller,
    head: &Parts,
) -> Result<VerifiedCaller, ApiError> {
    if caller.tenants_to_choose().is_empty() {
        return Ok(caller);
    }
    let as_reference = |part: &str| {
        part.parse().ok().or_else(|| part.parse::<ApprovalId>().ok().map(OperationRef::from))
    };
    if let Some(reference) = head.uri.path().split('/').find_map(as_reference)
        && let Some(caller) = access.in_tenant_of(&caller, reference).await?
    {
        return Ok(caller);
    }
    let in_query =
        Query::<TenantParam>::try_from_uri(&head.uri).ok().and_then(|query| query.0.tenant_id);
    match in_query.or(tenant_in(&head.headers)?) {
        Some(tenant) => Ok(caller.in_tenant(&tenant).ok_or(AccessDenied::RoleRequired)?),
        None => Ok(caller),
    }
}

/// A header that names no tenant is refused, or the caller would take another tenant's answer for it.
fn tenant_in(headers: &HeaderMap) -> Result<Option<TenantId>, ApiError> {
    let Some(value) = headers.get("x-talon-tenant") else { return Ok(None) };
    match String::from_utf8_lossy(value.as_bytes()).parse() {
        Ok(tenant) => Ok(Some(tenant)),
        Err(expected) => Err(ApiError::invalid(format!("X-Talon-Tenant: {expected}"))),
    }
}

#[derive(Deserialize)]
struct TenantParam {
    tenant_id: Option<TenantId>,
}

/// A client may send a token that is meant for someone else beside its key. Such a token is taken out
/// of the headers, so that a handler that checks the key again finds the one that counted.
async fn identify_by_key(
    access: &Access,
    headers: &mut HeaderMap,
) -> Result<Option<VerifiedCaller>, ApiError> {
    let mut keys: Vec<_> =
        presented_keys(headers).map(|(name, key)| (name, key.to_owned())).collect();
    let Some((_, last_key)) = keys.pop() else { return Ok(None) };
    for (header, key) in keys {
        if let Some(caller) = access.holder_of(&key).await? {
            return Ok(Some(caller));
        }
        headers.remove(header);
    }
    // Only this check records a refusal, so a request has at most one.
    Ok(access.identify(&last_key).await?)
}

fn target_of(head: &Parts) -> RequestTarget<'_> {
    let method = match head.method {
        http::Method::GET => Method::Get,
        http::Method::POST => Method::Post,
        _ => Method::Other,
    };
    RequestTarget { method, path: head.uri.path(), query: head.uri.query().unwrap_or_default() }
}

async fn run_if_covered(
    assertion: &Assertion,
    request: Request,
    next: Next,
) -> Result<Response, ApiError> {
    let (head, body) = request.into_parts();
    let Ok(body) = to_bytes(body, BODY_BYTES_MAX).await else {
        let message = "a body has at most 512 KiB";
        return Err(ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, "invalid_request", message));
    };
    if !assertion.covers(&body) {
        return Err(AccessDenied::AgentRequired.into());
    }
    Ok(next.run(Request::from_parts(head, Body::from(body))).await)
}
