//! What the proxy's caller gets: the provider's reply or a refusal, with the ids of its evidence.

use std::convert::Infallible;

use axum::body::Body;
use axum::http::header::CACHE_CONTROL;
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use talon_domain::call::ConnectFailure;
use talon_domain::event::{Entry, Event};
use talon_domain::family::Family;
use talon_projections::evidence;
use talon_runtime::{ProxyAnswer, Relayed, ReplyBody};
use tokio_stream::StreamExt;
use tokio_stream::wrappers::ReceiverStream;

use super::refusal::{ProxyRefusal, SHOULD_RETRY};

/// The HTTP response for the runtime's answer. A refusal takes the shape of the family's errors.
pub(super) fn response(
    answer: ProxyAnswer,
    connect_failure: Option<ConnectFailure>,
    family: Family,
) -> Response {
    match answer {
        ProxyAnswer::Relayed(entry, reply) => {
            let response = forbid_further_tries(relayed(reply), &entry);
            labelled(response, &entry)
        }
        ProxyAnswer::Denied(entry, denial) => {
            let mut response = ProxyRefusal::denied(&denial, Some(&entry)).into_response(family);
            if let Some(Ok(approval)) = denial.approval().map(|id| id.to_string().try_into()) {
                response.headers_mut().insert("x-talon-approval-id", approval);
            }
            labelled(response, &entry)
        }
        ProxyAnswer::Failed(entry, ending) => {
            let response = ProxyRefusal::failed(ending, connect_failure).into_response(family);
            labelled(forbid_further_tries(response, &entry), &entry)
        }
        ProxyAnswer::Undecided(undecided) => {
            let response = ProxyRefusal::undecided(&undecided).into_response(family);
            match undecided.entry() {
                Some(entry) => labelled(response, entry),
                None => response,
            }
        }
    }
}

fn relayed(reply: Relayed) -> Response {
    let Relayed { status, mut headers, body } = reply;
    let body = match body {
        ReplyBody::Whole(bytes) => Body::from(bytes),
        ReplyBody::Stream(chunks) => {
            headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-cache"));
            // An nginx in front of Talon would gather the stream.
            headers.insert("x-accel-buffering", HeaderValue::from_static("no"));
            Body::from_stream(ReceiverStream::new(chunks).map(Ok::<_, Infallible>))
        }
    };
    let status = StatusCode::from_u16(status).unwrap_or(StatusCode::BAD_GATEWAY);
    (status, headers, body).into_response()
}

/// Tells the client not to repeat a call that has failed after Talon's own retries or fallbacks. It
/// would multiply them. But where the provider gives advice or limits the rate, the client's longer
/// patience may still save the call.
fn forbid_further_tries(mut response: Response, entry: &Entry) -> Response {
    let advice = ["retry-after", "retry-after-ms", SHOULD_RETRY];
    let has_advice = advice.iter().any(|name| response.headers().contains_key(*name));
    if let Event::CallDecided(decided) = &entry.event
        && decided.call.later().is_some()
        && !response.status().is_success()
        && response.status() != StatusCode::TOO_MANY_REQUESTS
        && !has_advice
    {
        response.headers_mut().insert(SHOULD_RETRY, HeaderValue::from_static("false"));
    }
    response
}

/// Adds the ids of the evidence record and of the session. A call that named no session is given an
/// id that is made from its record's.
fn labelled(mut response: Response, entry: &Entry) -> Response {
    let record_id = evidence::id_of(entry);
    let session_id = match entry.event.about().session {
        Some((_, named)) => named.to_string(),
        None => format!("sess_{record_id}"),
    };
    for (name, value) in [("x-talon-evidence-id", record_id), ("x-talon-session-id", session_id)] {
        if let Ok(value) = value.try_into() {
            response.headers_mut().insert(name, value);
        }
    }
    response
}
