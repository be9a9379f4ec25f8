//! A response on its way into a sandbox: whose it is, and how it is to be read.

use std::sync::Arc;

use talon_domain::call::{ReplyFacts, ReplyFault, Reservation, SandboxRequest};
use talon_domain::denial::{Denial, IdentityFailure};
use talon_domain::ids::{AgentName, Host, ProviderName};
use talon_domain::mcp::AwaitedOutcome;
use talon_domain::policy::{Provider, SandboxStreams};
use talon_domain::route::Route;
use talon_inspect::{ReplyHead, providers};

use super::awaited::RequestChanges;
use super::exchange::{BodyMode, HeadAnswer, ResponseExchange, ResponseHead};
use super::mcp::response::McpResponse;
use super::recipient::Recipient;
use crate::admission::pool::Resource;
use crate::calls::flow::RequestToTrace;
use crate::calls::replies::ReplyContext;
use crate::calls::service::Calls;
use crate::policy::active::Active;
use crate::policy::live::LookedUp;
use crate::refusals::undecided::Undecided;
use crate::requests::http::{DelegatedRequest, header_values, is_encoded};

#[expect(clippy::large_enum_variant, reason = "nearly every response is a provider's")]
enum ResponseToRead<'c> {
    OfProvider(Recipient<'c>, ReplyContext),
    OfMcpServer(Box<McpResponse<'c>>),
}

/// What the log knows of the request that a response belongs to.
#[derive(Default)]
struct KnownRequest {
    reservation: Option<Reservation>,
    /// The request is an approved call of an MCP tool.
    attempt: Option<AwaitedOutcome>,
    bound_agent: Option<AgentName>,
}

impl Calls {
    /// Decides whether a response may enter its sandbox, and settles its call.
    ///
    /// Run it in a task of its own: OpenShell drops a stream within 10 ms of its end. It returns when it
    /// has no more to say, and any unit that comes after that has to be blocked.
    pub async fn judge_response(&self, head: ResponseHead, exchange: &mut impl ResponseExchange) {
        let _open = self.settlements.tasks.token();
        match self.identify_response(&head).await {
            Ok(Some(ResponseToRead::OfProvider(recipient, context))) => {
                recipient.read(&head, context, exchange).await;
            }
            Ok(Some(ResponseToRead::OfMcpServer(response))) => {
                Box::pin(response.read(&head, exchange)).await;
            }
            Ok(None) => exchange.answer_head(HeadAnswer::Skip).await,
            Err(undecided) => exchange.answer_head(HeadAnswer::Block(undecided.code())).await,
        }
    }

    /// Gives `None` for the response of neither a provider nor an MCP server: OpenShell selects by host,
    /// whatever the port.
    async fn identify_response(
        &self,
        head: &ResponseHead,
    ) -> Result<Option<ResponseToRead<'_>>, Undecided> {
        // The look comes first because it also brings this node's policy up to date. Nothing is made of
        // what it finds until the token has passed under that policy.
        let looked_up = self.look_up_request(&head.request).await;
        let active = self.active()?;
        let delegation = self.access.delegation_of(&active, &head.request).await?;
        if active.is_own_address(&head.request) {
            return Ok(None);
        }
        let request = SandboxRequest { sandbox: delegation.sandbox, request: delegation.request };
        let LookedUp { active, found } = looked_up?;
        let KnownRequest { reservation, attempt, bound_agent } = found;
        let server = active.mcp_server_of(&head.request).filter(|_| reservation.is_none()).cloned();
        if reservation.is_none() && server.is_none() && provider_of(head, &active).is_none() {
            return Ok(None);
        }
        // The sandbox may have been unbound since its request.
        let asker = reservation
            .as_ref()
            .map(|open| &open.owner)
            .or(attempt.as_ref().map(|made| &made.owner));
        let agent = asker.map(|owner| &owner.agent).or(bound_agent.as_ref());
        let Some(owner) = agent.and_then(|agent| active.generation.owner(agent)) else {
            let sandbox = Some(request.sandbox);
            return Err(self.refusals.refuse_identity(IdentityFailure::Unbound, sandbox).await);
        };
        let recipient = Recipient {
            calls: self,
            call: reservation.as_ref().map(|open| self.settlements.hold(open.call)),
            memory: self.admission.share_of_agent(&owner.agent).empty_lease(Resource::Replies),
            owner,
            request,
            hides_usage: false,
            lacks_pseudonym_values: false,
            allowed_at: reservation.as_ref().map(|open| open.at),
            first_byte_ms: None,
            first_token_ms: None,
        };
        Ok(Some(match server {
            Some(server) => {
                let response = McpResponse::new(recipient, active, server, attempt.is_some());
                ResponseToRead::OfMcpServer(Box::new(response))
            }
            None => self.provider_response(head, recipient, active, reservation.as_ref()),
        }))
    }

    fn provider_response<'c>(
        &self,
        head: &ResponseHead,
        mut recipient: Recipient<'c>,
        active: Arc<Active>,
        reservation: Option<&Reservation>,
    ) -> ResponseToRead<'c> {
        let http = &head.request.http;
        let agent = recipient.owner.agent.clone();
        let provider = provider_of(head, &active);
        let route = match reservation {
            Some(open) => open.route,
            None => provider
                .and_then(|(_, provider)| {
                    providers::locate(Some(provider), http.method, &http.path, &http.query)
                })
                .map_or(providers::ASSUMED_ROUTE, |located| located.route),
        };
        let changes = reservation.and_then(|open| self.awaited_replies.take(open.call));
        recipient.lacks_pseudonym_values = changes.is_none()
            && head.request.hooks.holds_streams
            && uses_pseudonyms(&active, &agent);
        let RequestChanges { pseudonyms, hides_usage, mut to_trace } = changes.unwrap_or_default();
        if to_trace.is_none() && active.generation.flow_rules(&agent).is_some() {
            to_trace = Some(RequestToTrace::lost(reservation, &recipient.request.sandbox));
        }
        recipient.hides_usage = hides_usage;
        let context = ReplyContext {
            detection_time: active.detection_time_in_a_sandbox(),
            agent,
            provider: provider.map(|(name, _)| name.clone()),
            route,
            status: head.status,
            head: ReplyHead::read(route, |name| header_values(&http.headers, name).next()),
            pseudonyms,
            // The runtime adds the key after Talon has seen the request.
            provider_key: None,
            to_trace,
            active,
        };
        ResponseToRead::OfProvider(recipient, context)
    }

    /// Another node may have decided the request, under a generation that this one has yet to see.
    async fn look_up_request(
        &self,
        claimed: &DelegatedRequest,
    ) -> Result<LookedUp<KnownRequest>, Undecided> {
        let Ok(sandbox) = claimed.sandbox.parse() else {
            return Ok(LookedUp { active: self.active()?, found: KnownRequest::default() });
        };
        let request = SandboxRequest { sandbox, request: claimed.request_id.parse().ok() };
        let known = self.policy.look_up(move |generation, state| KnownRequest {
            reservation: request.reservation(state),
            attempt: AwaitedOutcome::of(&request, state),
            bound_agent: generation
                .agent_of_sandbox(&request.sandbox, state)
                .map(|(agent, _)| agent),
        });
        known.await.or(Err(Undecided::LogUnavailable))
    }
}

