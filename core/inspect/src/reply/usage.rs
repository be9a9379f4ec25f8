//! Each provider's counts, made into counts that do not overlap.

use talon_domain::Usage;

use crate::format::Dialect;
use crate::json::Value;

/// Whether this reply or event held counts. A reported zero is a count, and a missing one is not.
pub(super) fn read(dialect: Dialect, root: Value<'_>, usage: &mut Option<Usage>) -> bool {
    let own_or_in = |holder| root.get("usage").or_else(|| root.get(holder)?.get("usage"));
    let read = match dialect {
        Dialect::Chat | Dialect::Data => root.get("usage").and_then(|it| openai(it, CHAT)),
        Dialect::Responses => own_or_in("response").and_then(|it| openai(it, RESPONSES)),
        Dialect::Anthropic => own_or_in("message").and_then(|it| anthropic(it, *usage)),
        Dialect::Gemini => root.get("usageMetadata").and_then(gemini),
    };
    *usage = read.or(*usage);
    read.is_some()
}

const CHAT: [&str; 4] =
    ["prompt_tokens", "prompt_tokens_details", "completion_tokens", "completion_tokens_details"];
const RESPONSES: [&str; 4] =
    ["input_tokens", "input_tokens_details", "output_tokens", "output_tokens_details"];

fn detail(usage: Value<'_>, details: &str, name: &str) -> Option<u64> {
    usage.get(details)?.count(name)
}

/// The input includes what was read from the cache and written to it.
fn openai(usage: Value<'_>, [input, of_input, output, of_output]: [&str; 4]) -> Option<Usage> {
    let all = usage.count(input)?;
    let cache_read = detail(usage, of_input, "cached_tokens").unwrap_or(0).min(all);
    let cache_write =
        detail(usage, of_input, "cache_write_tokens").unwrap_or(0).min(all - cache_read);
    Some(Usage {
        input: all - cache_read - cache_write,
        cache_read,
        cache_write,
        cache_write_1h: 0,
        output: usage.count(output).unwrap_or(0),
        reasoning: detail(usage, of_output, "reasoning_tokens").unwrap_or(0),
    })
}

/// A later event has running totals, for the fields that it has. Compaction is in none of them.
fn anthropic(usage: Value<'_>, before: Option<Usage>) -> Option<Usage> {
    usage.count("input_tokens").or(usage.count("output_tokens"))?;
    let before = before.unwrap_or_default();
    let total = |name: &str, otherwise: u64| {
        let compactions = usage.list("iterations").filter(|it| it.string("type") == "compaction");
        let more = compactions.filter_map(|it| it.count(name));
        more.fold(usage.count(name).unwrap_or(otherwise), u64::saturating_add)
    };
    let written = total("cache_creation_input_tokens", before.cache_write + before.cache_write_1h);
    let lasting = detail(usage, "cache_creation", "ephemeral_1h_input_tokens");
    let cache_write_1h = lasting.unwrap_or(before.cache_write_1h).min(written);
    Some(Usage {
        input: total("input_tokens", before.input),
        cache_read: total("cache_read_input_tokens", before.cache_read),
        cache_write: written - cache_write_1h,
        cache_write_1h,
        output: total("output_tokens", before.output),
        reasoning: detail(usage, "output_tokens_details", "thinking_tokens")
            .unwrap_or(before.reasoning),
    })
}

/// The prompt includes the cache. Thoughts and the prompts of tools come on top.
fn gemini(usage: Value<'_>) -> Option<Usage> {
    let (prompt, count) = (usage.count("promptTokenCount")?, |name| usage.count(name).unwrap_or(0));
    let (cache_read, reasoning) =
        (count("cachedContentTokenCount").min(prompt), count("thoughtsTokenCount"));
    Some(Usage {
        input: (prompt - cache_read).saturating_add(count("toolUsePromptTokenCount")),
        cache_read,
        output: count("candidatesTokenCount").saturating_add(reasoning),
        reasoning,
        ..Usage::default()
    })
}
