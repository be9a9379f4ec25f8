//! Looks at a stream's first event before the caller gets the head, while another try is still possible.
//!
//! A provider that is overloaded often says so in a stream that it has opened with a status of success.

use std::time::Duration;

use talon_domain::call::{Ending, ReplyFacts};
use talon_inspect::Stream;
use tokio::time::{Instant, timeout_at};

use super::stream::ProviderStream;
use crate::calls::replies::millis_since;
use crate::support::provider_client::next_chunk;

/// A provider that refuses does so at once. One that is still silent after this long is thinking, and
/// its caller should not go without a head meanwhile.
const WAIT_MAX: Duration = Duration::from_secs(3);
/// A stream's opening event and an error usually fit in this. So few bytes need no room in the agent's share.
const BYTES_MAX: usize = 16 * 1024;

/// A stream that ended before the model had written anything.
pub(super) struct FailedStream {
    pub(super) facts: ReplyFacts,
    /// All that the caller gets of it, which ends in an error.
    pub(super) events: Vec<u8>,
}

/// Reads up to the first event that has some of the model's work. Unless the stream has failed by then,
/// what was read is left in `first_bytes`, to be relayed like the rest.
pub(super) async fn failure_at_start(source: &mut ProviderStream) -> Option<FailedStream> {
    let ProviderStream { response, context, first_bytes, first_byte_ms, sent_at, .. } = source;
    let deadline = Instant::now() + WAIT_MAX.min(source.idle);
    let mut stream = Stream::new(context.reader()).as_server_sent_events(source.is_at_root);
    let mut events = Vec::new();
    let cut: Option<Ending> = loop {
        let chunk = match timeout_at(deadline, next_chunk(response)).await.ok()? {
            Ok(Some(chunk)) => chunk,
            Ok(None) => break None,
            Err(ending) => break Some(ending),
        };
        *first_byte_ms = first_byte_ms.or_else(|| millis_since(*sent_at));
        let room = BYTES_MAX.saturating_sub(first_bytes.len());
        first_bytes.extend_from_slice(&chunk);
        events.extend(stream.push(&chunk[..chunk.len().min(room)]));
        if stream.has_failed_at_once() {
            break None;
        }
        if stream.has_begun() || first_bytes.len() >= BYTES_MAX {
            return None;
        }
    };
    let (facts, rest) = stream.finish(cut);
    events.extend(rest);
    Some(FailedStream { facts: ReplyFacts { first_byte_ms: *first_byte_ms, ..facts }, events })
}
