//! The routes and requests of Gemini's Interactions.

use talon_domain::content::Unreadable::{Audio, File, Image};
use talon_domain::content::{Content, Zone};
use talon_domain::route::{Route, RouteGroup};

use super::interactions_reply::InteractionReply;
use crate::json::Value;
use crate::providers::format::{BodyFormat, RouteFormat};
use crate::providers::stored::{DeletedReply, Fetched};
use crate::role::Role::{self, *};
use crate::role::{DOCUMENT_DATA, Field, STORED, ToolUse, joined};

const ONE: &[&str] = &["/interactions/{id}"];
const FETCHED: Fetched = Fetched { format: &InteractionReply, event_key: "interaction" };

pub(super) const ROUTES: &[RouteFormat] = &[
    RouteFormat {
        paths: &["/interactions"],
        request: BodyFormat::Json(By(request)),
        model_keys: &["model", "agent"],
        complete_facts: note_storage,
        ..RouteFormat::new(Route::Interactions, &InteractionReply)
    },
    RouteFormat::without_body(Route::GetInteraction, ONE, &FETCHED),
    RouteFormat::without_body(Route::CancelInteraction, &["/interactions/{id}/cancel"], &FETCHED),
    RouteFormat::without_body(Route::DeleteInteraction, ONE, &DeletedReply),
];

/// An interaction is stored unless its request says otherwise.
fn note_storage(content: &mut Content, request: Value<'_>) {
    if request.get("store").is_none_or(|store| store.source() != "false") {
        content.route_groups.insert(RouteGroup::Interactions);
    }
}

const CONFIG: Role = Object(&[
    ("max_output_tokens", OutputCap),
    ("maxOutputTokens", OutputCap),
    ("seed", Number),
    ("tool_choice", Object(&[("allowed_tools", By(allowed_tools))])),
]);

/// Google's servers take most keys in two spellings, so the other one has the same role.
const FIELDS: [Field; 18] = [
    ("model", ModelResource),
    ("agent", ModelResource),
    ("input", By(step)),
    ("system_instruction", Text),
    ("tools", TOOLS),
    ("generation_config", CONFIG),
    ("generationConfig", CONFIG),
    ("service_tier", ServiceTier),
    ("serviceTier", ServiceTier),
    ("stream", Stream),
    ("store", Text),
    ("background", Background),
    ("previous_interaction_id", STORED),
    ("previousInteractionId", STORED),
    ("cached_content", STORED),
    ("cachedContent", STORED),
    ("continuation_token", Opaque),
    ("labels", Text),
];

fn request(request: Value<'_>) -> Role {
    const ENVIRONMENT: Role = Either(
        &STORED,
        &Object(&[("environment_id", STORED), ("environmentId", STORED), ("sources", By(source))]),
    );
    const IN_AN_ENVIRONMENT: [Field; 19] = joined(&FIELDS, &[("environment", ENVIRONMENT)]);
    // This word asks for a new environment, and any other names one that exists.
    if request.string("environment") == "remote" {
        Object(&FIELDS)
    } else {
        Object(&IN_AN_ENVIRONMENT)
    }
}

/// A file to put into an environment.
fn source(source: Value<'_>) -> Role {
    let is_base64 = source.string("encoding").eq_ignore_ascii_case("base64");
    if is_base64 { Object(&[("content", DOCUMENT_DATA)]) } else { Text }
}

const TOOLS: Role = Tool(&By(tool));

fn tool(tool: Value<'_>) -> Role {
    const SEARCH_SERVICE: Role = Object(&[("api_key", Credential)]);
    match tool.string("type") {
        "function" | "" => Object(&[("name", ToolName), ("parameters", Text)]),
        "mcp_server" => Enables(
            "mcp",
            &Object(&[
                ("name", McpServerName),
                ("headers", Credential),
                ("allowed_tools", Object(&[("tools", ToolName)])),
            ]),
        ),
        _ => Object(&[
            ("type", ProviderToolName),
            ("exa_ai_search_config", SEARCH_SERVICE),
            ("parallel_ai_search_config", SEARCH_SERVICE),
        ]),
    }
}

fn allowed_tools(choice: Value<'_>) -> Role {
    const NAMES: Role = Object(&[("tools", ToolName)]);
    Using(
        if choice.list("tools").count() == 1 { ToolUse::Forced } else { ToolUse::Mentioned },
        &NAMES,
    )
}

/// A step of the history, or a piece of content by itself.
pub(super) fn step(step: Value<'_>) -> Role {
    const CALL: Role = Object(&[
        ("id", Opaque),
        ("call_id", Opaque),
        ("name", Opaque),
        ("signature", Opaque),
        ("arguments", Text),
        ("result", By(content)),
    ]);
    const THOUGHT: Role = Object(&[("signature", Opaque), ("summary", By(content))]);
    match step.string("type") {
        "thought" if step.get("signature").is_some() => In(Zone::Signed, &THOUGHT),
        "thought" => THOUGHT,
        "tool_search_result" => {
            Object(&[("call_id", Opaque), ("signature", Opaque), ("result", MayBeEmpty(&TOOLS))])
        }
        kind if kind.ends_with("_call") || kind.ends_with("_result") => {
            In(Zone::ToolContent, &CALL)
        }
        "user_input" | "model_output" | "system_input" | "" => {
            Object(&[("content", By(self::step))])
        }
        _ => content(step),
    }
}

/// A tool's result may be the caller's own JSON, in which `type` means nothing.
pub(super) fn content(content: Value<'_>) -> Role {
    match content.string("type") {
        "image" => Object(&[("data", MediaData(Image)), ("uri", MediaUri(Image))]),
        "audio" => Object(&[("data", MediaData(Audio)), ("uri", MediaUri(Audio))]),
        "document" => Object(&[("data", DOCUMENT_DATA), ("uri", MediaUri(File))]),
        "video" => Object(&[("data", MediaData(File)), ("uri", MediaUri(File))]),
        "text" => Object(&[]),
        _ => Text,
    }
}
