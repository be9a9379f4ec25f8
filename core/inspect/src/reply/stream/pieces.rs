//! Puts together the texts and tool calls that a stream carries in pieces, and judges them.

use std::borrow::Cow;

use talon_domain::call::ReplyFault;
use talon_domain::content::Zone;
use talon_domain::policy::PiiAction;

use super::Stream;
use crate::event::{Holds, LaneId, Piece, Seen};
use crate::json::{Value, escaped};
use crate::reply::ReplyReader;
use crate::reply::lane::{Lane, Scanned};
use crate::reply::sse::Frame;
use crate::splice::{self, Edit};

impl Stream<'_> {
    /// What to write in the piece's place, escaped, if that is not the piece itself.
    ///
    /// `frame` and `root` are the event that holds the piece.
    pub(super) fn read_piece(
        &mut self,
        piece: &Piece<'_>,
        is_last: bool,
        frame: &Frame<'_>,
        root: Value<'_>,
    ) -> Option<String> {
        let text = piece.value.text();
        self.reader.facts.output_bytes += text.len() as u64;
        let zone = match piece.holds {
            Holds::Text(zone) => zone,
            Holds::ToolName { call_id } => {
                self.read_tool_name(piece.lane, call_id, text);
                return None;
            }
            Holds::Arguments => {
                let call = self.calls.open(piece.lane);
                call.has_arguments |= !text.is_empty();
                if self.holds_calls {
                    call.arguments.push_str(text);
                    return Some(self.calls.mark(piece.lane).unwrap_or_default());
                }
                if text.is_empty() {
                    return None;
                }
                // The arguments pass as they come, so the name is judged before the first of them.
                let name = call.name.clone();
                self.reader.note_call_by(&name, None);
                self.keep_for_flow_rules(piece.lane, text);
                Zone::ToolContent
            }
        };

        let is_changed = self.read_text(piece.lane, zone, text, is_last);
        if self.holds_text
            && let Some(lane) = self.lanes.get_mut(&piece.lane)
            && lane.is_holding()
        {
            lane.template.copy(frame, root, piece.value.id, self.reader.format.placing_keys());
        }
        is_changed.then(|| escaped(&self.outgoing_piece, 1))
    }

    /// Adds text to its lane. Puts what may go out in `outgoing_piece`, and says whether that differs.
    pub(super) fn read_text(&mut self, id: LaneId, zone: Zone, text: &str, is_last: bool) -> bool {
        let lane = self.lanes.entry(id).or_insert_with(|| Lane::new(zone));
        self.reader.gather_for_trial(lane, text);
        let settled = lane.push(self.reader.detectors, self.reader.pseudonyms, text, is_last);
        let released = self.reader.redacted(settled, zone);
        self.outgoing_piece.clear();
        self.outgoing_piece.push_str(if self.holds_text { &released } else { text });
        if !self.reader.can_rewrite && self.reader.rules.guard_text() && lane.is_holding() {
            self.reader.stop_if_guarded(lane.held(self.reader.detectors), zone);
        }
        self.mask_outgoing_piece(id);
        self.outgoing_piece != text
    }

    fn read_tool_name(&mut self, lane: LaneId, call_id: &str, name: &str) {
        if self.calls.open(lane).is_followed_by(call_id, name) {
            self.close_lanes(|other| *other == lane);
        }
        let call = self.calls.open(lane);
        if call.id.is_empty() {
            call.id.push_str(call_id);
        }
        // Some providers repeat the name with each piece.
        if call.name != name {
            call.name.push_str(name);
        }
    }

    /// Takes its part of the provider's key out of the piece, if it completes one.
    fn mask_outgoing_piece(&mut self, lane: LaneId) {
        let Some(mask) = self.reader.mask else { return };
        let tail = self.sent_tails.entry(lane).or_default();
        if let Some(masked) = mask.apply_to_piece(tail, &self.outgoing_piece) {
            self.has_masked_a_piece = true;
            self.outgoing_piece = masked;
        }
    }

    /// Gives out what these lanes hold, each in an event of its own.
    pub(super) fn flush_lanes(&mut self, is_due: impl Fn(&LaneId) -> bool) {
        let mut events = String::new();
        for (id, lane) in &mut self.lanes {
            if !lane.is_holding() || !is_due(id) {
                continue;
            }
            let zone = lane.zone;
            let rest = lane.push(self.reader.detectors, self.reader.pseudonyms, "", true);
            let mut text = self.reader.redacted(rest, zone).into_owned();
            if let Some(mask) = self.reader.mask
                && let Some(tail) = self.sent_tails.get_mut(id)
                && let Some(masked) = mask.apply_to_piece(tail, &text)
            {
                text = masked;
            }
            // A lane has no template if its text has already gone out as it came.
            if lane.template.is_usable() {
                let number = self.numbering.as_mut().map(|numbering| {
                    numbering.events_added += 1;
                    numbering.providers_last.saturating_add(numbering.events_added)
                });
                events += &lane.template.event(&text, number);
            }
        }
        self.emit(events.as_bytes());
    }

    /// Ends these lanes, and judges their tool calls.
    pub(super) fn close_lanes(&mut self, is_closed: impl Fn(&LaneId) -> bool) {
        self.flush_lanes(&is_closed);
        for (_, lane) in self.lanes.iter_mut().filter(|(id, _)| is_closed(id)) {
            self.reader.scan_gathered_on_trial(lane);
        }
        self.lanes.retain(|lane, _| !is_closed(lane));
        self.sent_tails.retain(|lane, _| !is_closed(lane));
        for call in self.calls.take_whole(is_closed) {
            self.reader.note_call_by(&call.name, None);
            let arguments = self.reader.redacted_arguments(&call.arguments);
            self.calls.fill(&call, escaped(&arguments, 1));
            if let Some(gathering) = &mut self.reader.gathering {
                let written = call.arguments + &call.unheld_arguments;
                gathering.add_assembled(call.gathered, &call.name, written);
            }
        }
    }
}

