//! A stream of events, judged as it passes. Its memory does not grow with its length.
//!
//! This file takes bytes in and gives bytes out. `events` handles each whole event, and `pieces`
//! puts together the texts and tool calls that events carry in pieces. `repeats` is a shortcut for
//! the events that differ from the one before them only in their text. `withheld` keeps back the calls
//! that flow rules have yet to judge.

mod events;
mod pieces;
mod repeats;
mod withheld;

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use talon_domain::call::{Ending, ReplyFacts, ReplyFault};

use self::repeats::TextEvent;
use super::calls::HeldCalls;
use super::lane::Lane;
use super::sse::Frame;
use super::{REPLY_BYTES_MAX, ReplyReader, Trailer, WholeReply};
use crate::event::LaneId;
use crate::framing::Framing;
use crate::json::{Document, Duplicates, Value};
use crate::work::ShownTotals;

/// The most texts and tool calls that may be open at once. OpenAI's `n` is 128 at most.
const LANES_MAX: usize = 512;
/// The data of the event with which Chat Completions, and many gateways, end a stream.
const DONE: &str = "[DONE]";

/// Reads one streamed reply. The result is the same however its bytes are split between pushes.
pub struct Stream<'a> {
    reader: ReplyReader<'a>,
    framing: Box<dyn Framing>,
    lanes: BTreeMap<LaneId, Lane>,
    calls: HeldCalls,
    /// Text goes out only once more text could no longer make it a match.
    holds_text: bool,
    /// Events wait while a tool call is open.
    holds_calls: bool,
    hides_usage: bool,
    /// The caller gets server-sent events, whatever the provider's framing.
    is_unframed: bool,
    /// `None` unless the provider numbers its events.
    numbering: Option<Numbering>,
    /// The end of what has gone out of each text, in which a provider's key may have begun.
    sent_tails: BTreeMap<LaneId, Vec<u8>>,
    has_masked_a_piece: bool,
    /// The answers that have begun and not finished. A request may ask for several.
    open_answers: BTreeSet<u64>,
    shown_work: ShownTotals,
    trailer: Trailer,
    /// An event has come that is more than a ping or an opening.
    has_begun: bool,
    /// The model has stopped writing, though events may follow.
    has_finished: bool,
    has_last_event: bool,
    /// The last event, if the next may only repeat it with other text.
    last_text_event: Option<TextEvent>,
    /// The text of the repeat that is being read, if it has escapes. It is kept for its allocation.
    decoded_piece: String,
    /// What goes out in the place of the text that was last read.
    outgoing_piece: String,
    /// Every event from the first call that a flow rule could stop.
    withheld: Vec<u8>,
    /// Whether the stream is complete, once no more of it is read.
    is_complete: Option<bool>,
    output: Vec<u8>,
}

/// Keeps each `sequence_number` in order when Talon puts in events of its own.
#[derive(Default)]
struct Numbering {
    providers_last: u64,
    events_added: u64,
}

/// How a stream has ended whose bytes passed as they came.
pub struct Watched {
    pub facts: ReplyFacts,
    /// Its last event has come, or it was denied.
    pub is_complete: bool,
}

impl<'a> Stream<'a> {
    /// A stream that can be held back and changed.
    pub fn new(mut reader: ReplyReader<'a>) -> Self {
        reader.facts.streamed = true;
        reader.facts.scanned_by_patterns_only = reader.rules.has_extra_detector();
        reader.facts.usage_is_partial = true;
        let may_change_text = reader.rules.guard_text() || reader.pseudonyms.is_some();
        Self {
            framing: reader.format.framing(),
            lanes: BTreeMap::new(),
            calls: HeldCalls::default(),
            holds_text: reader.can_rewrite && may_change_text,
            holds_calls: reader.can_rewrite && (may_change_text || reader.rules.guard_tools()),
            hides_usage: false,
            is_unframed: false,
            numbering: None,
            sent_tails: BTreeMap::new(),
            has_masked_a_piece: false,
            open_answers: BTreeSet::new(),
            shown_work: ShownTotals::default(),
            trailer: Trailer::default(),
            has_begun: false,
            has_finished: false,
            has_last_event: false,
            last_text_event: None,
            decoded_piece: String::new(),
            outgoing_piece: String::new(),
            withheld: Vec::new(),
            is_complete: None,
            output: Vec::new(),
            reader,
        }
    }

