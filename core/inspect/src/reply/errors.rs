//! Errors that come with a status of success, as a whole body or as a stream's first event.

use crate::json::{Kind, Value};

/// The status of an error that does not say what kind it is.
const UNKNOWN_ERROR_STATUS: u16 = 502;
/// The lists in which any family's reply holds what the model has made.
const OUTPUT_LISTS: [&str; 5] = ["choices", "output", "content", "candidates", "data"];

/// Whether a whole reply holds an error and nothing that the model has made.
pub(super) fn is_only_an_error(reply: Value<'_>) -> bool {
    let says_something = |error: Value<'_>| match error.kind() {
        Kind::String => !error.text().is_empty(),
        _ => error.members().next().is_some(),
    };
    let has_output = OUTPUT_LISTS.iter().any(|list| reply.list(list).next().is_some());
    reply.get("error").is_some_and(says_something) && !has_output
}

/// The HTTP status with which the provider would have sent this error on its own.
pub(super) fn status_of(reply: Value<'_>) -> u16 {
    let error = reply.get("error").or(reply.at(&["response", "error"])).unwrap_or(reply);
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
