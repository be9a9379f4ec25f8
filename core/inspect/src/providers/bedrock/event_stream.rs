//! AWS's binary event streams, converted to server-sent events and back.
//!
//! An exception becomes the `error` event of Anthropic's streams, which callers at the root address read.

use std::borrow::Cow;

use aws_smithy_eventstream::frame::{read_message_from, write_message_to};
use aws_smithy_types::event_stream::{Header, HeaderValue, Message};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::json;

use crate::framing::{Framing, ServerSentEvents};
use crate::json::{Document, Duplicates, Value};
use crate::providers::anthropic;
use crate::reply::sse::Frame;

pub(super) const MEDIA_TYPE: &str = "application/vnd.amazon.eventstream";

/// A frame begins with its length.
const LENGTH_BYTES: usize = 4;
/// The lengths and the two checksums of a frame with nothing in it.
const FRAME_BYTES_MIN: usize = 16;
/// The format allows 24 MiB of payload and 128 KiB of headers.
const FRAME_BYTES_MAX: usize = 25 * 1024 * 1024;
/// Stands for a frame that cannot be read. It is no server-sent event, so the stream records a fault.
const UNREADABLE: &[u8] = b"unreadable\n\n";

/// What the events of a stream hold.
#[derive(Clone, Copy)]
pub(super) enum Payloads {
    /// JSON whose meaning depends on the event's type. It is given as `{"<type>": <payload>}`.
    Converse,
    /// A maker's own event, in base64 under `bytes`.
    Chunks,
}

pub(super) struct EventStream {
    payloads: Payloads,
    pending: Vec<u8>,
    /// After a damaged frame, no one can tell where the next begins.
    is_broken: bool,
}

/// The server-sent form of an error that ends a stream.
pub(super) fn error_event(status: u16, code: &str, message: &str) -> String {
    wrap_error(&json!({ "type": code, "message": message, "status": status }))
}

/// The server-sent form of Bedrock's exception. It has Anthropic's type for the error, and keeps the
/// exception's name so that a Bedrock client gets the same exception back.
fn exception_event(name: &str, message: &str) -> String {
    let status = status_of(name);
    let kind = anthropic::error_type(status);
    wrap_error(&json!({ "type": kind, "message": message, "status": status, "exception": name }))
}

fn wrap_error(error: &serde_json::Value) -> String {
    format!("event: error\ndata: {}\n\n", json!({ "type": "error", "error": error }))
}

impl EventStream {
    pub(super) fn new(payloads: Payloads) -> Self {
        Self { payloads, pending: Vec::new(), is_broken: false }
    }

    /// Moves bytes to the pending frame until it has this many, and says whether it has.
    fn fill_to(&mut self, length: usize, bytes: &mut &[u8]) -> bool {
        let missing = length.saturating_sub(self.pending.len());
        let (taken, rest) = bytes.split_at(missing.min(bytes.len()));
        self.pending.extend_from_slice(taken);
        *bytes = rest;
        self.pending.len() >= length
    }

    fn server_sent_event(&self, message: &Message) -> Option<Vec<u8>> {
        let header = |name: &str| {
            let header = message.headers().iter().find(|header| header.name().as_str() == name)?;
            Some(header.value().as_string().ok()?.as_str())
        };
        let payload = str::from_utf8(message.payload()).ok()?;
        let parsed = Document::parse(payload, 0, Duplicates::Allowed).ok();
        if header(":message-type") != Some("event") {
            let kind = header(":exception-type").or(header(":error-code"))?;
            let root = parsed.as_ref().map(Document::root);
            let in_payload = root.and_then(|root| root.get("message").or(root.get("Message")));
            let text = in_payload.map(Value::text).or(header(":error-message")).unwrap_or(kind);
            return Some(exception_event(kind, text).into());
        }
        let root = parsed.as_ref()?.root();
        match self.payloads {
            Payloads::Converse => {
                let kind = header(":event-type").filter(|kind| is_a_word(kind))?;
                Some(event_named(kind, &format!("{{\"{kind}\":{payload}}}")))
            }
            Payloads::Chunks => {
                let chunk =
                    String::from_utf8(STANDARD.decode(root.get("bytes")?.text()).ok()?).ok()?;
                let event = Document::parse(&chunk, 0, Duplicates::Allowed).ok()?;
                let kind = Some(event.root().string("type")).filter(|kind| is_a_word(kind));
                Some(event_named(kind.unwrap_or("chunk"), &chunk))
            }
        }
    }

