//! The names that providers give to their own tools, and how a list of tools applies to them.
//!
//! A caller's own function is never renamed: one that happens to be called `google_search` has
//! nothing to do with a rule on `web_search`.

use super::{Glob, List, Lists};
use crate::ids::ToolName;
use crate::money::BilledTool;
use crate::snapshot::undated_tool;

/// Each row is one tool, under its usual name and then under the others that providers have for it.
const SAME_TOOLS: &[&[&str]] = &[
    &[
        "web_search",
        "web_search_preview",
        "web_search_premium",
        "browser_search",
        "google_search",
        "google_search_retrieval",
        "enterprise_web_search",
        "exa_ai_search",
        "parallel_ai_search",
    ],
    &["web_fetch", "url_context"],
    &["computer", "computer_use", "computer_use_preview"],
    &["code_execution", "code_interpreter"],
    &["shell", "local_shell", "bash"],
    &["text_editor", "str_replace_editor", "str_replace_based_edit_tool"],
    &["file_search", "retrieval", "document_library"],
    &["tool_search", "tool_search_tool_bm25", "tool_search_tool_regex"],
    &["mcp", "mcp_servers", "connector"],
];

/// A provider's tool or toolset without its version: `computer` for `computer_toolset_20260801`.
fn unversioned(name: &str) -> &str {
    let name = undated_tool(name);
    name.strip_suffix("_toolset").unwrap_or(name)
}

/// The name that stands for all of a tool's versions and providers.
fn usual_name(name: &str) -> &str {
    let name = unversioned(name);
    let is_same = |other: &&str| other.eq_ignore_ascii_case(name);
    let row = SAME_TOOLS.iter().find(|row| row.iter().any(is_same));
    row.map_or(name, |row| row[0])
}

impl BilledTool {
    /// The fee that a provider's tool of this name may have.
    pub(crate) fn named(tool: &ToolName) -> Option<Self> {
        let name = usual_name(tool.as_str());
        Self::ALL.iter().copied().find(|billed| billed.to_string() == name)
    }
}

/// A tool that a list is asked about.
#[derive(Clone, Copy)]
pub(crate) struct NamedTool<'a> {
    pub(crate) name: &'a ToolName,
    /// The provider's tool or toolset that it is, or is a member of. A caller's function has none.
    pub(crate) provider_tool: Option<&'a ToolName>,
    /// It comes from a reply, which does not say which version of the tool the request declared.
    pub(crate) is_called: bool,
}

impl Lists {
    /// The list that refuses a tool, if one does.
    ///
    /// A blocked tool is blocked under every provider's name for it. An allowed one is allowed in
    /// any version and with all its members, but not under another provider's name.
    pub(crate) fn refuses_tool(&self, tool: NamedTool<'_>) -> Option<List> {
        let name = tool.name.as_str();
        let Some(provider_tool) = tool.provider_tool.map(ToolName::as_str) else {
            return self.refuses(name, &[]);
        };
        let usual = usual_name(provider_tool);
        // This matches an entry that gives the tool another name, such as `google_search` for
        // `web_search`. An entry with the usual name is matched by `refuses`, below.
        let is_same_tool = |entry: &Glob| {
            let entry = entry.as_str().trim_end_matches(['_', '*']);
            entry != usual_name(entry) && usual_name(entry).eq_ignore_ascii_case(usual)
        };
        if self.blocked.iter().any(is_same_tool) {
            return Some(List::Blocked);
        }
        let unversioned = unversioned(provider_tool);
        let refusal = self.refuses(name, &[unversioned, usual]);
        let allows_it =
            |entry: &Glob| entry.matches(unversioned) || (tool.is_called && is_same_tool(entry));
        if refusal == Some(List::Allowed) && self.allowed.iter().any(allows_it) {
            return None;
        }
        refusal
    }
}
