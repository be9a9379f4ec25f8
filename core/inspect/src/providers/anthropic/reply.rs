//! The replies of the Messages API, whole or as events.

use serde_json::json;
use talon_domain::content::Zone;
use talon_domain::money::Usage;

use super::{request, usage};
use crate::event::{Holds, LaneId, Meaning};
use crate::json::Value;
use crate::providers::format::ReplyFormat;
use crate::role::Role::{self, *};
use crate::role::in_reply::{CALLED, ID, INPUT, MODEL, TEXT, USAGE};
use crate::role::{Field, TOOL_CONTENT};
use crate::work::{ReportedWork, StoredInReply};

const MESSAGE: &[Field] = &[ID, MODEL, ("content", By(block)), USAGE];

const EVENT: &[Field] =
    &[("delta", By(delta)), ("message", Object(MESSAGE)), ("content_block", By(block)), USAGE];

fn block(block: Value<'_>) -> Role {
    match block.string("type") {
        "text" => Object(&[TEXT, ("citations", request::CITATION)]),
        "tool_use" => InToolsetAt("toolset_name", &Object(&[ID, CALLED, INPUT])),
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

pub(in crate::providers) fn error_body(code: &str, message: &str) -> serde_json::Value {
    json!({ "type": "error", "error": { "type": code, "message": message } })
}

/// Adds to an error's body what makes Anthropic's SDKs send their request again without its thread.
pub fn refuse_thread(error_body: &mut serde_json::Value) {
    error_body["error"]["details"] = json!({ "error_code": "thread_unsupported_request" });
}

/// The type that Anthropic gives to an error with this status.
pub(in crate::providers) fn error_type(status: u16) -> &'static str {
    match status {
        401 => "authentication_error",
        403 => "permission_error",
        404 => "not_found_error",
        413 => "request_too_large",
        429 => "rate_limit_error",
        503 | 529 => "overloaded_error",
        500.. => "api_error",
        _ => "invalid_request_error",
    }
}

pub(in crate::providers) struct MessagesReply;

impl ReplyFormat for MessagesReply {
    fn whole(&self) -> Role {
        Object(MESSAGE)
    }

    fn event(&self) -> Role {
        Object(EVENT)
    }

    fn interpret<'d>(&self, event: Value<'d>, meaning: &mut Meaning<'d>) {
        let scope = event.count("index").unwrap_or(0);
        meaning.shows_work = event.get("content_block").and_then(usage::shown_work);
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
                if piece("signature").is_some() {
                    meaning.signs.push(LaneId::text(scope, "thinking"));
                }
                meaning.add(LaneId::call(scope), Holds::Arguments, block.get("partial_json"));
            }
            ("message_start", _) => meaning.is_opening = true,
            ("content_block_stop", _) => meaning.closes.push(scope),
            ("message_delta", _) => meaning.finishes = true,
            ("message_stop", _) => meaning.is_last = true,
            ("ping", _) => meaning.is_ping = true,
            _ => {}
        }
    }

    fn usage(&self, reply: Value<'_>, earlier: Option<Usage>) -> Option<Usage> {
        usage::read(message_in(reply).get("usage")?, earlier)
    }

    fn work<'d>(&self, reply: Value<'d>) -> ReportedWork<'d> {
        // In a stream, this block names the model that writes the rest.
        if let Some(block) = reply.get("content_block")
            && block.string("type") == "fallback"
        {
            let model = block.get("to").map_or("", |next| next.string("model"));
            return ReportedWork { model, ..ReportedWork::default() };
        }
        usage::work(message_in(reply))
    }

    /// Code that the provider runs has a container, and may leave files.
    fn stored<'d>(&self, reply: Value<'d>) -> StoredInReply<'d> {
        let message = message_in(reply);
        let mut stored = StoredInReply::default();
        let container =
            message.at(&["container", "id"]).or(reply.at(&["delta", "container", "id"]));
        stored.created.extend(container.map(Value::text));
        for block in message.list("content").chain(reply.get("content_block")) {
            if block.string("type").ends_with("code_execution_tool_result") {
                let outputs =
                    block.get("content").into_iter().flat_map(|result| result.list("content"));
                stored.created.extend(outputs.map(|output| output.string("file_id")));
            }
        }
        stored
    }

    fn error_event(&self, _status: u16, code: &str, message: &str) -> String {
        format!("event: error\ndata: {}\n\n", error_body(code, message))
    }
}

/// A stream's first event holds a message. Its other events have a message's fields at their top.
fn message_in(reply: Value<'_>) -> Value<'_> {
    reply.get("message").unwrap_or(reply)
}
