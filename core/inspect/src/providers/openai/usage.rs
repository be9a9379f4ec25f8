//! OpenAI's token counts, which Chat Completions and Responses give under different names.

use talon_domain::money::Usage;

use crate::json::Value;

/// The keys of a `usage` object.
pub(super) struct UsageKeys {
    input: &'static str,
    input_details: &'static str,
    output: &'static str,
    output_details: &'static str,
}

pub(super) const CHAT_USAGE: UsageKeys = UsageKeys {
    input: "prompt_tokens",
    input_details: "prompt_tokens_details",
    output: "completion_tokens",
    output_details: "completion_tokens_details",
};

pub(super) const RESPONSES_USAGE: UsageKeys = UsageKeys {
    input: "input_tokens",
    input_details: "input_tokens_details",
    output: "output_tokens",
    output_details: "output_tokens_details",
};

impl UsageKeys {
    /// The reported input includes what was read from the cache and written to it.
    pub(super) fn read(&self, usage: Value<'_>) -> Option<Usage> {
        let all_input = usage.count(self.input)?;
        let detail = |details, name| usage.count_in(details, name).unwrap_or(0);
        let cache_read = detail(self.input_details, "cached_tokens").min(all_input);
        let not_read = all_input - cache_read;
        let cache_write = detail(self.input_details, "cache_write_tokens").min(not_read);
        Some(Usage {
            input: not_read - cache_write,
            cache_read,
            cache_write,
            cache_write_1h: 0,
            output: usage.count(self.output).unwrap_or(0),
            reasoning: detail(self.output_details, "reasoning_tokens"),
        })
    }
}
