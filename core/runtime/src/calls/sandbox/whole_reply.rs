//! A reply into a sandbox that is no stream, and is judged once all of it has come.

use std::sync::Arc;

use bytes::Bytes;
use talon_domain::call::{ReplyFacts, ReplyFault};
use talon_domain::denial::Denial;
use talon_inspect::{Listing, REPLY_BYTES_MAX, WholeReply};

use super::exchange::{BodyMode, ResponseExchange, UnitAnswer};
use super::recipient::Recipient;
use crate::calls::listing::ListFilter;
use crate::calls::replies::{ReplyContext, make_room};

impl Recipient<'_> {
    /// Reads the body, and answers for all of it. In [`BodyMode::Stream`] its earlier units have gone
    /// on by then. `limit_bytes` is the largest replacement that [`BodyMode::Whole`] takes.
    pub(super) async fn gather(
        &mut self,
        context: ReplyContext,
        mode: BodyMode,
        limit_bytes: u64,
        exchange: &mut impl ResponseExchange,
    ) {
        let Some(body) = self.read_units(&context, mode, exchange).await else { return };
        let body = Bytes::from(body);
        let context = Arc::new(context);
        let WholeReply { mut facts, replacement, ruled } =
            self.read_gathered(&context, body.clone()).await;
        let answer = match replacement {
            Some(replacement) => {
                let is_too_large =
                    mode != BodyMode::Duplex && replacement.len() as u64 > limit_bytes;
                if is_too_large && facts.denial.is_none() {
                    facts.unread = Some(ReplyFault::TooLarge);
                    facts.stop(Denial::ReplyUnreadable(ReplyFault::TooLarge));
                }
                UnitAnswer::Replace(replacement)
            }
            None if mode == BodyMode::Duplex => UnitAnswer::Replace(body.into()),
            None => UnitAnswer::Pass,
        };
        let flow = self.judge_flow(&context, &facts, ruled).await;
        context.rules().note_flow(&mut facts, flow, true);
        let approval = facts.denial.as_ref().and_then(Denial::approval);
        let refusal = self.record(facts).await;
        self.answer(exchange, refusal.map_or(answer, |code| UnitAnswer::block(code, approval)))
            .await;
    }

    /// Gives the body with its last unit unanswered, or `None` once it has recorded why there is none.
    async fn read_units(
        &mut self,
        context: &ReplyContext,
        mode: BodyMode,
        exchange: &mut impl ResponseExchange,
    ) -> Option<Vec<u8>> {
        let is_held = mode == BodyMode::Duplex;
        let mut body = Vec::new();
        loop {
            let (bytes, is_last) = match self.unit(exchange).await {
                Ok(unit) => unit,
                Err(ending) => {
                    let status = Some(context.status);
                    self.record(ReplyFacts { status, ..ReplyFacts::ended(ending) }).await;
                    return None;
                }
            };
            let length = body.len() + bytes.len();
            let unread = if length <= REPLY_BYTES_MAX {
                let room = make_room(&mut self.memory, length).await;
                room.err().map(|_| context.reader().refused(ReplyFault::NoRoom))
            } else if is_held {
                Some(context.reader().refused(ReplyFault::TooLarge))
            } else {
                Some(context.unread(ReplyFault::TooLarge))
            };
            if let Some(facts) = unread {
                drop(body);
                self.memory.resize(0);
                self.record_unread(facts, exchange).await;
                return None;
            }
            body.extend_from_slice(&bytes);
            if is_last {
                return Some(body);
            }
            let answer = if is_held { UnitAnswer::Replace(Vec::new()) } else { UnitAnswer::Pass };
            self.answer(exchange, answer).await;
        }
    }

    async fn read_gathered(&self, context: &Arc<ReplyContext>, body: Bytes) -> WholeReply {
        if !context.is_a_shared_list() {
            return context.read_whole(self.memory.share(), body).await;
        }
        match self.own_entries(context, &body).await {
            Ok(page) => {
                let read = context.read_whole(self.memory.share(), page.clone().into()).await;
                WholeReply { replacement: read.replacement.or(Some(page)), ..read }
            }
            Err(fault) => context.unread(fault).into(),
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
        let filter =
            ListFilter { ledger: &self.calls.ledger, generation, owner: &self.owner, provider };
        Ok(filter.apply(&page).await?.body)
    }
}