    /// A stream whose bytes pass as they come or not at all. It is denied as soon as a match is whole.
    pub fn watching(reader: ReplyReader<'a>) -> Self {
        Self::new(ReplyReader { can_rewrite: false, ..reader })
    }

    /// Leaves out the event that holds only the usage, for a caller that did not ask for it.
    pub fn hiding_usage(self, hides_usage: bool) -> Self {
        Self { hides_usage, ..self }
    }

    /// Gives out server-sent events even if the provider frames its own in another way.
    pub fn as_server_sent_events(self, is_unframed: bool) -> Self {
        Self { is_unframed, ..self }
    }

    /// Whether the last event has come, or the stream is denied.
    pub fn is_over(&self) -> bool {
        self.has_last_event || self.reader.facts.denial.is_some()
    }

    /// Whether an event has come that is more than a ping or the stream's opening.
    pub fn has_begun(&self) -> bool {
        self.has_begun
    }

    /// Whether the first such event was an error, so that the provider has done no work.
    pub fn has_failed_at_once(&self) -> bool {
        self.reader.facts.error_status.is_some()
    }

    /// How much it keeps of an event that is not whole, and of tool calls that are not yet judged.
    pub fn held_bytes(&self) -> usize {
        self.framing.pending_bytes() + self.calls.bytes() + self.bytes_for_flow_rules()
    }

    /// The most that pushing these bytes can inspect. An event is inspected only once it is whole.
    pub fn bytes_to_inspect(&self, bytes: &[u8]) -> usize {
        if self.framing.may_complete_event(bytes) {
            self.framing.pending_bytes() + bytes.len()
        } else {
            0
        }
    }

    /// Ends the stream with a denial, whatever policy says.
    pub fn refuse(&mut self, fault: ReplyFault) {
        self.reader.refuse(fault);
    }

    /// The check for any bytes that come after those which were pushed.
    pub fn trailer(&self) -> Trailer {
        self.trailer
    }

    /// Takes the provider's next bytes, and gives those that may go to the caller now.
    pub fn push(&mut self, mut bytes: &[u8]) -> Vec<u8> {
        while !self.is_over()
            && let Some(event) = self.framing.next_event(&mut bytes)
        {
            let event = self.reader.masked(&event);
            if !self.read_repeat(&event, bytes.len()) {
                self.read_masked_event(&event);
            }
        }
        // Where bytes can be held back, those after the last event are simply not passed on.
        if self.has_last_event && !self.reader.can_rewrite && !self.trailer.is_filler(bytes) {
            self.reader.fail(ReplyFault::AfterLastEvent);
        }
        if self.holds_too_much() {
            self.give_up_what_is_held();
        }
        self.take_output()
    }

    fn holds_too_much(&self) -> bool {
        let bytes_of_calls = self.calls.bytes() + self.bytes_for_flow_rules();
        self.lanes.len() + self.calls.open_count() > LANES_MAX
            || self.framing.pending_bytes().max(bytes_of_calls) > REPLY_BYTES_MAX
    }

    /// The unfinished event still goes out if policy lets an unread reply through.
    fn give_up_what_is_held(&mut self) {
        self.reader.fail(ReplyFault::TooLarge);
        let unfinished_event = self.framing.take_pending();
        self.last_text_event = None;
        self.lanes.clear();
        self.calls = HeldCalls::default();
        self.sent_tails.clear();
        self.open_answers.clear();
        self.emit(&self.reader.masked(&unfinished_event));
    }

    fn take_output(&mut self) -> Vec<u8> {
        let mut output = std::mem::take(&mut self.output);
        // A key that came in pieces is whole in a text or a tool call that was held back.
        if self.holds_calls
            && let Cow::Owned(masked) = self.reader.masked(&output)
        {
            output = masked;
        }
        if self.is_unframed { output } else { self.framing.encode(output) }
    }

    /// Gives the facts and the last bytes, which end in an error if the stream is denied or broken.
    ///
    /// `cut` says why the stream stops, if it was not read to its end.
    pub fn finish(mut self, cut: Option<Ending>) -> (ReplyFacts, Vec<u8>) {
        let is_complete = self.conclude(cut);
        if let Some(event) = self.closing_error(is_complete) {
            self.output.extend_from_slice(event.as_bytes());
        }
        let output = self.take_output();
        (self.reader.facts, output)
    }

