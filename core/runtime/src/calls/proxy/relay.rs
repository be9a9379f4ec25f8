//! Sends one allowed try, reads its reply, and settles it whatever happens.

use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use reqwest::Response;
use secrecy::{ExposeSecret, SecretString};
use talon_domain::{CallSettled, Denial, Digest, Ending, ReplyFacts, ReplyFault, Seq};
use talon_inspect::{REPLY_BYTES_MAX, Stream};
use tokio::sync::mpsc;
use tokio::time::{timeout, timeout_at};

use super::{Caller, ProxyAnswer, Relayed, ReplyBody, upstream};
use crate::Talon;
use crate::blocking;
use crate::calls::inspector::Decided;
use crate::calls::replies::{EVENT_STREAM, Reading, is_encoded, is_type};
use crate::calls::reservations::Held;
use crate::calls::{HttpRequest, Undecided};

/// A caller that reads nothing for this long has gone.
const CALLER_STALL_MAX: Duration = Duration::from_secs(120);
/// Reading a stream to its end lets its connection be used again.
const DRAIN: Duration = Duration::from_secs(1);
/// A shorter key, as a test's may be, would match ordinary text.
const ECHOED_KEY_BYTES_MIN: usize = 8;

pub(super) enum Tried {
    Settled(ProxyAnswer, Box<CallSettled>),
    Streaming(ProxyAnswer, Box<Streaming>),
}

pub(super) struct Streaming {
    call: Seq,
    response: Response,
    reading: Reading,
    hides_usage: bool,
    idle: Duration,
    sent_at: Instant,
    caller: mpsc::Sender<Bytes>,
    held: Option<Held>,
}

enum Got {
    Whole(Box<ReplyFacts>, Option<Relayed>),
    Stream(Relayed, Box<Streaming>),
}

impl Talon {
    pub(super) async fn send_try(
        &self,
        decided: Decided,
        request: &HttpRequest,
        caller: &mut Caller,
    ) -> Result<Tried, Undecided> {
        let (entry, held) =
            (decided.entry.clone(), self.is_shared().then(|| self.calls.hold(decided.entry.seq)));
        // What is known so far, for the settlement of a try that is cut short.
        let mut facts = ReplyFacts::ended(Ending::Withdrawn);
        let got = tokio::select! {
            biased;
            () = caller.closed() => Err(Ending::CallerLeft),
            got = self.exchange(decided, request, &mut facts) => got,
            () = self.stopping.cancelled() => Err(Ending::Interrupted),
        };
        let (facts, relayed) = match got {
            Ok(Got::Stream(relayed, mut stream)) => {
                stream.held = held;
                return Ok(Tried::Streaming(ProxyAnswer::Relayed(entry, relayed), stream));
            }
            Ok(Got::Whole(facts, relayed)) => (*facts, relayed),
            Err(Ending::CallerLeft) if facts.ending == Ending::Withdrawn => (facts, None),
            Err(ending) => (ReplyFacts { ending, ..facts }, None),
        };
        let settled = self.settle(entry.seq, facts).await?.ok_or(Undecided::LogUnavailable)?;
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
        request: &HttpRequest,
        so_far: &mut ReplyFacts,
    ) -> Result<Got, Ending> {
        let outgoing = std::mem::take(&mut decided.outgoing);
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
        let body = outgoing.replacement.map_or_else(|| request.body.clone(), Bytes::from);
        let sending = upstream::request(client, (provider, key.as_ref()), (request, body))
            .ok_or(Ending::NotSent)?;

        let sent_at = Instant::now();
        so_far.ending = Ending::Completed;
        let response = timeout(timeouts.head, sending.send()).await.or(Err(Ending::TimedOut))?;
        let never_left = |it: &reqwest::Error| it.is_connect() || it.is_builder();
        let mut response = response
            .map_err(|it| if never_left(&it) { Ending::NotSent } else { Ending::ConnectionLost })?;
        let (status, headers) = (response.status().as_u16(), upstream::relayed(response.headers()));
        (so_far.status, so_far.first_byte_ms) = (Some(status), millis_since(sent_at));
        let reading = Reading {
            active: Arc::clone(active),
            agent: caller.agent.clone(),
            provider: Some(name.clone()),
            route,
            status,
            pseudonyms: outgoing.pseudonyms,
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
            let ((caller, bytes), (call, idle)) =
                (mpsc::channel(1), (decided.entry.seq, timeouts.idle));
            let stream = Streaming {
                call,
                response,
                reading,
                hides_usage: outgoing.hides_usage,
                idle,
                sent_at,
                caller,
                held: None,
            };
            return Ok(Got::Stream(
                Relayed { status, headers, body: ReplyBody::Stream(bytes) },
                stream.into(),
            ));
        }

        let gathered =
            timeout_at((sent_at + timeouts.whole_reply).into(), gather(&mut response)).await;
        let Some(mut body) = gathered.or(Err(Ending::TimedOut))?.or(Err(Ending::ConnectionLost))?
        else {
            return Ok(refused(&reading, ReplyFault::TooLarge));
        };
        // A provider's error may quote the key, which the agent must never hold.
        let echoed = key
            .as_ref()
            .map(ExposeSecret::expose_secret)
            .filter(|it| it.len() >= ECHOED_KEY_BYTES_MIN);
        if let Some((key, text)) =
            echoed.zip(str::from_utf8(&body).ok()).filter(|(key, it)| it.contains(key))
        {
            body = text.replace(key, "[CREDENTIAL]").into();
        }
        let (facts, replacement) = reading.whole(&self.calls, body.clone()).await;
        let body = ReplyBody::Whole(replacement.map_or(body, Bytes::from));
        Ok(Got::Whole(
            ReplyFacts { first_byte_ms: so_far.first_byte_ms, ..facts }.into(),
            Some(Relayed { status, headers, body }),
        ))
    }
}

