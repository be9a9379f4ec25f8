//! A provider's response on its way into a sandbox. Each unit is answered for all of itself, so
//! nothing is ever held back.

use bytes::Bytes;
use talon_domain::{
    Command, Denial, Ending, Host, IdentityFailure, Owner, ReplyFacts, ReplyFault, Route,
    SandboxRequest, SandboxStreams, StrayReply,
};
use talon_inspect::{REPLY_BYTES_MAX, Stream};

use super::DelegatedRequest;
use crate::Talon;
use crate::calls::replies::{EVENT_STREAM, Reading, is_encoded, is_type};
use crate::calls::reservations::Held;
use crate::calls::{Undecided, header};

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
}

impl Talon {
    /// Run it in a task of its own: OpenShell drops a stream within 10 ms of its end.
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
            active,
        };
        let call = reservation.map(|it| self.calls.hold(it.call));
        Ok(Some((Recipient { talon: self, owner, request, call }, reading)))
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
        self,
        head: &ResponseHead,
        reading: Reading,
        exchange: &mut impl ResponseExchange,
    ) {
        let mode = match plan(head, &reading) {
            Plan::Done(facts) => {
                let refusal = self.record(*facts).await;
                return exchange
                    .answer_head(refusal.map_or(HeadAnswer::Skip, HeadAnswer::Block))
                    .await;
            }
            Plan::Events => None,
            Plan::Gather(mode) => Some(mode),
        };
        exchange.answer_head(HeadAnswer::Read(mode.unwrap_or(BodyMode::Stream))).await;
        let (facts, replacement, is_asked) = match mode {
            None => self.watch(&reading, exchange).await,
            Some(_) => self.gather(reading, head.request.limit_bytes, exchange).await,
        };
        let refusal = self.record(facts).await;
        if is_asked {
            let allowed = replacement.map_or(UnitAnswer::Pass, UnitAnswer::Replace);
            exchange.answer_unit(refusal.map_or(allowed, UnitAnswer::Block)).await;
        }
    }

    async fn unit(&self, exchange: &mut impl ResponseExchange) -> Result<(Bytes, bool), Ending> {
        let unit = self.talon.stopping.run_until_cancelled(exchange.unit()).await;
        unit.unwrap_or(Err(Ending::Interrupted))
    }

    async fn watch(&self, reading: &Reading, exchange: &mut impl ResponseExchange) -> Read {
        let (mut stream, mut has_delivered) = (Stream::watching(reading.reader()), false);
        let cut = loop {
            let (bytes, is_last) = match self.unit(exchange).await {
                Ok(unit) => unit,
                Err(ending) => break Some(ending),
            };
            stream.push(&bytes);
            if is_last || stream.is_over() {
                break None;
            }
            has_delivered |= !bytes.is_empty();
            exchange.answer_unit(UnitAnswer::Pass).await;
        };
        let (facts, _) = stream.finish(cut);
        (
            ReplyFacts { partly_delivered: has_delivered && facts.denial.is_some(), ..facts },
            None,
            cut.is_none(),
        )
    }

    async fn gather(
        &self,
        reading: Reading,
        limit_bytes: u64,
        exchange: &mut impl ResponseExchange,
    ) -> Read {
        let mut body = Vec::new();
        loop {
            match self.unit(exchange).await {
                Err(ending) => {
                    let status = Some(reading.status);
                    return (ReplyFacts { status, ..ReplyFacts::ended(ending) }, None, false);
                }
                Ok((bytes, _)) if body.len() + bytes.len() > REPLY_BYTES_MAX => {
                    return (reading.reader().unread(ReplyFault::TooLarge), None, true);
                }
                Ok((bytes, is_last)) => {
                    body.extend_from_slice(&bytes);
                    if is_last {
                        break;
                    }
                }
            }
            exchange.answer_unit(UnitAnswer::Pass).await;
        }
        let (mut facts, replacement) = reading.whole(&self.talon.calls, body.into()).await;
        let bytes = replacement.as_ref().map_or(0, Vec::len) as u64;
        if bytes > limit_bytes && facts.denial.is_none() {
            facts.unread = Some(ReplyFault::TooLarge);
            facts.stop(Denial::ReplyUnreadable(ReplyFault::TooLarge));
        }
        (facts, replacement, true)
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

/// The facts, a replacement, and whether a unit awaits its answer.
type Read = (ReplyFacts, Option<Vec<u8>>, bool);
