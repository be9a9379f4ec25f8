//! Identifies a caller of REST or MCP from the head of its request, by a key or by a sandbox's
//! assertion. No handler reads a stranger's body.

use std::sync::Arc;

use axum::body::{Body, to_bytes};
use axum::extract::{Request, State};
use axum::http::request::Parts;
use axum::http::{self, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use talon_domain::call::Method;
use talon_runtime::{ASSERTION_HEADER, AccessDenied, Assertion, RequestTarget, VerifiedCaller};

use super::admission;
use super::body::BODY_BYTES_MAX;
use super::headers::presented_key;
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
    let identified = identify(&admission, &head).await?;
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
async fn identify(admission: &KeyAdmission, head: &Parts) -> Result<Identified, ApiError> {
    let access = admission.app.talon.access();
    if let Some(written) = head.headers.get(ASSERTION_HEADER) {
        let assertion = access.identify_sandbox(written.as_bytes(), target_of(head)).await?;
        return Ok(Identified::ByAssertion(assertion));
    }
    if admission.open_paths.contains(&head.uri.path()) {
        return Ok(Identified::Stranger);
    }
    let Some(key) = presented_key(&head.headers) else { return Ok(Identified::Stranger) };
    Ok(access.identify(key).await?.map_or(Identified::Stranger, Identified::ByKey))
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
