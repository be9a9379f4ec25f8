//! A model's turn, written as each provider's API writes it, whole or as events.

use serde::Deserialize;
use serde_json::{Value, json};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    Chat,
    Responses,
    Anthropic,
    Gemini,
}

/// What the model says, in the pieces that a stream brings.
#[derive(Debug, Clone, Deserialize)]
#[serde(default)]
pub struct Turn {
    pub text: Vec<String>,
    /// A tool's name, and its arguments.
    pub call: Option<(String, Vec<String>)>,
    /// Input and output tokens.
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
    pub fn saying(pieces: &[&str]) -> Self {
        Self { text: owned(pieces), call: None, usage: Some((50, 40)) }
    }

    pub fn calling(tool: &str, arguments: &[&str]) -> Self {
        Self { call: Some((tool.into(), owned(arguments))), ..Self::saying(&["On it."]) }
    }

    fn whole_call(&self) -> Option<(&str, String)> {
        self.call.as_ref().map(|(name, arguments)| (name.as_str(), arguments.concat()))
    }

    fn arguments(&self) -> impl Iterator<Item = &String> {
        self.call.iter().flat_map(|(_, arguments)| arguments)
    }

    fn counts(&self, [input, output, total]: [&str; 3]) -> Value {
        json!(
            self.usage
                .map(|(read, wrote)| json!({ input: read, output: wrote, total: read + wrote }))
        )
    }
}

fn parsed(arguments: &str) -> Value {
    serde_json::from_str(arguments).unwrap_or_default()
}

fn with(mut object: Value, more: Value) -> Value {
    more.as_object().into_iter().flatten().for_each(|(key, value)| object[key] = value.clone());
    object
}

impl Dialect {
    pub const ALL: [Self; 4] = [Self::Chat, Self::Responses, Self::Anthropic, Self::Gemini];

    pub fn at(path: &str) -> Self {
        match path.rsplit(['/', ':']).next() {
            Some("responses") => Self::Responses,
            Some("messages") => Self::Anthropic,
            Some("generateContent" | "streamGenerateContent") => Self::Gemini,
            _ => Self::Chat,
        }
    }

