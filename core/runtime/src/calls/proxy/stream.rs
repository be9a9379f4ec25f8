//! Relays a provider's stream. However it ends, its call is settled, and if it ends early its caller
//! gets an error event.

use std::time::{Duration, Instant};

use bytes::Bytes;
use reqwest::Response;
use talon_domain::{Ending, ReplyFacts};
use talon_inspect::Stream;
use tokio::sync::mpsc;
use tokio::time::timeout;

use super::relay::millis_since;
use super::{Relayed, ReplyBody, upstream};
use crate::calls::Undecided;
use crate::calls::replies::{Reading, counted_bytes, push_within_share};
use crate::calls::reservations::Unsettled;
use crate::{Lease, Resource, Share, Talon};

/// A caller that reads nothing for this long has gone. Its connection's own deadline is usually sooner.
const CALLER_STALL_MAX: Duration = Duration::from_secs(120);
/// Reading a stream to its end lets its connection be used again.
const DRAIN: Duration = Duration::from_secs(1);

/// A provider's stream whose head has come.
pub(super) struct Source {
    pub(super) response: Response,
    pub(super) reading: Reading,
    /// Covers what is held back of it.
    pub(super) memory: Lease,
    pub(super) hides_usage: bool,
    pub(super) idle: Duration,
    pub(super) sent_at: Instant,
}

pub(super) struct Streaming {
    source: Source,
    reservation: Unsettled,
    caller: mpsc::Sender<Bytes>,
    end: StreamEnd,
}

/// The place of a stream's last bytes. It is taken at the start, so that they never have to wait. If it
/// is dropped unused, the last bytes are an error: a stream that just stopped would look whole.
struct StreamEnd {
    place: Option<mpsc::OwnedPermit<Bytes>>,
    error_event: String,
}

impl StreamEnd {
    fn send(mut self, last: Bytes) {
        if let Some(place) = self.place.take() {
            place.send(last);
        }
    }
}

impl Drop for StreamEnd {
    fn drop(&mut self) {
        if let Some(place) = self.place.take() {
            place.send(std::mem::take(&mut self.error_event).into());
        }
    }
}

/// What has come of passing a stream on so far.
#[derive(Default)]
struct Relaying {
    first_byte_ms: Option<u32>,
    has_delivered: bool,
    /// A client takes the last event for the end, so that is kept back until the call is settled.
    last_events: Vec<u8>,
}

impl Streaming {
    /// Also gives the answer whose body is this stream.
    pub(super) fn open(source: Source, reservation: Unsettled) -> (Relayed, Box<Self>) {
        // One place is for the end, and the other for what comes before it.
        let (caller, body) = mpsc::channel(2);
        let unrecorded = Undecided::LogUnavailable;
        let message = "the stream ended early, and Talon could not record how";
        let end = StreamEnd {
            place: caller.clone().try_reserve_owned().ok(),
            error_event: source.reading.reader().error_event(503, unrecorded.code(), message),
        };
        let relayed = Relayed {
            status: source.reading.status,
            headers: upstream::relayed(source.response.headers(), source.reading.mask()),
            body: ReplyBody::Stream(body),
        };
        (relayed, Box::new(Self { source, reservation, caller, end }))
    }

    pub(super) async fn relay(self: Box<Self>, talon: &Talon) {
        let Self { source, reservation, caller, end } = *self;
        let Source { mut response, reading, mut memory, hides_usage, idle, sent_at } = source;
        let mut stream = Stream::new(reading.reader()).hiding_usage(hides_usage);
        let mut progress = Relaying::default();
        let pump = async {
            while !stream.is_over() {
                let chunk = timeout(idle, response.chunk()).await.or(Err(Ending::TimedOut))?;
                let Some(chunk) = chunk.or(Err(Ending::ConnectionLost))? else { break };
                progress.first_byte_ms = progress.first_byte_ms.or_else(|| millis_since(sent_at));
                let output = push_within_share(&mut stream, &chunk, &mut memory).await;
                progress.has_delivered |= !output.is_empty();
                if stream.is_over() {
                    progress.last_events = output;
                } else if !output.is_empty() {
                    let output = counted(output, memory.share());
                    memory.resize(counted_bytes(stream.held_bytes()));
                    let sent = caller.send_timeout(output, CALLER_STALL_MAX).await;
                    sent.or(Err(Ending::CallerLeft))?;
                }
            }
            Ok(())
        };
        let cut = tokio::select! {
            pumped = pump => pumped.err(),
            () = caller.closed() => Some(Ending::CallerLeft),
            () = talon.stopping.cancelled() => Some(Ending::Interrupted),
        };
        drop(caller);

        let Relaying { first_byte_ms, has_delivered, mut last_events } = progress;
        let (facts, rest) = stream.finish(cut);
        // Dropping the response is what tells the provider to stop.
        let response = Some(response).filter(|_| facts.ending == Ending::Completed);
        let partly_delivered = has_delivered && facts.denial.is_some();
        let facts = ReplyFacts { first_byte_ms, partly_delivered, ..facts };
        let Ok(Some(settled)) = reservation.settle(facts).await else { return };
        // The call is settled, and the caller is told of its failure whether or not this is recorded.
        talon.give_up(settled).await.ok();
        last_events.extend(rest);
        end.send(counted(last_events, memory.share()));
        drop(memory);

        if let Some(mut response) = response {
            // If the provider does not end its stream soon, its connection is simply closed.
            talon.stopping.run_until_cancelled(timeout(DRAIN, response.chunk())).await;
        }
    }
}

/// Large events count against the agent's share until its client has read them.
fn counted(events: Vec<u8>, share: &Share) -> Bytes {
    let amount = counted_bytes(events.len());
    if amount == 0 {
        return events.into();
    }
    let mut lease = share.empty_lease(Resource::Replies);
    lease.resize(amount);
    lease.attach(events.into())
}
