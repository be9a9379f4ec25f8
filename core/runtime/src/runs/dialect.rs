//! A run's transcript as a provider's request, and the provider's reply as a turn.

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use talon_domain::{Family, ModelName, Provider, Said, ToolCall, Transcript, Turn};

const CALLS_MAX: usize = 64;

pub(super) struct Tool<'a> {
    pub(super) name: &'a str,
    pub(super) description: &'a str,
    pub(super) schema: &'a str,
}

pub(super) struct Asking<'a> {
    pub(super) model: &'a ModelName,
    pub(super) instructions: &'a str,
    pub(super) tools: Vec<Tool<'a>>,
    /// The model sees the tools, and may call none.
    pub(super) is_planning: bool,
    pub(super) output_tokens: u32,
}

fn parsed(json: &str) -> Value {
    serde_json::from_str(json).unwrap_or_default()
}

impl Asking<'_> {
    /// The path below the provider's base, and the body.
    pub(super) fn request(
        &self,
        provider: &Provider,
        transcript: &Transcript,
    ) -> (&'static str, Value) {
        let is_anthropic = provider.family == Family::Anthropic;
        let (mut messages, mut calls) = (Vec::<Value>::new(), [].iter());
        for said in &transcript.0 {
            let message = match said {
                Said::Prompt(text) | Said::Notice(text) => {
                    json!({ "role": "user", "content": text })
                }
                Said::Turn(turn) => {
                    calls = turn.calls.iter();
                    parsed(&turn.message)
                }
                Said::Result { text, .. } if !is_anthropic => {
                    json!({ "role": "tool", "tool_call_id": calls.next().map(|it| &it.id), "content": text })
                }
                Said::Result { text, is_error } => {
                    let id = calls.next().map(|it| &it.id);
                    let block = json!({ "type": "tool_result", "tool_use_id": id, "content": text, "is_error": is_error });
                    // The results of one turn belong in one message.
                    let last = messages.last_mut().filter(|it| it["role"] == "user");
                    if let Some(blocks) = last.and_then(|it| it["content"].as_array_mut()) {
                        blocks.push(block);
                        continue;
                    }
                    json!({ "role": "user", "content": [block] })
                }
                Said::Ending(_) => continue,
            };
            messages.push(message);
        }
        let tools = self.tools.iter().map(|Tool { name, description, schema }| match is_anthropic {
            true => json!({ "name": name, "description": description, "input_schema": parsed(schema) }),
            false => json!({ "type": "function", "function": { "name": name, "description": description, "parameters": parsed(schema) } }),
        });
        let (path, mut body, no_tool) = if is_anthropic {
            let body = json!({ "model": self.model, "max_tokens": self.output_tokens, "system": self.instructions, "messages": messages });
            ("/v1/messages", body, json!({ "type": "none" }))
        } else {
            messages.insert(0, json!({ "role": "system", "content": self.instructions }));
            let is_bare_azure = provider.family == Family::Azure && provider.base_path.is_empty();
            let path =
                if is_bare_azure { "/openai/v1/chat/completions" } else { "/v1/chat/completions" };
            (
                path,
                json!({ "model": self.model, "max_completion_tokens": self.output_tokens, "messages": messages }),
                json!("none"),
            )
        };
        if !self.tools.is_empty() {
            body["tools"] = tools.collect();
            if self.is_planning {
                body["tool_choice"] = no_tool;
            }
        }
        (path, body)
    }

    /// An error is a run's code, and what it means.
    pub(super) fn turn(
        &self,
        family: Family,
        reply: &[u8],
    ) -> Result<Turn, (&'static str, &'static str)> {
        const MALFORMED: &str = "model_reply_malformed";
        let read =
            if family == Family::Anthropic { from_anthropic(reply) } else { from_openai(reply) };
        let (turn, stop) =
            read.ok_or((MALFORMED, "the model's reply is not in its provider's format"))?;
        if ["content_filter", "refusal"].contains(&&*stop) {
            Err(("model_reply_filtered", "the provider stopped the reply for its content"))
        } else if ["length", "max_tokens", "model_context_window_exceeded"].contains(&&*stop) {
            // Half of a call's arguments can be a valid call.
            Err((
                "model_reply_truncated",
                "the model's reply reached its limit; raise policies.runs.max_output_tokens",
            ))
        } else if turn.calls.len() > CALLS_MAX {
            Err((MALFORMED, "the model's reply has more than 64 tool calls"))
        } else if turn.calls.is_empty() && turn.text.trim().is_empty() {
            Err((MALFORMED, "the model's reply has neither text nor a tool call"))
        } else {
            Ok(Turn { was_planning: self.is_planning, ..turn })
        }
    }
}

fn from_openai(reply: &[u8]) -> Option<(Turn, String)> {
    let choice = serde_json::from_slice::<Value>(reply).ok()?.pointer_mut("/choices/0")?.take();
    let mut message = choice["message"].as_object()?.clone();
    // Providers send these empty, and refuse them so.
    message.retain(|_, it| !it.is_null() && it.as_array().is_none_or(|it| !it.is_empty()));
    message.insert("role".into(), "assistant".into());
    let message = Value::Object(message);
    let call = |it: &Value| {
        let arguments =
            Some(it["function"]["arguments"].as_str()?).filter(|it| !it.trim().is_empty());
        let (id, name) = (it["id"].as_str()?.into(), it["function"]["name"].as_str()?.into());
        Some(ToolCall { id, name, arguments: arguments.unwrap_or("{}").into() })
    };
    let calls = message
        .get("tool_calls")
        .map_or(Some(Vec::new()), |it| it.as_array()?.iter().map(call).collect())?;
    let text =
        message["content"].as_str().or(message["refusal"].as_str()).unwrap_or_default().into();
    Some((
        Turn { message: message.to_string(), text, calls, was_planning: false },
        choice["finish_reason"].as_str().unwrap_or_default().into(),
    ))
}

fn from_anthropic(reply: &[u8]) -> Option<(Turn, String)> {
    /// Read apart, so that a call's arguments stay as they were written.
    #[derive(Deserialize)]
    struct Block<'a> {
        r#type: String,
        text: Option<String>,
        id: Option<String>,
        name: Option<String>,
        #[serde(borrow)]
        input: Option<&'a RawValue>,
    }
    #[derive(Deserialize)]
    struct Message<'a> {
        #[serde(borrow)]
        content: &'a RawValue,
        stop_reason: Option<String>,
    }
    let Message { content, stop_reason } = serde_json::from_slice(reply).ok()?;
    let message = format!(r#"{{"role":"assistant","content":{content}}}"#);
    let mut turn = Turn { message, text: String::new(), calls: Vec::new(), was_planning: false };
    for block in serde_json::from_str::<Vec<Block<'_>>>(content.get()).ok()? {
        match &*block.r#type {
            "text" => turn.text += &block.text?,
            "tool_use" => turn.calls.push(ToolCall {
                id: block.id?,
                name: block.name?,
                arguments: block.input.map_or("null", RawValue::get).into(),
            }),
            _ => {}
        }
    }
    Some((turn, stop_reason.unwrap_or_default()))
}
