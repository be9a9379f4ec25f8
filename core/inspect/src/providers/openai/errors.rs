//! Talon's refusals, in the shapes for which OpenAI's SDKs raise an error.

use serde_json::{Value, json};

pub(super) fn body(code: &str, message: &str) -> Value {
    json!({ "error": { "message": message, "type": code, "code": code } })
}

pub(in crate::providers) fn chat_event(code: &str, message: &str) -> String {
    format!("data: {}\n\n", body(code, message))
}

pub(super) fn responses_event(code: &str, message: &str) -> String {
    let error = &body(code, message)["error"];
    let response =
        json!({ "object": "response", "status": "failed", "error": error, "output": [] });
    // The SDK raises only for an `error` at the top of the event.
    let event = json!({ "type": "response.failed", "response": response, "error": error });
    format!("event: response.failed\ndata: {event}\n\n")
}
