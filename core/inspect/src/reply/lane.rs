//! One text of a stream. It gives out what is settled, and keeps the rest with some context.

use std::ops::Range;

use talon_domain::Zone;

use crate::detect::{Detectors, Match};
use crate::json::{Kind, Value, ValueId};

/// More than any rule looks back.
const CONTEXT_BYTES: usize = 256;
/// Longer than any private key. Past it, the text is judged as it stands.
const HELD_BYTES_MAX: usize = 16 * 1024;
/// A longer tail is searched again only once it has grown by an eighth.
const EAGER_BYTES_MAX: usize = 1024;

pub(super) struct Lane {
    pub(super) zone: Zone,
    /// For an event that carries the last of the text: its name line, and the JSON on either side.
    pub(super) pattern: [String; 3],
    text: String,
    released: usize,
    searched_bytes: usize,
}

impl Lane {
    pub(super) fn new(zone: Zone) -> Self {
        Self {
            zone,
            pattern: Default::default(),
            text: String::new(),
            released: 0,
            searched_bytes: 0,
        }
    }

    pub(super) fn is_holding(&self) -> bool {
        self.released < self.text.len()
    }

    /// The text that is now settled, and its matches.
    pub(super) fn push<'r>(
        &mut self,
        detectors: &'r Detectors,
        piece: &str,
        is_last: bool,
    ) -> (&str, Vec<Match<'r>>) {
        let dropped = self.text.floor_char_boundary(self.released.saturating_sub(CONTEXT_BYTES));
        self.text.drain(..dropped);
        self.released -= dropped;
        self.text.push_str(piece);
        let (from, held) = (self.released, self.text.len() - self.released);
        if !is_last && self.searched_bytes > EAGER_BYTES_MAX && held < self.searched_bytes * 9 / 8 {
            return ("", Vec::new());
        }
        let settled = (!is_last).then(|| detectors.settled(&self.text, from));
        let (cut, matches) = settled
            .filter(|(cut, _)| self.text.len() - from.max(*cut) <= HELD_BYTES_MAX)
            .unwrap_or_else(|| (self.text.len(), detectors.find(&self.text, "")));
        self.released = cut.max(from);
        self.searched_bytes = self.text.len() - self.released;
        (&self.text[from..self.released], within(matches, from..self.released))
    }

    /// What is held, and its matches if the text were to end here.
    pub(super) fn held<'r>(&self, detectors: &'r Detectors) -> (&str, Vec<Match<'r>>) {
        let held = self.released..self.text.len();
        (&self.text[held.clone()], within(detectors.find(&self.text, ""), held))
    }
}

/// A match that began in text which has gone keeps its remainder.
fn within(mut matches: Vec<Match<'_>>, part: Range<usize>) -> Vec<Match<'_>> {
    matches.retain(|found| found.span.end > part.start && found.span.end <= part.end);
    for Match { span, .. } in &mut matches {
        *span = span.start.saturating_sub(part.start)..span.end - part.start;
    }
    matches
}

/// Writes the JSON before and after a piece, with only what places it.
pub(super) fn write_around(
    value: Value<'_>,
    piece: ValueId,
    placing_keys: &[&str],
    before: &mut String,
    after: &mut String,
) {
    if value.id == piece {
        return;
    }
    let is_object = value.kind() == Kind::Object;
    before.push(if is_object { '{' } else { '[' });
    for (key, member) in value.members() {
        let is_empty = matches!(member.source(), "null" | "[]");
        let names_the_model = (key.text(), member.text()) == ("role", "model");
        if is_empty || names_the_model || placing_keys.contains(&key.text()) {
            before.extend([key.source(), ":", member.source(), ","]);
        }
    }
    if let Some((key, _)) = value.members().find(|(_, member)| member.holds(piece)) {
        before.extend([key.source(), ":"]);
    }
    if let Some(holder) = value.children().find(|child| child.holds(piece)) {
        write_around(holder, piece, placing_keys, before, after);
    }
    after.push(if is_object { '}' } else { ']' });
}
