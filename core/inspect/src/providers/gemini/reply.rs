//! Gemini's replies. An event of a stream has the same shape as a whole reply.

use serde_json::json;
use talon_domain::content::Zone;
use talon_domain::money::{BilledTool, Usage};

use super::request::{self, is_signed_thought, is_thought};
use crate::event::{LaneId, Meaning};
use crate::json::Value;
use crate::providers::format::ReplyFormat;
use crate::role::Role::{self, *};
use crate::role::in_reply::{CALLED, ID, TEXT};
use crate::role::{Field, TOOL_CONTENT};
use crate::work::ReportedWork;

const REPLY: &[Field] = &[
    (
        "candidates",
        Object(&[
            ("content", Object(&[("parts", By(part))])),
            ("logprobsResult", Logprobs),
            ("avgLogprobs", Number),
            ("continuationToken", Opaque),
            ("groundingMetadata", Object(&[("googleMapsWidgetContextToken", Opaque)])),
        ]),
    ),
    ("usageMetadata", Ignored),
    ("modelVersion", Opaque),
    ("responseId", Opaque),
];

fn part(part: Value<'_>) -> Role {
    const PART: Role = Object(&[
        TEXT,
        ("thoughtSignature", Opaque),
        ("functionCall", Object(&[ID, CALLED, ("args", TOOL_CONTENT)])),
    ]);
    match part.get("text").or(part.get("functionCall")) {
        Some(_) if is_signed_thought(part) => In(Zone::Signed, &PART),
        Some(_) => PART,
        None => request::part(part),
    }
}

pub(super) fn error_body(status: u16, code: &str, message: &str) -> serde_json::Value {
    let status_name = match status {
        401 => "UNAUTHENTICATED",
        403 | 451 => "PERMISSION_DENIED",
        429 => "RESOURCE_EXHAUSTED",
        500.. => "UNAVAILABLE",
        _ => "INVALID_ARGUMENT",
    };
    let detail = json!({
        "@type": "type.googleapis.com/google.rpc.ErrorInfo",
        "reason": code,
        "domain": "talon",
    });
    json!({
        "error": { "code": status, "message": message, "status": status_name, "details": [detail] },
    })
}

/// The actions of `computerUse` in a browser. A reply calls them like the caller's own functions.
const COMPUTER_ACTIONS: [&str; 13] = [
    "click_at",
    "drag_and_drop",
    "go_back",
    "go_forward",
    "hover_at",
    "key_combination",
    "navigate",
    "open_web_browser",
    "scroll_at",
    "scroll_document",
    "search",
    "type_text_at",
    "wait_5_seconds",
];

pub(in crate::providers) struct CandidatesReply;

impl ReplyFormat for CandidatesReply {
    fn whole(&self) -> Role {
        Object(REPLY)
    }

    fn interpret<'d>(&self, event: Value<'d>, meaning: &mut Meaning<'d>) {
        meaning.scopes_are_answers = true;
        meaning.earlier_usage_may_be_final = true;
        meaning.finishes = event.at(&["promptFeedback", "blockReason"]).is_some();
        for candidate in event.list("candidates") {
            interpret_candidate(candidate, meaning);
        }
    }

    /// The reported prompt includes the cache. Thoughts and the prompts of tools come on top.
    fn usage(&self, reply: Value<'_>, _earlier: Option<Usage>) -> Option<Usage> {
        let usage = reply.get("usageMetadata")?;
        let prompt = usage.count("promptTokenCount")?;
        let count = |name| usage.count(name).unwrap_or(0);
        let cache_read = count("cachedContentTokenCount").min(prompt);
        let reasoning = count("thoughtsTokenCount");
        let not_cached = |modality| {
            let cached = tokens_of(usage, "cacheTokensDetails", modality);
            tokens_of(usage, "promptTokensDetails", modality).saturating_sub(cached)
        };
        Some(Usage {
            input: (prompt - cache_read).saturating_add(count("toolUsePromptTokenCount")),
            cache_read,
            output: count("candidatesTokenCount").saturating_add(reasoning),
            reasoning,
            input_audio: not_cached("AUDIO"),
            input_image: not_cached("IMAGE"),
            cache_read_audio: tokens_of(usage, "cacheTokensDetails", "AUDIO"),
            output_audio: tokens_of(usage, "candidatesTokensDetails", "AUDIO"),
            output_image: tokens_of(usage, "candidatesTokensDetails", "IMAGE"),
            ..Usage::default()
        })
    }

    fn work<'d>(&self, reply: Value<'d>) -> ReportedWork<'d> {
        let model = reply.string("modelVersion").trim_start_matches("models/");
        let usage = reply.get("usageMetadata");
        let tier = usage.and_then(|usage| usage.get("serviceTier").or(usage.get("trafficType")));
        let mut work =
            ReportedWork { model, tier: tier.map_or("", Value::text), ..ReportedWork::default() };
        let candidates = reply.list("candidates");
        for grounding in candidates.filter_map(|candidate| candidate.get("groundingMetadata")) {
            let queries = grounding.list("webSearchQueries");
            let queries = queries.chain(grounding.list("imageSearchQueries"));
            let searches = queries.filter(|query| !query.text().is_empty()).count() as u64;
            let has_source =
                |kind| grounding.list("groundingChunks").any(|chunk| chunk.get(kind).is_some());
            // Where all sources are places, the queries went to Google Maps.
            if has_source("maps") && !has_source("web") {
                work.add_uses(BilledTool::GoogleMaps, searches.max(1));
            } else {
                work.add_uses(BilledTool::WebSearch, searches);
            }
        }
        work
    }

    fn toolset_with(&self, member: &str) -> Option<&'static str> {
        COMPUTER_ACTIONS.contains(&member).then_some("computer_use")
    }

    fn error_event(&self, status: u16, code: &str, message: &str) -> String {
        format!("data: {}\n\n", error_body(status, code, message))
    }

    /// Without `alt=sse` in the query, the events come as one array.
    fn streams_as_array(&self) -> bool {
        true
    }
}

/// The tokens of one modality in a list that splits up a count.
fn tokens_of(usage: Value<'_>, list: &str, modality: &str) -> u64 {
    let entry = usage.list(list).find(|entry| entry.string("modality") == modality);
    entry.and_then(|entry| entry.count("tokenCount")).unwrap_or(0)
}

fn interpret_candidate<'d>(candidate: Value<'d>, meaning: &mut Meaning<'d>) {
    let scope = candidate.count("index").unwrap_or(0);
    let has_finished = candidate.get("finishReason").is_some();
    meaning.finishes |= has_finished;
    let mut ends_text = has_finished;
    for part in candidate.get("content").into_iter().flat_map(|content| content.list("parts")) {
        let field = if is_thought(part) { "thought" } else { "text" };
        let text = part.get("text").filter(|_| !is_signed_thought(part));
        ends_text |= text.is_none();
        meaning.is_unreadable |= part.at(&["functionCall", "partialArgs"]).is_some();
        meaning.add_prose(LaneId::text(scope, field), text);
    }
    if ends_text {
        meaning.closes.push(scope);
    }
}
