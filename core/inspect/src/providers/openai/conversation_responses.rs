//! A native run's turns, as Responses. The provider stores nothing, so each request has all of them.

use serde_json::{Value, json};
use talon_domain::run::ToolCall;

use super::conversation::OwnName;
use crate::providers::conversation::{
    RunPrompt, RunReply, RunTool, StopReason, arguments_text, stored_json, without_nulls,
};
use crate::providers::conversation_history::{Call, Item};

pub(super) fn request(prompt: &RunPrompt<'_>, history: Vec<Item<'_>>) -> Value {
    let mut body = json!({
        "model": prompt.model,
        "max_output_tokens": prompt.output_tokens,
        "store": false,
        "instructions": prompt.instructions,
        "input": input(history),
    });
    // A model that does not reason may refuse to be asked for its reasoning.
    if !OwnName::new(prompt.model).never_reasons() {
        body["include"] = json!(["reasoning.encrypted_content"]);
    }
    if !prompt.tools.is_empty() {
        body["tools"] = prompt.tools.iter().map(declaration).collect();
        if prompt.is_planning {
            body["tool_choice"] = json!("none");
        }
    }
    body
}

fn input(history: Vec<Item<'_>>) -> Vec<Value> {
    let mut input = Vec::new();
    for item in history {
        match item {
            Item::User(text) => input.push(message("user", text)),
            Item::OwnTurn(Value::Array(output)) => input.extend(output),
            Item::OwnTurn(other) => input.push(other),
            Item::RetoldTurn { text, calls } => {
                if !text.is_empty() {
                    input.push(message("assistant", text));
                }
                input.extend(calls.iter().map(retold_call));
            }
            Item::Result { call, text, .. } => input.push(json!({
                "type": "function_call_output",
                "call_id": call.id,
                "output": text,
            })),
        }
    }
    input
}

fn message(role: &str, text: &str) -> Value {
    json!({ "type": "message", "role": role, "content": text })
}

fn retold_call(call: &Call<'_>) -> Value {
    json!({
        "type": "function_call",
        "call_id": call.id,
        "name": call.name,
        "arguments": call.arguments().to_string(),
    })
}

/// Strict mode would make every argument required, and takes only a part of JSON Schema. Talon checks
/// the arguments itself.
fn declaration(tool: &RunTool<'_>) -> Value {
    json!({
        "type": "function",
        "name": tool.name,
        "description": tool.description,
        "parameters": stored_json(tool.schema),
        "strict": false,
    })
}

pub(super) fn reply(reply: &[u8]) -> Option<RunReply> {
    let reply: Value = serde_json::from_slice(reply).ok()?;
    let output = reply["output"].as_array()?;
    let output: Vec<Value> = output.iter().map(without_nulls).collect::<Option<_>>()?;
    let mut text = String::new();
    let mut calls = Vec::new();
    for item in &output {
        match item["type"].as_str() {
            Some("message") => text.extend(item["content"].as_array()?.iter().filter_map(text_of)),
            Some("function_call") => calls.push(ToolCall {
                id: item["call_id"].as_str()?.into(),
                name: item["name"].as_str()?.into(),
                arguments: arguments_text(&item["arguments"]),
            }),
            _ => {}
        }
    }
    let stop_reason = match reply["status"].as_str() {
        None | Some("completed") => StopReason::Finished,
        Some("incomplete") if reply["incomplete_details"]["reason"] == "content_filter" => {
            StopReason::Filtered
        }
        Some("incomplete") => StopReason::Truncated,
        // A response that has failed, or is still going, holds no turn that could be acted on.
        Some(_) => return None,
    };
    Some(RunReply::new(Value::Array(output).to_string(), text, calls, stop_reason))
}

fn text_of(part: &Value) -> Option<&str> {
    part["text"].as_str().or(part["refusal"].as_str())
}
