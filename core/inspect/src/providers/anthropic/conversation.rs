//! A native run's turns, as Messages.

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use talon_domain::policy::Provider;
use talon_domain::run::{Said, ToolCall, Transcript, Turn};

use crate::providers::conversation::{
    Conversation, RunPrompt, RunReply, RunTool, StopReason, stored_json,
};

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

    fn path(&self, _provider: &Provider) -> &'static str {
        "/v1/messages"
    }

    fn request(&self, prompt: &RunPrompt<'_>) -> Value {
        let mut body = json!({
            "model": prompt.model,
            "max_tokens": prompt.output_tokens,
            "system": prompt.instructions,
            "messages": messages(prompt.transcript),
        });
        if !prompt.tools.is_empty() {
            body["tools"] = prompt.tools.iter().map(declaration).collect();
            if prompt.is_planning {
                body["tool_choice"] = json!({ "type": "none" });
            }
        }
        body
    }

    fn reply(&self, reply: &[u8]) -> Option<RunReply> {
        let Message { content, stop_reason } = serde_json::from_slice(reply).ok()?;
        let mut turn = Turn {
            message: format!(r#"{{"role":"assistant","content":{content}}}"#),
            text: String::new(),
            calls: Vec::new(),
            was_planning: false,
        };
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
        let stop_reason = StopReason::from_word(&stop_reason.unwrap_or_default());
        Some(RunReply { turn, stop_reason })
    }
}

fn messages(transcript: &Transcript) -> Vec<Value> {
    let mut messages = Vec::new();
    let mut unanswered_calls = [].iter();
    for said in &transcript.0 {
        match said {
            Said::Prompt(text) | Said::Notice(text) => {
                messages.push(json!({ "role": "user", "content": text }));
            }
            Said::Turn(turn) => {
                unanswered_calls = turn.calls.iter();
                messages.push(stored_json(&turn.message));
            }
            Said::Result { text, is_error } => {
                let result = json!({
                    "type": "tool_result",
                    "tool_use_id": unanswered_calls.next().map(|call| &call.id),
                    "content": text,
                    "is_error": is_error,
                });
                add_result(&mut messages, result);
            }
            Said::Ending(_) => {}
        }
    }
    messages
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
