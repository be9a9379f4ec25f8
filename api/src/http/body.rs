//! The limits on a request's body, in size and in time.

use std::io::{self, ErrorKind};
use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::extract::Request;
use axum::http::{HeaderMap, header};
use http_body_util::{BodyExt, Limited};
use tokio::time::Instant;
use tokio_stream::StreamExt;

/// This limit holds for REST and MCP. The console's is lower, and the proxy's is higher.
pub(crate) const BODY_BYTES_MAX: usize = 512 * 1024;
/// A caller that falls silent just before this is cut off after as long again.
const BODY_TIMEOUT: Duration = Duration::from_secs(30);
/// This is twice the largest body that Talon takes.
const DISCARDED_BYTES_MAX: usize = 64 * 1024 * 1024;
const DISCARD_TIMEOUT: Duration = Duration::from_secs(30);

/// Makes the body fail unless it arrives in time. A slow caller could otherwise hold its buffer for
/// good.
pub(crate) async fn with_deadline(request: Request) -> Request {
    if request.body().is_end_stream() {
        return request;
    }
    let start = Instant::now();
    request.map(|body| {
        let chunks = body.into_data_stream().timeout(BODY_TIMEOUT);
        Body::from_stream(chunks.map(move |chunk| match chunk {
            Ok(chunk) if start.elapsed() < BODY_TIMEOUT => chunk.map_err(io::Error::other),
            _ => Err(ErrorKind::TimedOut.into()),
        }))
    })
}

/// Reads and forgets the body of a request that is refused unread. Many clients send all of a request
/// before they read, and would see a broken connection instead of the refusal.
pub(crate) fn discard(headers: &HeaderMap, body: Body) {
    // This client waits to be asked for its body, and reading would ask for it.
    if headers.contains_key(header::EXPECT) {
        return;
    }
    let mut body = Limited::new(body, DISCARDED_BYTES_MAX);
    let read_to_end = async move { while let Some(Ok(_)) = body.frame().await {} };
    tokio::spawn(tokio::time::timeout(DISCARD_TIMEOUT, read_to_end));
}
