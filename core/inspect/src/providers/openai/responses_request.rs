//! The requests of Responses, which also go to `/responses/compact` and `/responses/input_tokens`.

use talon_domain::content::Unreadable::{Audio, File, Image};
use talon_domain::content::Zone;

use super::chat_request::{INPUT_AUDIO, TOOLS, tool_choice, tool_reference};
use crate::json::Value;
use crate::role::Role::{self, *};
use crate::role::{DOCUMENT_DATA, ENCRYPTED, Field, STORED, ToolUse};

pub(super) const REQUEST: &[Field] = &[
    ("model", Model),
    ("input", MayBeEmpty(&By(item))),
    ("instructions", Text),
    ("tools", TOOLS),
    ("tool_choice", By(tool_choice)),
    ("max_output_tokens", OutputCap),
    ("service_tier", ServiceTier),
    ("stream", Stream),
    ("background", Background),
    ("previous_response_id", STORED),
    ("conversation", Either(&STORED, &Object(&[("id", STORED)]))),
    ("prompt", Object(&[("id", STORED), ("variables", Map(&By(part)))])),
];

/// A WebSocket message other than `response.create`.
pub(super) fn socket_event(event: Value<'_>) -> Role {
    const UPLOAD: &[Field] = &[("data", MediaData(File)), ("content", MediaData(File))];
    Object(if event.string("type") == "content_part_buffer.append" { UPLOAD } else { REQUEST })
}

const ID: Field = ("id", Opaque);
const CALL_ID: Field = ("call_id", Opaque);

pub(super) fn item(item: Value<'_>) -> Role {
    if has_its_own_content(item) { item_fields(item) } else { NamedById(&By(item_fields)) }
}

/// The provider fills any other item in from the response that it has stored.
fn has_its_own_content(item: Value<'_>) -> bool {
    let key = match item.string("type") {
        "" | "message" => "content",
        "reasoning" | "compaction" => "encrypted_content",
        "function_call" => "arguments",
        "custom_tool_call" => "input",
        kind if kind.ends_with("_output") => "output",
        _ => return false,
    };
    !item.string(key).is_empty() || item.list(key).next().is_some()
}

fn item_fields(item: Value<'_>) -> Role {
    const CALL: Role = Object(&[
        ID,
        CALL_ID,
        ("name", Opaque),
        ("arguments", Text),
        ("output", By(part)),
        ("input", Text),
        ("action", Text),
        ("operation", Text),
        ("code", Text),
        ("queries", Text),
        ("results", Text),
        ("result", Text),
        ("outputs", By(part)),
        ("approval_request_id", Opaque),
        ("container_id", Reference(&Text)),
        ("file_id", Reference(&Text)),
    ]);
    const UPDATE: Role = Tool(&Object(&[("definition", TOOLS), ("reference", By(tool_reference))]));
    const UPDATES: Role = Object(&[
        ("add", MayBeEmpty(&UPDATE)),
        ("replace", MayBeEmpty(&UPDATE)),
        ("remove", MayBeEmpty(&Using(ToolUse::Mentioned, &By(tool_reference)))),
    ]);
    match item.string("type") {
        "item_reference" => Object(&[("id", STORED)]),
        "" if item.get("role").is_none() => Object(&[("id", STORED)]),
        "reasoning" | "compaction" => {
            Object(&[ID, ("encrypted_content", ENCRYPTED), ("summary", Object(&[]))])
        }
        "additional_tools" => Object(&[ID, ("tools", TOOLS)]),
        "tool_search_output" | "mcp_list_tools" => {
            Object(&[ID, CALL_ID, ("tools", MayBeEmpty(&TOOLS))])
        }
        "configuration_update" => Object(&[ID, ("tools", UPDATES)]),
        "image_generation_call" => Object(&[ID, ("result", MediaData(Image))]),
        "program" => {
            In(Zone::ToolContent, &Object(&[ID, CALL_ID, ("code", Text), ("fingerprint", Opaque)]))
        }
        "mcp_approval_request" | "mcp_approval_response" => In(Zone::ToolContent, &CALL),
        kind if kind.ends_with("_call") || kind.ends_with("_output") => {
            In(Zone::ToolContent, &CALL)
        }
        _ => Object(&[("content", By(part)), ID, CALL_ID]),
    }
}

fn part(part: Value<'_>) -> Role {
    const IMAGE_URL: Field = ("image_url", MediaUrl(Image));
    const AUDIO_URL: Field = ("audio_url", MediaUrl(Audio));
    Object(match part.string("type") {
        "input_image" | "computer_screenshot" => &[IMAGE_URL, ("file_id", MediaId(Image))],
        "image" => &[("url", MediaUrl(Image))],
        "input_file" => &[
            ("file_data", DOCUMENT_DATA),
            ("file_id", MediaId(File)),
            ("file_url", MediaUrl(File)),
        ],
        "input_audio" => &[INPUT_AUDIO, AUDIO_URL, ("file_id", MediaId(Audio))],
        "input_video_reference" => &[("file_id", MediaId(File)), ("video_id", MediaId(File))],
        // What a hosted tool read from a video has no type.
        "" => &[("frames", Object(&[IMAGE_URL])), ("audio", Object(&[AUDIO_URL]))],
        _ => &[],
    })
}
