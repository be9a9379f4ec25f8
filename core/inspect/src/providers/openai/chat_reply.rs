//! The replies of Chat Completions and completions, and those that hold only data.

use talon_domain::content::Zone;
use talon_domain::money::{BilledTool, Usage};

use super::chat_request::{GOOGLE_EXTRAS, is_signed, is_signed_thought};
use super::errors;
use super::usage::{CHAT_USAGE, always_searches};
use crate::event::{Holds, LaneId, Meaning};
use crate::json::{Kind, Value};
use crate::providers::format::ReplyFormat;
use crate::role::Field;
use crate::role::Role::{self, *};
use crate::role::in_reply::{ARGUMENTS, CALLED, ID, INPUT, LOGPROBS, MODEL, REFUSAL, TEXT, USAGE};
use crate::work::ReportedWork;

const COMPLETION: &[Field] = &[
    ID,
    ("object", Opaque),
    ("created", Number),
    MODEL,
    ("choices", Object(&[("message", MESSAGE), ("delta", MESSAGE), TEXT, LOGPROBS])),
    USAGE,
    ("system_fingerprint", Opaque),
    ("obfuscation", Opaque),
];

const CALL: Role = Object(&[CALLED, ARGUMENTS, INPUT]);
const MESSAGE: Role = Object(&[
    ("content", Either(&Prose, &By(content_part))),
    REFUSAL,
    ("reasoning_content", Prose),
    ("reasoning", Prose),
    ("reasoning_details", By(reasoning)),
    ("thinking_blocks", By(reasoning)),
    GOOGLE_EXTRAS,
    ("tool_calls", Object(&[ID, ("function", CALL), ("custom", CALL), GOOGLE_EXTRAS])),
    ("function_call", CALL),
    ("audio", Object(&[ID, ("data", Opaque), ("transcript", Prose)])),
]);

fn content_part(part: Value<'_>) -> Role {
    const PART: Role = Object(&[TEXT, ("thinking", Object(&[TEXT])), ("signature", Opaque)]);
    if is_signed_thought(part) { In(Zone::Signed, &PART) } else { PART }
}

/// Routers pass on their upstream's reasoning, which the caller must send back as it was signed.
fn reasoning(detail: Value<'_>) -> Role {
    const DETAIL: Role = Object(&[
        ID,
        TEXT,
        ("summary", Prose),
        ("thinking", Prose),
        ("signature", Opaque),
        ("data", Opaque),
    ]);
    if is_signed(detail) { In(Zone::Signed, &DETAIL) } else { DETAIL }
}

/// In a stream, the signature comes after the text that it signs. A router's `format` says whose
/// reasoning it is. Without that, only an empty `signature` announces one.
fn may_get_a_signature(detail: Value<'_>) -> bool {
    let is_announced = match (detail.string("type"), detail.string("format")) {
        ("thinking", _) => true,
        ("reasoning.text", "") => detail.members().any(|(key, _)| key.text() == "signature"),
        ("reasoning.text", format) => SIGNING_FORMATS.iter().any(|name| format.starts_with(name)),
        _ => false,
    };
    is_announced || is_signed(detail)
}

/// How the `format` of reasoning begins whose text the provider signs.
const SIGNING_FORMATS: [&str; 2] = ["anthropic", "google"];

/// The older `function_call` has no index, so it gets one that no entry of `tool_calls` has.
const FUNCTION_CALL_INDEX: u64 = u64::MAX;

pub(in crate::providers) struct ChatReply;

impl ReplyFormat for ChatReply {
    fn whole(&self) -> Role {
        Object(COMPLETION)
    }

    fn interpret<'d>(&self, event: Value<'d>, meaning: &mut Meaning<'d>) {
        let has_usage = event.get("usage").is_some();
        meaning.is_only_usage = has_usage && event.list("choices").next().is_none();
        meaning.says_more = has_usage;
        meaning.scopes_are_answers = true;
        for choice in event.list("choices") {
            let scope = choice.count("index").unwrap_or(0);
            meaning.add_prose(LaneId::text(scope, "text"), choice.get("text"));
            if !choice.string("finish_reason").is_empty() {
                meaning.closes.push(scope);
                meaning.finishes = true;
            }
            if let Some(delta) = choice.get("delta") {
                add_texts(scope, delta, meaning);
                add_calls(scope, delta, meaning);
            }
        }
        meaning.is_opening = !has_usage
            && !meaning.finishes
            && !meaning.is_error
            && event.list("choices").all(|choice| choice.get("delta").is_some_and(has_only_a_role));
    }

    fn usage(&self, reply: Value<'_>, _earlier: Option<Usage>) -> Option<Usage> {
        CHAT_USAGE.read(reply.get("usage")?)
    }

    fn work<'d>(&self, reply: Value<'d>) -> ReportedWork<'d> {
        let model = reply.string("model");
        let tier = reply.string("service_tier");
        let mut work = ReportedWork { model, tier, ..ReportedWork::default() };
        // Routers count their searches.
        let usage = reply.get("usage");
        let searches =
            usage.and_then(|usage| usage.count_in("server_tool_use", "web_search_requests"));
        work.add_uses(BilledTool::WebSearch, searches.unwrap_or(always_searches(model).into()));
        work
    }

    fn error_event(&self, _status: u16, code: &str, message: &str) -> String {
        errors::chat_event(code, message)
    }
}

