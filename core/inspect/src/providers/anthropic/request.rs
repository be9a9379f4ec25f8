//! The requests of Messages, `count_tokens` and batches.

use talon_domain::content::Unreadable::{File, Image};
use talon_domain::content::Zone;
use talon_domain::route::Route;

use crate::json::Value;
use crate::role::Role::{self, *};
use crate::role::{DOCUMENT_DATA, ENCRYPTED, Field, ID_IN_A_BATCH, STORED, TOOL_CONTENT, ToolUse};

pub(in crate::providers) const REQUEST: &[Field] = &[
    ("model", Model),
    ("messages", MayBeEmpty(&Object(&[("content", By(block))]))),
    ("system", By(block)),
    ("max_tokens", OutputCap),
    ("service_tier", ServiceTier),
    ("speed", ServiceTier),
    ("stream", Stream),
    ("tools", TOOLS),
    ("tool_choice", Using(ToolUse::Forced, &Object(&[("name", ToolName)]))),
    ("mcp_servers", Tool(&Enables("mcp", &MCP_SERVER))),
    ("fallbacks", Either(&AnyModel(&Text), &FALLBACK)),
    ("fallback_credit_token", Either(&Opaque, &Object(&[("token", Opaque)]))),
    ("resumption", Object(&[("token", Opaque)])),
    ("thread", Object(&[("previous_message_id", STORED)])),
    (
        "container",
        Either(
            &CONTAINER,
            &Object(&[("id", CONTAINER), ("skills", Object(&[("skill_id", STORED)]))]),
        ),
    ),
    ("metadata", Object(&[("user_id", Text)])),
    ("stop_sequences", Text),
];

const CONTAINER: Role = Container(&STORED);

pub(super) const BATCH: &[Field] =
    &[("requests", Object(&[("custom_id", ID_IN_A_BATCH), ("params", Batched(Route::Messages))]))];

const FALLBACK: Role =
    Object(&[("model", Model), ("max_tokens", OutputCap), ("speed", ServiceTier)]);

const MCP_SERVER: Role = Object(&[
    ("name", McpServerName),
    ("authorization_token", Credential),
    ("tool_configuration", Object(&[("allowed_tools", ToolName)])),
]);

pub(super) const CITATION: Role = Object(&[("cited_text", Text), ("encrypted_index", Opaque)]);
const TOOLS: Role = Tool(&By(tool));

fn tool(tool: Value<'_>) -> Role {
    const NAMED: Role = Object(&[
        ("name", ToolName),
        ("input_schema", Text),
        ("input_examples", Text),
        ("model", Model),
        ("max_tokens", OutputCap),
    ]);
    const OF_THE_PROVIDER: Role = Object(&[
        ("name", ProviderToolName),
        ("input_schema", Text),
        ("input_examples", Text),
        ("model", Model),
        ("max_tokens", OutputCap),
    ]);
    match tool.string("type") {
        "mcp_toolset" => Enables(
            "mcp",
            &Object(&[("mcp_server_name", McpServerName), ("tools", MayBeEmpty(&TOOLS))]),
        ),
        "" | "custom" => NAMED,
        _ if tool.get("name").is_some() => OF_THE_PROVIDER,
        _ => Object(&[("type", ProviderToolName), ("model", Model)]),
    }
}

/// The tool of a `tool_addition` or `tool_removal` block.
fn changed_tool(_: Value<'_>) -> Role {
    Object(&[("definition", TOOLS), ("name", ToolName), ("server_name", McpServerName)])
}

/// A block directly in a message. Only here is reasoning signed: the same shape inside a tool's
/// result is ordinary content.
pub(super) fn block(block: Value<'_>) -> Role {
    const COMPACTION: Role = Object(&[
        ("signature", Opaque),
        ("encrypted_content", ENCRYPTED),
        ("tool_changes", MayBeEmpty(&By(self::block))),
    ]);
    match block.string("type") {
        "thinking" => In(Zone::Signed, &Object(&[("thinking", Text), ("signature", Opaque)])),
        "redacted_thinking" => In(Zone::Signed, &Object(&[("data", ENCRYPTED)])),
        "compaction" if block.get("signature").or(block.get("encrypted_content")).is_some() => {
            In(Zone::Signed, &COMPACTION)
        }
        "compaction" => COMPACTION,
        "tool_use" | "server_tool_use" | "mcp_tool_use" => {
            Object(&[("id", Opaque), ("name", Opaque), ("input", TOOL_CONTENT)])
        }
        "tool_addition" => Object(&[("tool", Tool(&By(changed_tool)))]),
        "tool_removal" => Object(&[("tool", Using(ToolUse::Mentioned, &By(changed_tool)))]),
        "mcp_tool_listing" => {
            Object(&[("mcp_server_name", McpServerName), ("tools", MayBeEmpty(&TOOLS))])
        }
        kind if kind.ends_with("tool_result") => In(
            Zone::ToolContent,
            &Object(&[("tool_use_id", Opaque), ("content", MayBeEmpty(&By(content)))]),
        ),
        _ => content(block),
    }
}

/// A block that may also be nested in a tool's result or a document.
fn content(block: Value<'_>) -> Role {
    const NESTED: Field = ("content", By(content));

    Object(match block.string("type") {
        "text" => &[("citations", CITATION)],
        "image" => &[("source", By(image_source))],
        "document" => &[("source", By(document_source)), ("context", Text)],
        "search_result" | "web_fetch_result" => &[NESTED, ("source", Text)],
        "web_search_result" | "advisor_redacted_result" => &[("encrypted_content", ENCRYPTED)],
        "encrypted_code_execution_result" => &[NESTED, ("encrypted_stdout", ENCRYPTED)],
        "code_execution_result" | "bash_code_execution_result" => &[NESTED],
        "container_upload" | "code_execution_output" | "bash_code_execution_output" => {
            &[("file_id", MediaId(File))]
        }
        "tool_search_tool_search_result" => &[("tool_references", MayBeEmpty(&By(content)))],
        // The history says that a search found this tool, and the provider expands its definition.
        "tool_reference" => &[("tool_name", Using(ToolUse::Forced, &ToolName))],
        _ => &[],
    })
}

fn image_source(source: Value<'_>) -> Role {
    Object(match source.string("type") {
        "base64" => &[("data", MediaData(Image))],
        _ => &[("url", MediaUrl(Image)), ("file_id", MediaId(Image))],
    })
}

fn document_source(source: Value<'_>) -> Role {
    Object(match source.string("type") {
        "base64" => &[("data", DOCUMENT_DATA)],
        "text" => &[("data", AttachedText), ("content", By(content))],
        "content" => &[("data", Text), ("content", By(content))],
        _ => &[("url", MediaUrl(File)), ("file_id", MediaId(File))],
    })
}
