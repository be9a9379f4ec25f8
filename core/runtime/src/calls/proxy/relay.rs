//! Sends one allowed try, reads its reply, and settles it whatever happens.

use std::time::{Duration, Instant};

use bytes::Bytes;
use hyper::body::Body;
use secrecy::SecretString;
use talon_domain::call::{CallDecided, CallSettled, Ending, ReplyFacts, ReplyFault};
use talon_domain::ids::ProviderName;
use talon_inspect::REPLY_BYTES_MAX;
use talon_inspect::providers::SERVED_MODEL_HEADER;
use tokio::time::timeout;

use super::answer::{AnswerSender, ExplainedAnswer, ProxyAnswer, Relayed, ReplyBody};
use super::first_event::{FailedStream, failure_at_start};
use super::stream::{ProviderStream, Streaming};
use super::upstream;
use crate::admission::lease::Lease;
use crate::admission::pool::Resource;
use crate::admission::share::Overloaded;
use crate::calls::decider::Decided;
use crate::calls::inspection::CallToDecide;
use crate::calls::replies::{
    ReadReply, ReplyContext, counted_bytes, is_encoded, make_room, make_room_within, millis_since,
};
use crate::calls::service::Calls;
use crate::calls::settlement::Unsettled;
use crate::refusals::undecided::Undecided;
use crate::support::provider_client::{ProviderResponse, SendError, next_chunk};

/// What the caller is handed in the end.
pub(super) enum Delivery {
    Whole(ExplainedAnswer),
    /// The caller gets `head` first, and `rest` then fills its body.
    Stream {
        head: ProxyAnswer,
        rest: Box<Streaming>,
    },
}

/// What has come of one try.
pub(super) enum Tried {
    Settled {
        answer: ProxyAnswer,
        settled: Box<CallSettled>,
    },
    /// It is settled when its stream ends, and no other try follows.
    Streaming {
        head: ProxyAnswer,
        rest: Box<Streaming>,
    },
}

enum Received {
    /// There is nothing to relay if the reply could not be taken in.
    Whole {
        facts: Box<ReplyFacts>,
        to_relay: Option<Relayed>,
    },
    Stream(Box<ProviderStream>),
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

impl Calls {
    /// `is_last` says that no try can follow this one, whatever comes of it.
    pub(super) async fn send_try(
        &self,
        decided: Decided,
        to_decide: &CallToDecide,
        is_last: bool,
        caller: &mut AnswerSender,
    ) -> Result<Tried, Undecided> {
        let entry = decided.decision.entry().clone();
        let reservation = Unsettled::new(&self.settlements, entry.seq);
        // This is what is known so far, for the settlement of a try that is cut short.
        let mut facts = ReplyFacts::ended(Ending::Withdrawn);
        let received = tokio::select! {
            biased;
            () = caller.closed() => Err(Ending::CallerLeft),
            received = self.exchange(decided, to_decide, is_last, &mut facts) => received,
            () = self.stopping.cancelled() => Err(Ending::Interrupted),
        };
        let mut relayed = None;
        match received {
            Ok(Received::Stream(stream)) => {
                let (head, rest) = Streaming::open(*stream, reservation);
                return Ok(Tried::Streaming { head: ProxyAnswer::Relayed(entry, head), rest });
            }
            Ok(Received::Whole { facts: whole, to_relay }) => {
                facts = *whole;
                relayed = to_relay;
            }
            // The caller went before anything was sent, so nothing is charged.
            Err(Ending::CallerLeft) if facts.ending == Ending::Withdrawn => {}
            Err(ending) => facts.ending = ending,
        }
        let settled = reservation.settle(facts).await?.ok_or(Undecided::LogUnavailable)?;
        let answer = match (settled.reply.denial.clone(), relayed) {
            (Some(denial), _) => ProxyAnswer::Denied(entry, denial),
            (None, Some(relayed)) => ProxyAnswer::Relayed(entry, relayed),
            (None, None) => ProxyAnswer::Failed(entry, settled.reply.ending),
        };
        Ok(Tried::Settled { answer, settled: Box::new(settled) })
    }

    /// Sends the request and takes in the reply, or the head of a stream. An error says how it ended.
    async fn exchange(
        &self,
        Decided { decision, active, mut outgoing }: Decided,
        CallToDecide { request, share, .. }: &CallToDecide,
        is_last: bool,
        so_far: &mut ReplyFacts,
    ) -> Result<Received, Ending> {
        let decided = decision.event();
        let (provider_name, provider) =
            active.generation.provider_of(&decided.call).or(Err(Ending::NotSent))?;
        let settings = active.settings.proxy.as_ref().ok_or(Ending::NotSent)?;
        let agent = decided.caller.as_ref().ok_or(Ending::NotSent)?.agent.clone();
        let route = decided.call.route.ok_or(Ending::NotSent)?;
        let key = self.provider_key_for(decided).await?;
        let body = outgoing.take_replacement().unwrap_or_else(|| request.body.clone());
        let fixed_headers = settings.headers.get(provider_name);
        let to_send = upstream::request(provider, fixed_headers, key.as_ref(), request, body);
        let to_send = to_send.ok_or(Ending::NotSent)?;

        let sent_at = Instant::now();
        so_far.ending = Ending::Completed;
        let response = timeout(settings.head, active.provider_client.send(to_send)).await;
        let response = match response.or(Err(Ending::TimedOut))? {
            Ok(response) => response,
            Err(error) => return Err(ending_of(error, provider_name, so_far)),
        };
        let status = response.status().as_u16();
        so_far.status = Some(status);
        so_far.first_byte_ms = millis_since(sent_at);

        let context = ReplyContext {
            active: active.clone(),
            agent,
            provider: Some(provider_name.clone()),
            route,
            status,
            served_model: values_of(&response, SERVED_MODEL_HEADER).next().map(String::from),
            pseudonyms: outgoing.pseudonyms,
            provider_key: key,
        };
        if is_encoded(values_of(&response, "content-encoding")) {
            return Ok(refused(&context, ReplyFault::Compressed));
        }
        let memory = share.empty_lease(Resource::Replies);
        if is_a_stream(&response, &context, decided) {
            let stream = Box::new(ProviderStream {
                response,
                context,
                memory,
                hides_usage: outgoing.hides_usage,
                idle: settings.idle,
                sent_at,
                first_bytes: Vec::new(),
                first_byte_ms: None,
            });
            if is_last {
                return Ok(Received::Stream(stream));
            }
            // Boxed, so that the many calls that never come here do not carry room for it.
            return Ok(Box::pin(unless_it_fails_at_once(stream)).await);
        }
        let time_left = settings.whole_reply.saturating_sub(sent_at.elapsed());
        read_whole(response, context, memory, time_left, so_far.first_byte_ms).await
    }

