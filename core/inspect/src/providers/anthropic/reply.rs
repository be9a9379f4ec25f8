//! The replies of the Messages API, whole or as events.

use serde_json::json;
use talon_domain::content::Zone;
use talon_domain::money::Usage;

use super::request;
use crate::event::{Holds, LaneId, Meaning};
use crate::json::Value;
use crate::providers::format::ReplyFormat;
use crate::role::Role::{self, *};
use crate::role::in_reply::{CALLED, ID, INPUT, MODEL, TEXT, USAGE};
use crate::role::{Field, TOOL_CONTENT};

const MESSAGE: &[Field] = &[ID, MODEL, ("content", By(block)), USAGE];

const EVENT: &[Field] =
    &[("delta", By(delta)), ("message", Object(MESSAGE)), ("content_block", By(block)), USAGE];

fn block(block: Value<'_>) -> Role {
    match block.string("type") {
        "text" => Object(&[TEXT, ("citations", request::CITATION)]),
        "tool_use" => Object(&[ID, CALLED, INPUT]),
        _ => request::block(block),
    }
}

fn delta(delta: Value<'_>) -> Role {
    const DELTA: Role = Object(&[
        TEXT,
        ("thinking", Prose),
        ("partial_json", TOOL_CONTENT),
        ("signature", Opaque),
        ("encrypted_content", Opaque),
        ("citation", request::CITATION),
    ]);
    if delta.string("type") == "compaction_delta" { In(Zone::Signed, &DELTA) } else { DELTA }
}

pub(super) fn error_body(code: &str, message: &str) -> serde_json::Value {
    json!({ "type": "error", "error": { "type": code, "message": message } })
}

pub(super) struct MessagesReply;

impl ReplyFormat for MessagesReply {
    fn whole(&self) -> Role {
        Object(MESSAGE)
    }

    fn event(&self) -> Role {
        Object(EVENT)
    }

    fn interpret<'d>(&self, event: Value<'d>, meaning: &mut Meaning<'d>) {
        let scope = event.count("index").unwrap_or(0);
        let block = event.get("content_block").or(event.get("delta"));
        match (event.string("type"), block) {
            ("content_block_start", Some(block)) if block.string("type") == "tool_use" => {
                meaning.opens = Some(LaneId::call(scope));
            }
            ("content_block_start" | "content_block_delta", Some(block)) => {
                // A block's start is no pattern for a later piece, so an empty one is left alone.
                let piece = |field| block.get(field).filter(|piece| !piece.text().is_empty());
                meaning.add_prose(LaneId::text(scope, "text"), piece("text"));
                let signed = Holds::Text(Zone::Signed);
                meaning.add(LaneId::text(scope, "thinking"), signed, piece("thinking"));
                meaning.add(LaneId::call(scope), Holds::Arguments, block.get("partial_json"));
            }
            ("content_block_stop", _) => meaning.closes.push(scope),
            ("message_delta", _) => meaning.finishes = true,
            ("message_stop", _) => meaning.is_last = true,
            ("ping", _) => meaning.is_ping = true,
            _ => {}
        }
    }

    /// A later event has running totals, but only for the fields that it has.
    fn usage(&self, reply: Value<'_>, earlier: Option<Usage>) -> Option<Usage> {
        let usage = reply.get("usage").or_else(|| reply.at(&["message", "usage"]))?;
        if usage.count("input_tokens").is_none() && usage.count("output_tokens").is_none() {
            return None;
        }
        let earlier = earlier.unwrap_or_default();
        let written_earlier = earlier.cache_write + earlier.cache_write_1h;
        let written = total(usage, "cache_creation_input_tokens", written_earlier);
        let written_for_1h = usage.count_in("cache_creation", "ephemeral_1h_input_tokens");
        let cache_write_1h = written_for_1h.unwrap_or(earlier.cache_write_1h).min(written);
        let reasoning = usage.count_in("output_tokens_details", "thinking_tokens");
        Some(Usage {
            input: total(usage, "input_tokens", earlier.input),
            cache_read: total(usage, "cache_read_input_tokens", earlier.cache_read),
            cache_write: written - cache_write_1h,
            cache_write_1h,
            output: total(usage, "output_tokens", earlier.output),
            reasoning: reasoning.unwrap_or(earlier.reasoning),
        })
    }

    fn error_event(&self, _status: u16, code: &str, message: &str) -> String {
        format!("event: error\ndata: {}\n\n", error_body(code, message))
    }
}

/// One count, with what compaction used, which the provider reports apart.
fn total(usage: Value<'_>, name: &str, earlier: u64) -> u64 {
    let compactions = usage.list("iterations").filter(|step| step.string("type") == "compaction");
    let compaction_counts = compactions.filter_map(|step| step.count(name));
    compaction_counts.fold(usage.count(name).unwrap_or(earlier), u64::saturating_add)
}
