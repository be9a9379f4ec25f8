//! Stands between a call's body and tonic, which would make room for any message that is announced and
//! wait for it without end. A message goes on only once there is room for it, and has a deadline.

use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use bytes::Bytes;
use http_body_util::BodyExt;
use tokio::time::{Instant, timeout_at};
use tonic::Status;

use super::call::{GrpcCall, Rpc};

/// OpenShell's largest message has 4,493,376 bytes, which tonic's default of 4 MiB would refuse.
/// The room above that lets an oversized body get a recorded denial instead of a gRPC error.
pub(super) const MESSAGE_BYTES_MAX: u32 = 8 * 1024 * 1024;
/// This limit holds for `Describe` and `ValidateConfig`, which anyone may call.
const TOKENLESS_MESSAGE_BYTES_MAX: u32 = 64 * 1024;
/// A policy with thousands of rules fits into this.
const INTERCEPTED_MESSAGE_BYTES_MAX: u32 = 2 * 1024 * 1024;
/// OpenShell itself gives up on a call after 30 s at most.
const MESSAGE_TIMEOUT: Duration = Duration::from_secs(30);
/// A refused message is read and forgotten for this long, so that its sender is ready for the answer.
const DISCARD_TIMEOUT: Duration = Duration::from_secs(1);
/// This is enough for the number with which a WebSocket's message begins. Its denial repeats that.
const REFUSED_START_BYTES: usize = 32;

/// Each message starts with a flag for compression and a length of four bytes.
const PREFIX_BYTES: usize = 5;
/// The prefix of a message with no fields.
pub(super) const EMPTY: &[u8] = &[0; PREFIX_BYTES];

/// The start of a message.
struct Prefix {
    bytes: [u8; PREFIX_BYTES],
    /// The length of the message that follows.
    length: u32,
}

/// Reads a call's body message by message.
pub(super) struct Messages {
    body: Body,
    call: Arc<GrpcCall>,
    rpc: Rpc,
    /// What has come and is not yet passed on.
    buffered: Bytes,
    /// How much of the present message is still to come.
    bytes_left: usize,
    /// This is `None` between the messages of a stream, which may pause for any time.
    deadline: Option<Instant>,
    has_ended: bool,
}

impl Messages {
    pub(super) fn new(body: Body, call: Arc<GrpcCall>, rpc: Rpc) -> Self {
        let deadline = Some(Instant::now() + MESSAGE_TIMEOUT);
        Self { body, call, rpc, buffered: Bytes::new(), bytes_left: 0, deadline, has_ended: false }
    }

    /// The body that tonic reads. A refused message is replaced by an empty one, which ends it.
    pub(super) fn into_body(self) -> Body {
        Body::from_stream(futures_util::stream::try_unfold(self, async |mut messages| {
            let chunk = messages.next_chunk().await?;
            Ok::<_, Status>(chunk.map(|chunk| (chunk, messages)))
        }))
    }

    /// Gives a prefix or a part of a message, and `None` at the end.
    async fn next_chunk(&mut self) -> Result<Option<Bytes>, Status> {
        if self.has_ended {
            return Ok(None);
        }
        if self.bytes_left > 0 {
            return self.next_part().await.map(Some);
        }
        if self.call.refusal().is_some() {
            return Ok(Some(self.discard_message().await));
        }
        let Some(Prefix { bytes, length }) = self.next_prefix().await? else { return Ok(None) };
        let limit = match self.rpc {
            Rpc::Tokenless => TOKENLESS_MESSAGE_BYTES_MAX,
            Rpc::Intercept => INTERCEPTED_MESSAGE_BYTES_MAX,
            _ => MESSAGE_BYTES_MAX,
        };
        if length > limit {
            let message = format!("the message has {length} bytes, and the limit is {limit}");
            return Err(Status::out_of_range(message));
        }
        if self.call.hold_message(length).is_err() {
            self.call.refuse_as_overloaded();
            return Ok(Some(self.discard_message().await));
        }
        self.end_message_if_whole();
        Ok(Some(Bytes::copy_from_slice(&bytes)))
    }

    /// Reads past a refused message, and gives the empty one that stands in for it. No other follows.
    async fn discard_message(&mut self) -> Bytes {
        self.deadline = Some(Instant::now() + DISCARD_TIMEOUT);
        // Whatever becomes of the message, the answer is the same.
        if self.bytes_left > 0 || self.next_prefix().await.is_ok() {
            let mut start = Vec::new();
            while self.bytes_left > 0
                && let Ok(part) = self.next_part().await
            {
                start.extend(part.iter().take(REFUSED_START_BYTES - start.len()));
            }
            self.call.keep_refused_start(start);
        }
        self.has_ended = true;
        Bytes::from_static(EMPTY)
    }

    /// Starts the next message and its deadline. It gives `None` at the end of the body.
    async fn next_prefix(&mut self) -> Result<Option<Prefix>, Status> {
        let mut prefix = [0; PREFIX_BYTES];
        let mut filled = 0;
        while filled < PREFIX_BYTES {
            let Some(part) = self.read(PREFIX_BYTES - filled).await? else {
                return if filled == 0 { Ok(None) } else { Err(cut_short()) };
            };
            self.deadline.get_or_insert_with(|| Instant::now() + MESSAGE_TIMEOUT);
            prefix[filled..filled + part.len()].copy_from_slice(&part);
            filled += part.len();
        }
        let [_, length @ ..] = prefix;
        let length = u32::from_be_bytes(length);
        self.bytes_left = length as usize;
        Ok(Some(Prefix { bytes: prefix, length }))
    }

    async fn next_part(&mut self) -> Result<Bytes, Status> {
        let part = self.read(self.bytes_left).await?.ok_or_else(cut_short)?;
        self.bytes_left -= part.len();
        self.end_message_if_whole();
        Ok(part)
    }

    /// Lifts the deadline between a stream's messages. In a call with one message, the deadline
    /// also holds for the end of the body.
    fn end_message_if_whole(&mut self) {
        if self.bytes_left == 0 && self.rpc.is_a_stream() {
            self.deadline = None;
        }
    }

    /// Gives at least one byte and at most `limit`, or `None` at the end of the body.
    async fn read(&mut self, limit: usize) -> Result<Option<Bytes>, Status> {
        while self.buffered.is_empty() {
            let frame = match self.deadline {
                None => self.body.frame().await,
                Some(deadline) => timeout_at(deadline, self.body.frame())
                    .await
                    .map_err(|_| Status::deadline_exceeded("the message did not arrive in time"))?,
            };
            let Some(frame) = frame else { return Ok(None) };
            let frame = frame.map_err(|error| Status::from_error(error.into_inner()))?;
            // A frame that is no data is a trailer, which means nothing in a request.
            self.buffered = frame.into_data().unwrap_or_default();
        }
        Ok(Some(self.buffered.split_to(limit.min(self.buffered.len()))))
    }
}

fn cut_short() -> Status {
    Status::internal("the call ended in the middle of a message")
}
