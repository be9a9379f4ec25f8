//! Sends one allowed try, reads its reply, and settles it whatever happens.

use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use reqwest::Response;
use secrecy::SecretString;
use talon_domain::{CallSettled, Digest, Ending, ReplyFacts, ReplyFault};
use talon_inspect::REPLY_BYTES_MAX;
use tokio::time::timeout;

use super::stream::{Source, Streaming};
use super::{Caller, ProxyAnswer, Relayed, ReplyBody, upstream};
use crate::calls::Undecided;
use crate::calls::inspector::{Decided, Question};
use crate::calls::replies::{
    EVENT_STREAM, Reading, counted_bytes, is_encoded, is_type, make_room, make_room_within,
};
use crate::calls::reservations::Unsettled;
use crate::{Lease, Overloaded, Resource, Share, Talon, blocking};

pub(super) enum Tried {
    Settled(ProxyAnswer, Box<CallSettled>),
    Streaming(ProxyAnswer, Box<Streaming>),
}

enum Got {
    /// With what to relay, unless nothing may be.
    Whole(Box<ReplyFacts>, Option<Relayed>),
    Stream(Box<Source>),
}

/// Why a reply that is no stream was not gathered.
enum NotGathered {
    Cut(Ending),
    Refused(ReplyFault),
}

impl From<Overloaded> for NotGathered {
    fn from(_: Overloaded) -> Self {
        Self::Refused(ReplyFault::NoRoom)
    }
}

impl Talon {
    pub(super) async fn send_try(
        self: &Arc<Self>,
        decided: Decided,
        question: &Question,
        caller: &mut Caller,
    ) -> Result<Tried, Undecided> {
        let entry = decided.entry.clone();
        let reservation = Unsettled::new(self, entry.seq);
        // What is known so far, for the settlement of a try that is cut short.
        let mut facts = ReplyFacts::ended(Ending::Withdrawn);
        let got = tokio::select! {
            biased;
            () = caller.closed() => Err(Ending::CallerLeft),
            got = self.exchange(decided, question, &mut facts) => got,
            () = self.stopping.cancelled() => Err(Ending::Interrupted),
        };
        let (facts, relayed) = match got {
            Ok(Got::Stream(source)) => {
                let (relayed, stream) = Streaming::open(*source, reservation);
                return Ok(Tried::Streaming(ProxyAnswer::Relayed(entry, relayed), stream));
            }
            Ok(Got::Whole(facts, relayed)) => (*facts, relayed),
            Err(Ending::CallerLeft) if facts.ending == Ending::Withdrawn => (facts, None),
            Err(ending) => (ReplyFacts { ending, ..facts }, None),
        };
        let settled = reservation.settle(facts).await?.ok_or(Undecided::LogUnavailable)?;
        let answer = match (settled.reply.denial.clone(), relayed) {
            (Some(denial), _) => ProxyAnswer::Denied(entry, denial),
            (None, Some(relayed)) => ProxyAnswer::Relayed(entry, relayed),
            (None, None) => ProxyAnswer::Failed(entry, settled.reply.ending),
        };
        Ok(Tried::Settled(answer, Box::new(settled)))
    }

    async fn provider_key(&self, sealed: Digest) -> Option<SecretString> {
        if let Some(key) = self.calls.provider_keys.get(&sealed) {
            return Some(key);
        }
        let shelf = self.vault.lock().await;
        let from = shelf.clone();
        let key = SecretString::from(
            String::from_utf8(blocking(move || from.get(sealed)).await.ok()?).ok()?,
        );
        self.calls.provider_keys.set(sealed, Some(key.clone()));
        Some(key)
    }

