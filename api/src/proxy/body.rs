//! Reads a proxied request's body, within its agent's share of memory.

use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::http::{HeaderMap, StatusCode};
use bytes::Bytes;
use http_body_util::BodyExt;
use talon_domain::Call;
use talon_runtime::{Lease, Overloaded, Resource, Share, Undecided};
use tokio::time::{Instant, timeout_at};

use super::answer::Refusal;
use crate::net::discard_body;

const BODY_BYTES_MAX: usize = Call::PROXIED_BYTES_MAX as usize;
/// What a call counts for besides its body.
const CALL_BYTES: usize = 16 * 1024;
const BODY_TIMEOUT: Duration = Duration::from_secs(120);

/// `None` for a body that is announced as too long, and so will not be read.
fn readable_length(announced: Option<u64>) -> Option<usize> {
    usize::try_from(announced.unwrap_or(0)).ok().filter(|length| *length <= BODY_BYTES_MAX)
}

/// Room for all that is announced, so that no body is refused when half of it has been read.
pub(super) fn take_room(share: &Share, announced: Option<u64>) -> Result<Lease, Overloaded> {
    share.take(Resource::ModelRequests, CALL_BYTES + readable_length(announced).unwrap_or(0))
}

/// The body, which holds the lease from now on, and its length. Of a body that is too long, only the
/// length is given: the decision denies it.
pub(super) async fn read(
    headers: &HeaderMap,
    mut body: Body,
    mut memory: Lease,
) -> Result<(Bytes, u64), Refusal> {
    let announced = body.size_hint().exact();
    let Some(expected) = readable_length(announced) else {
        discard_body(headers, body);
        return Ok((Bytes::new(), announced.unwrap_or(0)));
    };
    let deadline = Instant::now() + BODY_TIMEOUT;
    let mut gathered = Vec::new();
    while let Some(frame) = timeout_at(deadline, body.frame()).await.map_err(|_| broken())? {
        // A frame that is no data is a trailer, which no provider's API has.
        let chunk = frame.map_err(|_| broken())?.into_data().unwrap_or_default();
        let length = gathered.len() + chunk.len();
        if gathered.is_empty() && announced == Some(length as u64) {
            return Ok((memory.attach(chunk), length as u64));
        }
        if length > BODY_BYTES_MAX {
            discard_body(headers, body);
            return Ok((Bytes::new(), length as u64));
        }
        if memory.grow_to(CALL_BYTES + length).is_err() {
            discard_body(headers, body);
            return Err(Refusal::undecided(&Undecided::Overloaded));
        }
        gathered.reserve(length.max(expected) - gathered.len());
        gathered.extend_from_slice(&chunk);
    }
    let length = gathered.len() as u64;
    Ok((memory.attach(gathered.into()), length))
}

fn broken() -> Refusal {
    let message = "the body did not arrive whole".into();
    Refusal::new(StatusCode::BAD_REQUEST, "invalid_request_error", message)
}
