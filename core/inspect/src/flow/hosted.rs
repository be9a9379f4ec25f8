//! The tools that a provider runs itself, as they show in a history or in a reply.

use talon_domain::flow::FlowRules;

use super::history::{Author, first_of};
use crate::json::Value;

/// The name of a provider's tool that reads the web or a store of documents holds one of these.
const READING_WORDS: [&str; 6] =
    ["search", "fetch", "url_context", "grounding", "retrieval", "maps"];
/// The provider's tools that run the model's own code.
const CODE_CALLS: [&str; 3] =
    ["code_interpreter_call", "code_execution_call", "image_generation_call"];
/// Where Gemini says that an answer rests on a search or on a page.
const GROUNDING_KEYS: [&str; 2] = ["groundingMetadata", "urlContextMetadata"];
/// The keys that lead from a reply or an event to its items, in every format.
const KEYS_TO_ITEMS: &[&str] = &[
    "candidates",
    "choices",
    "content",
    "contentBlockStart",
    "content_block",
    "delta",
    "interaction",
    "item",
    "message",
    "output",
    "outputs",
    "response",
    "start",
    "step",
    "steps",
    "toolUse",
];

/// A call that the provider has carried out.
#[derive(Clone, Copy)]
pub(super) enum HostedCall<'d> {
    /// One of the provider's own tools.
    BuiltIn(&'d str),
    /// A tool of an MCP server that the request names.
    OnServer(&'d str),
}

impl<'d> HostedCall<'d> {
    pub(super) fn of(item: Value<'d>) -> Option<Self> {
        let kind = item.string("type");
        match kind {
            "server_tool_use" => Some(Self::BuiltIn(item.string("name"))),
            "mcp_tool_use" | "mcp_call" | "mcp_server_tool_call" => {
                Some(Self::OnServer(item.string("name")))
            }
            _ => {
                let name = kind.strip_suffix("_call")?;
                (reads_outside(name) || CODE_CALLS.contains(&kind)).then_some(Self::BuiltIn(name))
            }
        }
    }

    /// What the model's own code prints is the model's writing.
    pub(super) fn author_of_result(self, rules: FlowRules<'_>) -> Author<'d> {
        match self {
            Self::OnServer(name) => Author::of_tool(name, rules),
            Self::BuiltIn(name) if reads_outside(name) || rules.is_untrusted(name) => {
                Author::UntrustedTool(name)
            }
            Self::BuiltIn(_) => Author::Model,
        }
    }
}

/// A search for tools finds only those that the request declares.
fn reads_outside(tool: &str) -> bool {
    READING_WORDS.iter().any(|word| tool.contains(word)) && !tool.starts_with("tool_search")
}

/// Whether a message or a text cites a page. Models that always search show it in no other way.
pub(super) fn cites_the_web(item: Value<'_>) -> bool {
    item.list("annotations").any(|annotation| annotation.string("type") == "url_citation")
}

/// Whether a reply, or one event of it, shows that the provider has given the model untrusted text.
pub(crate) fn reply_shows_untrusted(reply: Value<'_>, rules: FlowRules<'_>) -> bool {
    let has_entries = |value: Value<'_>| value.children().next().is_some();
    let lists_sources = first_of(reply, &["search_results"]).is_some_and(has_entries)
        || (reply.get("choices").is_some() && reply.get("citations").is_some_and(has_entries));
    lists_sources || holds_untrusted(reply, rules)
}

fn holds_untrusted(item: Value<'_>, rules: FlowRules<'_>) -> bool {
    let is_grounded = first_of(item, &GROUNDING_KEYS)
        .is_some_and(|grounding| grounding.children().next().is_some());
    let is_a_hosted_read =
        HostedCall::of(item).is_some_and(|call| call.author_of_result(rules).exposes());
    if is_grounded || is_a_hosted_read || cites_the_web(item) {
        return true;
    }
    let inner = item.members().filter(|(key, _)| KEYS_TO_ITEMS.contains(&key.text()));
    let mut items = inner.flat_map(|(_, value)| super::history::one_or_many(Some(value)));
    items.any(|inner| holds_untrusted(inner, rules))
}
