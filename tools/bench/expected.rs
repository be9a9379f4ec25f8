//! What the body of a proxy's answer must be, so that a cut or empty one cannot pass for speed.

use memchr::{memchr, memmem};

use crate::provider::{stream_events, whole_reply};

const TEXT_START: &[u8] = br#""content":""#;
const STREAM_END: &[u8] = b"data: [DONE]\n\n";

#[derive(Clone)]
pub(crate) enum Expected {
    /// Exactly these bytes.
    Bytes(Vec<u8>),
    /// A stream that brings this text and then ends. The bytes may differ from the provider's,
    /// since Talon holds a word back until it knows that it is no personal data.
    Stream { text: Vec<u8> },
    /// Any body, for a proxy that writes each reply anew.
    Anything,
}

impl Expected {
    pub(crate) fn whole_reply() -> Self {
        Self::Bytes(whole_reply().into_bytes())
    }

    pub(crate) fn whole_stream() -> Self {
        Self::Stream { text: text_of(stream_events().concat().as_bytes()) }
    }

    pub(crate) fn is_met_by(&self, body: &[u8]) -> bool {
        match self {
            Self::Bytes(bytes) => body == bytes,
            Self::Stream { text } => body.ends_with(STREAM_END) && text_of(body) == *text,
            Self::Anything => true,
        }
    }
}

/// Joins the text of a stream's events. Parsing their JSON would cost as much as proxying them, and
/// the provider's text has nothing to escape.
fn text_of(events: &[u8]) -> Vec<u8> {
    let mut text = Vec::new();
    for position in memmem::find_iter(events, TEXT_START) {
        let rest = &events[position + TEXT_START.len()..];
        let end = memchr(b'"', rest).unwrap_or(rest.len());
        text.extend(&rest[..end]);
    }
    text
}
