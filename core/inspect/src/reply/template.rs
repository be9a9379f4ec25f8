//! Makes the events that Talon adds to a stream, to carry text that it had held back.

use super::sse::Frame;
use crate::json::{Kind, Value, ValueId, escaped};

/// A provider's event with a gap where its piece was, and with only the members that place it.
#[derive(Default)]
pub(super) struct EventTemplate {
    name_line: String,
    json_before: String,
    json_after: String,
}

impl EventTemplate {
    /// Takes the shape of this event, whose JSON is `root`.
    pub(super) fn copy(
        &mut self,
        frame: &Frame<'_>,
        root: Value<'_>,
        piece: ValueId,
        placing_keys: &[&str],
    ) {
        self.name_line = frame.name_line();
        self.json_before.clear();
        self.json_after.clear();
        self.write_around(root, piece, placing_keys);
    }

    fn write_around(&mut self, value: Value<'_>, piece: ValueId, placing_keys: &[&str]) {
        if value.id == piece {
            return;
        }
        let is_object = value.kind() == Kind::Object;
        self.json_before.push(if is_object { '{' } else { '[' });
        for (key, member) in value.members() {
            let is_empty = matches!(member.source(), "null" | "[]");
            let names_the_model = key.text() == "role" && member.text() == "model";
            if is_empty || names_the_model || placing_keys.contains(&key.text()) {
                self.json_before.extend([key.source(), ":", member.source(), ","]);
            }
        }
        if let Some((key, _)) = value.members().find(|(_, member)| member.holds(piece)) {
            self.json_before.extend([key.source(), ":"]);
        }
        if let Some(holder) = value.children().find(|child| child.holds(piece)) {
            self.write_around(holder, piece, placing_keys);
        }
        self.json_after.push(if is_object { '}' } else { ']' });
    }

    /// Whether it has copied an event.
    pub(super) fn is_usable(&self) -> bool {
        self.json_before.starts_with('{')
    }

    /// A server-sent event with this text in the gap.
    pub(super) fn event(&self, text: &str, sequence_number: Option<u64>) -> String {
        let Self { name_line, json_before, json_after } = self;
        let members = json_before.strip_prefix('{').unwrap_or(json_before);
        let number = match sequence_number {
            Some(number) => format!("\"sequence_number\":{number},"),
            None => String::new(),
        };
        let text = escaped(text, 1);
        format!("{name_line}data: {{{number}{members}\"{text}\"{json_after}\n\n")
    }
}
