//! What a call should cost, from the bytes that the model server sent. It shares no code with
//! Talon's own reading of usage.

use serde_json::Value;
use talon_standins::RecordedCall;

/// Each kind of token has its own price, so a token that is counted as the wrong kind shows.
pub(super) const PRICES: &str = "providers:
  openai:
    models:
      smollm2: &prices {input_per_1m: 7, cache_read_per_1m: 2, output_per_1m: 31}
  anthropic:
    models:
      smollm2: *prices
";

/// The token counts that the server reported for one call. They do not overlap.
#[derive(Debug)]
pub(super) struct ServerUsage {
    pub(super) uncached_input: u64,
    pub(super) cached_input: u64,
    pub(super) output: u64,
}

impl ServerUsage {
    /// Returns `None` if the reply reports no usage.
    pub(super) fn of(call: &RecordedCall) -> Option<Self> {
        let usage = reported_usage(str::from_utf8(&call.reply).unwrap())?;
        let count = |pointer: &str| {
            let count = usage.pointer(pointer).and_then(Value::as_u64);
            count.unwrap_or_else(|| panic!("the server's usage has no {pointer}: {usage}"))
        };
        let counts = match call.request.uri.path() {
            "/v1/chat/completions" => {
                let cached_input = count("/prompt_tokens_details/cached_tokens");
                let uncached_input = count("/prompt_tokens") - cached_input;
                Self { uncached_input, cached_input, output: count("/completion_tokens") }
            }
            "/v1/responses" => {
                let cached_input = count("/input_tokens_details/cached_tokens");
                let uncached_input = count("/input_tokens") - cached_input;
                Self { uncached_input, cached_input, output: count("/output_tokens") }
            }
            "/v1/messages" => Self {
                uncached_input: count("/input_tokens"),
                cached_input: count("/cache_read_input_tokens"),
                output: count("/output_tokens"),
            },
            "/v1/embeddings" => {
                Self { uncached_input: count("/prompt_tokens"), cached_input: 0, output: 0 }
            }
            path => panic!("the model server got a call to {path}"),
        };
        Some(counts)
    }

    /// Returns the cost at [`PRICES`]. A dollar for a million tokens is a micro-dollar for one.
    pub(super) fn cost_micro_usd(&self) -> u64 {
        7 * self.uncached_input + 2 * self.cached_input + 31 * self.output
    }
}

/// Returns the `usage` object of a whole reply or a stream. A later event's counts replace earlier
/// ones.
fn reported_usage(reply: &str) -> Option<Value> {
    let mut documents: Vec<&str> =
        reply.lines().filter_map(|line| line.strip_prefix("data: ")).collect();
    if documents.is_empty() {
        documents.push(reply);
    }
    documents.retain(|document| *document != "[DONE]");

    let mut usage = serde_json::Map::new();
    for document in documents {
        let document: Value = serde_json::from_str(document).unwrap();
        for pointer in ["/usage", "/message/usage", "/response/usage"] {
            if let Some(Value::Object(counts)) = document.pointer(pointer) {
                usage.extend(counts.clone());
            }
        }
    }
    if usage.is_empty() { None } else { Some(Value::Object(usage)) }
}
