//! Relays a provider's stream. However it ends, its call is settled, and if it ends early its caller
//! gets an error event.

use std::time::{Duration, Instant};

use bytes::Bytes;
use hyper::header::{CONTENT_TYPE, HeaderValue};
use talon_domain::call::{Ending, ReplyFacts};
use talon_inspect::{Stream, providers};
use tokio::sync::mpsc;
use tokio::time::timeout;

use super::answer::{Relayed, ReplyBody};
use super::arrivals::Arrivals;
use super::upstream;
use crate::admission::lease::Lease;
use crate::admission::pool::Resource;
use crate::admission::share::Share;
use crate::calls::flow::ReplyToJudge;
use crate::calls::replies::{ReplyContext, counted_bytes, millis_since, push_within_share};
use crate::calls::service::Calls;
use crate::calls::settlement::Unsettled;
use crate::refusals::undecided::Undecided;
use crate::support::provider_client::ProviderResponse;

/// A caller that reads nothing for this long has gone. Its connection's own deadline is usually sooner.
const CALLER_STALL_MAX: Duration = Duration::from_secs(120);
/// Reading a stream to its end lets its connection be used again.
const DRAIN: Duration = Duration::from_secs(1);

const SERVER_SENT_EVENTS: &str = "text/event-stream";

/// A provider's stream whose head has come.
pub(super) struct ProviderStream {
    pub(super) response: ProviderResponse,
    pub(super) context: ReplyContext,
    /// This covers what is held back of it.
    pub(super) memory: Lease,
    pub(super) hides_usage: bool,
    /// At the root address, the caller gets server-sent events whichever provider answers.
    pub(super) is_at_root: bool,
    pub(super) idle: Duration,
    pub(super) sent_at: Instant,
    /// What has been read of its body already, and when that began to come.
    pub(super) first_bytes: Vec<u8>,
    pub(super) first_byte_ms: Option<u32>,
}

impl ProviderStream {
    /// The reply for the caller, with this body.
    pub(super) fn relayed(&self, body: ReplyBody) -> Relayed {
        let mut headers = upstream::relayed(self.response.headers(), self.context.mask());
        let media_type = providers::stream_media_type(self.context.route);
        headers.entry(CONTENT_TYPE).or_insert(HeaderValue::from_static(media_type));
        if self.is_at_root && media_type != SERVER_SENT_EVENTS {
            headers.insert(CONTENT_TYPE, HeaderValue::from_static(SERVER_SENT_EVENTS));
        }
        Relayed { status: self.context.status, headers, body }
    }
}

pub(super) struct Streaming {
    source: ProviderStream,
    reservation: Unsettled,
    caller: mpsc::Sender<Bytes>,
    end: StreamEnd,
}

/// The place of a stream's last bytes. It is taken at the start, so that they never have to wait. If it
/// is dropped unused, the last bytes are an error: a stream that just stopped would look whole.
struct StreamEnd {
    place: Option<mpsc::OwnedPermit<Bytes>>,
    error_event: Vec<u8>,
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
    first_token_ms: Option<u32>,
    has_delivered: bool,
    /// A client takes the last event for the end, so that is kept back until the call is settled.
    last_events: Vec<u8>,
}

impl Streaming {
    /// Gives the reply for the caller, and what fills its body once it is relayed.
    pub(super) fn open(source: ProviderStream, reservation: Unsettled) -> (Relayed, Box<Self>) {
        // One place is for the end, and the other for what comes before it.
        let (caller, body) = mpsc::channel(2);
        let unrecorded = Undecided::LogUnavailable;
        let message = "the stream ended early, and Talon could not record how";
        let reader = source.context.reader();
        let error_event = if source.is_at_root {
            reader.error_event(503, unrecorded.code(), message).into()
        } else {
            reader.framed_error_event(503, unrecorded.code(), message)
        };
        let end = StreamEnd { place: caller.clone().try_reserve_owned().ok(), error_event };
        let relayed = source.relayed(ReplyBody::Stream(body));
        (relayed, Box::new(Self { source, reservation, caller, end }))
    }

    pub(super) async fn relay(self: Box<Self>, calls: &Calls) {
        let Calls { ledger, stopping, .. } = calls;
        let Self { source, reservation, caller, end } = *self;
        let ProviderStream { response, context, mut memory, hides_usage, idle, sent_at, .. } =
            source;
        let mut first_bytes = Some(source.first_bytes).filter(|bytes| !bytes.is_empty());
        let mut arrivals = Arrivals::new(response, idle);
        let mut stream = Stream::new(context.reader())
            .hiding_usage(hides_usage)
            .as_server_sent_events(source.is_at_root);
        let mut progress = Relaying { first_byte_ms: source.first_byte_ms, ..Relaying::default() };
        let pump = async {
            while !stream.is_over() {
                let next = match first_bytes.take() {
                    Some(bytes) => Some(bytes),
                    None => arrivals.next_group().await?,
                };
                let Some(bytes) = next else { break };
                progress.first_byte_ms = progress.first_byte_ms.or_else(|| millis_since(sent_at));
                let output = push_within_share(&mut stream, &bytes, &mut memory).await;
                if progress.first_token_ms.is_none() && stream.has_begun() {
                    progress.first_token_ms = millis_since(sent_at);
                }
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
            () = stopping.cancelled() => Some(Ending::Interrupted),
        };
        let ruled = stream.stop_reading(cut);
        let reply =
            ReplyToJudge { context: &context, share: memory.share(), facts: stream.facts(), ruled };
        let flow = calls.judge_flow(reply, caller.closed()).await;
        stream.apply_flow(flow);
        drop(caller);

        let Relaying { first_byte_ms, first_token_ms, has_delivered, mut last_events } = progress;
        let (facts, rest) = stream.finish(cut);
        // Dropping the response is what tells the provider to stop.
        let arrivals = Some(arrivals).filter(|_| facts.ending == Ending::Completed);
        let partly_delivered = has_delivered && facts.denial.is_some();
        let facts = ReplyFacts { first_byte_ms, first_token_ms, partly_delivered, ..facts };
        // If the settlement is not recorded, dropping `end` tells the caller so.
        let Ok(Some(settled)) = reservation.settle(facts).await else { return };
        // The call is settled, and the caller is told of its failure whether or not this is recorded.
        ledger.give_up(settled).await.ok();
        last_events.extend(rest);
        end.send(counted(last_events, memory.share()));
        drop(memory);

        if let Some(mut arrivals) = arrivals {
            // If the provider does not end its stream soon, its connection is simply closed.
            stopping.run_until_cancelled(timeout(DRAIN, arrivals.next_group())).await;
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