    async fn exchange(
        &self,
        mut decided: Decided,
        Question { request, share, .. }: &Question,
        so_far: &mut ReplyFacts,
    ) -> Result<Got, Ending> {
        let mut outgoing = std::mem::take(&mut decided.outgoing);
        let (event, active) = (decided.event(), &decided.active);
        let (name, provider) =
            active.generation.provider_of(&event.call).or(Err(Ending::NotSent))?;
        let known = (&active.settings.proxy, &event.caller, event.call.route);
        let (Some(timeouts), Some(caller), Some(route)) = known else {
            return Err(Ending::NotSent);
        };
        let key = match &event.verdict.secret {
            Some((_, sealed)) => Some(self.provider_key(*sealed).await.ok_or(Ending::NotSent)?),
            None => None,
        };
        let client = active.providers.client(&provider.url).or(Err(Ending::NotSent))?;
        let body = outgoing.take_replacement().unwrap_or_else(|| request.body.clone());
        let sending = upstream::request(client, (provider, key.as_ref()), (request, body))
            .ok_or(Ending::NotSent)?;

        let sent_at = Instant::now();
        so_far.ending = Ending::Completed;
        let response = timeout(timeouts.head, sending.send()).await.or(Err(Ending::TimedOut))?;
        let never_left = |it: &reqwest::Error| it.is_connect() || it.is_builder();
        let response = response
            .map_err(|it| if never_left(&it) { Ending::NotSent } else { Ending::ConnectionLost })?;
        let status = response.status().as_u16();
        (so_far.status, so_far.first_byte_ms) = (Some(status), millis_since(sent_at));
        let reading = Reading {
            active: Arc::clone(active),
            agent: caller.agent.clone(),
            provider: Some(name.clone()),
            route,
            status,
            pseudonyms: outgoing.pseudonyms,
            provider_key: key,
        };
        let values =
            |name| response.headers().get_all(name).iter().map(|it| it.to_str().unwrap_or("?"));
        if is_encoded(values("content-encoding")) {
            return Ok(refused(&reading, ReplyFault::Compressed));
        }
        let asked_for_events = event.call.body.content().is_some_and(|it| it.stream);
        let is_events =
            values("content-type").next().map_or(asked_for_events, |it| is_type(it, EVENT_STREAM));
        if is_events && status < 300 {
            return Ok(Got::Stream(Box::new(Source {
                response,
                reading,
                memory: share.empty_lease(Resource::Replies),
                hides_usage: outgoing.hides_usage,
                idle: timeouts.idle,
                sent_at,
            })));
        }
        let time_left = timeouts.whole_reply.saturating_sub(sent_at.elapsed());
        read_whole((response, reading), share, time_left, so_far.first_byte_ms).await
    }
}

async fn read_whole(
    (mut response, reading): (Response, Reading),
    share: &Share,
    time_left: Duration,
    first_byte_ms: Option<u32>,
) -> Result<Got, Ending> {
    let (status, headers) = (reading.status, upstream::relayed(response.headers(), reading.mask()));
    let mut memory = share.empty_lease(Resource::Replies);
    let body = match gather(&mut response, &mut memory, time_left).await {
        Ok(body) => body,
        Err(NotGathered::Cut(ending)) => return Err(ending),
        Err(NotGathered::Refused(fault)) => return Ok(refused(&reading, fault)),
    };
    let (facts, replacement) = reading.whole(share, body.clone()).await;
    let body = replacement.map_or(body, Bytes::from);
    memory.resize(counted_bytes(body.len()));
    let body = ReplyBody::Whole(if memory.amount() > 0 { memory.attach(body) } else { body });
    let facts = ReplyFacts { first_byte_ms, ..facts };
    Ok(Got::Whole(facts.into(), Some(Relayed { status, headers, body })))
}

pub(super) fn millis_since(start: Instant) -> Option<u32> {
    start.elapsed().as_millis().try_into().ok()
}

/// The proxy relays nothing that it could not take in, whatever policy says.
fn refused(reading: &Reading, fault: ReplyFault) -> Got {
    Got::Whole(reading.reader().refused(fault).into(), None)
}

/// While there is no room for the reply, it is not read, and so stays with the provider.
async fn gather(
    response: &mut Response,
    memory: &mut Lease,
    time_left: Duration,
) -> Result<Bytes, NotGathered> {
    let began = Instant::now();
    let announced = response.content_length().unwrap_or(0);
    let announced = usize::try_from(announced).ok().filter(|bytes| *bytes <= REPLY_BYTES_MAX);
    let announced = announced.ok_or(NotGathered::Refused(ReplyFault::TooLarge))?;
    make_room_within(memory, announced, time_left).await?;

    let read = async {
        let mut body = Vec::new();
        let lost = |_| NotGathered::Cut(Ending::ConnectionLost);
        while let Some(chunk) = response.chunk().await.map_err(lost)? {
            if body.is_empty() && chunk.len() == announced {
                return Ok(chunk);
            }
            let length = body.len() + chunk.len();
            if length > REPLY_BYTES_MAX {
                return Err(NotGathered::Refused(ReplyFault::TooLarge));
            }
            make_room(memory, length).await?;
            body.reserve(length.max(announced) - body.len());
            body.extend_from_slice(&chunk);
        }
        Ok(body.into())
    };
    let read = timeout(time_left.saturating_sub(began.elapsed()), read).await;
    read.unwrap_or(Err(NotGathered::Cut(Ending::TimedOut)))
}
