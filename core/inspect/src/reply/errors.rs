//! Talon's refusals, in the shape that each provider's clients raise an error for.

use serde_json::{Value, json};
use talon_domain::Family;

use crate::format::Dialect;

pub fn error_body(family: Family, status: u16, code: &str, message: &str) -> Value {
    match family {
        Family::OpenAi | Family::Azure => {
            json!({ "error": { "message": message, "type": code, "code": code } })
        }
        Family::Anthropic => {
            json!({ "type": "error", "error": { "type": code, "message": message } })
        }
        Family::Gemini => {
            let word = match status {
                401 => "UNAUTHENTICATED",
                403 | 451 => "PERMISSION_DENIED",
                429 => "RESOURCE_EXHAUSTED",
                500.. => "UNAVAILABLE",
                _ => "INVALID_ARGUMENT",
            };
            let kind = "type.googleapis.com/google.rpc.ErrorInfo";
            let details = [json!({ "@type": kind, "reason": code, "domain": "talon" })];
            json!({ "error": { "code": status, "message": message, "status": word, "details": details } })
        }
    }
}

pub(super) fn error_event(dialect: Dialect, status: u16, code: &str, message: &str) -> String {
    let body = |family| error_body(family, status, code, message);
    match dialect {
        Dialect::Chat | Dialect::Data => format!("data: {}\n\n", body(Family::OpenAi)),
        Dialect::Gemini => format!("data: {}\n\n", body(Family::Gemini)),
        Dialect::Anthropic => format!("event: error\ndata: {}\n\n", body(Family::Anthropic)),
        Dialect::Responses => {
            // OpenAI's SDK raises only for an `error` at the top.
            let error = &body(Family::OpenAi)["error"];
            let response =
                json!({ "object": "response", "status": "failed", "error": error, "output": [] });
            let event = json!({ "type": "response.failed", "response": response, "error": error });
            format!("event: response.failed\ndata: {event}\n\n")
        }
    }
}
