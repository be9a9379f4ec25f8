//! Counts a request of REST, MCP or the console, and then its answer, against its caller's share.

use std::convert::Infallible;

use axum::body::{HttpBody, to_bytes};
use axum::extract::{FromRequestParts, Request};
use axum::http::header;
use axum::http::request::Parts;
use axum::response::Response;
use talon_runtime::{Lease, Overloaded, Party, Resource, Share};

use super::body::{self, BODY_BYTES_MAX};
use crate::app::App;
use crate::net::Connection;

/// A request counts for this much besides its body.
const REQUEST_BYTES: usize = 8 * 1024;
/// A smaller answer fits into the connection's own buffers.
pub(crate) const UNCOUNTED_ANSWER_BYTES: usize = 64 * 1024;

/// A handler gets the `App` of its own request, whose share is its caller's.
impl FromRequestParts<App> for App {
    type Rejection = Infallible;

    async fn from_request_parts(request: &mut Parts, app: &App) -> Result<Self, Infallible> {
        let share = request.extensions.get::<Share>().unwrap_or(&app.share).clone();
        Ok(Self { share, ..app.clone() })
    }
}

/// Runs `handle` within the party's share. A stranger has no share: its requests are small, and are
/// limited with its connections.
pub(crate) async fn within_share(
    app: &App,
    party: Option<Party>,
    mut request: Request,
    handle: impl AsyncFnOnce(Request) -> Response,
) -> Result<Response, Overloaded> {
    let share = party.map(|party| app.talon.admission().share_of(party));
    let memory = match take_room(share.as_ref(), &request) {
        Ok(Some(memory)) => memory,
        Ok(None) => return Ok(handle(request).await),
        Err(overloaded) => {
            let (head, unread) = request.into_parts();
            body::discard(&head.headers, unread);
            return Err(overloaded);
        }
    };
    let is_answered_once = is_answered_once(&request);
    request.extensions_mut().insert(memory.share().clone());
    let response = handle(request).await;
    count_answer(response, memory.share(), is_answered_once).await
}

/// Whether the request may make an attempt, whose reply cannot be had again.
fn is_answered_once(request: &Request) -> bool {
    let path = request.uri().path();
    path == "/mcp" || path.ends_with("/attempts")
}

/// Counts the connection, and reserves memory for the request. A stranger gets no lease.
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
