//! What the proxy's caller gets: the provider's reply, or a refusal in that provider's own shape.

use std::convert::Infallible;

use axum::Json;
use axum::body::Body;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE, RETRY_AFTER};
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use talon_domain::{Denial, Ending, Entry, Event, Family, ReplyFault, Timestamp};
use talon_inspect::error_body;
use talon_projections::evidence;
use talon_runtime::{ProxyAnswer, Relayed, ReplyBody, Undecided, now};
use tokio_stream::StreamExt;
use tokio_stream::wrappers::ReceiverStream;

pub(super) struct Refusal {
    status: StatusCode,
    code: &'static str,
    message: String,
    /// `None` if trying again cannot help.
    retry_in_seconds: Option<u64>,
}

impl Refusal {
    pub(super) fn new(status: StatusCode, code: &'static str, message: String) -> Self {
        Self { status, code, message, retry_in_seconds: None }
    }

    fn passing(self, seconds: u64) -> Self {
        Self { retry_in_seconds: Some(seconds), ..self }
    }

    pub(super) fn undecided(undecided: &Undecided) -> Self {
        let refusal = |status| Self::new(status, undecided.code(), undecided.message());
        match undecided {
            Undecided::Unidentified { .. } => refusal(StatusCode::UNAUTHORIZED),
            Undecided::Counted(denial) => Self::denied(denial, None),
            _ => refusal(StatusCode::SERVICE_UNAVAILABLE).passing(1),
        }
    }

    /// `entry` is the decision, unless the denial was only counted.
    fn denied(denial: &Denial, entry: Option<&Entry>) -> Self {
        let verdict = match entry.map(|entry| &entry.event) {
            Some(Event::CallDecided(decided)) => Some(&decided.verdict),
            _ => None,
        };
        let provider = verdict.and_then(|it| it.destination.as_ref()).map(|it| &it.provider);
        let message = denial.message(provider, verdict.map_or("", |it| it.currency()));
        let refusal = |status| Self::new(status, denial.code(), message);
        if *denial == Denial::ReplyUnreadable(ReplyFault::NoRoom) {
            return refusal(StatusCode::SERVICE_UNAVAILABLE).passing(1);
        }
        refusal(match denial {
            Denial::RateLimited { .. } => StatusCode::TOO_MANY_REQUESTS,
            Denial::MethodNotAllowed => StatusCode::METHOD_NOT_ALLOWED,
            Denial::PayloadTooLarge { .. } | Denial::ReplacementTooLarge { .. } => {
                StatusCode::PAYLOAD_TOO_LARGE
            }
            Denial::HeaderInvalid
            | Denial::Body(_)
            | Denial::PiiBlocked { .. }
            | Denial::PiiUnredactable { .. }
            | Denial::PiiRemains => StatusCode::BAD_REQUEST,
            Denial::ReplyHoldsPii { .. } => StatusCode::UNAVAILABLE_FOR_LEGAL_REASONS,
            Denial::ReplyUnreadable(_) => StatusCode::BAD_GATEWAY,
            _ => StatusCode::FORBIDDEN,
        })
        .until(if let Denial::RateLimited { retry_at, .. } = denial {
            Some(*retry_at)
        } else {
            None
        })
    }

    fn until(self, at: Option<Timestamp>) -> Self {
        let seconds = |at: Timestamp| {
            (at.micros() - now().micros()).max(1).unsigned_abs().div_ceil(1_000_000)
        };
        Self { retry_in_seconds: at.map(seconds), ..self }
    }

    fn failed(ending: Ending) -> Self {
        let message = format!("no provider answered ({ending})");
        Self::new(StatusCode::BAD_GATEWAY, "upstream_unavailable", message).passing(1)
    }

    pub(super) fn into_response(self, family: Family) -> Response {
        let advice = match self.retry_in_seconds {
            Some(seconds) => (RETRY_AFTER.as_str(), seconds.to_string()),
            None => ("x-should-retry", "false".into()),
        };
        let body = error_body(family, self.status.as_u16(), self.code, &self.message);
        (self.status, [advice], Json(body)).into_response()
    }
}

pub(super) fn response(answer: ProxyAnswer, family: Family) -> Response {
    match answer {
        ProxyAnswer::Relayed(entry, reply) => after_tries(relayed(reply), &entry),
        ProxyAnswer::Denied(entry, denial) => {
            labelled(Refusal::denied(&denial, Some(&entry)).into_response(family), Some(&entry))
        }
        ProxyAnswer::Failed(entry, ending) => {
            after_tries(Refusal::failed(ending).into_response(family), &entry)
        }
        ProxyAnswer::Undecided(it) => {
            labelled(Refusal::undecided(&it).into_response(family), it.entry())
        }
    }
}

fn relayed(Relayed { status, mut headers, body }: Relayed) -> Response {
    let body = match body {
        ReplyBody::Whole(bytes) => Body::from(bytes),
        ReplyBody::Stream(bytes) => {
            headers.entry(CONTENT_TYPE).or_insert(HeaderValue::from_static("text/event-stream"));
            headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-cache"));
            // An nginx in front of Talon would gather the stream.
            headers.insert("x-accel-buffering", HeaderValue::from_static("no"));
            Body::from_stream(ReceiverStream::new(bytes).map(Ok::<_, Infallible>))
        }
    };
    (StatusCode::from_u16(status).unwrap_or(StatusCode::BAD_GATEWAY), headers, body).into_response()
}

/// A client that repeats Talon's own tries would multiply them.
fn after_tries(mut response: Response, entry: &Entry) -> Response {
    let is_later = matches!(&entry.event, Event::CallDecided(it) if it.call.later().is_some());
    if is_later && !response.status().is_success() {
        response.headers_mut().insert("x-should-retry", HeaderValue::from_static("false"));
    }
    labelled(response, Some(entry))
}

fn labelled(mut response: Response, entry: Option<&Entry>) -> Response {
    let Some(entry) = entry else { return response };
    let record = evidence::id_of(entry);
    let session =
        entry.event.about().session.map_or_else(|| format!("sess_{record}"), |it| it.1.to_string());
    for (name, value) in [("x-talon-evidence-id", record), ("x-talon-session-id", session)] {
        if let Ok(value) = value.try_into() {
            response.headers_mut().insert(name, value);
        }
    }
    response
}
