//! The requests of Converse. Amazon's Nova models take the same through InvokeModel.

use talon_domain::content::Unreadable::{Audio, File, Image};
use talon_domain::content::Zone;

use crate::json::Value;
use crate::providers::anthropic;
use crate::role::Role::{self, *};
use crate::role::{DOCUMENT_DATA, ENCRYPTED, Field, TOOL_CONTENT, ToolUse, joined};

pub(super) const REQUEST: &[Field] = &[
    ("messages", MayBeEmpty(&Object(&[("content", BLOCK)]))),
    ("system", BLOCK),
    (
        "inferenceConfig",
        Object(&[
            ("maxTokens", OutputCap),
            ("max_new_tokens", OutputCap),
            ("max_tokens", OutputCap),
        ]),
    ),
    (
        "toolConfig",
        Object(&[
            ("tools", By(tool)),
            ("toolChoice", Object(&[("tool", Using(ToolUse::Forced, &NAMED))])),
        ]),
    ),
    ("serviceTier", Object(&[("type", ServiceTier)])),
    // Claude's own tools and options go here.
    ("additionalModelRequestFields", Object(anthropic::REQUEST)),
    ("guardrailConfig", Object(&[("guardrailIdentifier", Opaque)])),
    ("promptVariables", Text),
    ("requestMetadata", Text),
];

const NAMED: Role = Object(&[("name", ToolName)]);

fn tool(entry: Value<'_>) -> Role {
    const TOOL: Role = Tool(&Object(&[
        ("toolSpec", Object(&[("name", ToolName), ("inputSchema", Text)])),
        ("systemTool", Object(&[("name", ProviderToolName)])),
    ]));
    let is_only_a_cache_point = entry.members().all(|(key, _)| key.text() == "cachePoint");
    if is_only_a_cache_point { Text } else { TOOL }
}

const fn source(bytes: Role) -> [Field; 2] {
    [("bytes", bytes), ("s3Location", Object(&[("uri", MediaUri(File))]))]
}

const IMAGE: Field = ("image", Object(&[("source", Object(&source(MediaData(Image))))]));
const VIDEO: Field = ("video", Object(&[("source", Object(&source(MediaData(File))))]));
const AUDIO: Field = ("audio", Object(&[("source", Object(&source(MediaData(Audio))))]));
const DOCUMENT_SOURCE: [Field; 3] = joined(&source(DOCUMENT_DATA), &[("text", AttachedText)]);
const DOCUMENT: Field =
    ("document", Object(&[("source", Object(&DOCUMENT_SOURCE)), ("context", Text)]));
pub(super) const MEDIA: [Field; 4] = [IMAGE, VIDEO, AUDIO, DOCUMENT];

const RESULT_CONTENT: Role = Object(&[IMAGE, VIDEO, DOCUMENT, ("json", Text)]);
pub(super) const TOOL_RESULT: Field = (
    "toolResult",
    In(Zone::ToolContent, &Object(&[("toolUseId", Opaque), ("content", RESULT_CONTENT)])),
);
pub(super) const REASONING: Field = (
    "reasoningContent",
    Object(&[("reasoningText", By(reasoning)), ("redactedContent", ENCRYPTED)]),
);

const BLOCK: Role = Object(&[
    IMAGE,
    VIDEO,
    AUDIO,
    DOCUMENT,
    TOOL_RESULT,
    REASONING,
    ("toolUse", Object(&[("toolUseId", Opaque), ("name", Opaque), ("input", TOOL_CONTENT)])),
    ("guardContent", Object(&[IMAGE])),
    ("toolAddition", Object(&[("tool", Using(ToolUse::Forced, &NAMED))])),
]);

/// Only some makers sign their reasoning.
fn reasoning(reasoning: Value<'_>) -> Role {
    const REASONING: Role = Object(&[("signature", Opaque)]);
    if reasoning.string("signature").is_empty() { REASONING } else { In(Zone::Signed, &REASONING) }
}
