//! A provider's response on its way into a sandbox. Each unit is answered for all of itself, so
//! nothing is ever held back.

use bytes::Bytes;
use talon_domain::{
    Command, Denial, Ending, Host, IdentityFailure, Owner, ReplyFacts, ReplyFault, Route,
    SandboxRequest, SandboxStreams, StrayReply,
};
use talon_inspect::{REPLY_BYTES_MAX, Stream, Trailer, Watched};

use super::DelegatedRequest;
use crate::calls::replies::{
    EVENT_STREAM, Reading, is_encoded, is_type, make_room, push_within_share,
};
use crate::calls::reservations::Held;
use crate::calls::{Undecided, header};
use crate::{Lease, Resource, Talon};

/// The code with which a stream is cut that ends, or that Talon stops reading, before its last event.
pub const BROKEN_STREAM: &str = "upstream_stream_broken";

pub struct ResponseHead {
    /// The request's target, with the response's headers.
    pub request: DelegatedRequest,
    pub status: u16,
    /// It has no body, whatever its headers say.
    pub is_bodyless: bool,
    pub modes: Vec<BodyMode>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum BodyMode {
    Whole,
    Stream,
}

pub enum HeadAnswer {
    Skip,
    Read(BodyMode),
    /// With a reason code.
    Block(&'static str),
}

pub enum UnitAnswer {
    Pass,
    Replace(Vec<u8>),
    Block(&'static str),
}

/// The runtime's side of one response, in lockstep.
pub trait ResponseExchange: Send {
    fn answer_head(&mut self, answer: HeadAnswer) -> impl Future<Output = ()> + Send;

    /// The next bytes and whether they are the last, or why none will come.
    fn unit(&mut self) -> impl Future<Output = Result<(Bytes, bool), Ending>> + Send;

    fn answer_unit(&mut self, answer: UnitAnswer) -> impl Future<Output = ()> + Send;
}

/// Whose response it is.
struct Recipient<'t> {
    talon: &'t Talon,
    owner: Owner,
    request: SandboxRequest,
    /// `None` if its request is unknown, or settled as overdue.
    call: Option<Held>,
    /// Covers what is kept of the response.
    memory: Lease,
}

impl Talon {
    /// Run it in a task of its own: OpenShell drops a stream within 10 ms of its end. It returns when
    /// it has no more to say, and any unit that comes after that has to be blocked.
    pub async fn judge_response(&self, head: ResponseHead, exchange: &mut impl ResponseExchange) {
        let _open = self.calls.unsettled.token();
        match self.recipient(&head).await {
            Ok(Some((recipient, reading))) => recipient.read(&head, reading, exchange).await,
            Ok(None) => exchange.answer_head(HeadAnswer::Skip).await,
            Err(undecided) => exchange.answer_head(HeadAnswer::Block(undecided.code())).await,
        }
    }

