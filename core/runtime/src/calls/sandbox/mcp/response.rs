//! An MCP server's response on its way into a sandbox. It is one JSON body, or a stream of events that
//! are each a whole message.

use std::sync::Arc;

use talon_domain::call::{ReplyFacts, ReplyFault, ReplyRules};
use talon_domain::command::Command;
use talon_domain::denial::Denial;
use talon_domain::ids::ActionName;
use talon_domain::mcp::McpReply;
use talon_domain::policy::SandboxStreams;
use talon_inspect::REPLY_BYTES_MAX;
use talon_inspect::mcp::{Events, ReadReply, ReplyPart};

use crate::calls::replies::{counted_bytes, make_room};
use crate::calls::sandbox::exchange::{
    BodyMode, HeadAnswer, ResponseExchange, ResponseHead, UnitAnswer,
};
use crate::calls::sandbox::recipient::Recipient;
use crate::detection::pass::{DetectionPass, Inspected};
use crate::policy::active::Active;
use crate::refusals::undecided::Undecided;
use crate::requests::http::{header_values, is_encoded};

/// The reason code with which a response is blocked.
type Blocked = &'static str;

/// One response, and how far it has been read.
pub(in crate::calls::sandbox) struct McpResponse<'c> {
    recipient: Recipient<'c>,
    /// This generation has the agent and the server.
    active: Arc<Active>,
    server: ActionName,
    /// What its head says, from which the facts of each part start.
    facts: ReplyFacts,
    /// Its request is an approved call, whose outcome is to be recorded whatever comes.
    is_an_attempt: bool,
    /// A record has said how the request was answered, or that nothing more is read.
    has_ended_the_call: bool,
    has_delivered: bool,
}

/// What has come of a body, and is not yet a whole part.
enum Unfinished {
    Body(Vec<u8>),
    Event(Events),
}

impl Unfinished {
    fn bytes(&self) -> usize {
        match self {
            Self::Body(body) => body.len(),
            Self::Event(events) => events.pending_bytes(),
        }
    }

    /// Takes the next bytes, and gives the parts that they complete.
    fn push(&mut self, bytes: &[u8], is_last: bool) -> Vec<Vec<u8>> {
        let mut parts = Vec::new();
        match self {
            Self::Body(body) => {
                body.extend_from_slice(bytes);
                parts.extend(is_last.then(|| std::mem::take(body)));
            }
            Self::Event(events) => {
                parts = events.push(bytes);
                parts.extend(is_last.then(|| events.take_pending()));
            }
        }
        parts.retain(|part| !part.is_empty());
        parts
    }
}

impl<'c> McpResponse<'c> {
    pub(in crate::calls::sandbox) fn new(
        recipient: Recipient<'c>,
        active: Arc<Active>,
        server: ActionName,
        is_an_attempt: bool,
    ) -> Self {
        let facts = ReplyFacts::default();
        Self {
            recipient,
            active,
            server,
            facts,
            is_an_attempt,
            has_ended_the_call: false,
            has_delivered: false,
        }
    }

