//! A provider's response on its way into a sandbox. Each unit is answered for all of itself, so
//! nothing is ever held back.

use bytes::Bytes;
use talon_domain::call::{Ending, ReplyFacts, ReplyFault, Reservation, SandboxRequest, StrayReply};
use talon_domain::command::Command;
use talon_domain::denial::{Denial, IdentityFailure};
use talon_domain::ids::{AgentName, Host, Owner};
use talon_domain::policy::SandboxStreams;
use talon_domain::route::Route;
use talon_engine::SubmitError;
use talon_inspect::{Listing, REPLY_BYTES_MAX, ReplyHead, Stream, Trailer, Watched, providers};
use tokio_util::sync::CancellationToken;

use super::exchange::{
    BROKEN_STREAM, BodyMode, HeadAnswer, ResponseExchange, ResponseHead, UnitAnswer,
};
use crate::admission::lease::Lease;
use crate::admission::pool::Resource;
use crate::calls::listing::ListFilter;
use crate::calls::replies::{ReadReply, ReplyContext, is_encoded, make_room, push_within_share};
use crate::calls::service::Calls;
use crate::calls::settlement::HeldCall;
use crate::ledger::service::Ledger;
use crate::policy::live::LookedUp;
use crate::refusals::undecided::Undecided;
use crate::requests::http::{DelegatedRequest, header_values};

/// Whose response it is.
struct Recipient<'c> {
    ledger: &'c Ledger,
    stopping: &'c CancellationToken,
    owner: Owner,
    request: SandboxRequest,
    /// There is none if its request is unknown, or settled as overdue.
    call: Option<HeldCall>,
    /// This covers what is kept of the response.
    memory: Lease,
}

struct ResponseToRead<'c> {
    recipient: Recipient<'c>,
    context: ReplyContext,
}

/// What the log knows of the request that a response belongs to.
struct KnownRequest {
    reservation: Option<Reservation>,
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
            Ok(Some(ResponseToRead { recipient, context })) => {
                recipient.read(&head, context, exchange).await;
            }
            Ok(None) => exchange.answer_head(HeadAnswer::Skip).await,
            Err(undecided) => exchange.answer_head(HeadAnswer::Block(undecided.code())).await,
        }
    }

    /// Gives `None` for what is no provider's response: OpenShell selects by host, whatever the port.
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
        let KnownRequest { reservation, bound_agent } = found;
        let host = Host::normalized(&head.request.host);
        let provider = host.and_then(|host| active.generation.provider_at(&host).ok());
        if reservation.is_none() && provider.is_none() {
            return Ok(None);
        }
        let agent = reservation.as_ref().map(|open| &open.owner.agent).or(bound_agent.as_ref());
        let Some(owner) = agent.and_then(|agent| active.generation.owner(agent)) else {
            let sandbox = Some(request.sandbox);
            return Err(self.refusals.refuse_identity(IdentityFailure::Unbound, sandbox).await);
        };
        let http = &head.request.http;
        let route = match &reservation {
            Some(open) => open.route,
            None => provider
                .and_then(|(_, provider)| {
                    providers::locate(Some(provider), http.method, &http.path, &http.query)
                })
                .map_or(providers::ASSUMED_ROUTE, |located| located.route),
        };
        let context = ReplyContext {
            detection_time: active.detection_time_in_a_sandbox(),
            agent: owner.agent.clone(),
            provider: provider.map(|(name, _)| name.clone()),
            route,
            status: head.status,
            head: ReplyHead::read(route, |name| header_values(&http.headers, name).next()),
            pseudonyms: None,
            // The runtime adds the key after Talon has seen the request.
            provider_key: None,
            active,
        };
        let recipient = Recipient {
            ledger: &self.ledger,
            stopping: &self.stopping,
            call: reservation.map(|open| self.settlements.hold(open.call)),
            memory: self.admission.share_of_agent(&owner.agent).empty_lease(Resource::Replies),
            owner,
            request,
        };
        Ok(Some(ResponseToRead { recipient, context }))
    }

    /// Another node may have decided the request, under a generation that this one has yet to see.
    async fn look_up_request(
        &self,
        claimed: &DelegatedRequest,
    ) -> Result<LookedUp<KnownRequest>, Undecided> {
        let Ok(sandbox) = claimed.sandbox.parse() else {
            let found = KnownRequest { reservation: None, bound_agent: None };
            return Ok(LookedUp { active: self.active()?, found });
        };
        let request = SandboxRequest { sandbox, request: claimed.request_id.parse().ok() };
        let known = self.policy.look_up(move |generation, state| KnownRequest {
            reservation: request.reservation(state),
            bound_agent: generation
                .agent_of_sandbox(&request.sandbox, state)
                .map(|(agent, _)| agent),
        });
        known.await.or(Err(Undecided::LogUnavailable))
    }
}