fn millis_since(start: Instant) -> Option<u32> {
    start.elapsed().as_millis().try_into().ok()
}

/// The proxy relays nothing that it could not take in, whatever policy says.
fn refused(reading: &Reading, fault: ReplyFault) -> Got {
    let mut facts = reading.reader().unread(fault);
    facts.stop(Denial::ReplyUnreadable(fault));
    Got::Whole(facts.into(), None)
}

/// `None` for a body that is too large.
async fn gather(response: &mut Response) -> reqwest::Result<Option<Bytes>> {
    let (mut chunks, mut bytes) = (Vec::new(), 0);
    while let Some(chunk) = response.chunk().await? {
        bytes += chunk.len();
        if bytes > REPLY_BYTES_MAX {
            return Ok(None);
        }
        chunks.push(chunk);
    }
    Ok(Some(if let [only] = &chunks[..] { only.clone() } else { chunks.concat().into() }))
}

impl Streaming {
    pub(super) async fn relay(mut self: Box<Self>, talon: &Talon) {
        let mut stream = Stream::new(self.reading.reader()).hiding_usage(self.hides_usage);
        let (mut last, mut first_byte_ms, mut has_delivered) = (Vec::new(), None, false);
        let pump = async {
            loop {
                let chunk =
                    timeout(self.idle, self.response.chunk()).await.or(Err(Ending::TimedOut))?;
                let Some(chunk) = chunk.or(Err(Ending::ConnectionLost))? else { return Ok(()) };
                first_byte_ms = first_byte_ms.or_else(|| millis_since(self.sent_at));
                let output = stream.push(&chunk);
                has_delivered |= !output.is_empty();
                // A client takes the last event for the end, so the settlement comes before it.
                if stream.is_over() {
                    last = output;
                    return Ok(());
                }
                if !output.is_empty() {
                    self.caller
                        .send_timeout(output.into(), CALLER_STALL_MAX)
                        .await
                        .or(Err(Ending::CallerLeft))?;
                }
            }
        };
        let cut = tokio::select! {
            pumped = pump => pumped.err(),
            () = self.caller.closed() => Some(Ending::CallerLeft),
            () = talon.stopping.cancelled() => Some(Ending::Interrupted),
        };
        let (facts, rest) = stream.finish(cut);
        let (partly_delivered, is_whole) =
            (has_delivered && facts.denial.is_some(), facts.ending == Ending::Completed);
        // Dropping the response is what tells the provider to stop.
        let mut response = Some(self.response).filter(|_| is_whole);
        let facts = ReplyFacts { first_byte_ms, partly_delivered, ..facts };
        let Ok(Some(settled)) = talon.settle(self.call, facts).await else { return };
        talon.give_up(settled).await.ok();
        last.extend(rest);
        let caller = self.caller;
        let ending = async move {
            caller.send_timeout(last.into(), CALLER_STALL_MAX).await.ok();
            drop(caller);
            if let Some(response) = &mut response {
                timeout(DRAIN, response.chunk()).await.ok();
            }
        };
        talon.stopping.run_until_cancelled(ending).await;
    }
}
