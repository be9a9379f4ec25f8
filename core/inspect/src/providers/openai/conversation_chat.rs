//! A native run's turns, as Chat Completions.

use serde_json::{Value, json};
use talon_domain::run::ToolCall;

use crate::providers::conversation::{
    RunPrompt, RunReply, RunTool, StopReason, arguments_text, stored_json, without_nulls,
};
use crate::providers::conversation_history::{Call, Item};

/// Stands for a reply that Talon discarded. Mistral refuses a user's message straight after a tool's.
const DISCARDED_REPLY: &str = "[discarded]";

/// `cap_field` is the name under which the provider takes the cap on output.
pub(super) fn request(prompt: &RunPrompt<'_>, history: Vec<Item<'_>>, cap_field: &str) -> Value {
    let mut body = json!({
        "model": prompt.model,
        cap_field: prompt.output_tokens,
        "messages": messages(prompt.instructions, history),
    });
    if !prompt.tools.is_empty() {
        body["tools"] = prompt.tools.iter().map(declaration).collect();
        if prompt.is_planning {
            body["tool_choice"] = json!("none");
        }
    }
    body
}

fn messages(instructions: &str, history: Vec<Item<'_>>) -> Vec<Value> {
    let mut messages = vec![json!({ "role": "system", "content": instructions })];
    for item in history {
        match item {
            Item::User(text) => {
                if messages.last().is_some_and(|last| last["role"] == "tool") {
                    messages.push(json!({ "role": "assistant", "content": DISCARDED_REPLY }));
                }
                messages.push(json!({ "role": "user", "content": text }));
            }
            Item::OwnTurn(message) => messages.push(message),
            Item::RetoldTurn { text, calls } => messages.push(retold_message(text, &calls)),
            Item::Result { call, text, .. } => {
                messages.push(json!({ "role": "tool", "tool_call_id": call.id, "content": text }));
            }
        }
    }
    messages
}

fn retold_message(text: &str, calls: &[Call<'_>]) -> Value {
    let written = |call: &Call<'_>| {
        let function = json!({ "name": call.name, "arguments": call.arguments().to_string() });
        json!({ "id": call.id, "type": "function", "function": function })
    };
    let mut message = json!({ "role": "assistant", "content": text });
    if !calls.is_empty() {
        message["tool_calls"] = calls.iter().map(written).collect();
    }
    message
}

fn declaration(tool: &RunTool<'_>) -> Value {
    let function = json!({
        "name": tool.name,
        "description": tool.description,
        "parameters": stored_json(tool.schema),
    });
    json!({ "type": "function", "function": function })
}

pub(super) fn reply(reply: &[u8]) -> Option<RunReply> {
    let reply: Value = serde_json::from_slice(reply).ok()?;
    let choice = reply.pointer("/choices/0")?;
    let message = message_to_send_back(&choice["message"])?;
    let calls = match message.get("tool_calls") {
        Some(calls) => calls.as_array()?.iter().map(tool_call).collect::<Option<_>>()?,
        None => Vec::new(),
    };
    let stop_reason = StopReason::from_word(choice["finish_reason"].as_str().unwrap_or_default());
    Some(RunReply::new(message.to_string(), text_of(&message), calls, stop_reason))
}

/// Providers also refuse the empty lists that they send.
fn message_to_send_back(message: &Value) -> Option<Value> {
    let mut message = without_nulls(message)?;
    message.as_object_mut()?.retain(|_, value| !value.as_array().is_some_and(Vec::is_empty));
    message["role"] = "assistant".into();
    Some(message)
}

/// Mistral's reasoning models write a list of parts, of which some are thoughts.
fn text_of(message: &Value) -> String {
    match &message["content"] {
        Value::String(text) => text.clone(),
        Value::Array(parts) => {
            let texts = parts.iter().filter(|part| part["type"] == "text");
            texts.filter_map(|part| part["text"].as_str()).collect()
        }
        _ => message["refusal"].as_str().unwrap_or_default().into(),
    }
}

fn tool_call(call: &Value) -> Option<ToolCall> {
    Some(ToolCall {
        id: call["id"].as_str()?.into(),
        name: call["function"]["name"].as_str()?.into(),
        arguments: arguments_text(&call["function"]["arguments"]),
    })
}
