//! What OpenAI bills: the token counts, which Chat Completions and Responses give under different
//! names, and the work of its hosted tools.

use talon_domain::money::{BilledTool, ServiceTier, Usage};

use crate::json::Value;
use crate::work::{ReportedSideWork, ReportedWork};

/// The model of an `image_generation` tool that names none.
const USUAL_IMAGE_MODEL: &str = "gpt-image-2.6-sunburst";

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
        let of_input = |name| usage.count_in(self.input_details, name).unwrap_or(0);
        let of_output = |name| usage.count_in(self.output_details, name).unwrap_or(0);
        // DeepSeek and Mistral have names of their own for what was read from the cache.
        let cache_read = of_input("cached_tokens")
            .max(usage.count("prompt_cache_hit_tokens").unwrap_or(0))
            .max(usage.count("num_cached_tokens").unwrap_or(0))
            .min(all_input);
        let not_read = all_input - cache_read;
        let written = of_input("cache_write_tokens").min(not_read);
        let lifetimes = usage.at(&[self.input_details, "cache_write_tokens_details"]);
        let written_for_12h = lifetimes.and_then(|lifetimes| lifetimes.count("ttl_12h_tokens"));
        let cache_write_12h = written_for_12h.unwrap_or(0).min(written);
        let reasoning =
            of_output("reasoning_tokens").max(usage.count("reasoning_tokens").unwrap_or(0));
        Some(Usage {
            input: not_read - written,
            cache_read,
            cache_write: written - cache_write_12h,
            cache_write_12h,
            output: self.all_output(usage, all_input, reasoning),
            reasoning,
            input_audio: of_input("audio_tokens"),
            input_image: of_input("image_tokens"),
            output_audio: of_output("audio_tokens"),
            output_image: of_output("image_tokens"),
            ..Usage::default()
        })
    }

    /// OpenAI's count of output includes reasoning. Other providers leave that out of it, which shows
    /// in their total, or in reasoning that is more than the count.
    fn all_output(&self, usage: Value<'_>, all_input: u64, reasoning: u64) -> u64 {
        let mut output = usage.count(self.output).unwrap_or(0);
        if reasoning > output {
            output = output.saturating_add(reasoning);
        }
        output.max(usage.count("total_tokens").unwrap_or(0).saturating_sub(all_input))
    }
}

/// OpenAI's search models search once for each call, and do not say so.
pub(super) fn always_searches(model: &str) -> bool {
    model.contains("-search-preview") || model.contains("-search-api")
}

/// The fee that an item of a response's output stands for.
pub(super) fn billed_tool(item: Value<'_>) -> Option<BilledTool> {
    // Opening a page or looking through one is free.
    let is_a_search =
        || item.get("action").is_none_or(|action| matches!(action.string("type"), "search" | ""));
    let tool = match item.string("type") {
        "web_search_call" if is_a_search() => BilledTool::WebSearch,
        "file_search_call" => BilledTool::FileSearch,
        "code_interpreter_call" => BilledTool::CodeExecution,
        "image_generation_call" => BilledTool::ImageGeneration,
        _ => return None,
    };
    (item.string("status") != "failed").then_some(tool)
}

/// What a response's hosted tools have done. Its `tool_usage` knows best, but may be missing.
pub(super) fn hosted_work(response: Value<'_>) -> ReportedWork<'_> {
    let uses_of = |tool| {
        response.list("output").filter(|item| billed_tool(*item) == Some(tool)).count() as u64
    };
    let mut work = ReportedWork::default();
    let billed =
        response.get("tool_usage").and_then(|all| all.count_in("web_search", "num_requests"));
    work.add_uses(BilledTool::WebSearch, billed.unwrap_or(uses_of(BilledTool::WebSearch)));
    for tool in [BilledTool::FileSearch, BilledTool::CodeExecution] {
        work.add_uses(tool, uses_of(tool));
    }

    match image_usage(response) {
        Some(usage) => {
            let tier = Some(ServiceTier::Standard);
            work.side_work.push(ReportedSideWork { model: image_model(response), tier, usage });
        }
        None => work.add_uses(BilledTool::ImageGeneration, uses_of(BilledTool::ImageGeneration)),
    }
    work
}

/// The tokens of all the images that were made, or `None` if the response counts none.
fn image_usage(response: Value<'_>) -> Option<Usage> {
    let counts = response.at(&["tool_usage", "image_gen"])?;
    let mut usage = RESPONSES_USAGE.read(counts)?;
    if counts.get("output_tokens_details").is_none() {
        usage.output_image = usage.output;
    }
    let cache_read = counts.count("cached_tokens").unwrap_or(0).min(usage.input);
    let cached_images = counts.count_in("cached_tokens_details", "cached_image_tokens");
    usage.input -= cache_read;
    usage.cache_read += cache_read;
    usage.input_image = usage.input_image.saturating_sub(cached_images.unwrap_or(0));
    (usage != Usage::default()).then_some(usage)
}

/// A response repeats the request's tools.
fn image_model(response: Value<'_>) -> &str {
    let tool = response.list("tools").find(|tool| tool.string("type") == "image_generation");
    let named = tool.map(|tool| tool.string("model")).filter(|model| !model.is_empty());
    named.unwrap_or(USUAL_IMAGE_MODEL)
}
