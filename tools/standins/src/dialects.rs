//! Writes a model's turn as each provider's API writes it, whole or as events.
//!
//! This shares no code with Talon's own handling of providers, so that each can check the other.

use serde::Deserialize;
use serde_json::{Value, json};

/// The wire format of one provider's API.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    /// OpenAI's chat completions.
    Chat,
    /// OpenAI's responses.
    Responses,
    /// Anthropic's messages.
    Anthropic,
    /// Google's `generateContent`.
    Gemini,
}

/// What the model says, in the pieces that a stream brings.
#[derive(Debug, Clone, Deserialize)]
#[serde(default)]
pub struct Turn {
    /// The pieces of the text. A reply that is not streamed joins them.
    pub text: Vec<String>,
    /// The name of a tool that the model calls, and the pieces of its JSON arguments.
    pub call: Option<(String, Vec<String>)>,
    /// The id of that call in OpenAI's formats.
    pub call_id: String,
    /// The input and output tokens to report. With `None`, the reply reports no usage.
    pub usage: Option<(u64, u64)>,
}

impl Default for Turn {
    fn default() -> Self {
        Self::saying(&["Done."])
    }
}

fn owned(pieces: &[&str]) -> Vec<String> {
    pieces.iter().map(|piece| (*piece).into()).collect()
}

impl Turn {
    /// Returns a turn of text alone, which reports 50 input and 40 output tokens.
    pub fn saying(pieces: &[&str]) -> Self {
        Self { text: owned(pieces), call: None, call_id: "call_1".into(), usage: Some((50, 40)) }
    }

    /// Returns a turn that says "On it." and calls a tool, with the usage of [`Turn::saying`].
    pub fn calling(tool: &str, arguments: &[&str]) -> Self {
        Self { call: Some((tool.into(), owned(arguments))), ..Self::saying(&["On it."]) }
    }

    fn whole_call(&self) -> Option<(&str, String)> {
        self.call.as_ref().map(|(name, arguments)| (name.as_str(), arguments.concat()))
    }

    /// Writes the usage under these three keys, or `null` if the turn has none.
    fn counts(&self, input_key: &str, output_key: &str, total_key: &str) -> Value {
        match self.usage {
            Some((input, output)) => {
                json!({ input_key: input, output_key: output, total_key: input + output })
            }
            None => Value::Null,
        }
    }
}

fn parsed(arguments: &str) -> Value {
    serde_json::from_str(arguments).unwrap_or_default()
}

/// Returns `object` with the members of `more` added, or put in the place of its own.
fn with(mut object: Value, more: Value) -> Value {
    if let Value::Object(members) = more {
        for (key, value) in members {
            object[key] = value;
        }
    }
    object
}

impl Dialect {
    /// Every dialect, for a test that tries each.
    pub const ALL: [Self; 4] = [Self::Chat, Self::Responses, Self::Anthropic, Self::Gemini];

    /// Returns the dialect of a request's path. An unknown path is taken for a chat.
    pub fn at(path: &str) -> Self {
        match path.rsplit(['/', ':']).next() {
            Some("responses") => Self::Responses,
            Some("messages") => Self::Anthropic,
            Some("generateContent" | "streamGenerateContent") => Self::Gemini,
            _ => Self::Chat,
        }
    }

    /// Returns the provider's name, the path and the body of a request with one user message.
    pub fn request(self, text: &str, stream: bool) -> (&'static str, &'static str, Value) {
        let model = "gpt-4o-mini";
        let messages = json!([{ "role": "user", "content": text }]);
        let contents = json!({ "contents": [{ "role": "user", "parts": [{ "text": text }] }] });
        match self {
            Self::Chat => (
                "openai",
                "/v1/chat/completions",
                json!({ "model": model, "messages": messages, "stream": stream }),
            ),
            Self::Responses => (
                "openai",
                "/v1/responses",
                json!({ "model": model, "input": text, "stream": stream }),
            ),
            Self::Anthropic => {
                let body = json!({ "model": "claude-haiku-4-5", "max_tokens": 1000, "messages": messages, "stream": stream });
                ("anthropic", "/v1/messages", body)
            }
            Self::Gemini if stream => (
                "gemini",
                "/v1beta/models/gemini-2.5-flash:streamGenerateContent?alt=sse",
                contents,
            ),
            Self::Gemini => ("gemini", "/v1beta/models/gemini-2.5-flash:generateContent", contents),
        }
    }

