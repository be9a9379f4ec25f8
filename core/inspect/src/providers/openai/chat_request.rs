//! The requests of Chat Completions, completions and embeddings, and the tools that Responses shares.

use talon_domain::content::Unreadable::{Audio, File, Image};
use talon_domain::content::Zone;

use crate::json::Value;
use crate::role::Role::{self, *};
use crate::role::{DOCUMENT_DATA, ENCRYPTED, Field, STORED, TOOL_CONTENT, ToolUse};

pub(in crate::providers) const CHAT: &[Field] = &[
    ("model", Model),
    ("messages", By(message)),
    ("tools", TOOLS),
    ("tool_choice", By(tool_choice)),
    ("functions", Tool(&FUNCTION)),
    ("function_call", Using(ToolUse::Forced, &FUNCTION)),
    ("web_search_options", Enables("web_search", &Object(&[("user_location", Text)]))),
    ("max_completion_tokens", OutputCap),
    ("max_tokens", OutputCap),
    ("n", Answers),
    ("service_tier", ServiceTier),
    ("stream", Stream),
    ("seed", Number),
    // Routers that speak this format list their fallbacks here.
    ("models", Model),
    ("prediction", Object(&[("content", By(part))])),
    ("response_format", Text),
    ("stop", Text),
    // Gemini's compatible API takes its own settings in either place.
    ("extra_body", Object(&[GOOGLE_SETTINGS])),
    ("extraBody", Object(&[GOOGLE_SETTINGS])),
    GOOGLE_SETTINGS,
];

const GOOGLE_SETTINGS: Field =
    ("google", Object(&[("cached_content", STORED), ("cachedContent", STORED)]));

pub(super) const COMPLETIONS: &[Field] = &[
    ("model", Model),
    ("prompt", Prompt),
    ("suffix", Text),
    ("max_tokens", OutputCap),
    ("n", Answers),
    ("best_of", Answers),
    ("stream", Stream),
    ("seed", Number),
    ("stop", Text),
];

pub(super) const EMBEDDINGS: &[Field] = &[("model", Model), ("input", Prompt)];

