//! The requests of `generateContent` and `countTokens`, which take each key in two spellings.

use talon_domain::content::Unreadable::File;
use talon_domain::content::Zone;

use crate::json::Value;
use crate::role::Role::{self, *};
use crate::role::{DOCUMENT_DATA, DeclaredType, Field, STORED, TOOL_CONTENT, ToolUse, joined};

/// Lists fields, giving every spelling before a `=>` the role after it.
macro_rules! both {
    ($($($name:literal)|+ => $role:expr),* $(,)?) => { &[$($(($name, $role),)+)*] };
}
pub(super) use both;

pub(super) const REQUEST: &[Field] = both![
    "contents" | "systemInstruction" | "system_instruction" => CONTENT,
    "tools" => KeyedTools(both![
        "functionDeclarations" | "function_declarations" => FUNCTION,
        "mcpServers" | "mcp_servers" => InToolset("mcp_servers", &MCP_SERVER),
        "exaAiSearch" | "exa_ai_search" | "parallelAiSearch" | "parallel_ai_search" => SEARCH_SERVICE,
    ]),
    "toolConfig" | "tool_config" => Object(both![
        "functionCallingConfig" | "function_calling_config" => By(calling),
    ]),
    "generationConfig" | "generation_config" => Object(both![
        "maxOutputTokens" | "max_output_tokens" => OutputCap,
        "candidateCount" | "candidate_count" => Answers,
        "seed" => Number,
    ]),
    "serviceTier" | "service_tier" => ServiceTier,
    "continuationToken" | "continuation_token" => Opaque,
    "cachedContent" | "cached_content" => STORED,
    "generateContentRequest" | "generate_content_request" => By(|_| Object(REQUEST)),
    "labels" => Text,
];

/// Content to be cached has a request's fields, and names its model in its body.
pub(super) const CACHED_CONTENT: &[Field] =
    &joined::<{ REQUEST.len() + 1 }>(REQUEST, &[("model", ModelResource)]);

pub(super) const CONTENT: Role = Object(&[("parts", By(part))]);
const FUNCTION: Role = Tool(&Object(&[("name", ToolName), ("parameters", Text)]));
const MCP_SERVER: Role = Object(both![
    "name" => McpServerName,
    "streamableHttpTransport" | "streamable_http_transport" => Object(&[("headers", Credential)]),
]);
const SEARCH_SERVICE: Role = Object(both!["apiKey" | "api_key" => Credential]);

fn calling(config: Value<'_>) -> Role {
    const NAMES: Role =
        Object(both!["allowedFunctionNames" | "allowed_function_names" => ToolName]);
    let names = config.list("allowedFunctionNames").chain(config.list("allowed_function_names"));
    Using(if names.count() == 1 { ToolUse::Forced } else { ToolUse::Mentioned }, &NAMES)
}

pub(super) fn is_thought(part: Value<'_>) -> bool {
    part.get("thought").is_some_and(|flag| flag.text() == "true")
}

pub(super) fn is_signed_thought(part: Value<'_>) -> bool {
    is_thought(part) && part.get("thoughtSignature").or(part.get("thought_signature")).is_some()
}

fn inline_data(blob: Value<'_>) -> Role {
    let media_type = blob.get("mimeType").or(blob.get("mime_type")).map_or("", Value::text);
    match DeclaredType::by_media_type(media_type) {
        DeclaredType::Media => Object(&[("data", Attachment(DeclaredType::Media))]),
        DeclaredType::Other => Object(&[("data", DOCUMENT_DATA)]),
    }
}

pub(super) fn part(part: Value<'_>) -> Role {
    const CALL: Role = Object(both![
        "id" | "name" => Opaque,
        "args" | "response" => TOOL_CONTENT,
        "parts" => In(Zone::ToolContent, &Object(MEDIA)),
    ]);
    const INLINE: Role = By(inline_data);
    const BY_URI: Role = Object(both!["fileUri" | "file_uri" => MediaUri(File)]);
    const MEDIA: &[Field] =
        both!["inlineData" | "inline_data" => INLINE, "fileData" | "file_data" => BY_URI];
    const PART: Role = Object(both![
        "thoughtSignature" | "thought_signature" => Opaque,
        "functionCall" | "function_call" | "functionResponse" | "function_response" => CALL,
        "executableCode" | "executable_code" => TOOL_CONTENT,
        "codeExecutionResult" | "code_execution_result" => TOOL_CONTENT,
        "inlineData" | "inline_data" => INLINE,
        "fileData" | "file_data" => BY_URI,
    ]);
    if is_signed_thought(part) { In(Zone::Signed, &PART) } else { PART }
}
