//! Bedrock's formats, and its binary streams.

use aws_smithy_eventstream::frame::{read_message_from, write_message_to};
use aws_smithy_types::event_stream::{Header, HeaderValue, Message};
use proptest::prelude::*;
use serde_json::{Value, json};
use talon_domain::call::{Ending, ReplyFacts};
use talon_domain::content::Zone;
use talon_domain::route::Route;
use talon_inspect::Stream;

use crate::streams::Guard;
use crate::{facts, names, read, redact};

fn frame(kind: &str, payload: &Value) -> Vec<u8> {
    let headers = [(":message-type", "event"), (":event-type", kind)];
    let headers = headers
        .map(|(name, value)| Header::new(name, HeaderValue::String(value.to_owned().into())));
    let mut frame = Vec::new();
    let message = Message::new_from_parts(headers.into(), format!("{payload:#}"));
    write_message_to(&message, &mut frame).expect("it is small");
    frame
}

fn converse_stream() -> Vec<u8> {
    let delta = |text| {
        frame("contentBlockDelta", &json!({ "contentBlockIndex": 2, "delta": { "text": text } }))
    };
    let cache = json!([{ "ttl": "1h", "inputTokens": 30 }]);
    let usage = json!({ "inputTokens": 5, "outputTokens": 7, "cacheWriteInputTokens": 50, "cacheDetails": cache });
    let stop = frame("contentBlockStop", &json!({ "contentBlockIndex": 2 }));
    [delta("To ana@exa"), delta("mple.org"), stop, frame("metadata", &json!({ "usage": usage }))]
        .concat()
}

/// The facts of a stream that comes in pieces of this size, and the payloads of the frames that go out.
fn relay(bytes: &[u8], piece_bytes: usize) -> (ReplyFacts, Vec<Value>) {
    let guard = Guard::new();
    let mut stream = Stream::new(guard.reader_of(Route::ConverseStream));
    let mut output: Vec<u8> =
        bytes.chunks(piece_bytes).flat_map(|piece| stream.push(piece)).collect();
    let (facts, rest) = stream.finish(None);
    output.extend(rest);
    let mut unread = &output[..];
    let mut payloads = Vec::new();
    while !unread.is_empty() {
        let message = read_message_from(&mut unread).expect("only whole frames go out");
        payloads.push(serde_json::from_slice(message.payload()).expect("a payload is JSON"));
    }
    (facts, payloads)
}

#[test]
fn a_stream_is_read_the_same_however_its_bytes_are_split() {
    let bytes = converse_stream();
    let (facts, payloads) = relay(&bytes, bytes.len());
    let text: String =
        payloads.iter().filter_map(|payload| payload["delta"]["text"].as_str()).collect();
    assert_eq!(text, "To [EMAIL]");
    assert!(payloads.iter().rev().skip(1).all(|payload| payload["contentBlockIndex"] == 2));
    let usage = facts.usage.expect("it is counted");
    assert_eq!(
        (usage.input, usage.cache_write, usage.cache_write_1h, usage.output),
        (5, 20, 30, 7)
    );
    for piece_bytes in 1..40 {
        assert_eq!(relay(&bytes, piece_bytes), (facts.clone(), payloads.clone()));
    }
}

#[test]
fn converse_keeps_its_media_and_signed_reasoning() {
    let reasoning = json!({ "reasoningText": { "text": "ana@example.org", "signature": "c2ln" } });
    let image = json!({ "source": { "bytes": "ana@example.org" } });
    let result = json!({ "toolUseId": "t", "content": [{ "json": { "to": "ana@example.org" } }] });
    let blocks =
        json!([{ "reasoningContent": reasoning }, { "image": image }, { "toolResult": result }]);
    let body =
        json!({ "messages": [{ "content": blocks }], "inferenceConfig": { "maxTokens": 9 } });
    let content = facts(Route::Converse, &body);
    let zones: Vec<_> = content.findings.iter().map(|finding| finding.zone).collect();
    assert_eq!(
        (zones, content.output_cap, content.media_items),
        (vec![Zone::Signed, Zone::ToolContent], Some(9), 1)
    );
    assert_eq!(redact(Route::Converse, &body.to_string()).matches("[EMAIL]").count(), 1);
}

#[test]
fn tools_are_found_in_each_makers_format_and_a_mix_of_formats_is_refused() {
    let of_openai = json!([{ "type": "function", "function": { "name": "shell" } }]);
    let of_amazon = json!({ "tools": [{ "toolSpec": { "name": "shell" } }, { "cachePoint": {} }] });
    let of_anthropic = json!([{ "name": "shell" }]);
    for body in [
        json!({ "tools": of_openai }),
        json!({ "toolConfig": of_amazon }),
        json!({ "anthropic_version": "v", "tools": of_anthropic }),
        json!({ "inferenceConfig": {}, "additionalModelRequestFields": { "tools": of_anthropic } }),
    ] {
        assert_eq!(names(&facts(Route::InvokeModel, &body).tools), ["shell"], "{body}");
    }
    for body in [
        json!({ "anthropic_version": "v", "tools": of_openai }),
        json!({ "anthropic_version": "v", "toolConfig": of_amazon }),
        json!({ "schemaVersion": "v", "tools": of_openai }),
    ] {
        assert!(read(Route::InvokeModel, &body.to_string()).is_err(), "{body}");
    }
}

proptest! {
    #![proptest_config(crate::seeded(16))]

    #[test]
    fn a_damaged_stream_ends_in_an_exception(place in any::<prop::sample::Index>(), flipped in 1..=255u8) {
        let mut bytes = converse_stream();
        let at = place.index(bytes.len());
        bytes[at] ^= flipped;
        let (facts, payloads) = relay(&bytes, 7);
        prop_assert_ne!(facts.ending, Ending::Completed);
        prop_assert!(payloads.last().is_some_and(|last| last["message"].is_string()));
    }
}