    /// Returns the body of a reply that is not streamed.
    pub fn whole(self, turn: &Turn) -> Value {
        match self {
            Self::Chat => chat_reply(turn),
            Self::Responses => responses_reply(turn),
            Self::Anthropic => anthropic_reply(turn),
            Self::Gemini => gemini_reply(turn),
        }
    }

    /// Returns the server-sent events of a streamed reply, each with its framing. A chat stream
    /// reports usage only if `asks_for_usage` is set; the other dialects ignore that.
    pub fn events(self, turn: &Turn, asks_for_usage: bool) -> Vec<String> {
        let whole = self.whole(turn);
        let events = match self {
            Self::Chat => chat_events(turn, &whole, asks_for_usage),
            Self::Responses => responses_events(turn, &whole),
            Self::Anthropic => anthropic_events(turn, &whole),
            Self::Gemini => gemini_events(turn, whole),
        };
        let mut framed: Vec<_> = events.iter().map(frame).collect();
        if self == Self::Chat {
            framed.push("data: [DONE]\n\n".into());
        }
        framed
    }

    /// Returns the text and the tool's arguments, as a client puts them together from a whole reply
    /// or from its events. Lines that are not JSON are skipped.
    pub fn heard(self, reply: &str) -> (String, String) {
        let mut text = String::new();
        let mut arguments = String::new();
        for line in reply.lines() {
            let data = line.strip_prefix("data: ").unwrap_or(line);
            let Ok(event) = serde_json::from_str::<Value>(data) else { continue };
            let kind = event["type"].as_str();
            append_found(&mut text, &event, self.text_pointers(kind));
            append_found(&mut arguments, &event, self.argument_pointers(kind));
        }
        (text, arguments)
    }

    /// Returns where a reply, or an event of this kind, may hold text.
    fn text_pointers(self, kind: Option<&str>) -> &'static [&'static str] {
        match (self, kind) {
            (Self::Chat, _) => &["/choices/0/message/content", "/choices/0/delta/content"],
            (Self::Responses, Some("response.output_text.delta")) => &["/delta"],
            (Self::Responses, Some(_)) => &[],
            (Self::Responses, None) => &["/output/0/content/0/text"],
            (Self::Anthropic, _) => &["/content/0/text", "/delta/text"],
            (Self::Gemini, _) => &["/candidates/0/content/parts/0/text"],
        }
    }

    /// Returns where a reply, or an event of this kind, may hold a tool's arguments.
    fn argument_pointers(self, kind: Option<&str>) -> &'static [&'static str] {
        match (self, kind) {
            (Self::Chat, _) => &[
                "/choices/0/message/tool_calls/0/function/arguments",
                "/choices/0/delta/tool_calls/0/function/arguments",
            ],
            (Self::Responses, Some("response.output_text.delta")) => &[],
            (Self::Responses, Some(_)) => &["/delta"],
            (Self::Responses, None) => &["/output/1/arguments"],
            (Self::Anthropic, _) => &["/content/1/input", "/delta/partial_json"],
            (Self::Gemini, _) => &["/candidates/0/content/parts/1/functionCall/args"],
        }
    }
}

/// Appends what `event` holds at each pointer: a string as it is, and any other value as JSON.
fn append_found(heard: &mut String, event: &Value, pointers: &[&str]) {
    for pointer in pointers {
        match event.pointer(pointer) {
            Some(Value::String(text)) => heard.push_str(text),
            Some(other) => heard.push_str(&other.to_string()),
            None => {}
        }
    }
}

fn frame(event: &Value) -> String {
    match event["type"].as_str() {
        Some(name) => format!("event: {name}\ndata: {event}\n\n"),
        None => format!("data: {event}\n\n"),
    }
}

