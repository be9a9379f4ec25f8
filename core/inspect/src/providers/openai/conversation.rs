//! A native run's turns, as Chat Completions.

use serde_json::{Value, json};
use talon_domain::policy::Provider;
use talon_domain::run::{Said, ToolCall, Turn};

use crate::providers::conversation::{
    Conversation, RunPrompt, RunReply, RunTool, StopReason, stored_json,
};

pub(in crate::providers) struct ChatConversation;

impl Conversation for ChatConversation {
    fn usual_model(&self) -> &'static str {
        "gpt-5.4-mini"
    }

    fn path(&self, _provider: &Provider) -> &'static str {
        "/v1/chat/completions"
    }

    fn request(&self, prompt: &RunPrompt<'_>) -> Value {
        let mut body = json!({
            "model": prompt.model,
            "max_completion_tokens": prompt.output_tokens,
            "messages": messages(prompt),
        });
        if !prompt.tools.is_empty() {
            body["tools"] = prompt.tools.iter().map(declaration).collect();
            if prompt.is_planning {
                body["tool_choice"] = json!("none");
            }
        }
        body
    }

    fn reply(&self, reply: &[u8]) -> Option<RunReply> {
        let reply: Value = serde_json::from_slice(reply).ok()?;
        let choice = reply.pointer("/choices/0")?;
        let message = message_to_send_back(&choice["message"])?;
        let calls = match message.get("tool_calls") {
            Some(calls) => calls.as_array()?.iter().map(tool_call).collect::<Option<_>>()?,
            None => Vec::new(),
        };
        let text = message["content"].as_str().or(message["refusal"].as_str());
        let turn = Turn {
            message: message.to_string(),
            text: text.unwrap_or_default().into(),
            calls,
            was_planning: false,
        };
        let finish_reason = choice["finish_reason"].as_str().unwrap_or_default();
        Some(RunReply { turn, stop_reason: StopReason::from_word(finish_reason) })
    }
}

fn messages(prompt: &RunPrompt<'_>) -> Vec<Value> {
    let mut messages = vec![json!({ "role": "system", "content": prompt.instructions })];
    let mut unanswered_calls = [].iter();
    for said in &prompt.transcript.0 {
        match said {
            Said::Prompt(text) | Said::Notice(text) => {
                messages.push(json!({ "role": "user", "content": text }));
            }
            Said::Turn(turn) => {
                unanswered_calls = turn.calls.iter();
                messages.push(stored_json(&turn.message));
            }
            Said::Result { text, .. } => {
                let call_id = unanswered_calls.next().map(|call| &call.id);
                messages.push(json!({ "role": "tool", "tool_call_id": call_id, "content": text }));
            }
            Said::Ending(_) => {}
        }
    }
    messages
}

fn declaration(tool: &RunTool<'_>) -> Value {
    let function = json!({
        "name": tool.name,
        "description": tool.description,
        "parameters": stored_json(tool.schema),
    });
    json!({ "type": "function", "function": function })
}

/// Providers send nulls and empty lists in a reply that they refuse in a request.
fn message_to_send_back(message: &Value) -> Option<Value> {
    let mut fields = message.as_object()?.clone();
    fields.retain(|_, value| !value.is_null() && !value.as_array().is_some_and(Vec::is_empty));
    fields.insert("role".into(), "assistant".into());
    Some(Value::Object(fields))
}

fn tool_call(call: &Value) -> Option<ToolCall> {
    let arguments = call["function"]["arguments"].as_str()?;
    Some(ToolCall {
        id: call["id"].as_str()?.into(),
        name: call["function"]["name"].as_str()?.into(),
        arguments: if arguments.trim().is_empty() { "{}" } else { arguments }.into(),
    })
}
