//! Errors that come with a status of success, as a whole body or before a stream's first output.

use crate::json::{Kind, Value};

/// The status of an error that does not say what kind it is.
const UNKNOWN_ERROR_STATUS: u16 = 502;
/// The lists in which any family's reply holds what the model has made.
const OUTPUT_LISTS: [&str; 5] = ["choices", "output", "content", "candidates", "data"];

/// Whether a whole reply holds an error and nothing that the model has made.
pub(super) fn is_only_an_error(reply: Value<'_>) -> bool {
    lone_error(reply).is_some()
}

fn lone_error(reply: Value<'_>) -> Option<Value<'_>> {
    // Gemini's compatible API puts its error into an array.
    let reply = if reply.kind() == Kind::Array { only(reply.children())? } else { reply };
    // vLLM and Mistral have the error's fields at the top.
    if reply.string("object") == "error" {
        return Some(reply);
    }
    // OpenRouter puts it into a choice.
    if let Some(choice) = only(reply.list("choices")) {
        let mut fields = choice.get("message").into_iter().flat_map(Value::members);
        let has_message = fields.any(|(key, value)| key.text() != "role" && says_something(value));
        let has_output = has_message || !choice.string("text").is_empty();
        return choice.get("error").filter(|error| says_something(*error) && !has_output);
    }
    let has_output = OUTPUT_LISTS.iter().any(|list| reply.list(list).next().is_some());
    reply.get("error").filter(|error| says_something(*error) && !has_output)
}

fn says_something(value: Value<'_>) -> bool {
    match value.kind() {
        Kind::String => !value.text().is_empty(),
        _ => value.children().next().is_some(),
    }
}

fn only<'d>(mut values: impl Iterator<Item = Value<'d>>) -> Option<Value<'d>> {
    values.next().filter(|_| values.next().is_none())
}

/// The HTTP status with which the provider would have sent this error on its own.
pub(super) fn status_of(reply: Value<'_>) -> u16 {
    let in_an_event = || reply.get("error").or(reply.at(&["response", "error"]));
    let error = lone_error(reply).or_else(in_an_event).unwrap_or(reply);
    let fields = || ["code", "status", "type"].into_iter().filter_map(|key| error.get(key));
    let as_number = fields().find_map(|field| field.text().parse().ok());
    let as_status = as_number.filter(|number| (400..600).contains(number));
    let as_word = || fields().find_map(|field| status_of_word(field.text()));
    as_status.or_else(as_word).unwrap_or(UNKNOWN_ERROR_STATUS)
}

fn status_of_word(word: &str) -> Option<u16> {
    Some(match word {
        "invalid_request_error" | "invalid_prompt" | "context_length_exceeded" => 400,
        "authentication_error" => 401,
        "billing_error" => 402,
        "permission_error" => 403,
        "not_found_error" => 404,
        "request_too_large" => 413,
        "rate_limit_error" | "rate_limit_exceeded" | "too_many_requests" | "insufficient_quota" => {
            429
        }
        "api_error" | "server_error" => 500,
        "server_is_overloaded" => 503,
        "timeout_error" => 504,
        "overloaded_error" => 529,
        _ => return None,
    })
}
