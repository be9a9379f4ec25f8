//! Reads and rewrites one server-sent event.

use std::borrow::Cow;

/// The lines of one event.
pub(super) struct Frame<'b> {
    text: &'b str,
}

impl<'b> Frame<'b> {
    /// `None` for bytes that are no event, and so could hold anything.
    pub(super) fn read(bytes: &'b [u8]) -> Option<Self> {
        let frame = Self { text: str::from_utf8(bytes).ok()?.trim_start_matches('\u{feff}') };
        let is_known =
            |line: &str| matches!(field_name(line), "" | "data" | "event" | "id" | "retry");
        (!frame.text.contains('\0') && frame.lines().all(is_known)).then_some(frame)
    }

    fn lines(&self) -> impl Iterator<Item = &'b str> + use<'b> {
        self.text.split(['\n', '\r']).filter(|line| !line.is_empty())
    }

    /// The values of its `data` lines, joined by line feeds.
    pub(super) fn data(&self) -> Cow<'b, str> {
        let mut values = self.lines().filter(|line| field_name(line) == "data").map(field_value);
        let mut data = Cow::from(values.next().unwrap_or_default());
        for value in values {
            data.to_mut().extend(["\n", value]);
        }
        data
    }

    /// The line that names the event, if there is one.
    pub(super) fn name_line(&self) -> String {
        self.lines()
            .filter(|line| field_name(line) == "event")
            .flat_map(|line| [line, "\n"])
            .collect()
    }

    /// The same event with other data.
    pub(super) fn with_data(&self, data: &[u8]) -> Vec<u8> {
        let others = self.lines().filter(|line| field_name(line) != "data");
        let mut event = others.flat_map(|line| [line, "\n"]).collect::<String>().into_bytes();
        for line in data.split(|byte| *byte == b'\n') {
            event.extend_from_slice(&[b"data: ", line, b"\n"].concat());
        }
        event.push(b'\n');
        event
    }
}

fn field_name(line: &str) -> &str {
    line.split_once(':').map_or(line, |(name, _)| name)
}

fn field_value(line: &str) -> &str {
    let value = line.split_once(':').map_or("", |(_, value)| value);
    value.strip_prefix(' ').unwrap_or(value)
}
