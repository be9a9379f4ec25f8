//! A stream of events, judged as it passes. Its memory does not grow with its length.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use talon_domain::{Ending, PiiAction, ReplyFacts, ReplyFault, Zone};

use super::calls::{Call, Calls};
use super::lane::{Lane, write_around};
use super::sse::Frame;
use super::{REPLY_BYTES_MAX, ReplyReader, Trailer};
use crate::detect::Match;
use crate::event::{Holds, LaneId, Meaning, Piece, Seen};
use crate::framing::Framing;
use crate::json::{Document, Duplicates, Value, escaped};
use crate::splice::{self, Edit};

/// Texts and tool calls that are open at once. OpenAI's `n` is 128 at most.
const LANES_MAX: usize = 512;

pub struct Stream<'a> {
    reader: ReplyReader<'a>,
    framing: Box<dyn Framing>,
    lanes: BTreeMap<LaneId, Lane>,
    calls: Calls,
    holds_text: bool,
    holds_calls: bool,
    hides_usage: bool,
    /// The last `sequence_number`, and how many events Talon has put in.
    numbering: Option<(u64, u64)>,
    /// The end of what has gone out of each text, in which a provider's key may have begun.
    sent_tails: BTreeMap<LaneId, Vec<u8>>,
    has_masked_a_piece: bool,
    /// The answers that have begun and not finished. A request may ask for several.
    open_answers: BTreeSet<u64>,
    trailer: Trailer,
    has_finished: bool,
    is_over: bool,
    output: Vec<u8>,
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
        (reader.facts.streamed, reader.facts.usage_is_partial) = (true, true);
        let changes = reader.rules.guard_text() || reader.pseudonyms.is_some();
        Self {
            framing: reader.format.framing(),
            lanes: BTreeMap::new(),
            calls: Calls::default(),
            holds_text: reader.can_rewrite && changes,
            holds_calls: reader.can_rewrite && (changes || reader.rules.guard_tools()),
            hides_usage: false,
            numbering: None,
            sent_tails: BTreeMap::new(),
            has_masked_a_piece: false,
            open_answers: BTreeSet::new(),
            trailer: Trailer::default(),
            has_finished: false,
            is_over: false,
            output: Vec::new(),
            reader,
        }
    }

    /// A stream whose bytes pass as they come or not at all. It is denied as soon as a match is whole.
    pub fn watching(reader: ReplyReader<'a>) -> Self {
        Self::new(ReplyReader { can_rewrite: false, ..reader })
    }

    /// For a caller that did not ask for the event with the usage.
    pub fn hiding_usage(self, hides_usage: bool) -> Self {
        Self { hides_usage, ..self }
    }

    /// Whether the last event has come, or the stream is denied.
    pub fn is_over(&self) -> bool {
        self.is_over || self.reader.facts.denial.is_some()
    }

    /// What it keeps of an event that is not whole, and of tool calls that are not yet judged.
    pub fn held_bytes(&self) -> usize {
        self.framing.pending_bytes() + self.calls.bytes()
    }

    /// The most that pushing these bytes can inspect. An event is inspected only once it is whole.
    pub fn bytes_to_inspect(&self, bytes: &[u8]) -> usize {
        let may_end_an_event = self.framing.may_complete_event(bytes);
        if may_end_an_event { self.framing.pending_bytes() + bytes.len() } else { 0 }
    }

    /// Ends the stream with a denial, whatever policy says.
    pub fn refuse(&mut self, fault: ReplyFault) {
        self.reader.refuse(fault);
    }

    /// For the bytes that come after those which were pushed.
    pub fn trailer(&self) -> Trailer {
        self.trailer
    }

    /// The bytes that may go to the caller now.
    pub fn push(&mut self, mut bytes: &[u8]) -> Vec<u8> {
        while !self.is_over()
            && let Some(event) = self.framing.next_event(&mut bytes)
        {
            self.event(&event);
        }
        // Where bytes can be held back, those after the last event are simply not passed on.
        if self.is_over && !self.reader.can_rewrite && !self.trailer.is_filler(bytes) {
            self.reader.fail(ReplyFault::AfterLastEvent);
        }
        let is_crowded = self.lanes.len() + self.calls.open_count() > LANES_MAX;
        if is_crowded || self.framing.pending_bytes().max(self.calls.bytes()) > REPLY_BYTES_MAX {
            self.reader.fail(ReplyFault::TooLarge);
            let rest = self.framing.take_pending();
            (self.lanes, self.calls) = Default::default();
            self.sent_tails.clear();
            self.open_answers.clear();
            self.emit(&self.reader.masked(&rest));
        }
        self.take_output()
    }

    /// A key that came in pieces is whole in a text or a tool call that was held back.
    fn take_output(&mut self) -> Vec<u8> {
        let mut output = std::mem::take(&mut self.output);
        if self.holds_calls
            && let Cow::Owned(masked) = self.reader.masked(&output)
        {
            output = masked;
        }
        self.framing.encode(output)
    }

    /// The facts and the last bytes. `cut` says why the stream stops, if it was not read to its end.
    pub fn finish(mut self, cut: Option<Ending>) -> (ReplyFacts, Vec<u8>) {
        let is_complete = self.conclude(cut);
        let facts = &self.reader.facts;
        let error = match (&facts.denial, facts.ending) {
            (Some(denial), _) => Some((403, denial.code(), denial.explain(None, "").reason)),
            // Not every SDK raises for an error event that the provider does not end the stream with.
            (_, Ending::Completed | Ending::ProviderError) if is_complete => None,
            (_, ending) => {
                Some((502, "upstream_stream_broken", format!("the stream ended early ({ending})")))
            }
        };
        if let Some((status, code, message)) = error {
            self.output.extend(self.reader.error_event(status, code, &message).into_bytes());
        }
        let output = self.take_output();
        (self.reader.facts, output)
    }

    /// The same for a stream that is [watched](Self::watching), to which no error can be added.
    pub fn finish_watching(mut self, cut: Option<Ending>) -> Watched {
        let is_complete = self.conclude(cut);
        Watched { facts: self.reader.facts, is_complete }
    }

    /// Judges what is left, and says whether the stream is complete.
    fn conclude(&mut self, cut: Option<Ending>) -> bool {
        let rest = self.framing.take_pending();
        let is_whole = |it: Frame<'_>| {
            it.data() == "[DONE]" || Document::parse(&it.data(), 0, Duplicates::Allowed).is_ok()
        };
        if !self.is_over() && !rest.trim_ascii().is_empty() {
            match Frame::read(&rest).map(is_whole) {
                Some(true) => self.event(&[rest.trim_ascii_end(), b"\n\n"].concat()),
                None if cut.is_none() => self.event(&rest),
                _ => {}
            }
        }
        let has_finished = self.has_finished && self.open_answers.is_empty();
        let is_complete = self.is_over() || (has_finished && cut.is_none());
        if !is_complete {
            // A call that was cut short is never delivered.
            self.calls = Calls::default();
            if self.reader.facts.ending == Ending::Completed {
                self.reader.facts.ending = cut.unwrap_or(Ending::ConnectionLost);
            }
        }
        self.close(|_| true);
        self.release();
        let facts = &mut self.reader.facts;
        facts.usage_is_partial &= facts.usage.is_some();
        is_complete
    }

    /// Without `alt=sse`, Gemini sends its events as one array.
    pub(super) fn of_array(mut self, array: Value<'_>) -> (ReplyFacts, Option<Vec<u8>>) {
        let mut events = Vec::new();
        for event in array.children() {
            let line = event.source().replace(['\n', '\r'], "");
            events.extend(self.push(format!("data: {line}\n\n").as_bytes()));
        }
        self.has_finished = true;
        self.open_answers.clear();
        let changes = self.holds_text || self.has_masked_a_piece;
        let (facts, last) = self.finish(None);
        let events = String::from_utf8_lossy(&[events, last].concat()).into_owned();
        let elements: Vec<_> = events.lines().filter_map(|it| it.strip_prefix("data: ")).collect();
        (facts, changes.then(|| format!("[{}]", elements.join(",")).into_bytes()))
    }

    fn event(&mut self, bytes: &[u8]) {
        let bytes = &*self.reader.masked(bytes);
        let frame = Frame::read(bytes);
        let data = frame.as_ref().map(Frame::data);
        match (&frame, data.as_deref()) {
            (_, Some("")) => return self.output.extend_from_slice(bytes),
            (_, Some("[DONE]")) => {
                (self.is_over, self.reader.facts.usage_is_partial) = (true, false);
                self.close(|_| true);
            }
            (Some(frame), Some(data)) => match Document::parse(data, 0, Duplicates::Allowed) {
                Ok(document) => return self.json_event((frame, bytes), data, document.root()),
                Err(_) => self.reader.fail(ReplyFault::Malformed),
            },
            _ => self.reader.fail(ReplyFault::Malformed),
        }
        self.emit(bytes);
        self.release();
    }

    fn json_event(&mut self, (frame, bytes): (&Frame<'_>, &[u8]), data: &str, root: Value<'_>) {
        let format = self.reader.format;
        let mut meaning = Meaning::in_any_format(root);
        format.interpret(root, &mut meaning);
        self.has_finished |= meaning.finishes;
        self.is_over = meaning.is_last;
        let has_usage = self.reader.read_usage(root);
        let facts = &mut self.reader.facts;
        if meaning.is_error {
            facts.ending = Ending::ProviderError;
        }
        if has_usage {
            facts.usage_is_partial = !self.has_finished && !meaning.is_only_usage;
        }
        if meaning.earlier_usage_may_be_final && meaning.finishes {
            facts.usage_is_partial &= facts.usage.is_none_or(|it| it.output == 0);
        }
        if meaning.is_ping {
            return self.output.extend_from_slice(bytes);
        }
        if meaning.is_error && meaning.is_last {
            self.calls = Calls::default();
        }

        let mut walk = self.reader.walk(Zone::Text);
        let pieces = meaning.pieces.iter().map(|it| it.value.id);
        walk.in_reply.iter_mut().for_each(|it| it.pieces.extend(pieces.clone()));
        if walk.visit(root, format.event()).is_err() || meaning.is_unreadable {
            self.reader.fail(ReplyFault::Malformed);
        }
        // Text that has no piece here, and that this event ends or follows, goes out before it.
        let spoken = || meaning.pieces.iter().filter(|it| !it.value.text().is_empty());
        if meaning.scopes_are_answers {
            self.open_answers.extend(spoken().map(|piece| piece.lane.scope));
            self.open_answers.retain(|scope| !meaning.closes.contains(scope));
        }
        let is_closed = |it: &LaneId| meaning.is_last || meaning.closes.contains(&it.scope);
        self.flush(|lane| {
            meaning.pieces.iter().all(|it| it.lane != *lane)
                && (is_closed(lane) || spoken().any(|it| it.lane.scope == lane.scope))
        });
        self.release();
        meaning.opens.into_iter().for_each(|lane| _ = self.calls.call(lane));
        let mut edits = Vec::new();
        let mut is_needed =
            meaning.says_more || meaning.pieces.is_empty() || !meaning.closes.is_empty();
        for (at, piece) in meaning.pieces.iter().enumerate() {
            let later = || meaning.pieces[at + 1..].iter();
            // Some providers send each piece of reasoning twice, under two names.
            let says_more = |it: &Piece<'_>| !["", piece.value.text()].contains(&it.value.text());
            let is_followed = later().any(|it| it.lane.scope == piece.lane.scope && says_more(it));
            let is_last =
                later().all(|it| it.lane != piece.lane) && (is_closed(&piece.lane) || is_followed);
            let written = self.piece(piece, is_last, (frame, root));
            is_needed |= piece.holds != Holds::Arguments || written.as_deref() != Some("");
            edits.extend(
                written.map(|it| Edit { span: piece.value.span(), text: format!("\"{it}\"") }),
            );
        }
        self.close(is_closed);
        edits.extend(self.reader.absorb(walk, data.as_bytes(), meaning.seen));
        edits.extend(self.renumbered(root));
        if is_needed && !(self.hides_usage && meaning.is_only_usage) {
            match splice::apply(data.as_bytes(), edits) {
                Some(data) => self.emit(&frame.with_data(&data)),
                None => self.emit(bytes),
            }
        }
        self.release();
    }

    /// What to write in the piece's place, escaped, if that is not the piece itself.
    fn piece(
        &mut self,
        piece: &Piece<'_>,
        is_last: bool,
        (frame, root): (&Frame<'_>, Value<'_>),
    ) -> Option<String> {
        let (id, text) = (piece.lane, piece.value.text());
        self.reader.facts.output_bytes += text.len() as u64;
        if piece.holds == Holds::Arguments {
            self.calls.call(id).has_arguments |= !text.is_empty();
        }
        let zone = match piece.holds {
            Holds::ToolName { call_id } => {
                if self.calls.call(id).is_followed_by(call_id, text) {
                    self.close(|it| *it == id);
                }
                let call = self.calls.call(id);
                call.id.push_str(if call.id.is_empty() { call_id } else { "" });
                // Some providers repeat the name with each piece.
                call.name.push_str(if call.name == text { "" } else { text });
                return None;
            }
            Holds::Arguments if self.holds_calls => {
                self.calls.call(id).arguments.push_str(text);
                return Some(self.calls.mark(id).unwrap_or_default());
            }
            Holds::Arguments if text.is_empty() => return None,
            Holds::Arguments => {
                let name = self.calls.call(id).name.clone();
                self.judge_name(&name);
                Zone::ToolContent
            }
            Holds::Text(zone) => zone,
        };
        let lane = self.lanes.entry(id).or_insert_with(|| Lane::new(zone));

        let (settled, matches) = lane.push(self.reader.detectors, text, is_last);
        let released = self.reader.redacted(settled, matches, zone);
        if self.holds_text && lane.is_holding() {
            let [name, before, after] = &mut lane.pattern;
            (*name, *before, *after) = (frame.name_line(), String::new(), String::new());
            write_around(root, piece.value.id, self.reader.format.placing_keys(), before, after);
        }
        if !self.reader.can_rewrite && self.reader.rules.guard_text() && lane.is_holding() {
            let (held, matches) = lane.held(self.reader.detectors);
            self.reader.stop_at(held, matches, zone);
        }
        let outgoing = if self.holds_text { released.as_str() } else { text };
        let masked = self.masked_piece(id, outgoing);
        let outgoing = masked.as_deref().unwrap_or(outgoing);
        (outgoing != text).then(|| escaped(outgoing, 1))
    }

    /// The piece without its part of the provider's key, if it completes one.
    fn masked_piece(&mut self, lane: LaneId, piece: &str) -> Option<String> {
        let mask = self.reader.mask?;
        let masked = mask.apply_to_piece(self.sent_tails.entry(lane).or_default(), piece);
        self.has_masked_a_piece |= masked.is_some();
        masked
    }

    fn judge_name(&mut self, name: &str) {
        match name.parse() {
            _ if name.is_empty() => {}
            Ok(tool) if !self.reader.detectors.finds_in(name) => self.reader.called(&tool),
            _ => self.reader.fail(ReplyFault::Malformed),
        }
    }

    /// Gives out what these lanes hold, each in an event of its own.
    fn flush(&mut self, is_due: impl Fn(&LaneId) -> bool) {
        let mut events = String::new();
        for (id, lane) in self.lanes.iter_mut().filter(|(id, it)| it.is_holding() && is_due(id)) {
            let zone = lane.zone;
            let (rest, matches) = lane.push(self.reader.detectors, "", true);
            let text = self.reader.redacted(rest, matches, zone);
            let masked = self.reader.mask.zip(self.sent_tails.get_mut(id));
            let masked = masked.and_then(|(mask, tail)| mask.apply_to_piece(tail, &text));
            let text = escaped(&masked.unwrap_or(text), 1);
            let [name, before, after] = &lane.pattern;
            let Some(before) = before.strip_prefix('{') else { continue };
            let number = self.numbering.as_mut().map(|(last, added)| {
                *added += 1;
                format!("\"sequence_number\":{},", last.saturating_add(*added))
            });
            events += &format!(
                "{name}data: {{{}{before}\"{text}\"{after}\n\n",
                number.unwrap_or_default()
            );
        }
        self.emit(events.as_bytes());
    }

    /// Ends these lanes, and judges their tool calls.
    fn close(&mut self, is_closed: impl Fn(&LaneId) -> bool) {
        self.flush(&is_closed);
        self.lanes.retain(|lane, _| !is_closed(lane));
        self.sent_tails.retain(|lane, _| !is_closed(lane));
        for call in self.calls.take_whole(is_closed) {
            self.judge_name(&call.name);
            let arguments = self.arguments(&call);
            self.calls.fill(&call, escaped(&arguments, 1));
        }
    }

    fn arguments(&mut self, Call { arguments, .. }: &Call) -> String {
        let mut walk = self.reader.walk(Zone::ToolContent);
        if walk.held_text(arguments, "").is_err() {
            self.reader.fail(ReplyFault::Malformed);
        }
        let edits = self.reader.absorb(walk, arguments.as_bytes(), Seen::First);
        spliced(arguments, edits)
    }

    fn renumbered(&mut self, root: Value<'_>) -> Option<Edit> {
        let number = root.count("sequence_number")?;
        let (last, added) = self.numbering.get_or_insert_default();
        *last = number;
        let span = root.get("sequence_number").filter(|_| *added > 0)?.span();
        Some(Edit { span, text: number.saturating_add(*added).to_string() })
    }

    fn emit(&mut self, event: &[u8]) {
        match (&self.reader.facts.denial, self.holds_calls) {
            (Some(_), _) => {}
            (None, true) => self.calls.hold(event),
            (None, false) => self.output.extend_from_slice(event),
        }
    }

    fn release(&mut self) {
        if self.reader.facts.denial.is_none() {
            self.calls.release(&mut self.output);
        }
    }
}

fn spliced(text: &str, edits: Vec<Edit>) -> String {
    let changed = splice::apply(text.as_bytes(), edits);
    changed.map_or_else(|| text.into(), |it| String::from_utf8_lossy(&it).into_owned())
}

impl ReplyReader<'_> {
    fn redacted(&mut self, text: &str, matches: Vec<Match<'_>>, zone: Zone) -> String {
        if matches.is_empty() && !text.contains('[') {
            return text.into();
        }
        let mut walk = self.walk(zone);
        walk.record(text, matches);
        spliced(text, self.absorb(walk, text.as_bytes(), Seen::First))
    }

    /// Takes matches that more text could undo as final, if they end the stream.
    fn stop_at(&mut self, text: &str, matches: Vec<Match<'_>>, zone: Zone) {
        let mut walk = self.walk(zone);
        walk.record(text, matches);
        if walk.content.findings.iter().any(|it| self.rules.action(it) >= PiiAction::Redact) {
            self.absorb(walk, text.as_bytes(), Seen::First);
        }
    }
}
