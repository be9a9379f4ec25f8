//! Reads a proxied request's body, within its agent's share of memory.

use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::http::HeaderMap;
use bytes::Bytes;
use http_body_util::BodyExt;
use talon_domain::call::Call;
use talon_runtime::{Lease, Overloaded, Resource, Share, Undecided};
use tokio::time::{Instant, timeout_at};

use super::refusal::ProxyRefusal;
use crate::http::body::discard;

const BODY_BYTES_MAX: usize = Call::PROXIED_BYTES_MAX as usize;
/// A call counts for this much besides its body.
const CALL_BYTES: usize = 16 * 1024;
const BODY_TIMEOUT: Duration = Duration::from_secs(120);

pub(super) enum ReadBody {
    /// The bytes carry the call's lease, which ends when they are freed.
    Whole(Bytes),
    /// The body has at least this many bytes, and was not kept. The decision denies it and records
    /// the length.
    TooLong { bytes: u64 },
}

/// Gives `None` for a body that is announced as too long, and so will not be read.
fn readable_length(announced: Option<u64>) -> Option<usize> {
    usize::try_from(announced.unwrap_or(0)).ok().filter(|length| *length <= BODY_BYTES_MAX)
}

/// Takes room for all that is announced, so that no body is refused when half of it has been read.
pub(super) fn take_room(share: &Share, announced: Option<u64>) -> Result<Lease, Overloaded> {
    share.take(Resource::ModelRequests, CALL_BYTES + readable_length(announced).unwrap_or(0))
}

/// Reads the body, and grows the lease for one whose length was not announced. It counts the bytes
/// itself, because a limiter would not say how long a refused body was.
pub(super) async fn read(
    headers: &HeaderMap,
    mut body: Body,
    mut memory: Lease,
) -> Result<ReadBody, ProxyRefusal> {
    let announced = body.size_hint().exact();
    let Some(expected) = readable_length(announced) else {
        discard(headers, body);
        return Ok(ReadBody::TooLong { bytes: announced.unwrap_or(0) });
    };
    let deadline = Instant::now() + BODY_TIMEOUT;
    let mut gathered = Vec::new();
    while let Some(frame) = timeout_at(deadline, body.frame()).await.map_err(|_| broken())? {
        // A frame that is no data is a trailer, which no provider's API has.
        let chunk = frame.map_err(|_| broken())?.into_data().unwrap_or_default();
        let length = gathered.len() + chunk.len();
        if gathered.is_empty() && announced == Some(length as u64) {
            // The body came in one piece, which needs no copy.
            return Ok(ReadBody::Whole(memory.attach(chunk)));
        }
        if length > BODY_BYTES_MAX {
            discard(headers, body);
            return Ok(ReadBody::TooLong { bytes: length as u64 });
        }
        if memory.grow_to(CALL_BYTES + length).is_err() {
            discard(headers, body);
            return Err(ProxyRefusal::undecided(&Undecided::Overloaded));
        }
        gathered.reserve(length.max(expected) - gathered.len());
        gathered.extend_from_slice(&chunk);
    }
    Ok(ReadBody::Whole(memory.attach(gathered.into())))
}

fn broken() -> ProxyRefusal {
    ProxyRefusal::invalid("the body did not arrive whole")
}
