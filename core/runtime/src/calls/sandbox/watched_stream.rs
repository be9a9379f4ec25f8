//! A stream into a sandbox whose runtime delivers each unit as it is, or not at all. Nothing can be
//! held back, so the stream is cut when a match completes.

use talon_domain::call::ReplyFault;
use talon_inspect::{Stream, Trailer, Watched};

use super::exchange::{BROKEN_STREAM, ResponseExchange, UnitAnswer};
use super::recipient::Recipient;
use crate::calls::replies::ReplyContext;

impl Recipient<'_> {
    pub(super) async fn watch(
        &mut self,
        context: &ReplyContext,
        exchange: &mut impl ResponseExchange,
    ) {
        let mut stream = Stream::watching(context.reader());
        let mut has_delivered = false;
        let cut = loop {
            let (bytes, is_last) = match self.unit(exchange).await {
                Ok(unit) => unit,
                Err(ending) => break Some(ending),
            };
            self.push(&mut stream, &bytes).await;
            if is_last || stream.is_over() {
                break None;
            }
            has_delivered |= !bytes.is_empty();
            exchange.answer_unit(UnitAnswer::Pass).await;
        };
        self.judge_flow_of_stream(context, &mut stream, cut).await;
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
}