    /// `None` for what is no provider's response: OpenShell selects by host, whatever the port.
    async fn recipient(
        &self,
        head: &ResponseHead,
    ) -> Result<Option<(Recipient<'_>, Reading)>, Undecided> {
        self.catch_up().await;
        let (active, delegation) = self.identified(&head.request).await?;
        if active.is_own_address(&head.request) {
            return Ok(None);
        }
        let request = SandboxRequest { sandbox: delegation.sandbox, request: delegation.request };
        let (generation, asked) = (active.generation.clone(), request.clone());
        let found = self.engine.peek(move |state| {
            (asked.reservation(state), generation.agent_of_sandbox(&asked.sandbox, state))
        });
        let (reservation, bound) = found.await.or(Err(Undecided::LogUnavailable))?;
        let host = Host::normalized(&head.request.host);
        let provider = host.and_then(|host| active.generation.provider_at(&host).ok());
        if reservation.is_none() && provider.is_none() {
            return Ok(None);
        }
        let agent =
            reservation.as_ref().map(|it| &it.owner.agent).or(bound.as_ref().map(|it| &it.0));
        let Some(owner) = agent.and_then(|agent| active.generation.owner(agent)) else {
            return Err(self
                .refuse_identity(IdentityFailure::Unbound, Some(request.sandbox))
                .await);
        };
        let at = provider.and_then(|(_, it)| it.route(&head.request.http.path)).map(|it| it.0);
        let reading = Reading {
            agent: owner.agent.clone(),
            provider: provider.map(|(name, _)| name.clone()),
            route: reservation.as_ref().map(|it| it.route).or(at).unwrap_or(Route::ChatCompletions),
            status: head.status,
            pseudonyms: None,
            // The runtime adds the key after Talon has seen the request.
            provider_key: None,
            active,
        };
        let call = reservation.map(|it| self.calls.hold(it.call));
        let memory = self.share_of_agent(&owner.agent).empty_lease(Resource::Replies);
        Ok(Some((Recipient { talon: self, owner, request, call, memory }, reading)))
    }
}

enum Plan {
    Events,
    Gather(BodyMode),
    Done(Box<ReplyFacts>),
}

fn plan(head: &ResponseHead, reading: &Reading) -> Plan {
    let (headers, rules) = (&head.request.http.headers, reading.rules());
    let is_events = header(headers, "content-type").any(|it| is_type(it, EVENT_STREAM));
    let has_length = header(headers, "content-length").next().is_some();
    let [whole, stream] = [BodyMode::Whole, BodyMode::Stream].map(|it| head.modes.contains(&it));
    let streams = reading.active.generation.policy().organization.sandbox_streams;
    let unread = |fault| Plan::Done(reading.reader().unread(fault).into());
    if head.is_bodyless {
        Plan::Done(reading.reader().whole(b"").0.into())
    } else if is_encoded(header(headers, "content-encoding")) {
        unread(ReplyFault::Compressed)
    } else if is_events && rules.guard_text() && streams == SandboxStreams::Refuse {
        let mut facts = ReplyFacts { streamed: true, ..rules.begin(head.status) };
        facts.stop(Denial::StreamRefused);
        Plan::Done(facts.into())
    } else if is_events && stream {
        Plan::Events
    } else if whole && (has_length || !stream || rules.guard_text() || rules.guard_tools()) {
        Plan::Gather(BodyMode::Whole)
    } else if !stream {
        unread(ReplyFault::BodyNotOffered)
    } else if rules.guard_text() || rules.guard_tools() {
        unread(ReplyFault::TooLarge)
    } else {
        // A whole body of unknown length fails its stage if it outgrows the limit.
        Plan::Gather(BodyMode::Stream)
    }
}

impl Recipient<'_> {
    async fn read(
        mut self,
        head: &ResponseHead,
        reading: Reading,
        exchange: &mut impl ResponseExchange,
    ) {
        match plan(head, &reading) {
            Plan::Done(facts) => {
                let refusal = self.record(*facts).await;
                exchange.answer_head(refusal.map_or(HeadAnswer::Skip, HeadAnswer::Block)).await;
            }
            Plan::Events => {
                exchange.answer_head(HeadAnswer::Read(BodyMode::Stream)).await;
                self.watch(&reading, exchange).await;
            }
            Plan::Gather(mode) => {
                exchange.answer_head(HeadAnswer::Read(mode)).await;
                self.gather(reading, head.request.limit_bytes, exchange).await;
            }
        }
    }

    async fn unit(&self, exchange: &mut impl ResponseExchange) -> Result<(Bytes, bool), Ending> {
        let unit = self.talon.stopping.run_until_cancelled(exchange.unit()).await;
        unit.unwrap_or(Err(Ending::Interrupted))
    }