    /// Gives `None` for a provider that takes no key.
    async fn provider_key_for(
        &self,
        decided: &CallDecided,
    ) -> Result<Option<SecretString>, Ending> {
        let Some((_, sealed)) = &decided.verdict.secret else { return Ok(None) };
        self.secrets.provider_key(*sealed).await.map(Some).or(Err(Ending::NotSent))
    }
}

/// Notes why no connection was made, for the record and for the operator.
fn ending_of(error: SendError, provider: &ProviderName, facts: &mut ReplyFacts) -> Ending {
    match error {
        SendError::NotConnected(error) => {
            facts.connect_failure = Some(error.failure);
            error.warn(format_args!("provider {provider}"));
            Ending::NotSent
        }
        SendError::Declined => Ending::NotSent,
        SendError::ConnectionLost => Ending::ConnectionLost,
    }
}

/// A value that is not text stands as `?`, which is no known encoding or type.
fn values_of<'r>(
    response: &'r ProviderResponse,
    header: &str,
) -> impl Iterator<Item = &'r str> + use<'r> {
    response.headers().get_all(header).into_iter().map(|value| value.to_str().unwrap_or("?"))
}

/// A reply that does not say what it is, is taken for what was asked for.
fn is_a_stream(response: &ProviderResponse, context: &ReplyContext, decided: &CallDecided) -> bool {
    let is_of_that_type = match values_of(response, "content-type").next() {
        Some(content_type) => context.is_stream_type(content_type),
        None => decided.call.body.content().is_some_and(|content| content.stream),
    };
    is_of_that_type && context.status < 300
}

async fn unless_it_fails_at_once(mut stream: Box<ProviderStream>) -> Received {
    let Some(FailedStream { facts, events }) = failure_at_start(&mut stream).await else {
        return Received::Stream(stream);
    };
    let to_relay = Some(stream.relayed(ReplyBody::Whole(events.into())));
    Received::Whole { facts: Box::new(facts), to_relay }
}

async fn read_whole(
    mut response: ProviderResponse,
    context: ReplyContext,
    mut memory: Lease,
    time_left: Duration,
    first_byte_ms: Option<u32>,
) -> Result<Received, Ending> {
    let sent_status = context.status;
    let headers = upstream::relayed(response.headers(), context.mask());
    let body = match gather(&mut response, &mut memory, time_left).await {
        Ok(body) => body,
        Err(NotGathered::Cut(ending)) => return Err(ending),
        Err(NotGathered::Refused(fault)) => return Ok(refused(&context, fault)),
    };
    let ReadReply { facts, replacement } = context.read_whole(memory.share(), body.clone()).await;
    // An SDK would take an error that has a status of success for an answer with nothing in it.
    let status = facts.error_status.unwrap_or(sent_status);
    let mut body = replacement.map_or(body, Bytes::from);
    memory.resize(counted_bytes(body.len()));
    if memory.amount() > 0 {
        body = memory.attach(body);
    }
    Ok(Received::Whole {
        facts: Box::new(ReplyFacts { first_byte_ms, ..facts }),
        to_relay: Some(Relayed { status, headers, body: ReplyBody::Whole(body) }),
    })
}

/// The proxy relays nothing that it could not take in, whatever policy says.
fn refused(context: &ReplyContext, fault: ReplyFault) -> Received {
    Received::Whole { facts: Box::new(context.reader().refused(fault)), to_relay: None }
}

/// While there is no room for the reply, it is not read, and so stays with the provider.
async fn gather(
    response: &mut ProviderResponse,
    memory: &mut Lease,
    time_left: Duration,
) -> Result<Bytes, NotGathered> {
    let began = Instant::now();
    let announced = match usize::try_from(response.body().size_hint().exact().unwrap_or(0)) {
        Ok(bytes) if bytes <= REPLY_BYTES_MAX => bytes,
        _ => return Err(NotGathered::Refused(ReplyFault::TooLarge)),
    };
    make_room_within(memory, announced, time_left).await?;
    let time_left = time_left.saturating_sub(began.elapsed());
    let read = timeout(time_left, read_chunks(response, memory, announced)).await;
    read.unwrap_or(Err(NotGathered::Cut(Ending::TimedOut)))
}

/// The lease grows with each chunk, which is why no library's limited reader can do this.
async fn read_chunks(
    response: &mut ProviderResponse,
    memory: &mut Lease,
    announced: usize,
) -> Result<Bytes, NotGathered> {
    let mut body = Vec::new();
    while let Some(chunk) = next_chunk(response).await.map_err(NotGathered::Cut)? {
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
}
