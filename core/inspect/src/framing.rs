//! Cuts the bytes of a stream into events.
//!
//! Talon judges and rewrites every stream as server-sent events. A format that frames its events
//! in another way converts them on the way in and on the way out.

use std::borrow::Cow;

/// The framing of one stream, with what has come of its next event.
pub(crate) trait Framing: Send + Sync {
    /// Takes bytes from the front until they complete an event, and gives it as a server-sent one.
    ///
    /// `None` means that all the bytes were taken, and more are needed.
    fn next_event<'b>(&mut self, bytes: &mut &'b [u8]) -> Option<Cow<'b, [u8]>>;

    /// Whether these next bytes could complete an event. It may err towards yes.
    fn may_complete_event(&self, bytes: &[u8]) -> bool;

    /// How many bytes it holds of an event that is not whole.
    fn pending_bytes(&self) -> usize;

    /// Gives up those bytes.
    fn take_pending(&mut self) -> Vec<u8>;

    /// Writes server-sent events in the framing that the caller expects.
    fn encode(&mut self, events: Vec<u8>) -> Vec<u8>;
}

/// Server-sent events, each of which ends in a blank line. Their bytes are kept as they came.
#[derive(Default)]
pub(crate) struct ServerSentEvents {
    pending: Vec<u8>,
    /// The line that has begun is not empty.
    is_in_line: bool,
    /// The last byte was a carriage return, so a line feed next ends no further line.
    follows_cr: bool,
}

impl ServerSentEvents {
    /// The offset just after the first blank line.
    fn find_event_end(&mut self, bytes: &[u8]) -> Option<usize> {
        let mut at = 0;
        while let Some(line_bytes) = memchr::memchr2(b'\n', b'\r', &bytes[at..]) {
            let line_end = bytes[at + line_bytes];
            let completes_crlf = self.follows_cr && line_end == b'\n';
            let is_blank = line_bytes == 0 && !self.is_in_line && !completes_crlf;
            self.is_in_line = false;
            self.follows_cr = line_end == b'\r';
            at += line_bytes + 1;
            if is_blank {
                if self.follows_cr && bytes.get(at) == Some(&b'\n') {
                    self.follows_cr = false;
                    at += 1;
                }
                return Some(at);
            }
        }
        if at < bytes.len() {
            self.is_in_line = true;
            self.follows_cr = false;
        }
        None
    }
}

impl Framing for ServerSentEvents {
    fn next_event<'b>(&mut self, bytes: &mut &'b [u8]) -> Option<Cow<'b, [u8]>> {
        let Some(end) = self.find_event_end(bytes) else {
            self.pending.extend_from_slice(std::mem::take(bytes));
            return None;
        };
        let (taken, rest) = bytes.split_at(end);
        *bytes = rest;
        if self.pending.is_empty() {
            return Some(taken.into());
        }
        self.pending.extend_from_slice(taken);
        Some(self.take_pending().into())
    }

    fn may_complete_event(&self, bytes: &[u8]) -> bool {
        memchr::memchr2(b'\n', b'\r', bytes).is_some()
    }

    fn pending_bytes(&self) -> usize {
        self.pending.len()
    }

    fn take_pending(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.pending)
    }

    fn encode(&mut self, events: Vec<u8>) -> Vec<u8> {
        events
    }
}