    /// The provider, the path and the body of a request.
    pub fn request(self, text: &str, stream: bool) -> (&'static str, &'static str, Value) {
        let (model, messages) = ("gpt-4o-mini", json!([{ "role": "user", "content": text }]));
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

    pub fn whole(self, turn: &Turn) -> Value {
        let (text, call) = (turn.text.concat(), turn.whole_call());
        match self {
            Self::Chat => {
                let calls = call.map(|(name, arguments)| {
                    [json!({ "id": "call_1", "type": "function", "function": { "name": name, "arguments": arguments } })]
                });
                let finish_reason = if calls.is_some() { "tool_calls" } else { "stop" };
                let message = json!({ "role": "assistant", "content": text, "tool_calls": calls });
                json!({
                    "id": "chatcmpl-1", "object": "chat.completion", "created": 1_790_000_000, "model": "stand-in",
                    "choices": [{ "index": 0, "message": message, "finish_reason": finish_reason }],
                    "usage": turn.counts(["prompt_tokens", "completion_tokens", "total_tokens"]),
                })
            }
            Self::Responses => {
                let part = json!({ "type": "output_text", "text": text, "annotations": [] });
                let mut output = vec![
                    json!({ "type": "message", "id": "msg_1", "role": "assistant", "status": "completed", "content": [part] }),
                ];
                output.extend(call.map(|(name, arguments)| {
                    json!({ "type": "function_call", "id": "fc_1", "call_id": "call_1", "name": name, "arguments": arguments })
                }));
                json!({
                    "id": "resp_1", "object": "response", "created_at": 1_790_000_000, "model": "stand-in",
                    "status": "completed", "output": output,
                    "usage": turn.counts(["input_tokens", "output_tokens", "total_tokens"]),
                })
            }
            Self::Anthropic => {
                let stop_reason = if call.is_some() { "tool_use" } else { "end_turn" };
                let mut content = vec![json!({ "type": "text", "text": text })];
                content.extend(call.map(|(name, input)| json!({ "type": "tool_use", "id": "toolu_1", "name": name, "input": parsed(&input) })));
                let usage = turn
                    .usage
                    .map(|(read, wrote)| json!({ "input_tokens": read, "output_tokens": wrote }));
                json!({
                    "id": "msg_1", "type": "message", "role": "assistant", "model": "stand-in",
                    "content": content, "stop_reason": stop_reason, "usage": usage,
                })
            }
            Self::Gemini => {
                let mut parts = vec![json!({ "text": text })];
                parts.extend(call.map(|(name, args)| json!({ "functionCall": { "name": name, "args": parsed(&args) } })));
                json!({
                    "candidates": [{ "index": 0, "content": { "role": "model", "parts": parts }, "finishReason": "STOP" }],
                    "usageMetadata": turn.counts(["promptTokenCount", "candidatesTokenCount", "totalTokenCount"]),
                })
            }
        }
    }

    /// A chat stream has usage only if it is asked for.
    pub fn events(self, turn: &Turn, asks_for_usage: bool) -> Vec<String> {
        let whole = self.whole(turn);
        let events = match self {
            Self::Chat => chat_events(turn, &whole, asks_for_usage),
            Self::Responses => responses_events(turn, &whole),
            Self::Anthropic => anthropic_events(turn, &whole),
            Self::Gemini => {
                let mut last = whole;
                last["candidates"][0]["content"]["parts"][0]["text"] = "".into();
                let piece = |text| json!({ "candidates": [{ "index": 0, "content": { "role": "model", "parts": [{ "text": text }] } }] });
                turn.text.iter().map(piece).chain([last]).collect()
            }
        };
        let framed = events.iter().map(|event| match event["type"].as_str() {
            Some(name) => format!("event: {name}\ndata: {event}\n\n"),
            None => format!("data: {event}\n\n"),
        });
        framed.chain((self == Self::Chat).then(|| "data: [DONE]\n\n".into())).collect()
    }

    /// The text and the tool's arguments, as a client puts them together from a reply or its events.
    pub fn heard(self, reply: &str) -> (String, String) {
        let lines = reply.lines().map(|line| line.strip_prefix("data: ").unwrap_or(line));
        let (mut text, mut arguments) = (String::new(), String::new());
        for it in lines.filter_map(|line| serde_json::from_str::<Value>(line).ok()) {
            let (said, called): (&[_], &[_]) = match (self, it["type"].as_str()) {
                (Self::Chat, _) => (
                    &["/choices/0/message/content", "/choices/0/delta/content"],
                    &[
                        "/choices/0/message/tool_calls/0/function/arguments",
                        "/choices/0/delta/tool_calls/0/function/arguments",
                    ],
                ),
                (Self::Responses, Some("response.output_text.delta")) => (&["/delta"], &[]),
                (Self::Responses, Some(_)) => (&[], &["/delta"]),
                (Self::Responses, None) => {
                    (&["/output/0/content/0/text"], &["/output/1/arguments"])
                }
                (Self::Anthropic, _) => (
                    &["/content/0/text", "/delta/text"],
                    &["/content/1/input", "/delta/partial_json"],
                ),
                (Self::Gemini, _) => (
                    &["/candidates/0/content/parts/0/text"],
                    &["/candidates/0/content/parts/1/functionCall/args"],
                ),
            };
            for (all, places) in [(&mut text, said), (&mut arguments, called)] {
                let found = places.iter().filter_map(|place| it.pointer(place));
                all.extend(
                    found.map(|it| it.as_str().map_or_else(|| it.to_string(), String::from)),
                );
            }
        }
        (text, arguments)
    }
}

fn chat_events(turn: &Turn, whole: &Value, asks_for_usage: bool) -> Vec<Value> {
    let chunk = |choices: Value, usage: &Value| {
        with(
            whole.clone(),
            json!({ "object": "chat.completion.chunk", "choices": choices, "usage": usage }),
        )
    };
    let ending = |delta, reason: &Value| {
        chunk(json!([{ "index": 0, "delta": delta, "finish_reason": reason }]), &Value::Null)
    };
    let mut deltas = vec![json!({ "role": "assistant", "content": "" })];
    deltas.extend(turn.text.iter().map(|text| json!({ "content": text })));
    deltas.extend(turn.call.iter().map(|(name, _)| {
        json!({ "tool_calls": [{ "index": 0, "id": "call_1", "type": "function", "function": { "name": name, "arguments": "" } }] })
    }));
    deltas.extend(
        turn.arguments()
            .map(|it| json!({ "tool_calls": [{ "index": 0, "function": { "arguments": it } }] })),
    );
    let mut events: Vec<_> = deltas.into_iter().map(|delta| ending(delta, &Value::Null)).collect();
    events.push(ending(json!({}), &whole["choices"][0]["finish_reason"]));
    events.extend(turn.usage.filter(|_| asks_for_usage).map(|_| chunk(json!([]), &whole["usage"])));
    events
}

fn responses_events(turn: &Turn, whole: &Value) -> Vec<Value> {
    let (message, call) = (&whole["output"][0], &whole["output"][1]);
    let begun =
        with(whole.clone(), json!({ "status": "in_progress", "output": [], "usage": null }));
    let in_text =
        |more| with(json!({ "item_id": "msg_1", "output_index": 0, "content_index": 0 }), more);
    let in_call = |more| with(json!({ "item_id": "fc_1", "output_index": 1 }), more);
    let mut events = vec![
        ("created", json!({ "response": begun })),
        (
            "output_item.added",
            json!({ "output_index": 0, "item": with(message.clone(), json!({ "content": [] })) }),
        ),
        (
            "content_part.added",
            in_text(json!({ "part": { "type": "output_text", "text": "", "annotations": [] } })),
        ),
    ];
    events.extend(
        turn.text
            .iter()
            .map(|it| ("output_text.delta", in_text(json!({ "delta": it, "logprobs": [] })))),
    );
    events.extend([
        ("output_text.done", in_text(json!({ "text": turn.text.concat(), "logprobs": [] }))),
        ("content_part.done", in_text(json!({ "part": message["content"][0] }))),
        ("output_item.done", json!({ "output_index": 0, "item": message })),
    ]);
    if !call.is_null() {
        events.push((
            "output_item.added",
            json!({ "output_index": 1, "item": with(call.clone(), json!({ "arguments": "" })) }),
        ));
        events.extend(
            turn.arguments()
                .map(|it| ("function_call_arguments.delta", in_call(json!({ "delta": it })))),
        );
        events.push((
            "function_call_arguments.done",
            in_call(json!({ "arguments": call["arguments"] })),
        ));
        events.push(("output_item.done", json!({ "output_index": 1, "item": call })));
    }
    events.push(("completed", json!({ "response": whole })));
    let typed = |((kind, event), number)| {
        with(json!({ "type": format!("response.{kind}"), "sequence_number": number }), event)
    };
    events.into_iter().zip(0..).map(typed).collect()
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
        events.extend(
            deltas
                .into_iter()
                .map(|it| json!({ "type": "content_block_delta", "index": index, "delta": it })),
        );
        events.push(json!({ "type": "content_block_stop", "index": index }));
    };
    let text = turn.text.iter().map(|it| json!({ "type": "text_delta", "text": it }));
    block(0, json!({ "type": "text", "text": "" }), text.collect());
    if turn.call.is_some() {
        let arguments =
            turn.arguments().map(|it| json!({ "type": "input_json_delta", "partial_json": it }));
        block(1, with(whole["content"][1].clone(), json!({ "input": {} })), arguments.collect());
    }
    events.push(json!({ "type": "message_delta", "delta": { "stop_reason": whole["stop_reason"] }, "usage": whole["usage"] }));
    events.push(json!({ "type": "message_stop" }));
    events
}
