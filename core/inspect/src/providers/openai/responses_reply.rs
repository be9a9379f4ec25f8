//! The replies of the Responses API, whole or as events.

use talon_domain::content::Zone;
use talon_domain::money::{BilledTool, Usage};

use super::usage::{RESPONSES_USAGE, billed_tool, hosted_work};
use super::{errors, responses_request};
use crate::event::{Holds, LaneId, Meaning, Seen};
use crate::json::Value;
use crate::providers::format::ReplyFormat;
use crate::role::Role::{self, *};
use crate::role::in_reply::{ARGUMENTS, CALLED, ID, INPUT, LOGPROBS, MODEL, REFUSAL, TEXT, USAGE};
use crate::role::{Field, TOOL_CONTENT, ToolUse};
use crate::work::{ReportedWork, ShownWork, StoredInReply};

const RESPONSE: &[Field] = &[
    ID,
    MODEL,
    ("created_at", Number),
    ("output", By(item)),
    ("output_text", Prose),
    ("previous_response_id", Opaque),
    // A response repeats the request's tools, which may hold the caller's own credentials.
    ("tools", Ignored),
    ("tool_usage", Ignored),
    USAGE,
];

const PART: Role = Object(&[TEXT, REFUSAL, LOGPROBS]);

const EVENT: &[Field] = &[
    ("item_id", Opaque),
    ("response", Object(RESPONSE)),
    ("item", By(item)),
    ("part", PART),
    ("delta", Opaque),
    TEXT,
    REFUSAL,
    LOGPROBS,
    ARGUMENTS,
    INPUT,
    ("code", TOOL_CONTENT),
    ("obfuscation", Opaque),
    ("partial_image_b64", Opaque),
];

fn item(item: Value<'_>) -> Role {
    const CALL_ID: Field = ("call_id", Opaque);
    const BUILT_IN: Role = In(Zone::ToolContent, &Object(&[ID, CALL_ID]));
    match item.string("type") {
        "function_call" | "custom_tool_call" => Object(&[ID, CALL_ID, CALLED, ARGUMENTS, INPUT]),
        "shell_call" => Using(ToolUse::Called, &Enables("shell", &BUILT_IN)),
        "local_shell_call" => Using(ToolUse::Called, &Enables("local_shell", &BUILT_IN)),
        "apply_patch_call" => Using(ToolUse::Called, &Enables("apply_patch", &BUILT_IN)),
        "computer_call" => Using(ToolUse::Called, &Enables("computer", &BUILT_IN)),
        "message" | "reasoning" => {
            Object(&[ID, ("content", PART), ("summary", PART), ("encrypted_content", Opaque)])
        }
        _ => responses_request::item(item),
    }
}

pub(in crate::providers) struct ResponsesReply;

impl ReplyFormat for ResponsesReply {
    fn whole(&self) -> Role {
        Object(RESPONSE)
    }

    fn event(&self) -> Role {
        Object(EVENT)
    }

    fn interpret<'d>(&self, event: Value<'d>, meaning: &mut Meaning<'d>) {
        let kind = event.string("type");
        let scope = event.count("output_index").unwrap_or(0);
        meaning.shows_work = shown_work(kind, event);
        match kind.strip_prefix("response.").unwrap_or(kind) {
            "output_item.added" if event.get("item").is_some_and(is_tool_call) => {
                meaning.opens = Some(LaneId::call(scope));
            }
            "function_call_arguments.delta" | "custom_tool_call_input.delta" => {
                meaning.add(LaneId::call(scope), Holds::Arguments, event.get("delta"));
            }
            "created" | "queued" | "in_progress" => meaning.is_opening = true,
            "audio.delta" => {}
            kind if kind.ends_with(".delta") => {
                let zone = if kind.contains("_call") { Zone::ToolContent } else { Zone::Text };
                let field = if kind.contains("summary") { "summary" } else { "text" };
                let part = event.count("content_index").or(event.count("summary_index"));
                let lane = LaneId::text(scope, field).part(part.unwrap_or(0));
                meaning.add(lane, Holds::Text(zone), event.get("delta"));
            }
            kind if kind.ends_with(".done") => {
                let arguments = match kind {
                    "function_call_arguments.done" => event.get("arguments"),
                    "custom_tool_call_input.done" => event.get("input"),
                    _ => None,
                };
                meaning.whole_arguments = arguments.map(|whole| (LaneId::call(scope), whole));
                meaning.closes.push(scope);
                meaning.seen = Seen::Again;
            }
            kind @ ("completed" | "incomplete" | "failed") => {
                meaning.finishes = true;
                meaning.is_last = true;
                meaning.is_error = kind == "failed";
                meaning.seen = Seen::Again;
            }
            "error" => meaning.is_error = true,
            _ => {}
        }
    }

    fn usage(&self, reply: Value<'_>, _earlier: Option<Usage>) -> Option<Usage> {
        let response = reply.get("response").unwrap_or(reply);
        // A background response may count nothing but zeros until it has ended.
        if response.get("background").is_some_and(|flag| flag.text() == "true")
            && is_running(response)
        {
            return None;
        }
        RESPONSES_USAGE.read(reply.get("usage").or_else(|| response.get("usage"))?)
    }

    fn work<'d>(&self, reply: Value<'d>) -> ReportedWork<'d> {
        let response = reply.get("response").unwrap_or(reply);
        let model = response.string("model");
        if model.is_empty() && response.get("output").is_none() {
            return ReportedWork::default();
        }
        ReportedWork { model, tier: response.string("service_tier"), ..hosted_work(response) }
    }

    /// A later request can name a stored response, each of its items, and the containers of its tools.
    fn stored<'d>(&self, reply: Value<'d>) -> StoredInReply<'d> {
        let response = reply.get("response").unwrap_or(reply);
        let mut stored = StoredInReply::default();
        let is_off = |key| response.get(key).is_some_and(|flag| flag.text() == "false");
        let is_in_background = response.get("background").is_some() && !is_off("background");
        let is_stored = !is_off("store") || is_in_background;
        if is_stored {
            stored.created.extend(response.get("id").map(Value::text));
        }
        for item in response.list("output") {
            stored.created.extend(item.get("id").filter(|_| is_stored).map(Value::text));
            stored.created.extend(item.get("container_id").map(Value::text));
        }
        stored
    }

    fn error_event(&self, _status: u16, code: &str, message: &str) -> String {
        errors::responses_event(code, message)
    }
}

fn is_running(response: Value<'_>) -> bool {
    matches!(response.string("status"), "queued" | "in_progress")
}

/// An image counts from its start, since previews of it come before its item is done.
fn shown_work(kind: &str, event: Value<'_>) -> Option<ShownWork> {
    let tool = billed_tool(event.get("item")?)?;
    let counting_event = match tool {
        BilledTool::ImageGeneration => "response.output_item.added",
        _ => "response.output_item.done",
    };
    (kind == counting_event).then_some(ShownWork::Use(tool))
}

fn is_tool_call(item: Value<'_>) -> bool {
    matches!(item.string("type"), "function_call" | "custom_tool_call")
}