    fn rules(&self) -> ReplyRules<'_> {
        let rules = self.active.generation.reply_rules(&self.recipient.owner.agent, None);
        rules.expect("a response is read under a generation that has its agent")
    }

    pub(in crate::calls::sandbox) async fn read(
        mut self,
        head: &ResponseHead,
        exchange: &mut impl ResponseExchange,
    ) {
        let headers = &head.request.http.headers;
        let is_an_event_type =
            |value: &str| value.trim().to_ascii_lowercase().starts_with("text/event-stream");
        self.facts = self.rules().begin(head.status);
        self.facts.streamed = header_values(headers, "content-type").any(is_an_event_type);
        let length = header_values(headers, "content-length").next();

        let recorded = if head.is_bodyless || length == Some("0") {
            self.record_end(self.facts.clone()).await
        } else if is_encoded(headers) {
            self.record_unread(ReplyFault::Compressed).await
        } else if self.is_a_refused_stream(head) {
            let mut facts = self.facts.clone();
            facts.stop(Denial::StreamRefused);
            self.record_last(facts).await
        } else if let Some(mode) = self.mode_for(head, length.is_some()) {
            self.facts.held_in_a_sandbox = self.facts.streamed && mode == BodyMode::Duplex;
            exchange.answer_head(HeadAnswer::Read(mode)).await;
            if let Err(code) = self.relay(mode, head.request.limit_bytes, exchange).await {
                self.recipient.answer(exchange, UnitAnswer::Block(code)).await;
            }
            return;
        } else if header_values(headers, "cache-control").any(forbids_transforming) {
            self.record_unread(ReplyFault::NoTransform).await
        } else if head.modes.is_empty() {
            self.record_unread(ReplyFault::BodyNotOffered).await
        } else {
            self.record_unread(ReplyFault::TooLarge).await
        };
        exchange.answer_head(recorded.map_or_else(HeadAnswer::Block, |()| HeadAnswer::Skip)).await;
    }

    /// A stream that cannot be held is delivered in part before it is judged, which the operator may refuse.
    fn is_a_refused_stream(&self, head: &ResponseHead) -> bool {
        let streams = self.active.generation.policy().organization.sandbox_streams;
        self.facts.streamed
            && head.modes == [BodyMode::Stream]
            && streams == SandboxStreams::Refuse
            && self.rules().guard_text()
    }

    fn mode_for(&self, head: &ResponseHead, has_length: bool) -> Option<BodyMode> {
        let preferred = match (self.facts.streamed, has_length) {
            (true, _) => [BodyMode::Duplex, BodyMode::Stream],
            (false, true) => [BodyMode::Whole, BodyMode::Duplex],
            (false, false) => [BodyMode::Duplex, BodyMode::Whole],
        };
        preferred.into_iter().find(|mode| head.modes.contains(mode))
    }

    /// Judges each part once it is whole, and answers each unit with the parts that it has completed.
    async fn relay(
        &mut self,
        mode: BodyMode,
        limit_bytes: u64,
        exchange: &mut impl ResponseExchange,
    ) -> Result<(), Blocked> {
        let replacement_bytes_max =
            if mode == BodyMode::Whole { limit_bytes as usize } else { usize::MAX };
        let mut unfinished = if self.facts.streamed {
            Unfinished::Event(Events::default())
        } else {
            Unfinished::Body(Vec::new())
        };
        loop {
            let (bytes, is_last) = match self.recipient.unit(exchange).await {
                Ok(unit) => unit,
                Err(ending) => {
                    return self.record_end(ReplyFacts { ending, ..self.facts.clone() }).await;
                }
            };
            self.make_room(unfinished.bytes() + bytes.len()).await?;
            let mut output = Vec::new();
            for part in unfinished.push(&bytes, is_last) {
                output.extend(self.judge_part(part, replacement_bytes_max).await?);
            }
            if is_last {
                self.record_end(self.facts.clone()).await?;
            }

            let passes_as_it_is =
                mode == BodyMode::Stream || (mode == BodyMode::Whole && output == bytes);
            self.has_delivered |= passes_as_it_is || !output.is_empty();
            let answer =
                if passes_as_it_is { UnitAnswer::Pass } else { UnitAnswer::Replace(output) };
            self.recipient.answer(exchange, answer).await;
            self.recipient.memory.resize(counted_bytes(unfinished.bytes()));
            if is_last {
                return Ok(());
            }
        }
    }

    async fn make_room(&mut self, bytes: usize) -> Result<(), Blocked> {
        if bytes > REPLY_BYTES_MAX {
            return Err(self.refuse(ReplyFault::TooLarge).await);
        }
        match make_room(&mut self.recipient.memory, bytes).await {
            Ok(()) => Ok(()),
            Err(_) => Err(self.refuse(ReplyFault::NoRoom).await),
        }
    }

    /// Gives the bytes to deliver. A notification in which nothing is found gets no record of its own.
    async fn judge_part(
        &mut self,
        part: Vec<u8>,
        replacement_bytes_max: usize,
    ) -> Result<Vec<u8>, Blocked> {
        let part = Arc::new(part);
        let Some(mut read) = self.inspect(part.clone()).await else {
            return Err(self.refuse(ReplyFault::NoRoom).await);
        };
        let replacement = read.replacement.take();
        if replacement.as_ref().is_some_and(|bytes| bytes.len() > replacement_bytes_max) {
            read.facts.unread = Some(ReplyFault::TooLarge);
            read.facts.stop(Denial::ReplyUnreadable(ReplyFault::TooLarge));
        }
        let facts = &read.facts;
        let is_notable =
            !facts.findings.is_empty() || !facts.not_inspected.is_empty() || facts.unread.is_some();
        if is_notable || read.answer.is_some() || !facts.streamed {
            let is_last = !facts.streamed;
            self.record(read, is_last).await?;
        }
        Ok(replacement.unwrap_or_else(|| Arc::unwrap_or_clone(part)))
    }

    /// Gives `None` if the agent's share has no turn at inspection.
    async fn inspect(&self, part: Arc<Vec<u8>>) -> Option<ReadReply> {
        let active = self.active.clone();
        let agent = self.recipient.owner.agent.clone();
        let server = self.server.clone();
        let facts = self.facts.clone();
        let pass = active.detection_pass(Some(&agent), Inspected::Reply);
        let pass = pass.within(active.detection_time_in_a_sandbox());
        let part_bytes = part.len();
        let read = move |pass: &DetectionPass| {
            let reply_rules = active.generation.reply_rules(&agent, None)?;
            let mcp_rules = active.generation.mcp_rules(&agent, &server)?;
            let detectors = active.detectors(&agent);
            let facts = facts.clone();
            let mut read =
                ReplyPart { detectors, lookups: Some(pass), reply_rules, mcp_rules, facts }
                    .read(&part);
            reply_rules.note_runs(&mut read.facts, pass.runs());
            Some(read)
        };
        pass.inspect(self.recipient.memory.share(), part_bytes, read).await.ok()?
    }

    /// Records a body that is not read. Policy says whether it may pass.
    async fn record_unread(&mut self, fault: ReplyFault) -> Result<(), Blocked> {
        let mut facts = ReplyFacts { unread: Some(fault), ..self.facts.clone() };
        if let Some(denial) = self.rules().judge_mcp(&facts) {
            facts.stop(denial);
        }
        self.record_last(facts).await
    }

    /// Blocks the rest of the response, whatever policy says.
    async fn refuse(&mut self, fault: ReplyFault) -> Blocked {
        let denial = Denial::ReplyUnreadable(fault);
        let code = denial.code();
        let mut facts = ReplyFacts { unread: Some(fault), ..self.facts.clone() };
        facts.stop(denial);
        // If the record fails, that failure's code is the one to give.
        self.record_last(facts).await.err().unwrap_or(code)
    }

    /// Records that the response has ended without an answer, unless that is all that was due.
    async fn record_end(&mut self, facts: ReplyFacts) -> Result<(), Blocked> {
        const ACCEPTED: Option<u16> = Some(202);
        if self.has_ended_the_call || (facts.status == ACCEPTED && !self.is_an_attempt) {
            return Ok(());
        }
        self.record_last(facts).await
    }

    async fn record_last(&mut self, facts: ReplyFacts) -> Result<(), Blocked> {
        self.record(ReadReply { facts, answer: None, hidden_tools: 0, replacement: None }, true)
            .await
    }

    async fn record(&mut self, read: ReadReply, is_last: bool) -> Result<(), Blocked> {
        let denial = read.facts.denial.as_ref().map(Denial::code);
        let reply = McpReply {
            owner: self.recipient.owner.clone(),
            request: self.recipient.request.clone(),
            server: self.server.clone(),
            reply: ReplyFacts {
                partly_delivered: self.has_delivered && denial.is_some(),
                ..read.facts
            },
            answer: read.answer,
            hidden_tools: read.hidden_tools,
            is_last: is_last || denial.is_some(),
        };
        self.has_ended_the_call |= reply.ends_the_call();
        let recorded =
            self.recipient.calls.ledger.submit(Command::RecordMcpReply(Box::new(reply))).await;
        recorded.map_err(|error| Undecided::from(error).code())?;
        denial.map_or(Ok(()), Err)
    }
}

fn forbids_transforming(cache_control: &str) -> bool {
    cache_control.split(',').any(|directive| directive.trim().eq_ignore_ascii_case("no-transform"))
}
