//! The replies of Gemini's Interactions, whole or as events.

use serde_json::json;
use talon_domain::content::Zone;
use talon_domain::money::{BilledTool, Usage};

use super::interactions_request;
use super::reply::CandidatesReply;
use crate::event::{Holds, LaneId, Meaning, Seen};
use crate::json::Value;
use crate::providers::format::ReplyFormat;
use crate::role::Field;
use crate::role::Role::{self, *};
use crate::role::in_reply::{ARGUMENTS, CALLED, ID, MODEL, TEXT, USAGE};
use crate::walk::last_segment;
use crate::work::{ReportedWork, StoredInReply};

const INTERACTION: &[Field] = &[
    ID,
    MODEL,
    USAGE,
    ("steps", By(step)),
    ("outputs", By(step)),
    ("output_text", Prose),
    ("input", By(interactions_request::step)),
    ("previous_interaction_id", Opaque),
    ("environment_id", Opaque),
    ("continuation_ids", Opaque),
    ("continuation_token", Opaque),
    // An interaction repeats the request's tools and environment, which may hold the caller's own
    // credentials.
    ("tools", Ignored),
    ("environment", Ignored),
];

const EVENT: &[Field] = &[
    ("event_id", Opaque),
    ("interaction_id", Opaque),
    ("continuation_token", Opaque),
    ("interaction", Object(INTERACTION)),
    ("step", By(step)),
    ("delta", By(step)),
    ("metadata", Ignored),
    ("step_usage", Ignored),
    USAGE,
];

/// A step, a piece of content in one, or what an event adds to one.
fn step(value: Value<'_>) -> Role {
    match value.string("type") {
        "text" => Object(&[TEXT]),
        "function_call" => Object(&[ID, CALLED, ARGUMENTS, ("signature", Opaque)]),
        "arguments_delta" => Object(&[ARGUMENTS]),
        "thought_signature" => Object(&[("signature", Opaque)]),
        "model_output" | "thought_summary" => Object(&[("content", By(step))]),
        _ => interactions_request::step(value),
    }
}

pub(super) struct InteractionReply;

impl ReplyFormat for InteractionReply {
    fn whole(&self) -> Role {
        Object(INTERACTION)
    }

    fn event(&self) -> Role {
        Object(EVENT)
    }

    fn interpret<'d>(&self, event: Value<'d>, meaning: &mut Meaning<'d>) {
        let scope = event.count("index").unwrap_or(0);
        match (event.string("event_type"), event.get("step").or(event.get("delta"))) {
            ("step.start", Some(step)) if step.string("type") == "function_call" => {
                meaning.opens = Some(LaneId::call(scope));
            }
            ("step.start", Some(step)) if step.string("type") == "model_output" => {
                for text in step.list("content").filter_map(|content| content.get("text")) {
                    meaning.add_prose(LaneId::text(scope, "text"), Some(text));
                }
            }
            ("step.delta", Some(delta)) => interpret_delta(scope, delta, meaning),
            ("step.stop", _) => meaning.closes.push(scope),
            ("interaction.created" | "interaction.status_update", _) => meaning.is_opening = true,
            ("interaction.completed", _) => {
                meaning.finishes = true;
                meaning.is_last = true;
                meaning.seen = Seen::Again;
            }
            _ => {}
        }
    }

    /// The reported input includes the cache. Thoughts and the prompts of tools come on top.
    fn usage(&self, reply: Value<'_>, _earlier: Option<Usage>) -> Option<Usage> {
        let usage = counts_in(reply)?;
        let all_input = usage.count("total_input_tokens")?;
        let count = |name| usage.count(name).unwrap_or(0);
        let tokens_of = |list, modality| {
            let entry = usage.list(list).find(|entry| entry.string("modality") == modality);
            entry.and_then(|entry| entry.count("tokens")).unwrap_or(0)
        };
        let not_cached = |modality| {
            let cached = tokens_of("cached_tokens_by_modality", modality);
            tokens_of("input_tokens_by_modality", modality).saturating_sub(cached)
        };
        let cache_read = count("total_cached_tokens").min(all_input);
        let reasoning = count("total_thought_tokens");
        Some(Usage {
            input: (all_input - cache_read).saturating_add(count("total_tool_use_tokens")),
            cache_read,
            output: count("total_output_tokens").saturating_add(reasoning),
            reasoning,
            input_audio: not_cached("audio"),
            input_image: not_cached("image"),
            cache_read_audio: tokens_of("cached_tokens_by_modality", "audio"),
            output_audio: tokens_of("output_tokens_by_modality", "audio"),
            output_image: tokens_of("output_tokens_by_modality", "image"),
            ..Usage::default()
        })
    }

    fn work<'d>(&self, reply: Value<'d>) -> ReportedWork<'d> {
        let interaction = interaction_in(reply);
        let model = last_segment(interaction.string("model"));
        let tier = interaction.string("service_tier");
        let mut work = ReportedWork { model, tier, ..ReportedWork::default() };
        for grounding in
            counts_in(reply).into_iter().flat_map(|usage| usage.list("grounding_tool_count"))
        {
            let uses = grounding.count("count").unwrap_or(0);
            match grounding.string("type") {
                "google_search" => work.add_uses(BilledTool::WebSearch, uses),
                "google_maps" => work.add_uses(BilledTool::GoogleMaps, uses),
                _ => {}
            }
        }
        work
    }

    fn stored<'d>(&self, reply: Value<'d>) -> StoredInReply<'d> {
        let interaction = interaction_in(reply);
        let ids = ["id", "environment_id"].into_iter().filter_map(|key| interaction.get(key));
        StoredInReply { created: ids.map(Value::text).collect(), ..StoredInReply::default() }
    }

    fn toolset_with(&self, member: &str) -> Option<&'static str> {
        CandidatesReply.toolset_with(member)
    }

    fn error_event(&self, _status: u16, code: &str, message: &str) -> String {
        let event = json!({ "event_type": "error", "error": { "code": code, "message": message } });
        format!("event: error\ndata: {event}\n\n")
    }
}

fn interaction_in(reply: Value<'_>) -> Value<'_> {
    reply.get("interaction").unwrap_or(reply)
}

/// The counts of an interaction that is still running in the background are not its last.
fn counts_in(reply: Value<'_>) -> Option<Value<'_>> {
    let interaction = interaction_in(reply);
    let is_running = matches!(interaction.string("status"), "queued" | "in_progress");
    let is_whole_reply = reply.get("event_type").is_none();
    let counts = interaction.get("usage").or(reply.at(&["metadata", "total_usage"]));
    counts.filter(|_| !(is_whole_reply && is_running))
}

fn interpret_delta<'d>(scope: u64, delta: Value<'d>, meaning: &mut Meaning<'d>) {
    let summary = LaneId::text(scope, "summary");
    match delta.string("type") {
        "text" => meaning.add_prose(LaneId::text(scope, "text"), delta.get("text")),
        "arguments_delta" => {
            meaning.add(LaneId::call(scope), Holds::Arguments, delta.get("arguments"))
        }
        "thought_summary" => {
            meaning.add(summary, Holds::Text(Zone::Signed), delta.at(&["content", "text"]))
        }
        "thought_signature" => meaning.signs.push(summary),
        _ => {}
    }
}