fn chat_reply(turn: &Turn) -> Value {
    let calls = turn.whole_call().map(|(name, arguments)| {
        let function = json!({ "name": name, "arguments": arguments });
        [json!({ "id": turn.call_id, "type": "function", "function": function })]
    });
    let finish_reason = if calls.is_some() { "tool_calls" } else { "stop" };
    let message =
        json!({ "role": "assistant", "content": turn.text.concat(), "tool_calls": calls });
    json!({
        "id": "chatcmpl-1", "object": "chat.completion", "created": 1_790_000_000, "model": "stand-in",
        "choices": [{ "index": 0, "message": message, "finish_reason": finish_reason }],
        "usage": turn.counts("prompt_tokens", "completion_tokens", "total_tokens"),
    })
}

fn chat_events(turn: &Turn, whole: &Value, asks_for_usage: bool) -> Vec<Value> {
    let chunk = |choices: Value, usage: &Value| {
        with(
            whole.clone(),
            json!({ "object": "chat.completion.chunk", "choices": choices, "usage": usage }),
        )
    };
    let choice = |delta, finish_reason: &Value| {
        chunk(json!([{ "index": 0, "delta": delta, "finish_reason": finish_reason }]), &Value::Null)
    };
    let mut deltas = vec![json!({ "role": "assistant", "content": "" })];
    for text in &turn.text {
        deltas.push(json!({ "content": text }));
    }
    if let Some((name, arguments)) = &turn.call {
        let function = json!({ "name": name, "arguments": "" });
        let call =
            json!({ "index": 0, "id": turn.call_id, "type": "function", "function": function });
        deltas.push(json!({ "tool_calls": [call] }));
        for piece in arguments {
            let call = json!({ "index": 0, "function": { "arguments": piece } });
            deltas.push(json!({ "tool_calls": [call] }));
        }
    }
    let mut events: Vec<_> = deltas.into_iter().map(|delta| choice(delta, &Value::Null)).collect();
    events.push(choice(json!({}), &whole["choices"][0]["finish_reason"]));
    if asks_for_usage && turn.usage.is_some() {
        events.push(chunk(json!([]), &whole["usage"]));
    }
    events
}

fn responses_reply(turn: &Turn) -> Value {
    let part = json!({ "type": "output_text", "text": turn.text.concat(), "annotations": [] });
    let mut output = vec![json!({
        "type": "message", "id": "msg_1", "role": "assistant", "status": "completed",
        "content": [part],
    })];
    if let Some((name, arguments)) = turn.whole_call() {
        output.push(json!({
            "type": "function_call", "id": "fc_1", "call_id": turn.call_id,
            "name": name, "arguments": arguments,
        }));
    }
    json!({
        "id": "resp_1", "object": "response", "created_at": 1_790_000_000, "model": "stand-in",
        "status": "completed", "output": output,
        "usage": turn.counts("input_tokens", "output_tokens", "total_tokens"),
    })
}

fn responses_events(turn: &Turn, whole: &Value) -> Vec<Value> {
    let mut events = Vec::new();
    let mut send = |kind: &str, members: Value| {
        let head = json!({ "type": format!("response.{kind}"), "sequence_number": events.len() });
        events.push(with(head, members));
    };
    let begun =
        with(whole.clone(), json!({ "status": "in_progress", "output": [], "usage": null }));
    send("created", json!({ "response": begun }));

    let message = &whole["output"][0];
    let in_text =
        |more| with(json!({ "item_id": "msg_1", "output_index": 0, "content_index": 0 }), more);
    let empty_message = with(message.clone(), json!({ "content": [] }));
    send("output_item.added", json!({ "output_index": 0, "item": empty_message }));
    let empty_part = json!({ "type": "output_text", "text": "", "annotations": [] });
    send("content_part.added", in_text(json!({ "part": empty_part })));
    for piece in &turn.text {
        send("output_text.delta", in_text(json!({ "delta": piece, "logprobs": [] })));
    }
    send("output_text.done", in_text(json!({ "text": turn.text.concat(), "logprobs": [] })));
    send("content_part.done", in_text(json!({ "part": message["content"][0] })));
    send("output_item.done", json!({ "output_index": 0, "item": message }));

    if let Some((_, arguments)) = &turn.call {
        let call = &whole["output"][1];
        let in_call = |more| with(json!({ "item_id": "fc_1", "output_index": 1 }), more);
        let empty_call = with(call.clone(), json!({ "arguments": "" }));
        send("output_item.added", json!({ "output_index": 1, "item": empty_call }));
        for piece in arguments {
            send("function_call_arguments.delta", in_call(json!({ "delta": piece })));
        }
        send("function_call_arguments.done", in_call(json!({ "arguments": call["arguments"] })));
        send("output_item.done", json!({ "output_index": 1, "item": call }));
    }
    send("completed", json!({ "response": whole }));
    events
}