/// What is done with a response, going by its head.
enum Handling {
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
    let is_a_stream = values_of("content-type").any(|value| context.is_stream_type(value));
    let has_length = values_of("content-length").next().is_some();
    let offers_whole = head.modes.contains(&BodyMode::Whole);
    let offers_stream = head.modes.contains(&BodyMode::Stream);
    let streams = context.active.generation.policy().organization.sandbox_streams;
    let unread = |fault| Handling::Record(Box::new(context.unread(fault)));
    if head.is_bodyless {
        let (facts, _) = context.reader().whole(b"");
        Handling::Record(Box::new(facts))
    } else if is_encoded(values_of("content-encoding")) {
        unread(ReplyFault::Compressed)
    } else if is_a_stream && rules.guard_text() && streams == SandboxStreams::Refuse {
        let mut facts = ReplyFacts { streamed: true, ..rules.begin(head.status) };
        facts.stop(Denial::StreamRefused);
        Handling::Record(Box::new(facts))
    } else if is_a_stream && offers_stream {
        Handling::WatchStream
    } else if offers_whole && (has_length || !offers_stream || is_guarded) {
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
            Handling::WatchStream => {
                exchange.answer_head(HeadAnswer::Read(BodyMode::Stream)).await;
                self.watch(&context, exchange).await;
            }
            Handling::Gather(mode) => {
                exchange.answer_head(HeadAnswer::Read(mode)).await;
                self.gather(context, head.request.limit_bytes, exchange).await;
            }
        }
    }

    async fn unit(&self, exchange: &mut impl ResponseExchange) -> Result<(Bytes, bool), Ending> {
        let unit = self.stopping.run_until_cancelled(exchange.unit()).await;
        unit.unwrap_or(Err(Ending::Interrupted))
    }

    async fn watch(&mut self, context: &ReplyContext, exchange: &mut impl ResponseExchange) {
        let mut stream = Stream::watching(context.reader());
        let mut has_delivered = false;
        let cut = loop {
            let (bytes, is_last) = match self.unit(exchange).await {
                Ok(unit) => unit,
                Err(ending) => break Some(ending),
            };
            push_within_share(&mut stream, &bytes, &mut self.memory).await;
            if is_last || stream.is_over() {
                break None;
            }
            has_delivered |= !bytes.is_empty();
            exchange.answer_unit(UnitAnswer::Pass).await;
        };
        let trailer = stream.trailer();
        let Watched { mut facts, is_complete } = stream.finish_watching(cut);
        facts.partly_delivered = has_delivered && facts.denial.is_some();
        // Passing the end of a stream that the provider broke off would close it as if it were whole.
        let broken = (!is_complete && context.status < 300).then_some(BROKEN_STREAM);
        let is_trailer_recorded = facts.unread == Some(ReplyFault::AfterLastEvent);
        let refusal = self.record(facts).await.or(broken);
        if cut.is_some() {
            return;
        }
        exchange.answer_unit(refusal.map_or(UnitAnswer::Pass, UnitAnswer::Block)).await;
        match refusal {
            Some(_) => {}
            None if is_trailer_recorded => self.pass_the_rest(exchange).await,
            None => self.watch_trailer(trailer, context, exchange).await,
        }
    }

    /// The call is settled by now, so anything but filler gets a record of its own.
    async fn watch_trailer(
        &self,
        mut trailer: Trailer,
        context: &ReplyContext,
        exchange: &mut impl ResponseExchange,
    ) {
        loop {
            let Ok((bytes, _)) = self.unit(exchange).await else { return };
            if !trailer.is_filler(&bytes) {
                break;
            }
            exchange.answer_unit(UnitAnswer::Pass).await;
        }
        let mut facts = context.reader().unread(ReplyFault::AfterLastEvent);
        facts.streamed = true;
        facts.partly_delivered = facts.denial.is_some();
        self.record_unread(facts, exchange).await;
    }

    /// Records a response that is not read beyond the unit which awaits its answer.
    async fn record_unread(&self, facts: ReplyFacts, exchange: &mut impl ResponseExchange) {
        let refusal = self.record(facts).await;
        exchange.answer_unit(refusal.map_or(UnitAnswer::Pass, UnitAnswer::Block)).await;
        if refusal.is_none() {
            self.pass_the_rest(exchange).await;
        }
    }

    /// This is only for a response whose record says that it was not inspected, and which policy lets pass.
    async fn pass_the_rest(&self, exchange: &mut impl ResponseExchange) {
        while self.unit(exchange).await.is_ok() {
            exchange.answer_unit(UnitAnswer::Pass).await;
        }
    }

    async fn gather(
        &mut self,
        context: ReplyContext,
        limit_bytes: u64,
        exchange: &mut impl ResponseExchange,
    ) {
        let mut body = Vec::new();
        loop {
            let (bytes, is_last) = match self.unit(exchange).await {
                Ok(unit) => unit,
                Err(ending) => {
                    let status = Some(context.status);
                    self.record(ReplyFacts { status, ..ReplyFacts::ended(ending) }).await;
                    return;
                }
            };
            let length = body.len() + bytes.len();
            let unread = if length > REPLY_BYTES_MAX {
                Some(context.unread(ReplyFault::TooLarge))
            } else {
                let room = make_room(&mut self.memory, length).await;
                room.err().map(|_| context.reader().refused(ReplyFault::NoRoom))
            };
            if let Some(facts) = unread {
                drop(body);
                self.memory.resize(0);
                return self.record_unread(facts, exchange).await;
            }
            body.extend_from_slice(&bytes);
            if is_last {
                break;
            }
            exchange.answer_unit(UnitAnswer::Pass).await;
        }
        let ReadReply { mut facts, replacement } = self.read_gathered(context, body).await;
        let bytes = replacement.as_ref().map_or(0, Vec::len) as u64;
        if bytes > limit_bytes && facts.denial.is_none() {
            facts.unread = Some(ReplyFault::TooLarge);
            facts.stop(Denial::ReplyUnreadable(ReplyFault::TooLarge));
        }
        let refusal = self.record(facts).await;
        let allowed = replacement.map_or(UnitAnswer::Pass, UnitAnswer::Replace);
        exchange.answer_unit(refusal.map_or(allowed, UnitAnswer::Block)).await;
    }

    async fn read_gathered(&self, context: ReplyContext, body: Vec<u8>) -> ReadReply {
        if !context.is_a_shared_list() {
            return context.read_whole(self.memory.share(), body.into()).await;
        }
        match self.own_entries(&context, &body).await {
            Ok(page) => {
                let read = context.read_whole(self.memory.share(), page.clone().into()).await;
                ReadReply { replacement: read.replacement.or(Some(page)), ..read }
            }
            Err(fault) => ReadReply { facts: context.unread(fault), replacement: None },
        }
    }

    async fn own_entries(
        &self,
        context: &ReplyContext,
        body: &[u8],
    ) -> Result<Vec<u8>, ReplyFault> {
        let page = Listing::parse(body).ok_or(ReplyFault::Malformed)?;
        let provider = context.provider.as_ref().ok_or(ReplyFault::Malformed)?;
        let generation = &context.active.generation;
        let filter = ListFilter { ledger: self.ledger, generation, owner: &self.owner, provider };
        Ok(filter.apply(&page).await?.body)
    }

    /// Logs the facts, and gives the reason code if the response may not be delivered.
    async fn record(&self, reply: ReplyFacts) -> Option<&'static str> {
        let denial = reply.denial.as_ref().map(Denial::code);
        match self.settle_or_record_stray(reply).await {
            Ok(()) => denial,
            Err(error) => Some(Undecided::from(error).code()),
        }
    }

    async fn settle_or_record_stray(&self, reply: ReplyFacts) -> Result<(), SubmitError> {
        if let Some(held) = &self.call
            && self.ledger.settle_call(held.call, reply.clone()).await?.is_some()
        {
            return Ok(());
        }
        let stray = StrayReply { owner: self.owner.clone(), request: self.request.clone(), reply };
        self.ledger.submit(Command::RecordStrayReply(Box::new(stray))).await?;
        Ok(())
    }
}
