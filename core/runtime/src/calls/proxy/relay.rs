//! Sends one allowed try, reads its reply, and settles it whatever happens.

use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use hyper::header::HeaderMap;
use secrecy::SecretString;
use talon_domain::call::{CallDecided, CallSettled, Ending, ReplyFacts, ReplyFault};
use talon_domain::route::Route;
use talon_inspect::{ReplyHead, RuledCalls, WholeReply, providers};

use super::answer::{AnswerSender, ExplainedAnswer, ProxyAnswer, Relayed, ReplyBody};
use super::first_event::{FailedStream, failure_at_start};
use super::follow_up::FollowUp;
use super::gather::NotGathered;
use super::stream::{ProviderStream, Streaming};
use super::upstream::{self, Authenticated, NoReply, Upstream, values_of};
use crate::admission::lease::Lease;
use crate::admission::pool::Resource;
use crate::calls::decider::Decided;
use crate::calls::flow::{ReplyToJudge, RequestToTrace};
use crate::calls::inspection::CallToDecide;
use crate::calls::listing::ListFilter;
use crate::calls::replies::{ReplyContext, counted_bytes, millis_since};
use crate::calls::service::Calls;
use crate::calls::settlement::Unsettled;
use crate::refusals::undecided::Undecided;
use crate::requests::http::names_an_encoding;
use crate::support::provider_client::ProviderResponse;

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
        unjudged: Option<Unjudged>,
    },
    Stream(Box<ProviderStream>),
}

/// What flow rules have yet to judge in a whole reply.
struct Unjudged {
    context: Arc<ReplyContext>,
    ruled: RuledCalls,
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
            () = caller.closed() => Err(Ending::CallerLeft.into()),
            received = self.exchange(decided, to_decide, is_last, &mut facts) => received,
            () = self.stopping.cancelled() => Err(Ending::Interrupted.into()),
        };
        let mut relayed = None;
        match received {
            Ok(Received::Stream(stream)) => {
                let (head, rest) = Streaming::open(*stream, reservation);
                return Ok(Tried::Streaming { head: ProxyAnswer::Relayed(entry, head), rest });
            }
            Ok(Received::Whole { facts: whole, to_relay, unjudged }) => {
                facts = *whole;
                relayed = to_relay;
                // This comes after the exchange, so that a caller who leaves meanwhile is charged as reported.
                if let Some(Unjudged { context, ruled }) = unjudged {
                    let reply = ReplyToJudge {
                        context: &context,
                        share: &to_decide.share,
                        facts: &facts,
                        ruled,
                    };
                    let flow = self.judge_flow(reply, caller.closed()).await;
                    context.rules().note_flow(&mut facts, flow, true);
                }
            }
            // The caller went before anything was sent, so nothing is charged.
            Err(NoReply { ending: Ending::CallerLeft, .. })
                if facts.ending == Ending::Withdrawn => {}
            Err(NoReply { ending, connect_failure }) => {
                facts.ending = ending;
                facts.connect_failure = connect_failure;
            }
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
    ) -> Result<Received, NoReply> {
        let decided = decision.event();
        let (name, provider) =
            active.generation.provider_of(&decided.call).or(Err(Ending::NotSent))?;
        let settings = active.settings.proxy.as_ref().ok_or(Ending::NotSent)?;
        let owner = decided.caller.as_ref().ok_or(Ending::NotSent)?.owner();
        let route = decided.call.route.ok_or(Ending::NotSent)?;
        let secret = self.provider_key_for(decided).await?;
        let upstream = Upstream { active: &active, settings, name, provider, secret };
        let body = outgoing.take_replacement().unwrap_or_else(|| request.body.clone());
        let Authenticated { request: to_send, credential } =
            upstream.prepare(request, body).await?;

        let sent_at = Instant::now();
        so_far.ending = Ending::Completed;
        let mut response = upstream.send(to_send).await?;
        let follow_up =
            FollowUp { upstream: &upstream, request, deadline: sent_at + settings.whole_reply };
        // This and the like are boxed, so that the many calls that never come to them do not carry room for
        // them.
        if route == Route::GetFileContent && response.status().is_redirection() {
            response = Box::pin(follow_up.redirected_download(response)).await?;
        }
        let status = response.status().as_u16();
        so_far.status = Some(status);
        so_far.first_byte_ms = millis_since(sent_at);

        let context = ReplyContext {
            detection_time: None,
            active: active.clone(),
            agent: owner.agent.clone(),
            provider: Some(name.clone()),
            route,
            status,
            head: ReplyHead::read(route, |name| values_of(&response, name).next()),
            pseudonyms: outgoing.pseudonyms,
            provider_key: credential,
            to_trace: RequestToTrace::of(decided, &request.body),
        };
        if names_an_encoding(values_of(&response, "content-encoding")) {
            return Ok(refused(&context, ReplyFault::Compressed));
        }
        let mut memory = share.empty_lease(Resource::Replies);
        let is_at_root = decided.call.at_root().is_some();
        if is_a_stream(&response, &context, decided) {
            let stream = Box::new(ProviderStream {
                response,
                context,
                memory,
                hides_usage: outgoing.hides_usage,
                is_at_root,
                idle: settings.idle,
                sent_at,
                first_bytes: Vec::new(),
                first_byte_ms: None,
            });
            if is_last {
                return Ok(Received::Stream(stream));
            }
            return Ok(Box::pin(unless_it_fails_at_once(stream)).await);
        }

        let headers = upstream::relayed(response.headers(), context.mask());
        let filter = context.is_a_shared_list().then_some(ListFilter {
            ledger: &self.ledger,
            generation: &active.generation,
            owner: &owner,
            provider: name,
        });
        let body = match follow_up.whole_body(&mut response, filter, &mut memory).await {
            Ok(body) => body,
            Err(NotGathered::Cut(ending)) => return Err(ending.into()),
            Err(NotGathered::Refused(fault)) => return Ok(refused(&context, fault)),
        };
        let first_byte_ms = so_far.first_byte_ms;
        Ok(GatheredReply { headers, body, memory, is_at_root, first_byte_ms }.read(context).await)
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
    Received::Whole { facts: Box::new(facts), to_relay, unjudged: None }
}