fn provider_of<'a>(
    head: &ResponseHead,
    active: &'a Active,
) -> Option<(&'a ProviderName, &'a Provider)> {
    active.generation.provider_at(&Host::normalized(&head.request.host)?).ok()
}

fn uses_pseudonyms(active: &Active, agent: &AgentName) -> bool {
    let organization = &active.generation.policy().organization;
    active.generation.agent(agent).is_some_and(|agent| organization.uses_pseudonyms(agent))
}

/// What is done with a response, going by its head.
enum Handling {
    HoldStream,
    WatchStream,
    Gather(BodyMode),
    /// Its body is not read, and these are all its facts.
    Record(Box<ReplyFacts>),
}

fn handling_of(head: &ResponseHead, context: &ReplyContext) -> Handling {
    let values_of = |name| header_values(&head.request.http.headers, name);
    let rules = context.rules();
    let is_filtered =
        context.is_a_shared_list() || (context.route == Route::ListModels && rules.guard_models());
    let is_guarded = rules.guard_text() || rules.guard_tools() || is_filtered;
    let has_pseudonyms = context.pseudonyms.as_ref().is_some_and(|issued| !issued.is_empty());
    let is_a_stream = values_of("content-type").any(|value| context.is_stream_type(value));
    let has_length = values_of("content-length").next().is_some();
    let offers_whole = head.modes.contains(&BodyMode::Whole);
    let offers_stream = head.modes.contains(&BodyMode::Stream);
    let offers_duplex = head.modes.contains(&BodyMode::Duplex);
    let streams = context.active.generation.policy().organization.sandbox_streams;
    let unread = |fault| Handling::Record(Box::new(context.unread(fault)));
    if head.is_bodyless {
        let (facts, _) = context.reader().whole(b"");
        Handling::Record(Box::new(facts))
    } else if is_encoded(&head.request.http.headers) {
        unread(ReplyFault::Compressed)
    } else if is_a_stream && offers_duplex {
        Handling::HoldStream
    } else if is_a_stream && rules.guard_text() && streams == SandboxStreams::Refuse {
        let mut facts = ReplyFacts { streamed: true, ..rules.begin(head.status) };
        facts.stop(Denial::StreamRefused);
        Handling::Record(Box::new(facts))
    } else if is_a_stream && offers_stream {
        Handling::WatchStream
    } else if offers_whole && has_length {
        Handling::Gather(BodyMode::Whole)
    } else if offers_duplex && (is_guarded || has_pseudonyms) {
        Handling::Gather(BodyMode::Duplex)
    } else if offers_whole && (!offers_stream || is_guarded) {
        Handling::Gather(BodyMode::Whole)
    } else if !offers_stream {
        unread(ReplyFault::BodyNotOffered)
    } else if is_guarded {
        unread(ReplyFault::TooLarge)
    } else {
        // A whole body of unknown length fails its stage if it outgrows the limit.
        Handling::Gather(BodyMode::Stream)
    }
}

impl Recipient<'_> {
    async fn read(
        mut self,
        head: &ResponseHead,
        context: ReplyContext,
        exchange: &mut impl ResponseExchange,
    ) {
        match handling_of(head, &context) {
            Handling::Record(facts) => {
                let refusal = self.record(*facts).await;
                exchange.answer_head(refusal.map_or(HeadAnswer::Skip, HeadAnswer::Block)).await;
            }
            Handling::HoldStream => {
                exchange.answer_head(HeadAnswer::Read(BodyMode::Duplex)).await;
                self.relay(&context, exchange).await;
            }
            Handling::WatchStream => {
                exchange.answer_head(HeadAnswer::Read(BodyMode::Stream)).await;
                self.watch(&context, exchange).await;
            }
            Handling::Gather(mode) => {
                exchange.answer_head(HeadAnswer::Read(mode)).await;
                self.gather(context, mode, head.request.limit_bytes, exchange).await;
            }
        }
    }
}
