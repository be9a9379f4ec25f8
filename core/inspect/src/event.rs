//! What one event of a stream means for the texts and tool calls that it carries in pieces.
//!
//! A family's module fills in a [`Meaning`], and the stream acts on it without knowing the format.

use talon_domain::content::Zone;

use crate::json::{Kind, Value};
use crate::work::ShownWork;

/// Names a lane: one text, or one tool call, among those that a stream interleaves.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct LaneId {
    /// The index of the choice, block, item or candidate that the lane belongs to.
    pub(crate) scope: u64,
    field: &'static str,
    part: u64,
}

impl LaneId {
    /// A text. `field` is any word that tells it from the scope's other texts.
    pub(crate) fn text(scope: u64, field: &'static str) -> Self {
        Self { scope, field, part: 0 }
    }

    /// A tool call.
    pub(crate) fn call(scope: u64) -> Self {
        Self { scope, field: "call", part: 0 }
    }

    /// One of several lanes of the same kind in a scope.
    pub(crate) fn part(self, part: u64) -> Self {
        Self { part, ..self }
    }
}

/// What a piece is a part of.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Holds<'d> {
    Text(Zone),
    /// The name of the tool that is called. `call_id` is empty if the event has none.
    ToolName {
        call_id: &'d str,
    },
    /// The arguments of a tool call.
    Arguments,
}

/// A string in an event that continues a lane.
pub(crate) struct Piece<'d> {
    pub(crate) lane: LaneId,
    pub(crate) holds: Holds<'d>,
    pub(crate) value: Value<'d>,
}

/// Whether text is new, or repeats what came in pieces. Matches in a repeat are not counted again.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Seen {
    #[default]
    First,
    Again,
}

/// What an event means, whatever its format.
#[derive(Default)]
pub(crate) struct Meaning<'d> {
    pub(crate) pieces: Vec<Piece<'d>>,
    /// A tool call that starts here, before any piece of it.
    pub(crate) opens: Option<LaneId>,
    /// The arguments that some servers send as an object, where the format has a string.
    pub(crate) parsed_arguments: Vec<(LaneId, Value<'d>)>,
    /// A call's arguments as a whole, which most servers have sent in pieces before.
    pub(crate) whole_arguments: Option<(LaneId, Value<'d>)>,
    /// The scopes whose lanes are whole after this event.
    pub(crate) closes: Vec<u64>,
    /// The texts whose signature is in this event. All of each must go out before that.
    pub(crate) signs: Vec<LaneId>,
    /// Each scope is one answer, and the stream is incomplete while any of them is open.
    pub(crate) scopes_are_answers: bool,
    pub(crate) seen: Seen,
    /// The event says more than its pieces do, so it is kept even if they are sent elsewhere.
    pub(crate) says_more: bool,
    /// The event carries the result of work that the provider bills apart.
    pub(crate) shows_work: Option<ShownWork>,
    /// The event only keeps the connection alive, and is never held back.
    pub(crate) is_ping: bool,
    /// The event only says that the provider has taken the request, and has none of the model's work.
    pub(crate) is_opening: bool,
    /// The event has pieces that cannot be put together.
    pub(crate) is_unreadable: bool,
    /// The event holds the final counts and nothing else.
    pub(crate) is_only_usage: bool,
    /// The model has stopped, so counts from here on are final.
    pub(crate) finishes: bool,
    /// Counts are running totals, which the event that finishes need not repeat.
    pub(crate) earlier_usage_may_be_final: bool,
    /// The provider reports that it has failed.
    pub(crate) is_error: bool,
    /// No event follows.
    pub(crate) is_last: bool,
}

impl<'d> Meaning<'d> {
    /// What an event means in every format: an `error` at its top ends the stream, and one that says
    /// nothing but `keepalive` is a ping.
    pub(crate) fn in_any_format(event: Value<'d>) -> Self {
        let is_error = event.get("error").is_some();
        let is_bare = |(key, value): (Value<'_>, Value<'_>)| {
            key.text() == "type"
                || (key.text() == "sequence_number" && value.kind() == Kind::Number)
        };
        let is_ping = event.string("type") == "keepalive" && event.members().all(is_bare);
        Self { is_error, is_last: is_error, is_ping, ..Self::default() }
    }

    /// Whether the lane is whole after this event.
    pub(crate) fn ends(&self, lane: &LaneId) -> bool {
        self.is_last || self.closes.contains(&lane.scope) || self.signs.contains(lane)
    }

    /// The event's one piece, if that is not empty and the event begins and ends nothing.
    pub(crate) fn only_piece(&self) -> Option<&Piece<'d>> {
        let [piece] = &self.pieces[..] else { return None };
        let changes_lanes =
            self.opens.is_some() || !self.closes.is_empty() || !self.signs.is_empty();
        let changes_stream = self.finishes || self.is_error || self.is_last || self.is_only_usage;
        let is_plain = !changes_lanes && !changes_stream && !self.is_unreadable;
        (is_plain && !piece.value.text().is_empty()).then_some(piece)
    }

    /// The scope of each piece that is not empty.
    pub(crate) fn continued_scopes(&self) -> impl Iterator<Item = u64> {
        let spoken = self.pieces.iter().filter(|piece| !piece.value.text().is_empty());
        spoken.map(|piece| piece.lane.scope)
    }

    /// Whether the text of the piece at `index` goes no further: its lane ends with it, or its scope
    /// goes on in another lane.
    pub(crate) fn is_last_of_its_lane(&self, index: usize) -> bool {
        let piece = &self.pieces[index];
        let later = &self.pieces[index + 1..];
        if later.iter().any(|other| other.lane == piece.lane) {
            return false;
        }
        // Some providers send each piece of reasoning twice, under two names.
        let is_new = |text: &str| !text.is_empty() && text != piece.value.text();
        let moves_on =
            |other: &Piece<'_>| other.lane.scope == piece.lane.scope && is_new(other.value.text());
        self.ends(&piece.lane) || later.iter().any(moves_on)
    }

    /// Adds a piece, if the value is there and is a string.
    pub(crate) fn add(&mut self, lane: LaneId, holds: Holds<'d>, value: Option<Value<'d>>) {
        if let Some(value) = value
            && value.kind() == Kind::String
        {
            self.pieces.push(Piece { lane, holds, value });
        }
    }

    /// Adds a piece of ordinary text that the model wrote.
    pub(crate) fn add_prose(&mut self, lane: LaneId, value: Option<Value<'d>>) {
        self.add(lane, Holds::Text(Zone::Text), value);
    }
}
