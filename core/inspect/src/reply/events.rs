//! What each dialect's events mean for the text and the tool calls that they carry in pieces.

use talon_domain::{Ending, Zone};

use super::Seen;
use crate::format::{Dialect, is_signed_thought};
use crate::json::{Kind, Value};

/// One text, or one tool call, among those that a stream interleaves.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct LaneId {
    /// The choice, block, item or candidate.
    pub(super) scope: u64,
    field: &'static str,
    part: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Holds<'d> {
    Text(Zone),
    /// With the id of its call, if the event has one.
    ToolName(&'d str),
    Arguments,
}

pub(super) struct Piece<'d> {
    pub(super) lane: LaneId,
    pub(super) holds: Holds<'d>,
    pub(super) value: Value<'d>,
}

#[derive(Default)]
pub(super) struct Meaning<'d> {
    pub(super) pieces: Vec<Piece<'d>>,
    /// A tool call that starts here, before any piece of it.
    pub(super) opens: Option<LaneId>,
    /// The scopes in which all is now whole.
    pub(super) closes: Vec<u64>,
    pub(super) seen: Seen,
    /// It says more than its pieces do, so it is kept even if they are sent elsewhere.
    pub(super) says_more: bool,
    pub(super) is_ping: bool,
    /// It has pieces that cannot be put together.
    pub(super) is_unreadable: bool,
    pub(super) is_only_usage: bool,
    /// The model has stopped, so counts from here on are final.
    pub(super) finishes: bool,
    pub(super) is_error: bool,
    /// No event follows.
    pub(super) is_last: bool,
}

const PROSE: Holds<'_> = Holds::Text(Zone::Text);

fn call(scope: u64, part: u64) -> LaneId {
    LaneId { scope, field: "call", part }
}

impl<'d> Meaning<'d> {
    pub(super) fn of(dialect: Dialect, event: Value<'d>) -> Self {
        let is_error = event.get("error").is_some();
        let mut meaning = Self { is_error, is_last: is_error, ..Self::default() };
        match dialect {
            Dialect::Chat => meaning.chat(event),
            Dialect::Responses => meaning.responses(event),
            Dialect::Anthropic => meaning.anthropic(event),
            Dialect::Gemini => meaning.gemini(event),
            Dialect::Data => {}
        }
        meaning
    }

    pub(super) fn ending(&self) -> Option<Ending> {
        self.is_error.then_some(Ending::ProviderError)
    }

    fn add(&mut self, lane: LaneId, holds: Holds<'d>, value: Option<Value<'d>>) {
        let text = value.filter(|it| it.kind() == Kind::String);
        self.pieces.extend(text.map(|value| Piece { lane, holds, value }));
    }

    fn chat(&mut self, event: Value<'d>) {
        let has_usage = event.get("usage").is_some();
        self.is_only_usage = has_usage && event.list("choices").next().is_none();
        self.says_more = has_usage;
        for choice in event.list("choices") {
            let scope = choice.count("index").unwrap_or(0);
            let text = |field| LaneId { scope, field, part: 0 };
            self.add(text("text"), PROSE, choice.get("text"));
            if !choice.string("finish_reason").is_empty() {
                self.closes.push(scope);
                self.finishes = true;
            }
            let Some(delta) = choice.get("delta") else { continue };
            for field in ["reasoning_content", "reasoning", "content", "refusal"] {
                self.add(text(field), PROSE, delta.get(field));
            }
            for (detail, at) in delta.list("reasoning_details").zip(0..) {
                let lane =
                    LaneId { scope, field: "details", part: detail.count("index").unwrap_or(at) };
                self.add(lane, PROSE, detail.get("text").or(detail.get("summary")));
            }
            for part in delta.list("content") {
                self.add(text("content"), PROSE, part.get("text"));
                part.list("thinking")
                    .for_each(|it| self.add(text("thinking"), PROSE, it.get("text")));
            }
            self.add(text("audio"), PROSE, delta.get("audio").and_then(|it| it.get("transcript")));
            let listed = delta.list("tool_calls").zip(0..).map(|(it, at)| {
                (
                    it.count("index").unwrap_or(at),
                    it.string("id"),
                    it.get("function").or(it.get("custom")),
                )
            });
            for (part, id, function) in listed.chain([(u64::MAX, "", delta.get("function_call"))]) {
                self.says_more |= !id.is_empty();
                let Some(function) = function else { continue };
                self.add(call(scope, part), Holds::ToolName(id), function.get("name"));
                let arguments = function.get("arguments").or(function.get("input"));
                self.add(call(scope, part), Holds::Arguments, arguments);
            }
        }
    }