fn anthropic_reply(turn: &Turn) -> Value {
    let mut content = vec![json!({ "type": "text", "text": turn.text.concat() })];
    if let Some((name, arguments)) = turn.whole_call() {
        let input = parsed(&arguments);
        content.push(json!({ "type": "tool_use", "id": "toolu_1", "name": name, "input": input }));
    }
    let stop_reason = if turn.call.is_some() { "tool_use" } else { "end_turn" };
    let usage =
        turn.usage.map(|(input, output)| json!({ "input_tokens": input, "output_tokens": output }));
    json!({
        "id": "msg_1", "type": "message", "role": "assistant", "model": "stand-in",
        "content": content, "stop_reason": stop_reason, "usage": usage,
    })
}

fn anthropic_events(turn: &Turn, whole: &Value) -> Vec<Value> {
    let usage = turn.usage.map(|(read, _)| json!({ "input_tokens": read, "output_tokens": 1 }));
    let message =
        with(whole.clone(), json!({ "content": [], "stop_reason": null, "usage": usage }));
    let mut events =
        vec![json!({ "type": "message_start", "message": message }), json!({ "type": "ping" })];
    let mut block = |index: u8, start: Value, deltas: Vec<Value>| {
        events
            .push(json!({ "type": "content_block_start", "index": index, "content_block": start }));
        for delta in deltas {
            events.push(json!({ "type": "content_block_delta", "index": index, "delta": delta }));
        }
        events.push(json!({ "type": "content_block_stop", "index": index }));
    };
    let text = turn.text.iter().map(|piece| json!({ "type": "text_delta", "text": piece }));
    block(0, json!({ "type": "text", "text": "" }), text.collect());
    if let Some((_, pieces)) = &turn.call {
        let arguments =
            pieces.iter().map(|piece| json!({ "type": "input_json_delta", "partial_json": piece }));
        block(1, with(whole["content"][1].clone(), json!({ "input": {} })), arguments.collect());
    }
    let delta = json!({ "stop_reason": whole["stop_reason"] });
    events.push(json!({ "type": "message_delta", "delta": delta, "usage": whole["usage"] }));
    events.push(json!({ "type": "message_stop" }));
    events
}

fn gemini_reply(turn: &Turn) -> Value {
    let mut parts = vec![json!({ "text": turn.text.concat() })];
    if let Some((name, arguments)) = turn.whole_call() {
        parts.push(json!({ "functionCall": { "name": name, "args": parsed(&arguments) } }));
    }
    let content = json!({ "role": "model", "parts": parts });
    json!({
        "candidates": [{ "index": 0, "content": content, "finishReason": "STOP" }],
        "usageMetadata": turn.counts("promptTokenCount", "candidatesTokenCount", "totalTokenCount"),
    })
}

/// Sends the text piece by piece, and then the rest of the whole reply in one last event.
fn gemini_events(turn: &Turn, mut whole: Value) -> Vec<Value> {
    let mut events = Vec::new();
    for piece in &turn.text {
        let content = json!({ "role": "model", "parts": [{ "text": piece }] });
        events.push(json!({ "candidates": [{ "index": 0, "content": content }] }));
    }
    whole["candidates"][0]["content"]["parts"][0]["text"] = "".into();
    events.push(whole);
    events
}
