//! Cuts a stream into server-sent events, keeping each one's bytes.

use std::borrow::Cow;

#[derive(Default)]
pub(super) struct Framer {
    /// The event that is not whole yet.
    pending: Vec<u8>,
    is_in_line: bool,
    follows_cr: bool,
}

impl Framer {
    /// Takes bytes from the front until they complete an event.
    pub(super) fn next<'b>(&mut self, bytes: &mut &'b [u8]) -> Option<Cow<'b, [u8]>> {
        let mut at = 0;
        while let Some(found) = memchr::memchr2(b'\n', b'\r', &bytes[at..]) {
            let byte = bytes[at + found];
            let ends_crlf = found == 0 && self.follows_cr && byte == b'\n';
            let is_blank = found == 0 && !self.is_in_line && !ends_crlf;
            (self.is_in_line, self.follows_cr, at) = (false, byte == b'\r', at + found + 1);
            if !is_blank {
                continue;
            }
            if self.follows_cr && bytes.get(at) == Some(&b'\n') {
                (self.follows_cr, at) = (false, at + 1);
            }
            let end;
            (end, *bytes) = bytes.split_at(at);
            if self.pending.is_empty() {
                return Some(end.into());
            }
            self.pending.extend_from_slice(end);
            return Some(self.rest().into());
        }
        if at < bytes.len() {
            (self.is_in_line, self.follows_cr) = (true, false);
        }
        self.pending.extend_from_slice(std::mem::take(bytes));
        None
    }

    pub(super) fn pending_bytes(&self) -> usize {
        self.pending.len()
    }

    pub(super) fn rest(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.pending)
    }
}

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