    fn responses(&mut self, event: Value<'d>) {
        let (kind, scope) = (event.string("type"), event.count("output_index").unwrap_or(0));
        let part = event.count("content_index").or(event.count("summary_index")).unwrap_or(0);
        let is_call =
            |it: Value<'_>| matches!(it.string("type"), "function_call" | "custom_tool_call");
        match kind.strip_prefix("response.").unwrap_or(kind) {
            "output_item.added" if event.get("item").is_some_and(is_call) => {
                self.opens = Some(call(scope, 0));
            }
            "function_call_arguments.delta" | "custom_tool_call_input.delta" => {
                self.add(call(scope, 0), Holds::Arguments, event.get("delta"));
            }
            "audio.delta" => {}
            kind if kind.ends_with(".delta") => {
                let is_of_a_tool = kind.contains("_call");
                let holds = if is_of_a_tool { Holds::Text(Zone::ToolContent) } else { PROSE };
                let field = if kind.contains("summary") { "summary" } else { "text" };
                self.add(LaneId { scope, field, part }, holds, event.get("delta"));
            }
            kind if kind.ends_with(".done") => {
                (self.closes, self.seen) = (vec![scope], Seen::Again)
            }
            kind @ ("completed" | "incomplete" | "failed") => {
                (self.finishes, self.is_last, self.seen) = (true, true, Seen::Again);
                self.is_error = kind == "failed";
            }
            "error" => self.is_error = true,
            _ => {}
        }
    }

    fn anthropic(&mut self, event: Value<'d>) {
        let scope = event.count("index").unwrap_or(0);
        match (event.string("type"), event.get("content_block").or(event.get("delta"))) {
            ("content_block_start", Some(block)) if block.string("type") == "tool_use" => {
                self.opens = Some(call(scope, 0));
            }
            ("content_block_start" | "content_block_delta", Some(it)) => {
                // A block's start is no pattern for a later piece, so an empty one is left alone.
                let piece = |field| it.get(field).filter(|it| !it.text().is_empty());
                self.add(LaneId { scope, field: "text", part: 0 }, PROSE, piece("text"));
                let signed = Holds::Text(Zone::Signed);
                self.add(LaneId { scope, field: "thinking", part: 0 }, signed, piece("thinking"));
                self.add(call(scope, 0), Holds::Arguments, it.get("partial_json"));
            }
            ("content_block_stop", _) => self.closes.push(scope),
            ("message_delta", _) => self.finishes = true,
            ("message_stop", _) => self.is_last = true,
            (kind, _) => self.is_ping = kind == "ping",
        }
    }

    fn gemini(&mut self, event: Value<'d>) {
        self.finishes =
            event.get("promptFeedback").is_some_and(|it| it.get("blockReason").is_some());
        for candidate in event.list("candidates") {
            let scope = candidate.count("index").unwrap_or(0);
            let mut closes = candidate.get("finishReason").is_some();
            self.finishes |= closes;
            for part in candidate.get("content").into_iter().flat_map(|it| it.list("parts")) {
                let is_thought = part.get("thought").is_some_and(|it| it.text() == "true");
                let field = if is_thought { "thought" } else { "text" };
                let text = part.get("text").filter(|_| !is_signed_thought(part));
                closes |= text.is_none();
                self.is_unreadable |=
                    part.get("functionCall").is_some_and(|it| it.get("partialArgs").is_some());
                self.add(LaneId { scope, field, part: 0 }, PROSE, text);
            }
            self.closes.extend(closes.then_some(scope));
        }
    }
}
