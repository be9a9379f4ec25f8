//! Replies, whole or as the events of a stream.

use talon_domain::Zone;

use super::Role::{self, *};
use super::{Dialect, Field, TOOL_CONTENT, anthropic, gemini, responses};
use crate::json::Value;
use crate::tools::Use;

const ID: Field = ("id", Opaque);
const MODEL: Field = ("model", Opaque);
const USAGE: Field = ("usage", Ignored);
const TEXT: Field = ("text", Prose);
const REFUSAL: Field = ("refusal", Prose);
const LOGPROBS: Field = ("logprobs", Logprobs);
const CALLED: Field = ("name", Using(Use::Called, &ToolName));
const ARGUMENTS: Field = ("arguments", TOOL_CONTENT);
const INPUT: Field = ("input", TOOL_CONTENT);

impl Dialect {
    pub(crate) fn whole(self) -> Role {
        Object(match self {
            Self::Chat => CHAT,
            Self::Responses => RESPONSE,
            Self::Anthropic => MESSAGE,
            Self::Gemini => CANDIDATES,
            Self::Data => &[("data", Ignored), ("models", Ignored), MODEL, USAGE],
        })
    }

    pub(crate) fn event(self) -> Role {
        match self {
            Self::Responses => Object(RESPONSE_EVENT),
            Self::Anthropic => Object(MESSAGE_EVENT),
            Self::Chat | Self::Gemini | Self::Data => self.whole(),
        }
    }
}

const CHAT: &[Field] = &[
    ID,
    ("object", Opaque),
    ("created", Number),
    MODEL,
    ("choices", Object(&[("message", CHAT_MESSAGE), ("delta", CHAT_MESSAGE), TEXT, LOGPROBS])),
    USAGE,
    ("system_fingerprint", Opaque),
    ("obfuscation", Opaque),
];

const CHAT_CALL: Role = Object(&[CALLED, ARGUMENTS, INPUT]);
const CHAT_MESSAGE: Role = Object(&[
    ("content", Either(&Prose, &Object(&[TEXT]))),
    REFUSAL,
    ("reasoning_content", Prose),
    ("reasoning", Prose),
    ("tool_calls", Object(&[ID, ("function", CHAT_CALL), ("custom", CHAT_CALL)])),
    ("function_call", CHAT_CALL),
    ("audio", Object(&[ID, ("data", Opaque), ("transcript", Prose)])),
]);

/// The tools that it repeats may hold the caller's own credentials.
const RESPONSE: &[Field] = &[
    ID,
    MODEL,
    ("created_at", Number),
    ("output", By(item)),
    ("output_text", Prose),
    ("previous_response_id", Opaque),
    ("tools", Ignored),
    USAGE,
];

const PART: Role = Object(&[TEXT, REFUSAL, LOGPROBS]);

const RESPONSE_EVENT: &[Field] = &[
    ("item_id", Opaque),
    ("response", Object(RESPONSE)),
    ("item", By(item)),
    ("part", PART),
    ("delta", Opaque),
    TEXT,
    REFUSAL,
    LOGPROBS,
    ARGUMENTS,
    INPUT,
    ("code", TOOL_CONTENT),
    ("obfuscation", Opaque),
    ("partial_image_b64", Opaque),
];

fn item(item: Value<'_>) -> Role {
    const CALL_ID: Field = ("call_id", Opaque);
    const BUILT_IN: Role = In(Zone::ToolContent, &Object(&[ID, CALL_ID]));
    match item.string("type") {
        "function_call" | "custom_tool_call" => Object(&[ID, CALL_ID, CALLED, ARGUMENTS, INPUT]),
        "shell_call" => Using(Use::Called, &Enables("shell", &BUILT_IN)),
        "local_shell_call" => Using(Use::Called, &Enables("local_shell", &BUILT_IN)),
        "apply_patch_call" => Using(Use::Called, &Enables("apply_patch", &BUILT_IN)),
        "message" | "reasoning" => {
            Object(&[ID, ("content", PART), ("summary", PART), ("encrypted_content", Opaque)])
        }
        _ => responses::item(item),
    }
}

const MESSAGE: &[Field] = &[ID, MODEL, ("content", By(block)), USAGE];

const MESSAGE_EVENT: &[Field] =
    &[("delta", By(delta)), ("message", Object(MESSAGE)), ("content_block", By(block)), USAGE];

fn block(block: Value<'_>) -> Role {
    match block.string("type") {
        "text" => Object(&[TEXT, ("citations", anthropic::CITATION)]),
        "tool_use" => Object(&[ID, CALLED, INPUT]),
        _ => anthropic::block(block),
    }
}

fn delta(delta: Value<'_>) -> Role {
    const DELTA: Role = Object(&[
        TEXT,
        ("thinking", Prose),
        ("partial_json", TOOL_CONTENT),
        ("signature", Opaque),
        ("encrypted_content", Opaque),
        ("citation", anthropic::CITATION),
    ]);
    if delta.string("type") == "compaction_delta" { In(Zone::Signed, &DELTA) } else { DELTA }
}

const CANDIDATES: &[Field] = &[
    (
        "candidates",
        Object(&[
            ("content", Object(&[("parts", By(part))])),
            ("logprobsResult", Logprobs),
            ("avgLogprobs", Number),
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
        Some(_) if gemini::is_signed_thought(part) => In(Zone::Signed, &PART),
        Some(_) => PART,
        None => gemini::part(part),
    }
}
