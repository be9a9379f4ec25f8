//! A native run's turns, as Messages.

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use talon_domain::ids::ModelName;
use talon_domain::policy::Provider;
use talon_domain::run::{RunFormat, ToolCall};

use crate::providers::conversation::{
    Conversation, RunPrompt, RunReply, RunTool, StopReason, stored_json,
};
use crate::providers::conversation_history::{Call, Item};

pub(super) struct MessagesConversation;

#[derive(Deserialize)]
struct Message<'a> {
    /// The blocks go back to the provider as they were written, since some are signed.
    #[serde(borrow)]
    content: &'a RawValue,
    stop_reason: Option<String>,
}

#[derive(Deserialize)]
struct Block<'a> {
    r#type: String,
    text: Option<String>,
    id: Option<String>,
    name: Option<String>,
    /// A call's arguments stay as they were written.
    #[serde(borrow)]
    input: Option<&'a RawValue>,
}

impl Conversation for MessagesConversation {
    fn usual_model(&self) -> &'static str {
        "claude-haiku-4-5"
    }

    fn formats(&self, _provider: &Provider, _model: &ModelName) -> &'static [RunFormat] {
        &[RunFormat::Messages]
    }

    fn path(&self, _provider: &Provider, _model: &ModelName, _format: RunFormat) -> String {
        "/v1/messages".into()
    }

    fn request(&self, prompt: &RunPrompt<'_>, history: Vec<Item<'_>>, _format: RunFormat) -> Value {
        let mut body = json!({
            "model": prompt.model,
            "max_tokens": prompt.output_tokens,
            "system": prompt.instructions,
            "messages": messages(history),
        });
        if !prompt.tools.is_empty() {
            body["tools"] = prompt.tools.iter().map(declaration).collect();
            if prompt.is_planning {
                body["tool_choice"] = json!({ "type": "none" });
            }
        }
        body
    }

    fn reply(&self, reply: &[u8], _format: RunFormat) -> Option<RunReply> {
        let Message { content, stop_reason } = serde_json::from_slice(reply).ok()?;
        let mut text = String::new();
        let mut calls = Vec::new();
        for block in serde_json::from_str::<Vec<Block<'_>>>(content.get()).ok()? {
            match &*block.r#type {
                "text" => text += &block.text?,
                "tool_use" => calls.push(ToolCall {
                    id: block.id?,
                    name: block.name?,
                    arguments: block.input.map_or("null", RawValue::get).into(),
                }),
                _ => {}
            }
        }
        let message = format!(r#"{{"role":"assistant","content":{content}}}"#);
        let stop_reason = StopReason::from_word(&stop_reason.unwrap_or_default());
        Some(RunReply::new(message, text, calls, stop_reason))
    }
}

fn messages(history: Vec<Item<'_>>) -> Vec<Value> {
    let mut messages = Vec::new();
    for item in history {
        match item {
            Item::User(text) => messages.push(json!({ "role": "user", "content": text })),
            Item::OwnTurn(message) => messages.push(message),
            Item::RetoldTurn { text, calls } => messages.push(retold_message(text, &calls)),
            Item::Result { call, text, is_error } => {
                let result = json!({
                    "type": "tool_result",
                    "tool_use_id": call.id,
                    "content": text,
                    "is_error": is_error,
                });
                add_result(&mut messages, result);
            }
        }
    }
    messages
}

fn retold_message(text: &str, calls: &[Call<'_>]) -> Value {
    let mut blocks = Vec::new();
    // The provider refuses a block of blank text.
    if !text.trim().is_empty() {
        blocks.push(json!({ "type": "text", "text": text }));
    }
    for call in calls {
        let input = call.arguments();
        blocks
            .push(json!({ "type": "tool_use", "id": call.id, "name": call.name, "input": input }));
    }
    json!({ "role": "assistant", "content": blocks })
}

/// The results of one turn's calls belong in one message.
fn add_result(messages: &mut Vec<Value>, result: Value) {
    if let Some(last) = messages.last_mut()
        && last["role"] == "user"
        && let Some(results) = last["content"].as_array_mut()
    {
        results.push(result);
    } else {
        messages.push(json!({ "role": "user", "content": [result] }));
    }
}

fn declaration(tool: &RunTool<'_>) -> Value {
    json!({
        "name": tool.name,
        "description": tool.description,
        "input_schema": stored_json(tool.schema),
    })
}
