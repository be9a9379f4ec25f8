//! A request's body must arrive in time, or a slow caller could hold its buffer for good.

use std::io::{self, ErrorKind};
use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::extract::Request;
use tokio_stream::StreamExt;

/// A caller that falls silent just before this is cut off after as long again.
const BODY_TIMEOUT: Duration = Duration::from_secs(30);

pub(super) async fn on_the_body(request: Request) -> Request {
    request.map(|body| {
        if body.is_end_stream() {
            return body;
        }
        let start = tokio::time::Instant::now();
        Body::from_stream(body.into_data_stream().timeout(BODY_TIMEOUT).map(
            move |chunk| match chunk {
                Ok(chunk) if start.elapsed() < BODY_TIMEOUT => chunk.map_err(io::Error::other),
                _ => Err(ErrorKind::TimedOut.into()),
            },
        ))
    })
}