    async fn watch(&mut self, reading: &Reading, exchange: &mut impl ResponseExchange) {
        let mut stream = Stream::watching(reading.reader());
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
        let broken = (!is_complete && reading.status < 300).then_some(BROKEN_STREAM);
        let is_trailer_recorded = facts.unread == Some(ReplyFault::AfterLastEvent);
        let refusal = self.record(facts).await.or(broken);
        if cut.is_some() {
            return;
        }
        exchange.answer_unit(refusal.map_or(UnitAnswer::Pass, UnitAnswer::Block)).await;
        match refusal {
            Some(_) => {}
            None if is_trailer_recorded => self.pass_the_rest(exchange).await,
            None => self.watch_trailer(trailer, reading, exchange).await,
        }
    }

    /// The call is settled by now, so anything but filler gets a record of its own.
    async fn watch_trailer(
        &self,
        mut trailer: Trailer,
        reading: &Reading,
        exchange: &mut impl ResponseExchange,
    ) {
        loop {
            let Ok((bytes, _)) = self.unit(exchange).await else { return };
            if !trailer.is_filler(&bytes) {
                break;
            }
            exchange.answer_unit(UnitAnswer::Pass).await;
        }
        let mut facts = reading.reader().unread(ReplyFault::AfterLastEvent);
        facts.streamed = true;
        facts.partly_delivered = facts.denial.is_some();
        self.record_unread(facts, exchange).await;
    }

    /// For a response that is not read beyond the unit which awaits its answer.
    async fn record_unread(&self, facts: ReplyFacts, exchange: &mut impl ResponseExchange) {
        let refusal = self.record(facts).await;
        exchange.answer_unit(refusal.map_or(UnitAnswer::Pass, UnitAnswer::Block)).await;
        if refusal.is_none() {
            self.pass_the_rest(exchange).await;
        }
    }

    /// Only for a response whose record says that it was not inspected, and which policy lets pass.
    async fn pass_the_rest(&self, exchange: &mut impl ResponseExchange) {
        while self.unit(exchange).await.is_ok() {
            exchange.answer_unit(UnitAnswer::Pass).await;
        }
    }

    async fn gather(
        &mut self,
        reading: Reading,
        limit_bytes: u64,
        exchange: &mut impl ResponseExchange,
    ) {
        let mut body = Vec::new();
        loop {
            let (bytes, is_last) = match self.unit(exchange).await {
                Ok(unit) => unit,
                Err(ending) => {
                    let status = Some(reading.status);
                    self.record(ReplyFacts { status, ..ReplyFacts::ended(ending) }).await;
                    return;
                }
            };
            let length = body.len() + bytes.len();
            let unread = if length > REPLY_BYTES_MAX {
                Some(reading.reader().unread(ReplyFault::TooLarge))
            } else {
                let room = make_room(&mut self.memory, length).await;
                room.err().map(|_| reading.reader().refused(ReplyFault::NoRoom))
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
        let (mut facts, replacement) = reading.whole(self.memory.share(), body.into()).await;
        let bytes = replacement.as_ref().map_or(0, Vec::len) as u64;
        if bytes > limit_bytes && facts.denial.is_none() {
            facts.unread = Some(ReplyFault::TooLarge);
            facts.stop(Denial::ReplyUnreadable(ReplyFault::TooLarge));
        }
        let refusal = self.record(facts).await;
        let allowed = replacement.map_or(UnitAnswer::Pass, UnitAnswer::Replace);
        exchange.answer_unit(refusal.map_or(allowed, UnitAnswer::Block)).await;
    }

    /// The reason code, if the response may not be delivered.
    async fn record(&self, reply: ReplyFacts) -> Option<&'static str> {
        let code = reply.denial.as_ref().map(Denial::code);
        let recorded = async {
            if let Some(held) = &self.call
                && self.talon.settle(held.call, reply.clone()).await?.is_some()
            {
                return Ok(());
            }
            let stray =
                StrayReply { owner: self.owner.clone(), request: self.request.clone(), reply };
            self.talon.engine.submit(Command::RecordStrayReply(Box::new(stray))).await.map(drop)
        };
        recorded.await.err().map(|error| Undecided::from(error).code()).or(code)
    }
}