fn has_only_a_role(delta: Value<'_>) -> bool {
    let is_empty = |value: Value<'_>| matches!(value.source(), "null" | "\"\"" | "[]");
    delta.members().all(|(key, value)| key.text() == "role" || is_empty(value))
}

fn add_texts<'d>(scope: u64, delta: Value<'d>, meaning: &mut Meaning<'d>) {
    for field in ["reasoning_content", "reasoning", "content", "refusal"] {
        meaning.add_prose(LaneId::text(scope, field), delta.get(field));
    }
    for field in ["reasoning_details", "thinking_blocks"] {
        for (detail, position) in delta.list(field).zip(0..) {
            let part = detail.count("index").unwrap_or(position);
            let text = detail.get("text").or(detail.get("summary")).or(detail.get("thinking"));
            if may_get_a_signature(detail) {
                let lane = LaneId::text(scope, "signed").part(part);
                meaning.add(lane, Holds::Text(Zone::Signed), text);
                meaning.signs.extend(is_signed(detail).then_some(lane));
            } else {
                meaning.add_prose(LaneId::text(scope, field).part(part), text);
            }
        }
    }
    for part in delta.list("content") {
        meaning.add_prose(LaneId::text(scope, "content"), part.get("text"));
        // Mistral signs few thoughts, and does not say so before the signature comes.
        let lane = LaneId::text(scope, "thinking");
        let zone = if is_signed(part) { Zone::Signed } else { Zone::Text };
        for thought in part.list("thinking") {
            meaning.add(lane, Holds::Text(zone), thought.get("text"));
        }
        meaning.signs.extend(is_signed(part).then_some(lane));
    }
    meaning.add_prose(LaneId::text(scope, "audio"), delta.at(&["audio", "transcript"]));
}

fn add_calls<'d>(scope: u64, delta: Value<'d>, meaning: &mut Meaning<'d>) {
    for (call, position) in delta.list("tool_calls").zip(0..) {
        let call_id = call.string("id");
        meaning.says_more |= !call_id.is_empty();
        if let Some(function) = call.get("function").or(call.get("custom")) {
            let lane = LaneId::call(scope).part(call.count("index").unwrap_or(position));
            add_function(lane, call_id, function, meaning);
        }
    }
    if let Some(function) = delta.get("function_call") {
        add_function(LaneId::call(scope).part(FUNCTION_CALL_INDEX), "", function, meaning);
    }
}

fn add_function<'d>(
    lane: LaneId,
    call_id: &'d str,
    function: Value<'d>,
    meaning: &mut Meaning<'d>,
) {
    meaning.add(lane, Holds::ToolName { call_id }, function.get("name"));
    let arguments = function.get("arguments").or(function.get("input"));
    meaning.add(lane, Holds::Arguments, arguments);
    let parsed = arguments.filter(|arguments| arguments.kind() != Kind::String);
    meaning.parsed_arguments.extend(parsed.map(|arguments| (lane, arguments)));
}

/// Vectors, or a list of models.
pub(super) struct DataReply;

impl ReplyFormat for DataReply {
    fn whole(&self) -> Role {
        Object(&[("data", Ignored), ("models", Ignored), MODEL, USAGE])
    }

    fn interpret<'d>(&self, _event: Value<'d>, _meaning: &mut Meaning<'d>) {}

    fn usage(&self, reply: Value<'_>, earlier: Option<Usage>) -> Option<Usage> {
        ChatReply.usage(reply, earlier)
    }

    fn work<'d>(&self, reply: Value<'d>) -> ReportedWork<'d> {
        ReportedWork { model: reply.string("model"), ..ReportedWork::default() }
    }

    fn error_event(&self, _status: u16, code: &str, message: &str) -> String {
        errors::chat_event(code, message)
    }
}