/// A reply that has been taken in, and not yet inspected.
struct GatheredReply {
    headers: HeaderMap,
    body: Bytes,
    memory: Lease,
    is_at_root: bool,
    first_byte_ms: Option<u32>,
}

impl GatheredReply {
    async fn read(self, context: ReplyContext) -> Received {
        let Self { headers, body, mut memory, is_at_root, first_byte_ms } = self;
        let ReplyContext { route, status: sent_status, .. } = context;
        let context = Arc::new(context);
        let WholeReply { facts, replacement, ruled } =
            context.read_whole(memory.share(), body.clone()).await;
        // An SDK would take an error that has a status of success for an answer with nothing in it.
        let status = facts.error_status.unwrap_or(sent_status);
        let body = replacement.map_or(body, Bytes::from);
        let mut body = for_the_client(route, is_at_root, status, &body).map_or(body, Bytes::from);
        memory.resize(counted_bytes(body.len()));
        if memory.amount() > 0 {
            body = memory.attach(body);
        }
        Received::Whole {
            facts: Box::new(ReplyFacts { first_byte_ms, ..facts }),
            to_relay: Some(Relayed { status, headers, body: ReplyBody::Whole(body) }),
            unjudged: context.to_trace.is_some().then_some(Unjudged { context, ruled }),
        }
    }
}

/// The reply as its client needs it, if that is not as it came.
fn for_the_client(route: Route, is_at_root: bool, status: u16, body: &[u8]) -> Option<Vec<u8>> {
    use Route::*;
    match route {
        CreateMessageBatch | GetBatch | CancelBatch | ListBatches => {
            providers::with_relative_results_urls(body)
        }
        Messages | CountTokens | InvokeModel | InvokeModelStream if is_at_root && status >= 400 => {
            providers::as_anthropics_error(status, body)
        }
        _ => None,
    }
}

/// The proxy relays nothing that it could not take in, whatever policy says.
fn refused(context: &ReplyContext, fault: ReplyFault) -> Received {
    Received::Whole {
        facts: Box::new(context.reader().refused(fault)),
        to_relay: None,
        unjudged: None,
    }
}
