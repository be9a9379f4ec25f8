//! Writes the binary events in which Bedrock streams.

use aws_smithy_eventstream::frame::write_message_to;
use aws_smithy_types::event_stream::{Header, HeaderValue, Message};
use serde_json::Value;

/// Returns one frame, with an event of this type.
pub fn aws_event(kind: &str, payload: &Value) -> Vec<u8> {
    let headers = [(":message-type", "event"), (":event-type", kind)];
    let headers = headers
        .map(|(name, value)| Header::new(name, HeaderValue::String(value.to_owned().into())));
    let mut frame = Vec::new();
    let message = Message::new_from_parts(headers.into(), payload.to_string());
    write_message_to(&message, &mut frame).expect("a test's event is small");
    frame
}