    /// Ends a stream that is [watched](Self::watching), to which no error can be added.
    pub fn finish_watching(mut self, cut: Option<Ending>) -> Watched {
        let is_complete = self.conclude(cut);
        Watched { facts: self.reader.facts, is_complete }
    }

    fn closing_error(&self, is_complete: bool) -> Option<String> {
        if let Some(denial) = &self.reader.facts.denial {
            let reason = denial.explain(None, "").reason;
            return Some(self.reader.error_event(403, denial.code(), &reason));
        }
        // Not every SDK raises for an error event that the provider does not end the stream with.
        let ending = self.reader.facts.ending;
        if is_complete && matches!(ending, Ending::Completed | Ending::ProviderError) {
            return None;
        }
        let message = format!("the stream ended early ({ending})");
        Some(self.reader.error_event(502, "upstream_stream_broken", &message))
    }

    /// Judges what is left, and says whether the stream is complete.
    fn conclude(&mut self, cut: Option<Ending>) -> bool {
        if let Some(is_complete) = self.is_complete {
            return is_complete;
        }
        self.read_unterminated_event(cut.is_some());
        let has_finished = self.has_finished && self.open_answers.is_empty();
        let is_complete = self.is_over() || (has_finished && cut.is_none());
        if !is_complete {
            // A call that was cut short is never delivered.
            self.calls = HeldCalls::default();
            if self.reader.facts.ending == Ending::Completed {
                self.reader.facts.ending = cut.unwrap_or(Ending::ConnectionLost);
            }
        }
        self.close_lanes(|_| true);
        self.release();
        let facts = &mut self.reader.facts;
        facts.usage_is_partial &= facts.usage.is_some();
        if facts.usage.is_none() || facts.usage_is_partial {
            self.shown_work.complete(&mut facts.work);
        }
        self.is_complete = Some(is_complete);
        is_complete
    }

    /// Some providers leave out the blank line after their last event. Half an event is dropped.
    fn read_unterminated_event(&mut self, was_cut: bool) {
        let rest = self.framing.take_pending();
        if self.is_over() || rest.trim_ascii().is_empty() {
            return;
        }
        match Frame::read(&rest) {
            Some(frame) => {
                let data = frame.data();
                if data == DONE || Document::parse(&data, 0, Duplicates::Allowed).is_ok() {
                    self.read_event(&[rest.trim_ascii_end(), b"\n\n"].concat());
                }
            }
            None if self.read_bare_error(&self.reader.masked(&rest)) => {}
            None if was_cut => {}
            None => self.read_event(&rest),
        }
    }

    /// Reads a JSON array as the events of a stream. The result is that of [`ReplyReader::whole`].
    pub(super) fn read_array(mut self, array: Value<'_>) -> WholeReply {
        let mut output = Vec::new();
        for element in array.children() {
            let line = element.source().replace(['\n', '\r'], "");
            output.extend(self.push(format!("data: {line}\n\n").as_bytes()));
        }
        self.has_finished = true;
        self.open_answers.clear();
        let may_have_changed = self.holds_text || self.has_masked_a_piece;
        let ruled = self.stop_reading(None);
        // The reply is delivered whole or not at all, so nothing needs to be kept back here.
        self.output.append(&mut self.withheld);
        let (facts, last_bytes) = self.finish(None);
        if !may_have_changed {
            return WholeReply { facts, replacement: None, ruled };
        }
        output.extend(last_bytes);
        let events = String::from_utf8_lossy(&output);
        let elements: Vec<_> =
            events.lines().filter_map(|line| line.strip_prefix("data: ")).collect();
        let replacement = Some(format!("[{}]", elements.join(",")).into_bytes());
        WholeReply { facts, replacement, ruled }
    }

    /// Passes an event on, behind any that are held. Nothing goes out after a denial.
    fn emit(&mut self, event: &[u8]) {
        if self.reader.facts.denial.is_some() {
            return;
        }
        if self.holds_calls {
            self.calls.hold(event);
        } else {
            self.output.extend_from_slice(event);
        }
    }

    /// Lets the held events go, unless the stream is denied or a tool call is still open.
    fn release(&mut self) {
        if self.reader.facts.denial.is_some() {
            return;
        }
        let destination = if self.is_withholding() { &mut self.withheld } else { &mut self.output };
        self.calls.release(destination);
    }
}
