//! The sandbox that a response is for, and the steps that every way of reading a response shares.

use bytes::Bytes;
use talon_domain::call::{Ending, ReplyFacts, SandboxRequest, StrayReply};
use talon_domain::command::Command;
use talon_domain::denial::Denial;
use talon_domain::flow::ReplyFlow;
use talon_domain::ids::Owner;
use talon_domain::time::Timestamp;
use talon_engine::SubmitError;
use talon_inspect::{RuledCalls, Stream};

use super::exchange::{ResponseExchange, UnitAnswer};
use crate::admission::lease::Lease;
use crate::calls::flow::ReplyToJudge;
use crate::calls::replies::{ReplyContext, push_within_share};
use crate::calls::service::Calls;
use crate::calls::settlement::HeldCall;
use crate::refusals::undecided::Undecided;
use crate::support::now;

/// Whose response it is.
pub(super) struct Recipient<'c> {
    pub(super) calls: &'c Calls,
    pub(super) owner: Owner,
    pub(super) request: SandboxRequest,
    /// There is none if its request is unknown, or settled as overdue.
    pub(super) call: Option<HeldCall>,
    /// This covers what is kept of the response.
    pub(super) memory: Lease,
    /// Talon asked for a stream's usage, and the sandbox did not.
    pub(super) hides_usage: bool,
    /// The agent has pseudonyms, and this process does not have the values of the request's.
    pub(super) lacks_pseudonym_values: bool,
    /// A stream's times count from this moment, since Talon does not see the request leave.
    pub(super) allowed_at: Option<Timestamp>,
    pub(super) first_byte_ms: Option<u32>,
    pub(super) first_token_ms: Option<u32>,
}

impl Recipient<'_> {
    pub(super) async fn unit(
        &self,
        exchange: &mut impl ResponseExchange,
    ) -> Result<(Bytes, bool), Ending> {
        let unit = self.calls.stopping.run_until_cancelled(exchange.unit()).await;
        unit.unwrap_or(Err(Ending::Interrupted))
    }

    /// Reads a unit of a stream, and gives what may be passed on.
    pub(super) async fn push(&mut self, stream: &mut Stream<'_>, bytes: &[u8]) -> Vec<u8> {
        self.first_byte_ms = self.first_byte_ms.or_else(|| self.millis_since_allowed());
        let output = push_within_share(stream, bytes, &mut self.memory).await;
        if self.first_token_ms.is_none() && stream.has_begun() {
            self.first_token_ms = self.millis_since_allowed();
        }
        output
    }

    fn millis_since_allowed(&self) -> Option<u32> {
        let micros = now().micros() - self.allowed_at?.micros();
        // A shared log's clock may be a little ahead of this machine's.
        (micros.max(0) / 1000).try_into().ok()
    }

    /// Answers the latest unit. A sandbox that reads slowly can hold this up, but not a shutdown.
    pub(super) async fn answer(&self, exchange: &mut impl ResponseExchange, answer: UnitAnswer) {
        tokio::select! {
            biased;
            () = exchange.answer_unit(answer) => {}
            () = self.calls.stopping.cancelled() => {}
        }
    }

    /// Records a response that is not read beyond the unit which awaits its answer.
    pub(super) async fn record_unread(
        &self,
        facts: ReplyFacts,
        exchange: &mut impl ResponseExchange,
    ) {
        let refusal = self.record(facts).await;
        self.answer(exchange, refusal.map_or(UnitAnswer::Pass, UnitAnswer::Block)).await;
        if refusal.is_none() {
            self.pass_the_rest(exchange).await;
        }
    }

    /// This is only for a response whose record says that it was not inspected, and which policy lets pass.
    pub(super) async fn pass_the_rest(&self, exchange: &mut impl ResponseExchange) {
        while self.unit(exchange).await.is_ok() {
            self.answer(exchange, UnitAnswer::Pass).await;
        }
    }

    /// Has flow rules judge the reply's calls. A runtime gives its hooks only seconds, so no approval is awaited.
    pub(super) async fn judge_flow(
        &self,
        context: &ReplyContext,
        facts: &ReplyFacts,
        ruled: RuledCalls,
    ) -> Option<Box<ReplyFlow>> {
        let reply = ReplyToJudge { context, share: self.memory.share(), facts, ruled };
        self.calls.judge_flow(reply, std::future::pending()).await
    }

    /// The same for a stream, of which no more is read.
    pub(super) async fn judge_flow_of_stream(
        &self,
        context: &ReplyContext,
        stream: &mut Stream<'_>,
        cut: Option<Ending>,
    ) {
        let ruled = stream.stop_reading(cut);
        let flow = self.judge_flow(context, stream.facts(), ruled).await;
        stream.apply_flow(flow);
    }

    /// Logs the facts, and gives the reason code if the response may not be delivered.
    pub(super) async fn record(&self, mut reply: ReplyFacts) -> Option<&'static str> {
        reply.pseudonym_values_lost = self.lacks_pseudonym_values;
        reply.first_byte_ms = self.first_byte_ms;
        reply.first_token_ms = self.first_token_ms;
        let denial = reply.denial.as_ref().map(Denial::code);
        match self.settle_or_record_stray(reply).await {
            Ok(()) => denial,
            Err(error) => Some(Undecided::from(error).code()),
        }
    }

    async fn settle_or_record_stray(&self, reply: ReplyFacts) -> Result<(), SubmitError> {
        if let Some(held) = &self.call
            && self.calls.ledger.settle_call(held.call, reply.clone()).await?.is_some()
        {
            return Ok(());
        }
        let stray = StrayReply { owner: self.owner.clone(), request: self.request.clone(), reply };
        self.calls.ledger.submit(Command::RecordStrayReply(Box::new(stray))).await?;
        Ok(())
    }
}
