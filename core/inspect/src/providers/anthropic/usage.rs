//! What Anthropic bills: the counts of a message, and the iterations that those leave out.

use talon_domain::money::{BilledTool, ServiceTier, Usage};

use crate::json::Value;
use crate::work::{ReportedSideWork, ReportedWork, ShownWork};

/// Reads a `usage` object, or one of its iterations.
///
/// A later event has running totals, but only for the fields that it has.
pub(super) fn read(usage: Value<'_>, earlier: Option<Usage>) -> Option<Usage> {
    if usage.count("input_tokens").is_none() && usage.count("output_tokens").is_none() {
        return None;
    }
    let earlier = earlier.unwrap_or_default();
    let written = total(usage, "cache_creation_input_tokens", earlier.all_cache_writes());
    let written_for_1h = usage.count_in("cache_creation", "ephemeral_1h_input_tokens");
    let cache_write_1h = written_for_1h.unwrap_or(earlier.cache_write_1h).min(written);
    let reasoning = usage.count_in("output_tokens_details", "thinking_tokens");
    Some(Usage {
        input: total(usage, "input_tokens", earlier.input),
        cache_read: total(usage, "cache_read_input_tokens", earlier.cache_read),
        cache_write: written - cache_write_1h,
        cache_write_1h,
        output: total(usage, "output_tokens", earlier.output),
        reasoning: reasoning.unwrap_or(earlier.reasoning),
        ..Usage::default()
    })
}

/// One count, with what compaction used, which the provider reports apart.
fn total(usage: Value<'_>, name: &str, earlier: u64) -> u64 {
    let compaction_counts = iterations(usage, "compaction").filter_map(|step| step.count(name));
    compaction_counts.fold(usage.count(name).unwrap_or(earlier), u64::saturating_add)
}

fn iterations<'d>(usage: Value<'d>, kind: &'static str) -> impl Iterator<Item = Value<'d>> {
    usage.list("iterations").filter(move |step| step.string("type") == kind)
}

/// What a message, or an event that updates one, says has run.
pub(super) fn work(message: Value<'_>) -> ReportedWork<'_> {
    let mut work = ReportedWork { model: message.string("model"), ..ReportedWork::default() };
    let Some(usage) = message.get("usage") else { return work };
    // A `service_tier` of `standard` says nothing about the speed.
    work.tier = match (usage.string("speed"), usage.string("service_tier")) {
        (speed @ "fast", _) | (speed, "standard" | "") => speed,
        (_, tier) => tier,
    };
    let region = usage.string("inference_geo");
    if !matches!(region, "global" | "not_available") {
        work.region = region;
    }
    let searches = usage.count_in("server_tool_use", "web_search_requests");
    work.add_uses(BilledTool::WebSearch, searches.unwrap_or(0));
    work.longest_input = longest_input(usage);

    for advice in iterations(usage, "advisor_message") {
        work.side_work.extend(side_work(advice, Some(ServiceTier::Standard)));
    }
    // After a fallback, the message's own counts are only those of the model that answered.
    if let Some(answer) = iterations(usage, "fallback_message").last() {
        work.model = answer.string("model");
        for attempt in iterations(usage, "message") {
            if attempt.string("model") != work.model {
                work.side_work.extend(side_work(attempt, None));
            }
        }
    }
    work
}

/// The input of the longest iteration but an advisor's, if there are several.
fn longest_input(usage: Value<'_>) -> Option<u64> {
    let own = || usage.list("iterations").filter(|step| step.string("type") != "advisor_message");
    let inputs = own().filter_map(|step| Some(read(step, None)?.all_input()));
    inputs.max().filter(|_| own().count() > 1)
}

/// The work whose result is in a block of a stream.
pub(super) fn shown_work(block: Value<'_>) -> Option<ShownWork> {
    if block.get("content")?.string("type").ends_with("_error") {
        return None;
    }
    match block.string("type") {
        "web_search_tool_result" => Some(ShownWork::Use(BilledTool::WebSearch)),
        "advisor_tool_result" => Some(ShownWork::Advice),
        _ => None,
    }
}

fn side_work(iteration: Value<'_>, tier: Option<ServiceTier>) -> Option<ReportedSideWork<'_>> {
    let usage = read(iteration, None)?;
    Some(ReportedSideWork { model: iteration.string("model"), tier, usage })
}
