//! Handles one whole event of a stream: notes what it says, inspects it and passes it on.

use talon_domain::call::{Ending, ReplyFault};
use talon_domain::content::Zone;

use super::{DONE, Stream};
use crate::event::{Holds, Meaning};
use crate::json::{Document, Duplicates, Value};
use crate::reply::calls::HeldCalls;
use crate::reply::errors::is_only_an_error;
use crate::reply::sse::Frame;
use crate::splice::{self, Edit};
use crate::walk::Walk;

/// An event whose data is JSON.
pub(super) struct JsonEvent<'e> {
    /// The event as it came, but for a provider's key.
    pub(super) bytes: &'e [u8],
    pub(super) frame: &'e Frame<'e>,
    data: &'e str,
    pub(super) root: Value<'e>,
}

/// What became of an event's pieces.
struct PieceEdits {
    edits: Vec<Edit>,
    /// Every piece is part of some arguments that an earlier event will carry whole.
    are_all_sent_elsewhere: bool,
}

impl<'a> Stream<'a> {
    pub(super) fn read_event(&mut self, bytes: &[u8]) {
        self.read_masked_event(&self.reader.masked(bytes));
    }

    /// Reads an event from which the provider's key has been taken out.
    pub(super) fn read_masked_event(&mut self, bytes: &[u8]) {
        self.last_text_event = None;
        let Some(frame) = Frame::read(bytes) else {
            if !self.read_bare_error(bytes) {
                self.pass_malformed(bytes);
            }
            return;
        };
        match &*frame.data() {
            "" => self.output.extend_from_slice(bytes),
            DONE => {
                self.has_begun = true;
                self.has_last_event = true;
                self.reader.facts.usage_is_partial = false;
                self.close_lanes(|_| true);
                self.emit(bytes);
                self.release();
            }
            data => match Document::parse(data, 0, Duplicates::Allowed) {
                Ok(document) => {
                    let root = document.root();
                    self.read_json_event(&JsonEvent { bytes, frame: &frame, data, root });
                }
                Err(_) => self.pass_malformed(bytes),
            },
        }
    }

    /// Gemini ends a stream that fails with its error as bare JSON, outside any event. This passes such
    /// an error on in the same form, and says whether the bytes were one.
    pub(super) fn read_bare_error(&mut self, bytes: &[u8]) -> bool {
        let Ok(text) = str::from_utf8(bytes) else { return false };
        let Ok(document) = Document::parse(text, 0, Duplicates::Allowed) else { return false };
        let root = document.root();
        if !is_only_an_error(root) {
            return false;
        }
        let meaning = Meaning::in_any_format(root);
        self.note_progress(root, &meaning);
        // A call that was cut short is never delivered.
        self.calls = HeldCalls::default();
        self.close_lanes(|_| true);
        let walk = self.walk_around_pieces(root, &meaning);
        let edits = self.reader.absorb(walk, bytes, meaning.seen);
        self.emit(splice::apply(bytes, edits).as_deref().unwrap_or(bytes));
        self.release();
        true
    }

    /// The event goes out only if policy lets an unread reply through.
    fn pass_malformed(&mut self, event: &[u8]) {
        self.has_begun = true;
        self.reader.fail(ReplyFault::Malformed);
        self.emit(event);
        self.release();
    }

    fn read_json_event(&mut self, event: &JsonEvent<'_>) {
        let mut meaning = Meaning::in_any_format(event.root);
        self.reader.format.interpret(event.root, &mut meaning);
        self.note_progress(event.root, &meaning);
        let has_usage = self.note_usage(event.root, &meaning);
        if meaning.is_ping {
            return self.pass_ping(event);
        }
        if meaning.is_error && meaning.is_last {
            // A call that was cut short is never delivered.
            self.calls = HeldCalls::default();
        }

        let walk = self.walk_around_pieces(event.root, &meaning);
        self.note_open_answers(&meaning);
        self.flush_earlier_text(&meaning);
        if let Some(lane) = meaning.opens {
            self.calls.open(lane);
        }
        let PieceEdits { mut edits, are_all_sent_elsewhere } = self.read_pieces(event, &meaning);
        self.keep_unpieced_arguments(&meaning);
        self.close_lanes(|lane| meaning.ends(lane));
        // This comes after the lanes have closed, so that a call which the event repeats is known by then.
        self.gather_ruled_calls(&walk, event.root, &meaning);
        let is_quiet = !has_usage && has_only_pieces(&walk);
        let other_edits = self.reader.absorb(walk, event.data.as_bytes(), meaning.seen);
        if is_quiet && other_edits.is_empty() && !self.is_withholding() {
            self.remember(event, &meaning);
        }
        edits.extend(other_edits);
        edits.extend(self.renumber(event.root));

        let is_spent = are_all_sent_elsewhere && !meaning.says_more && meaning.closes.is_empty();
        let is_hidden = self.hides_usage && meaning.is_only_usage;
        if !is_spent && !is_hidden {
            match splice::apply(event.data.as_bytes(), edits) {
                Some(data) => self.emit(&event.frame.with_data(&data)),
                None => self.emit(event.bytes),
            }
        }
        self.release();
    }

