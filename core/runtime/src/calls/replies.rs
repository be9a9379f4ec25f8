//! What it takes to read one reply.

use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use secrecy::{ExposeSecret, SecretString};
use talon_domain::call::{ReplyFacts, ReplyFault, ReplyRules};
use talon_domain::ids::{AgentName, ProviderName};
use talon_domain::route::Route;
use talon_inspect::{
    Pseudonyms, ReplyHead, ReplyReader, SecretMask, Stream, WholeReply, providers,
};

use super::flow::RequestToTrace;
use crate::admission::lease::Lease;
use crate::admission::share::{Overloaded, Share};
use crate::detection::pass::{DetectionPass, Inspected};
use crate::policy::active::Active;

/// A shorter key, as a test's may be, would match ordinary text.
const MASKED_KEY_BYTES_MIN: usize = 8;
/// So much of each reply counts against no share, so that an ordinary reply never waits for room.
/// The number of replies is limited too.
const UNCOUNTED_BYTES: usize = 64 * 1024;
/// How long a reply that already holds memory waits for more. Replies that wait for each other's
/// memory would wait for ever, so one of them has to give up soon.
const GROWTH_WAIT: Duration = Duration::from_secs(5);

/// Whose reply it is, and to what.
pub(super) struct ReplyContext {
    /// This generation has the agent.
    pub(super) active: Arc<Active>,
    pub(super) agent: AgentName,
    pub(super) provider: Option<ProviderName>,
    pub(super) route: Route,
    pub(super) status: u16,
    pub(super) head: ReplyHead,
    pub(super) pseudonyms: Option<Pseudonyms>,
    /// The key or token that Talon has sent to the provider, which the agent must never hold.
    pub(super) provider_key: Option<SecretString>,
    /// How long a model or a scanner may take, if the caller waits less long than their own limits.
    pub(super) detection_time: Option<Duration>,
    /// There is none unless flow rules judge the reply.
    pub(super) to_trace: Option<Box<RequestToTrace>>,
}

impl ReplyContext {
    pub(super) fn rules(&self) -> ReplyRules<'_> {
        let rules = self.active.generation.reply_rules(&self.agent, self.provider.as_ref());
        rules.expect("a reply is read under a generation that has its agent")
    }

    pub(super) fn reader(&self) -> ReplyReader<'_> {
        let detectors = self.active.detectors(&self.agent);
        let reader = ReplyReader::new(detectors, self.rules(), self.route, self.status)
            .with_head(&self.head)
            .restoring(self.pseudonyms.as_ref())
            .masking(self.mask());
        if self.to_trace.is_some() { reader.gathering_ruled_calls() } else { reader }
    }

    pub(super) fn mask(&self) -> Option<SecretMask<'_>> {
        let key = self.provider_key.as_ref()?.expose_secret();
        (key.len() >= MASKED_KEY_BYTES_MIN).then(|| SecretMask::new(key))
    }

    /// Whether a reply with this `content-type` is a stream in its route's framing. A list never is,
    /// since it must be filtered whole.
    pub(super) fn is_stream_type(&self, content_type: &str) -> bool {
        if self.route.lists_objects() {
            return false;
        }
        let media_type = content_type.split(';').next().unwrap_or_default();
        media_type.trim().eq_ignore_ascii_case(providers::stream_media_type(self.route))
    }

    /// Whether the reply has everyone's stored objects, and must not reach the agent as it is.
    pub(super) fn is_a_shared_list(&self) -> bool {
        self.route.lists_objects() && self.status < 300
    }

    /// The facts of a reply whose body cannot be had. Policy may let it pass, unless it is such a list.
    pub(super) fn unread(&self, fault: ReplyFault) -> ReplyFacts {
        if self.is_a_shared_list() {
            self.reader().refused(fault)
        } else {
            self.reader().unread(fault)
        }
    }

    /// Whether the reply is neither an error nor a list, so that a model or a scanner should read it.
    fn may_hold_prose(&self) -> bool {
        self.status < 300 && self.route != Route::ListModels && !self.route.lists_objects()
    }

    /// Inspects a whole body. One that gets no turn at inspection is refused.
    pub(super) async fn read_whole(self: &Arc<Self>, share: &Share, body: Bytes) -> WholeReply {
        let context = self.clone();
        let pass = self
            .active
            .detection_pass(Some(&self.agent), Inspected::Reply)
            .within(self.detection_time);
        let body_bytes = body.len();
        let read = move |pass: &DetectionPass| {
            let reader = context.reader();
            if !context.may_hold_prose() {
                return reader.read(&body);
            }
            let mut reply = reader.with_lookups(pass).read(&body);
            context.rules().note_detectors(&mut reply.facts, pass.runs());
            reply
        };
        let inspected = pass.inspect(share, body_bytes, read).await;
        inspected.unwrap_or_else(|Overloaded| self.reader().refused(ReplyFault::NoRoom).into())
    }
}

/// Inspects the next bytes of a stream, and gives those that may go on. If the agent's share has no room
/// or no turn for them, the stream is refused.
pub(super) async fn push_within_share(
    stream: &mut Stream<'_>,
    bytes: &[u8],
    memory: &mut Lease,
) -> Vec<u8> {
    let pushed = async {
        make_room(memory, stream.held_bytes() + bytes.len()).await?;
        let inspected_bytes = stream.bytes_to_inspect(bytes);
        memory.share().inspect_in_place(inspected_bytes, || stream.push(bytes)).await
    };
    let pushed = pushed.await;
    pushed.unwrap_or_else(|Overloaded| {
        stream.refuse(ReplyFault::NoRoom);
        Vec::new()
    })
}

/// Makes sure that a lease covers a reply that has grown to this size.
pub(super) async fn make_room(lease: &mut Lease, reply_bytes: usize) -> Result<(), Overloaded> {
    make_room_within(lease, reply_bytes, GROWTH_WAIT).await
}

pub(super) async fn make_room_within(
    lease: &mut Lease,
    reply_bytes: usize,
    wait: Duration,
) -> Result<(), Overloaded> {
    let counted = counted_bytes(reply_bytes);
    if counted <= lease.amount() {
        return Ok(());
    }
    // Boxed, so that every open stream does not carry room for the wait.
    Box::pin(lease.grow_within(counted, wait)).await
}

pub(super) fn counted_bytes(reply_bytes: usize) -> usize {
    reply_bytes.saturating_sub(UNCOUNTED_BYTES)
}

pub(super) fn millis_since(start: Instant) -> Option<u32> {
    start.elapsed().as_millis().try_into().ok()
}
