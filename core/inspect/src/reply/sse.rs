//! Reads and rewrites one server-sent event.

use std::borrow::Cow;

/// The lines of one event.
pub(crate) struct Frame<'b> {
    text: &'b str,
}

impl<'b> Frame<'b> {
    /// `None` for bytes that are no event, and so could hold anything.
    pub(crate) fn read(bytes: &'b [u8]) -> Option<Self> {
        let frame = Self { text: str::from_utf8(bytes).ok()?.trim_start_matches('\u{feff}') };
        let is_known =
            |line: &str| matches!(field_name(line), "" | "data" | "event" | "id" | "retry");
        (!frame.text.contains('\0') && frame.lines().all(is_known)).then_some(frame)
    }

    fn lines(&self) -> impl Iterator<Item = &'b str> + use<'b> {
        let text = self.text;
        let mut start = 0;
        let ends = memchr::memchr2_iter(b'\n', b'\r', text.as_bytes()).chain([text.len()]);
        ends.filter_map(move |end| {
            let line = &text[start..end];
            start = end + 1;
            (!line.is_empty()).then_some(line)
        })
    }

    /// The values of its `data` lines, joined by line feeds.
    pub(crate) fn data(&self) -> Cow<'b, str> {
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
    pub(crate) fn with_data(&self, data: &[u8]) -> Vec<u8> {
        let others = self.lines().filter(|line| field_name(line) != "data");
        let mut event = others.flat_map(|line| [line, "\n"]).collect::<String>().into_bytes();
        event.reserve(data.len() + "data: \n\n".len());
        let mut start = 0;
        for end in memchr::memchr_iter(b'\n', data).chain([data.len()]) {
            event.extend_from_slice(b"data: ");
            event.extend_from_slice(&data[start..end]);
            event.push(b'\n');
            start = end + 1;
        }
        event.push(b'\n');
        event
    }

    /// Where the data begins in the event, if replacing it there gives what `with_data` would write.
    pub(super) fn plain_data_start(&self, event: &[u8]) -> Option<usize> {
        let Cow::Borrowed(data) = self.data() else { return None };
        let is_plain = self.with_data(data.as_bytes()) == event;
        is_plain.then(|| event.len() - "\n\n".len() - data.len())
    }
}

fn field_name(line: &str) -> &str {
    line.split_once(':').map_or(line, |(name, _)| name)
}

fn field_value(line: &str) -> &str {
    let value = line.split_once(':').map_or("", |(_, value)| value);
    value.strip_prefix(' ').unwrap_or(value)
}
