//! A native run's turns, as `generateContent`.

use serde_json::{Value, json};
use talon_domain::ids::ModelName;
use talon_domain::policy::Provider;
use talon_domain::run::{RunFormat, ToolCall};

use super::VERSIONS;
use crate::providers::conversation::{
    Conversation, RunPrompt, RunReply, RunTool, StopReason, arguments_text, stored_json,
};
use crate::providers::conversation_history::{Call, Item};

/// Gemini refuses a call in the history that has no signature. It takes this one for a call that
/// another model made.
const NO_SIGNATURE: &str = "skip_thought_signature_validator";

pub(super) struct GeminiConversation;

impl Conversation for GeminiConversation {
    fn usual_model(&self) -> &'static str {
        "gemini-3.8-flash"
    }

    fn formats(&self, _provider: &Provider, _model: &ModelName) -> &'static [RunFormat] {
        &[RunFormat::GenerateContent]
    }

    fn path(&self, provider: &Provider, model: &ModelName, _format: RunFormat) -> String {
        let has_version = VERSIONS.iter().any(|version| provider.url.ends_with(version));
        let version = if has_version { "" } else { "/v1beta" };
        // The API's own list of models writes them with this prefix.
        let model = model.as_str().strip_prefix("models/").unwrap_or(model.as_str());
        format!("{version}/models/{model}:generateContent")
    }

    fn request(&self, prompt: &RunPrompt<'_>, history: Vec<Item<'_>>, _format: RunFormat) -> Value {
        let mut body = json!({
            "systemInstruction": { "parts": [{ "text": prompt.instructions }] },
            "contents": contents(history),
            "generationConfig": { "maxOutputTokens": prompt.output_tokens },
        });
        if !prompt.tools.is_empty() {
            let declarations: Vec<_> = prompt.tools.iter().map(declaration).collect();
            body["tools"] = json!([{ "functionDeclarations": declarations }]);
            if prompt.is_planning {
                body["toolConfig"] = json!({ "functionCallingConfig": { "mode": "NONE" } });
            }
        }
        body
    }

    fn reply(&self, reply: &[u8], _format: RunFormat) -> Option<RunReply> {
        read_reply(&serde_json::from_slice(reply).ok()?)
    }
}

fn contents(history: Vec<Item<'_>>) -> Vec<Value> {
    let mut contents = Vec::new();
    for item in history {
        match item {
            Item::User(text) => {
                contents.push(json!({ "role": "user", "parts": [{ "text": text }] }))
            }
            Item::OwnTurn(content) => contents.push(content),
            Item::RetoldTurn { text, calls } => contents.push(retold_content(text, &calls)),
            Item::Result { call, text, is_error } => {
                add_result(&mut contents, result_part(&call, text, is_error));
            }
        }
    }
    contents
}

fn retold_content(text: &str, calls: &[Call<'_>]) -> Value {
    let mut parts = Vec::new();
    if !text.is_empty() {
        parts.push(json!({ "text": text }));
    }
    for call in calls {
        let written = json!({ "id": call.id, "name": call.name, "args": call.arguments() });
        parts.push(json!({ "functionCall": written, "thoughtSignature": NO_SIGNATURE }));
    }
    json!({ "role": "model", "parts": parts })
}

fn result_part(call: &Call<'_>, text: &str, is_error: bool) -> Value {
    let key = if is_error { "error" } else { "output" };
    let mut response = json!({ "name": call.name, "response": { key: text } });
    if !call.id.is_empty() {
        response["id"] = json!(call.id);
    }
    json!({ "functionResponse": response })
}

/// The results of one turn's calls belong in one content, which always follows the model's.
fn add_result(contents: &mut Vec<Value>, part: Value) {
    if let Some(last) = contents.last_mut()
        && last["role"] == "user"
        && let Some(parts) = last["parts"].as_array_mut()
    {
        parts.push(part);
    } else {
        contents.push(json!({ "role": "user", "parts": [part] }));
    }
}

/// The older field `parameters` takes only a part of JSON Schema, without `additionalProperties`.
fn declaration(tool: &RunTool<'_>) -> Value {
    json!({
        "name": tool.name,
        "description": tool.description,
        "parametersJsonSchema": stored_json(tool.schema),
    })
}

fn read_reply(reply: &Value) -> Option<RunReply> {
    if reply["promptFeedback"]["blockReason"].is_string() {
        return Some(RunReply::new(String::new(), String::new(), Vec::new(), StopReason::Filtered));
    }
    let candidate = reply.pointer("/candidates/0")?;
    // A signature can be on any part, even one with empty text, so every part goes back as it is.
    let parts = candidate["content"]["parts"].as_array().map_or(&[][..], Vec::as_slice);
    let mut text = String::new();
    let mut calls = Vec::new();
    for part in parts {
        if let Some(call) = part.get("functionCall") {
            calls.push(ToolCall {
                id: call["id"].as_str().unwrap_or_default().into(),
                name: call["name"].as_str()?.into(),
                arguments: arguments_text(&call["args"]),
            });
        } else if part["thought"] != true {
            text += part["text"].as_str().unwrap_or_default();
        }
    }
    let stop_reason = match candidate["finishReason"].as_str().unwrap_or_default() {
        "MAX_TOKENS" => StopReason::Truncated,
        "SAFETY" | "RECITATION" | "LANGUAGE" | "BLOCKLIST" | "PROHIBITED_CONTENT" | "SPII" => {
            StopReason::Filtered
        }
        // Any text beside a call that the provider threw away is no final answer.
        "MALFORMED_FUNCTION_CALL"
        | "MALFORMED_RESPONSE"
        | "UNEXPECTED_TOOL_CALL"
        | "TOO_MANY_TOOL_CALLS"
        | "MISSING_THOUGHT_SIGNATURE" => return None,
        _ => StopReason::Finished,
    };
    let content = json!({ "role": "model", "parts": parts });
    Some(RunReply::new(content.to_string(), text, calls, stop_reason))
}
