//! A stream into a sandbox whose runtime lets Talon hold bytes back and change them. It is read as the
//! proxy reads one: text is redacted, tool calls wait until they are judged, and pseudonyms are restored.

use std::time::Duration;

use talon_domain::call::{Ending, ReplyFacts};
use talon_domain::denial::Denial;
use talon_inspect::Stream;
use tokio::time::timeout;

use super::exchange::{ResponseExchange, UnitAnswer};
use super::recipient::Recipient;
use crate::calls::replies::{ReplyContext, counted_bytes};

/// The runtime drops undelivered bytes when it cuts a connection, so a closing error event gets this long
/// to arrive. The cut is what tells the provider to stop, and cannot wait for the stream's end.
const ERROR_EVENT_GRACE: Duration = Duration::from_secs(1);

/// What has come of passing a stream on.
#[derive(Default)]
struct Relaying {
    has_delivered: bool,
    has_input_ended: bool,
    /// A client takes the last event for the end, so that is kept back until the call is settled.
    last_events: Vec<u8>,
}

impl Recipient<'_> {
    pub(super) async fn relay(
        &mut self,
        context: &ReplyContext,
        exchange: &mut impl ResponseExchange,
    ) {
        let mut stream = Stream::new(context.reader()).hiding_usage(self.hides_usage);
        let mut progress = Relaying::default();
        let cut = self.pump(&mut stream, &mut progress, exchange).await.err();
        let Relaying { has_delivered, has_input_ended, mut last_events } = progress;

        self.judge_flow_of_stream(context, &mut stream, cut).await;
        let (facts, rest) = stream.finish(cut);
        let approval = facts.denial.as_ref().and_then(Denial::approval);
        let partly_delivered = has_delivered && facts.denial.is_some();
        let denial = facts.denial.as_ref().map(Denial::code);
        let facts = ReplyFacts { held_in_a_sandbox: true, partly_delivered, ..facts };
        let refusal = self.record(facts).await;
        if cut.is_some() {
            return;
        }
        // Before any byte, the sandbox gets the code in a 403. If the settlement is not recorded, the last
        // events would make the stream look whole.
        if let Some(code) = refusal.filter(|_| !has_delivered || refusal != denial) {
            return self.answer(exchange, UnitAnswer::block(code, approval)).await;
        }

        last_events.extend(rest);
        self.answer(exchange, UnitAnswer::Replace(last_events)).await;
        if has_input_ended {
            return;
        }
        let Some(code) = denial else { return self.discard_the_rest(exchange).await };
        if timeout(ERROR_EVENT_GRACE, self.discard_the_rest(exchange)).await.is_err() {
            self.answer(exchange, UnitAnswer::Block(code)).await;
        }
    }

    /// Passes events on until the stream is over. The unit that ends it is left unanswered.
    async fn pump(
        &mut self,
        stream: &mut Stream<'_>,
        progress: &mut Relaying,
        exchange: &mut impl ResponseExchange,
    ) -> Result<(), Ending> {
        loop {
            let (bytes, is_last) = self.unit(exchange).await?;
            let output = self.push(stream, &bytes).await;
            progress.has_delivered |= !output.is_empty();
            if is_last || stream.is_over() {
                progress.has_input_ended = is_last;
                progress.last_events = output;
                return Ok(());
            }
            self.answer(exchange, UnitAnswer::Replace(output)).await;
            self.memory.resize(counted_bytes(stream.held_bytes()));
        }
    }

    /// What follows a stream's last event is never passed on.
    async fn discard_the_rest(&self, exchange: &mut impl ResponseExchange) {
        while self.unit(exchange).await.is_ok() {
            self.answer(exchange, UnitAnswer::Replace(Vec::new())).await;
        }
    }
}