fn message(message: Value<'_>) -> Role {
    const CALL: Role =
        Object(&[("name", Opaque), ("arguments", TOOL_CONTENT), ("input", TOOL_CONTENT)]);
    const CONTENT: Field = ("content", By(part));
    const CALL_ID: Field = ("tool_call_id", Opaque);
    const CALLS: Field = (
        "tool_calls",
        Object(&[("id", Opaque), ("function", CALL), ("custom", CALL), GOOGLE_EXTRAS]),
    );
    const OLD_CALL: Field = ("function_call", CALL);
    const AUDIO: Field = ("audio", Object(&[("id", MediaId(Audio))]));
    const MESSAGE: Role = Object(&[CONTENT, CALL_ID, CALLS, OLD_CALL, AUDIO]);
    const fn assistant(details: fn(Value<'_>) -> Role) -> [Field; 8] {
        [
            ("content", By(assistants_part)),
            CALL_ID,
            CALLS,
            OLD_CALL,
            AUDIO,
            GOOGLE_EXTRAS,
            ("reasoning_details", By(details)),
            ("thinking_blocks", By(details)),
        ]
    }
    const ASSISTANT: Role = Object(&assistant(reasoning));
    const IN_FRAGMENTS: Role = Object(&assistant(reasoning_fragment));
    match message.string("role") {
        "tool" | "function" => In(Zone::ToolContent, &MESSAGE),
        "assistant" if has_a_lone_signature(message) => IN_FRAGMENTS,
        "assistant" => ASSISTANT,
        _ => MESSAGE,
    }
}

/// Gemini's compatible API puts its signature of a turn here.
pub(super) const GOOGLE_EXTRAS: Field =
    ("extra_content", Object(&[("google", Object(&[("thought_signature", Opaque)]))]));

/// Whether an entry of `reasoning_details` or `thinking_blocks` has a signature.
pub(super) fn is_signed(detail: Value<'_>) -> bool {
    !detail.string("signature").is_empty()
}

/// Whether a part of a message's content is one of Mistral's thoughts, with a signature.
pub(super) fn is_signed_thought(part: Value<'_>) -> bool {
    part.string("type") == "thinking" && is_signed(part)
}

/// Some clients send reasoning back as it was streamed: in fragments, and then its signature alone.
fn has_a_lone_signature(message: Value<'_>) -> bool {
    let mut details = message.list("reasoning_details").chain(message.list("thinking_blocks"));
    details.any(|detail| {
        is_signed(detail)
            && detail.string("text").is_empty()
            && detail.string("thinking").is_empty()
    })
}

const DETAIL: Role = Object(&[("id", Opaque), ("signature", Opaque), ("thinking", Text)]);

fn reasoning_fragment(detail: Value<'_>) -> Role {
    match detail.string("type") {
        "reasoning.text" | "thinking" => In(Zone::Signed, &DETAIL),
        _ => reasoning(detail),
    }
}

fn assistants_part(content_part: Value<'_>) -> Role {
    if is_signed_thought(content_part) { In(Zone::Signed, &DETAIL) } else { part(content_part) }
}

fn reasoning(detail: Value<'_>) -> Role {
    match detail.string("type") {
        "reasoning.encrypted" | "redacted_thinking" => {
            Object(&[("id", Opaque), ("data", ENCRYPTED)])
        }
        _ if is_signed(detail) => In(Zone::Signed, &DETAIL),
        _ => DETAIL,
    }
}

pub(super) const INPUT_AUDIO: Field = ("input_audio", Object(&[("data", MediaData(Audio))]));

fn part(part: Value<'_>) -> Role {
    Object(match part.string("type") {
        // Several compatible servers take the URL without the object around it.
        "image_url" => {
            &[("image_url", Either(&MediaUrl(Image), &Object(&[("url", MediaUrl(Image))])))]
        }
        "input_audio" => &[INPUT_AUDIO],
        "file" => &[("file", Object(&[("file_data", DOCUMENT_DATA), ("file_id", MediaId(File))]))],
        // This is how Mistral takes a document.
        "document_url" => &[("document_url", MediaUrl(File))],
        _ => &[],
    })
}

pub(super) const TOOLS: Role = Tool(&By(tool));

const FUNCTION: Role = Object(&[("name", ToolName), ("parameters", Text)]);

/// Reads the nested spelling of Chat and the flat one of Responses alike, so that a server that
/// takes both cannot be handed a tool that policy did not see.
pub(super) fn tool(tool: Value<'_>) -> Role {
    const IMAGE_MASK: Role = Object(&[("file_id", MediaId(Image)), ("image_url", MediaUrl(Image))]);
    const IMAGE_GENERATION: Role = Object(&[
        ("type", ProviderToolName),
        ("model", Model),
        ("svg", Object(&[("model", Model)])),
        ("input_image_mask", IMAGE_MASK),
    ]);
    const CONTAINER: Role = Object(&[
        ("container_id", Container(&Text)),
        ("file_ids", MediaId(File)),
        ("skills", Object(&[("source", Object(&[("data", MediaData(File))]))])),
        ("network_policy", Object(&[("domain_secrets", Object(&[("value", Credential)]))])),
    ]);
    match tool.get("type").map_or("function", Value::text) {
        "function" | "custom" => Object(&[
            ("name", ToolName),
            ("function", FUNCTION),
            ("custom", FUNCTION),
            ("parameters", Text),
        ]),
        "namespace" => Object(&[("name", Opaque), ("tools", TOOLS)]),
        "mcp" => Object(&[
            ("type", ProviderToolName),
            ("name", ToolName),
            ("server_label", McpServerName),
            ("server_url", Text),
            ("allowed_tools", Either(&ToolName, &Object(&[("tool_names", ToolName)]))),
            ("authorization", Credential),
            ("headers", Credential),
        ]),
        "connector" => Object(&[("type", ProviderToolName), ("authorization", Credential)]),
        "image_generation" if tool.get("model").is_none() => AnyModel(&IMAGE_GENERATION),
        "image_generation" => IMAGE_GENERATION,
        _ => Object(&[
            ("type", ProviderToolName),
            ("name", ToolName),
            ("function", FUNCTION),
            ("container", Either(&Container(&Text), &CONTAINER)),
            ("file_id", Reference(&Text)),
            ("environment", CONTAINER),
            ("vector_store_ids", STORED),
        ]),
    }
}

pub(super) fn tool_choice(choice: Value<'_>) -> Role {
    const LISTED: Role = Object(&[("mode", Text), ("tools", By(tool_reference))]);
    let nested = choice.get("allowed_tools");
    let allowed = nested.unwrap_or(choice);
    let is_forced = allowed.string("mode") == "required"
        && allowed.get("tools").is_some_and(|tools| tools.children().count() == 1);
    let list = if nested.is_some() { &Object(&[("allowed_tools", LISTED)]) } else { &LISTED };
    match choice.string("type") {
        "allowed_tools" if is_forced => Using(ToolUse::Forced, list),
        "allowed_tools" => Using(ToolUse::Mentioned, list),
        _ => Using(ToolUse::Forced, &By(tool_reference)),
    }
}

/// A reference is spelled like a declaration, but says nothing about models.
pub(super) fn tool_reference(reference: Value<'_>) -> Role {
    match tool(reference) {
        AnyModel(role) => *role,
        role => role,
    }
}
