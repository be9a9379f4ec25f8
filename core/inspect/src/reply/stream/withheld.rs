//! Keeps a stream's calls from the agent until flow rules have judged them.
//!
//! The verdict may take a search of the conversation or a person's approval, so the stream's reader asks for
//! it once the stream has ended. Text that comes before the first such call is not delayed.

use talon_domain::call::{Ending, ReplyFacts};
use talon_domain::flow::ReplyFlow;

use super::Stream;
use crate::event::{LaneId, Meaning};
use crate::json::Value;
use crate::reply::RuledCalls;
use crate::walk::Walk;

impl Stream<'_> {
    pub(super) fn is_withholding(&self) -> bool {
        let gathering = self.reader.gathering.as_ref();
        self.holds_calls && gathering.is_some_and(|gathering| gathering.has_enforced_call)
    }

    pub(super) fn bytes_for_flow_rules(&self) -> usize {
        self.reader
            .gathering
            .as_ref()
            .map_or(0, |gathering| gathering.bytes() + self.withheld.len())
    }

    /// Takes the ruled calls that an event names outside its pieces.
    pub(super) fn gather_ruled_calls(
        &mut self,
        walk: &Walk<'_>,
        event: Value<'_>,
        meaning: &Meaning<'_>,
    ) {
        let Some(gathering) = &mut self.reader.gathering else { return };
        let gathered = gathering.add_walked(walk, event, meaning.seen);
        if let Some(lane) = meaning.opens {
            self.calls.open(lane).gathered = gathered;
        }
    }

    /// Keeps a part of a call's arguments that the stream itself has no need to keep.
    pub(super) fn keep_for_flow_rules(&mut self, lane: LaneId, arguments: &str) {
        if self.reader.gathering.is_some() {
            self.calls.open(lane).unheld_arguments.push_str(arguments);
        }
    }

    /// Keeps the arguments that an event gives at once, and not as a piece.
    pub(super) fn keep_unpieced_arguments(&mut self, meaning: &Meaning<'_>) {
        for (lane, arguments) in &meaning.parsed_arguments {
            self.keep_for_flow_rules(*lane, arguments.source());
        }
        if let Some((lane, arguments)) = meaning.whole_arguments
            && self.reader.gathering.is_some()
        {
            let call = self.calls.open(lane);
            if call.arguments.is_empty() && call.unheld_arguments.is_empty() {
                call.unheld_arguments.push_str(arguments.text());
            }
        }
    }

    /// Reads no more, and gives the calls that flow rules must judge. `cut` is as for [`finish`](Self::finish).
    pub fn stop_reading(&mut self, cut: Option<Ending>) -> RuledCalls {
        self.conclude(cut);
        self.reader.take_ruled_calls()
    }

    /// What is known of the reply so far.
    pub fn facts(&self) -> &ReplyFacts {
        &self.reader.facts
    }

    /// Takes what has come of those calls. Unless that denies the reply, what was kept back goes out with the
    /// stream's last bytes.
    pub fn apply_flow(&mut self, flow: Option<Box<ReplyFlow>>) {
        let reader = &mut self.reader;
        reader.rules.note_flow(&mut reader.facts, flow, reader.can_rewrite);
        if reader.facts.denial.is_none() {
            self.output.append(&mut self.withheld);
        }
    }
}