impl ReplyReader<'_> {
    /// Records the text's matches, and gives the text as it may go out.
    fn redacted<'t>(
        &mut self,
        Scanned { text, matches, mentions }: Scanned<'t, '_>,
        zone: Zone,
    ) -> Cow<'t, str> {
        let is_call_with_placeholder =
            zone == Zone::ToolContent && self.detectors.has_placeholder(text);
        if matches.is_empty() && mentions.is_empty() && !is_call_with_placeholder {
            return text.into();
        }
        let mut walk = self.walk(zone);
        walk.record_with_mentions(text, matches, &mentions);
        spliced(text, self.absorb(walk, text.as_bytes(), Seen::First)).into()
    }

    fn redacted_arguments(&mut self, arguments: &str) -> String {
        let mut walk = self.walk(Zone::ToolContent);
        if walk.scan_text_or_json(arguments, "").is_err() {
            self.fail(ReplyFault::Malformed);
        }
        spliced(arguments, self.absorb(walk, arguments.as_bytes(), Seen::First))
    }

    /// Takes matches that more text could undo as final, if they end the stream.
    fn stop_if_guarded(&mut self, Scanned { text, matches, .. }: Scanned<'_, '_>, zone: Zone) {
        let mut walk = self.walk(zone);
        walk.record(text, matches);
        let findings = &walk.content.findings;
        if findings.iter().any(|finding| self.rules.action(finding) >= PiiAction::Redact) {
            self.absorb(walk, text.as_bytes(), Seen::First);
        }
    }
}

fn spliced(text: &str, edits: Vec<Edit>) -> String {
    match splice::apply(text.as_bytes(), edits) {
        Some(changed) => String::from_utf8_lossy(&changed).into_owned(),
        None => text.into(),
    }
}
