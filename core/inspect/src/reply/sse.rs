//! Reads and rewrites one server-sent event.

use std::borrow::Cow;

pub(super) struct Frame<'b> {
    text: &'b str,
}

impl<'b> Frame<'b> {
    /// `None` for bytes that are no event, and so could hold anything.
    pub(super) fn read(bytes: &'b [u8]) -> Option<Self> {
        let frame = Self { text: str::from_utf8(bytes).ok()?.trim_start_matches('\u{feff}') };
        let is_known = |line: &str| matches!(field(line).0, "" | "data" | "event" | "id" | "retry");
        (!frame.text.contains('\0') && frame.lines().all(is_known)).then_some(frame)
    }

    fn lines(&self) -> impl Iterator<Item = &'b str> + use<'b> {
        self.text.split(['\n', '\r']).filter(|line| !line.is_empty())
    }

    pub(super) fn data(&self) -> Cow<'b, str> {
        let values = self.lines().map(field).filter(|(name, _)| *name == "data");
        let joined =
            values.map(|(_, it)| Cow::from(it)).reduce(|all, it| format!("{all}\n{it}").into());
        joined.unwrap_or_default()
    }

    /// The line that names the event, if there is one.
    pub(super) fn name_line(&self) -> String {
        self.lines().filter(|line| field(line).0 == "event").flat_map(|it| [it, "\n"]).collect()
    }

    /// The same event with other data.
    pub(super) fn with_data(&self, data: &[u8]) -> Vec<u8> {
        let others = self.lines().filter(|line| field(line).0 != "data");
        let mut event = others.flat_map(|it| [it, "\n"]).collect::<String>().into_bytes();
        for line in data.split(|byte| *byte == b'\n') {
            event.extend_from_slice(&[b"data: ", line, b"\n"].concat());
        }
        event.push(b'\n');
        event
    }
}

fn field(line: &str) -> (&str, &str) {
    let (name, value) = line.split_once(':').unwrap_or((line, ""));
    (name, value.strip_prefix(' ').unwrap_or(value))
}
