//! What REST, MCP and the console pass before a handler runs: the caller is identified from the head,
//! and the request and then its answer count against that caller's share.

use axum::body::{Body, HttpBody, to_bytes};
use axum::extract::{FromRequestParts, Request, State};
use axum::http::request::Parts;
use axum::http::{self, HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use talon_domain::{AgentRoute, IdentityFailure, Method};
use talon_runtime::{
    ASSERTION_HEADER, Assertion, Lease, Overloaded, Party, Principal, Resource, Share,
};

use super::auth::{agent_required, presented};
use super::{ApiError, App, BODY_BYTES_MAX, routes};
use crate::net::{Connection, discard_body};

/// What a request counts for besides its body.
const REQUEST_BYTES: usize = 8 * 1024;
/// A smaller answer fits into the connection's own buffers.
pub(super) const UNCOUNTED_ANSWER_BYTES: usize = 64 * 1024;

/// A handler gets the `App` of its own request, whose share is its caller's.
impl FromRequestParts<App> for App {
    type Rejection = std::convert::Infallible;

    async fn from_request_parts(request: &mut Parts, app: &App) -> Result<Self, Self::Rejection> {
        let share = request.extensions.get::<Share>().unwrap_or(&app.share).clone();
        Ok(Self { share, ..app.clone() })
    }
}

/// Who the head of a request shows its caller to be.
enum Identified {
    Stranger,
    ByKey(Principal),
    /// It holds only for the body that it names.
    ByAssertion(Assertion),
}

/// Leaves the caller's [`Principal`] in the request, if it has one. No handler reads a stranger's body.
pub(super) async fn admit_api(State(app): State<App>, request: Request, next: Next) -> Response {
    let (mut head, body) = request.into_parts();
    let identified = match identify(&app, &head).await {
        Ok(identified) => identified,
        Err(error) => return error.into_response(),
    };
    let principal = match &identified {
        Identified::Stranger => None,
        Identified::ByKey(principal) => Some(principal.clone()),
        Identified::ByAssertion(assertion) => Some(Principal::Agent(assertion.acting.clone())),
    };
    let party = principal.as_ref().map(Party::from);
    if let Some(principal) = principal {
        head.extensions.insert(principal);
    }
    let handle = async |request| match identified {
        Identified::ByAssertion(assertion) => {
            run_if_covered(&assertion, request, next).await.into_response()
        }
        Identified::Stranger | Identified::ByKey(_) => next.run(request).await,
    };
    admit::<ApiError>(&app, party, Request::from_parts(head, body), handle).await
}

/// A request that carries an assertion comes from a sandbox. It is that sandbox's agent, on an agent's
/// route, or it is refused, whatever other credential it holds.
async fn identify(app: &App, head: &Parts) -> Result<Identified, ApiError> {
    if let Some(written) = head.headers.get(ASSERTION_HEADER) {
        let Some(assertion) = verify_assertion(app, head, written) else {
            app.talon.refuse_credential(IdentityFailure::ApiKey).await;
            return Err(agent_required());
        };
        return Ok(Identified::ByAssertion(assertion));
    }
    // A probe is answered whatever key it sends, and even while no key can be checked.
    let key = presented(&head.headers).filter(|_| !routes::is_open(head.uri.path()));
    let Some(key) = key else { return Ok(Identified::Stranger) };
    let Some(principal) = app.talon.authenticate(key).await? else {
        app.talon.refuse_credential(IdentityFailure::ApiKey).await;
        return Ok(Identified::Stranger);
    };
    Ok(Identified::ByKey(principal))
}

fn verify_assertion(app: &App, head: &Parts, written: &HeaderValue) -> Option<Assertion> {
    let method = match head.method {
        http::Method::GET => Method::Get,
        http::Method::POST => Method::Post,
        _ => Method::Other,
    };
    let (path, query) = (head.uri.path(), head.uri.query().unwrap_or_default());
    AgentRoute::at(method, path)?;
    app.talon.verify_assertion_head(written.to_str().ok()?, (method, path, query))
}

async fn run_if_covered(
    assertion: &Assertion,
    request: Request,
    next: Next,
) -> Result<Response, ApiError> {
    let (head, body) = request.into_parts();
    let body = to_bytes(body, BODY_BYTES_MAX).await.map_err(|_| {
        let message = "a body has at most 512 KiB";
        ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, "invalid_request", message)
    })?;
    if !assertion.covers(&body) {
        return Err(agent_required());
    }
    Ok(next.run(Request::from_parts(head, Body::from(body))).await)
}

/// Runs `handle` within the party's share, or answers with an `Error`. A stranger has no share: its
/// requests are small, and are limited with its connections.
pub(super) async fn admit<Error: From<Overloaded> + IntoResponse>(
    app: &App,
    party: Option<Party>,
    mut request: Request,
    handle: impl AsyncFnOnce(Request) -> Response,
) -> Response {
    let share = party.map(|party| app.talon.share_of(party));
    let memory = match take_room(share.as_ref(), &request) {
        Ok(Some(memory)) => memory,
        Ok(None) => return handle(request).await,
        Err(overloaded) => {
            let (head, body) = request.into_parts();
            discard_body(&head.headers, body);
            return Error::from(overloaded).into_response();
        }
    };
    let is_answered_once = is_answered_once(&request);
    request.extensions_mut().insert(memory.share().clone());
    let response = handle(request).await;
    let counted = count_answer(response, memory.share(), is_answered_once).await;
    counted.unwrap_or_else(|overloaded| Error::from(overloaded).into_response())
}

/// Whether the request may make an attempt, whose reply cannot be had again.
fn is_answered_once(request: &Request) -> bool {
    let path = request.uri().path();
    path == "/mcp" || path.ends_with("/attempts")
}

fn take_room(share: Option<&Share>, request: &Request) -> Result<Option<Lease>, Overloaded> {
    Connection::admit(request.extensions(), share)?;
    let Some(share) = share else { return Ok(None) };
    if is_answered_once(request) {
        // Its answer will be kept whether or not there is room, so a full share has to refuse now.
        drop(share.take(Resource::Replies, UNCOUNTED_ANSWER_BYTES)?);
    }
    let announced = match request.headers().get(header::CONTENT_LENGTH) {
        Some(length) => length.to_str().ok().and_then(|length| length.parse().ok()),
        None => request.body().is_end_stream().then_some(0),
    };
    let body_bytes = announced.unwrap_or(BODY_BYTES_MAX).min(BODY_BYTES_MAX);
    share.take(Resource::ApiRequests, REQUEST_BYTES + body_bytes).map(Some)
}

/// A large answer counts until its caller has read it. If there is no room for it, it is dropped, since
/// the caller can ask again. An attempt's reply cannot be had again, and is kept even so.
async fn count_answer(
    response: Response,
    share: &Share,
    is_answered_once: bool,
) -> Result<Response, Overloaded> {
    let length = response.body().size_hint().exact().unwrap_or(0) as usize;
    if length <= UNCOUNTED_ANSWER_BYTES {
        return Ok(response);
    }
    let mut memory = share.empty_lease(Resource::Replies);
    if is_answered_once {
        memory.resize(length);
    } else {
        memory.grow_to(length)?;
    }
    let (head, body) = response.into_parts();
    // A body whose length is known is in memory, so this neither waits nor fails.
    let bytes = to_bytes(body, length).await.or(Err(Overloaded))?;
    Ok(Response::from_parts(head, memory.attach(bytes).into()))
}