    fn message_of(&self, event: &[u8]) -> Option<Message> {
        let data = Frame::read(event)?.data();
        let document = Document::parse(&data, 0, Duplicates::Allowed).ok()?;
        let root = document.root();
        if let Some(error) = root.get("error").filter(|_| root.string("type") == "error") {
            return Some(exception(error));
        }
        let (kind, payload) = match self.payloads {
            Payloads::Converse => {
                let (kind, payload) = root.members().next()?;
                (kind.text(), payload.source().into())
            }
            Payloads::Chunks => ("chunk", json!({ "bytes": STANDARD.encode(&*data) }).to_string()),
        };
        Some(message("event", ":event-type", kind, payload))
    }
}

impl Framing for EventStream {
    fn next_event<'b>(&mut self, bytes: &mut &'b [u8]) -> Option<Cow<'b, [u8]>> {
        if self.is_broken {
            *bytes = &[];
            return None;
        }
        if !self.fill_to(LENGTH_BYTES, bytes) {
            return None;
        }
        let length = u32::from_be_bytes(*self.pending.first_chunk()?) as usize;
        let is_possible = (FRAME_BYTES_MIN..=FRAME_BYTES_MAX).contains(&length);
        if is_possible && !self.fill_to(length, bytes) {
            return None;
        }
        let frame = std::mem::take(&mut self.pending);
        let message = if is_possible { read_message_from(&frame[..]).ok() } else { None };
        // A frame that is left out would make the rest look whole, so the stream ends here.
        let event = message.and_then(|message| self.server_sent_event(&message));
        self.is_broken = event.is_none();
        Some(event.map_or(UNREADABLE.into(), Cow::Owned))
    }

    fn may_complete_event(&self, bytes: &[u8]) -> bool {
        let length = self.pending.first_chunk().map_or(0, |length| u32::from_be_bytes(*length));
        self.pending.len() + bytes.len() >= length as usize
    }

    fn pending_bytes(&self) -> usize {
        self.pending.len()
    }

    /// Half a frame is of no use to anyone.
    fn take_pending(&mut self) -> Vec<u8> {
        self.pending.clear();
        Vec::new()
    }

    fn encode(&mut self, events: Vec<u8>) -> Vec<u8> {
        let mut frames = Vec::with_capacity(events.len() * 2);
        let mut splitter = ServerSentEvents::default();
        let mut rest = &events[..];
        while let Some(event) = splitter.next_event(&mut rest) {
            if let Some(message) = self.message_of(&event) {
                // Only a frame of over 4 GiB cannot be written, and no event is that long.
                write_message_to(&message, &mut frames).ok();
            }
        }
        frames
    }
}

fn is_a_word(kind: &str) -> bool {
    (1..=64).contains(&kind.len())
        && kind.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

/// Valid JSON has line breaks only between its tokens.
fn event_named(kind: &str, json: &str) -> Vec<u8> {
    format!("event: {kind}\ndata: {}\n\n", json.replace(['\r', '\n'], " ")).into()
}

fn status_of(exception: &str) -> u16 {
    match exception {
        "validationException" => 400,
        "modelTimeoutException" => 408,
        "throttlingException" => 429,
        "serviceUnavailableException" => 503,
        _ => 500,
    }
}

/// AWS's SDKs show the message only of an exception that they know, so Talon's own become one of those.
fn exception(error: Value<'_>) -> Message {
    let kind = error.get("exception").map_or(error.string("type"), Value::text);
    let text = error.string("message");
    let (kind, text) = match error.count("status") {
        _ if kind.ends_with("Exception") && is_a_word(kind) => (kind, text.into()),
        Some(400..500) => ("validationException", format!("{kind}: {text}")),
        _ => ("modelStreamErrorException", format!("{kind}: {text}")),
    };
    message("exception", ":exception-type", kind, json!({ "message": text }).to_string())
}

fn message(message_type: &str, kind_header: &'static str, kind: &str, payload: String) -> Message {
    let header = |name: &'static str, value: &str| {
        Header::new(name, HeaderValue::String(value.to_owned().into()))
    };
    let headers = vec![
        header(kind_header, kind),
        header(":content-type", "application/json"),
        header(":message-type", message_type),
    ];
    Message::new_from_parts(headers, payload)
}
