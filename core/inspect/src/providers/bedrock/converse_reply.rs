//! The replies of Converse. An event is an object whose one key is the event's type.

use talon_domain::content::Zone;
use talon_domain::money::Usage;

use super::converse_request::{MEDIA, REASONING, TOOL_RESULT};
use super::event_stream::{self, EventStream, Payloads};
use crate::event::{Holds, LaneId, Meaning};
use crate::framing::Framing;
use crate::json::Value;
use crate::providers::format::ReplyFormat;
use crate::role::Role::{self, *};
use crate::role::in_reply::{CALLED, INPUT, TEXT, USAGE};
use crate::role::{Field, TOOL_CONTENT, joined};
use crate::work::ReportedWork;

const TOOL_USE: Field = ("toolUse", Object(&[("toolUseId", Opaque), CALLED, INPUT]));
const BLOCK: Role = Object(&joined::<8>(&MEDIA, &[TEXT, TOOL_USE, TOOL_RESULT, REASONING]));
const METRICS: Field = ("metrics", Ignored);
const TRACE: Field = ("trace", Object(&[("promptRouter", Ignored)]));
/// Bedrock pads each event with letters, to hide its length.
const PADDING: Field = ("p", Opaque);

const DELTA: Role = Object(&joined::<8>(
    &MEDIA,
    &[
        TEXT,
        ("toolUse", Object(&[INPUT])),
        ("toolResult", TOOL_CONTENT),
        ("reasoningContent", Object(&[TEXT, ("signature", Opaque), ("redactedContent", Opaque)])),
    ],
));

pub(super) const EVENT: [Field; 6] = [
    ("messageStart", Object(&[PADDING])),
    ("contentBlockStart", Object(&[PADDING, ("start", BLOCK)])),
    ("contentBlockDelta", Object(&[PADDING, ("delta", DELTA)])),
    ("contentBlockStop", Object(&[PADDING])),
    ("messageStop", Object(&[PADDING])),
    ("metadata", Object(&[PADDING, USAGE, METRICS, TRACE])),
];

pub(super) struct ConverseReply;

impl ReplyFormat for ConverseReply {
    fn whole(&self) -> Role {
        const OUTPUT: Role = Object(&[("message", Object(&[("content", BLOCK)]))]);
        Object(&[("output", OUTPUT), ("inputTokens", Number), USAGE, METRICS, TRACE])
    }

    fn event(&self) -> Role {
        Object(&EVENT)
    }

    fn interpret<'d>(&self, event: Value<'d>, meaning: &mut Meaning<'d>) {
        let Some((kind, payload)) = event.members().next() else { return };
        let scope = payload.count("contentBlockIndex").unwrap_or(0);
        match (kind.text(), payload.get("delta")) {
            ("messageStart", _) => meaning.is_opening = true,
            ("contentBlockStart", _) if payload.at(&["start", "toolUse"]).is_some() => {
                meaning.opens = Some(LaneId::call(scope));
            }
            ("contentBlockDelta", Some(delta)) => interpret_delta(scope, delta, meaning),
            ("contentBlockStop", _) => meaning.closes.push(scope),
            ("messageStop", _) => meaning.finishes = true,
            ("metadata", _) => {
                meaning.finishes = true;
                meaning.is_last = true;
            }
            _ => {}
        }
    }

    /// The reported input leaves out the cache. Nova's own format has other names for that.
    fn usage(&self, reply: Value<'_>, _earlier: Option<Usage>) -> Option<Usage> {
        let usage = summary_in(reply).get("usage")?;
        let count = |names: [&str; 2]| names.iter().find_map(|name| usage.count(name)).unwrap_or(0);
        let written = count(["cacheWriteInputTokens", "cacheWriteInputTokenCount"]);
        let for_an_hour = usage.list("cacheDetails").find(|detail| detail.string("ttl") == "1h");
        let cache_write_1h =
            for_an_hour.and_then(|detail| detail.count("inputTokens")).unwrap_or(0);
        Some(Usage {
            input: usage.count("inputTokens")?,
            cache_read: count(["cacheReadInputTokens", "cacheReadInputTokenCount"]),
            cache_write: written.saturating_sub(cache_write_1h),
            cache_write_1h,
            output: usage.count("outputTokens").unwrap_or(0),
            ..Usage::default()
        })
    }

    fn work<'d>(&self, reply: Value<'d>) -> ReportedWork<'d> {
        let text_at = |keys| summary_in(reply).at(keys).map_or("", Value::text);
        // A prompt router names the model that it chose by an ARN, which also holds the account's number.
        let chosen = text_at(&["trace", "promptRouter", "invokedModelId"]);
        let model = chosen.rsplit('/').next().unwrap_or_default();
        ReportedWork { model, tier: text_at(&["serviceTier", "type"]), ..ReportedWork::default() }
    }

    fn error_event(&self, status: u16, code: &str, message: &str) -> String {
        event_stream::error_event(status, code, message)
    }

    fn framing(&self) -> Box<dyn Framing> {
        Box::new(EventStream::new(Payloads::Converse))
    }

    fn stream_media_type(&self) -> &'static str {
        event_stream::MEDIA_TYPE
    }
}

/// A stream has in its last event what a whole reply has at its top.
fn summary_in(reply: Value<'_>) -> Value<'_> {
    reply.get("metadata").unwrap_or(reply)
}

fn interpret_delta<'d>(scope: u64, delta: Value<'d>, meaning: &mut Meaning<'d>) {
    meaning.add_prose(LaneId::text(scope, "text"), delta.get("text"));
    meaning.add(LaneId::call(scope), Holds::Arguments, delta.at(&["toolUse", "input"]));
    // A signature comes after the reasoning that it signs, so all reasoning is taken to get one.
    let reasoning = LaneId::text(scope, "reasoning");
    meaning.add(reasoning, Holds::Text(Zone::Signed), delta.at(&["reasoningContent", "text"]));
    if delta.at(&["reasoningContent", "signature"]).is_some() {
        meaning.signs.push(reasoning);
    }
}