    /// A ping overtakes the events that are held.
    fn pass_ping(&mut self, event: &JsonEvent<'_>) {
        let edits = Vec::from_iter(self.renumber(event.root));
        match splice::apply(event.data.as_bytes(), edits) {
            Some(data) => self.output.extend(event.frame.with_data(&data)),
            None => self.output.extend_from_slice(event.bytes),
        }
    }

    fn note_progress(&mut self, event: Value<'_>, meaning: &Meaning<'_>) {
        if meaning.is_error && !self.has_begun && meaning.continued_scopes().next().is_none() {
            self.reader.note_failure(event);
        }
        self.has_begun |= !meaning.is_ping && !meaning.is_opening;
        self.has_finished |= meaning.finishes;
        self.has_last_event = meaning.is_last;
        if meaning.is_error {
            self.reader.facts.ending = Ending::ProviderError;
        }
    }

    /// Says whether the event has counts.
    fn note_usage(&mut self, event: Value<'_>, meaning: &Meaning<'_>) -> bool {
        if let Some(shown) = meaning.shows_work {
            self.shown_work.add(shown);
        }
        let has_usage = self.reader.read_usage(event);
        let facts = &mut self.reader.facts;
        if has_usage {
            facts.usage_is_partial = !self.has_finished && !meaning.is_only_usage;
        }
        if meaning.finishes && meaning.earlier_usage_may_be_final {
            facts.usage_is_partial &= facts.usage.is_none_or(|usage| usage.output == 0);
        }
        has_usage
    }

    fn note_open_answers(&mut self, meaning: &Meaning<'_>) {
        if meaning.scopes_are_answers {
            self.open_answers.extend(meaning.continued_scopes());
            self.open_answers.retain(|scope| !meaning.closes.contains(scope));
        }
    }

    /// Inspects all of the event but its pieces, which are inspected with the rest of their lanes.
    fn walk_around_pieces(&mut self, event: Value<'_>, meaning: &Meaning<'_>) -> Walk<'a> {
        let mut walk = self.reader.walk(Zone::Text);
        if let Some(reply) = &mut walk.in_reply {
            reply.pieces.extend(meaning.pieces.iter().map(|piece| piece.value.id));
        }
        if walk.visit(event, self.reader.format.event()).is_err() || meaning.is_unreadable {
            self.reader.fail(ReplyFault::Malformed);
        }
        walk
    }

    /// Text that has no piece in this event, and that the event ends or follows, goes out before it.
    fn flush_earlier_text(&mut self, meaning: &Meaning<'_>) {
        self.flush_lanes(|lane| {
            let is_followed = || meaning.continued_scopes().any(|scope| scope == lane.scope);
            meaning.pieces.iter().all(|piece| piece.lane != *lane)
                && (meaning.ends(lane) || is_followed())
        });
        self.release();
    }

    fn read_pieces(&mut self, event: &JsonEvent<'_>, meaning: &Meaning<'_>) -> PieceEdits {
        let mut edits = Vec::new();
        let mut are_all_sent_elsewhere = !meaning.pieces.is_empty();
        for (index, piece) in meaning.pieces.iter().enumerate() {
            let is_last = meaning.is_last_of_its_lane(index);
            let replacement = self.read_piece(piece, is_last, event.frame, event.root);
            are_all_sent_elsewhere &=
                piece.holds == Holds::Arguments && replacement.as_deref() == Some("");
            if let Some(replacement) = replacement {
                edits.push(Edit { span: piece.value.span(), text: format!("\"{replacement}\"") });
            }
        }
        PieceEdits { edits, are_all_sent_elsewhere }
    }

    /// The edit that moves the event's number past the events that Talon has put in.
    fn renumber(&mut self, event: Value<'_>) -> Option<Edit> {
        let number = event.count("sequence_number")?;
        let numbering = self.numbering.get_or_insert_default();
        numbering.providers_last = number;
        if numbering.events_added == 0 {
            return None;
        }
        let text = number.saturating_add(numbering.events_added).to_string();
        Some(Edit { span: event.get("sequence_number")?.span(), text })
    }
}

/// Whether the walk of an event found nothing, and left every piece to its lane.
fn has_only_pieces(walk: &Walk<'_>) -> bool {
    let Some(reply) = &walk.in_reply else { return false };
    walk.content.findings.is_empty() && reply.skipped_pieces == reply.pieces.len()
}
