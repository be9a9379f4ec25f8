//! Sources whose tools become actions by a pattern, with no definition each.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{Action, Definition, McpTarget, Repeats, Target};
use crate::ids::ToolName;
use crate::policy::{Agent, Glob};

/// An MCP server whose file has `tools`. Its accepted tools are among the agent's actions.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct WildcardSource {
    pub tools: Vec<Glob>,
    /// The operator's word that the tools which these match have no effect.
    pub read_only: Vec<Glob>,
    /// The target of each of its tools, apart from the tool's name.
    pub template: McpTarget,
    /// What `tools` was at the last listing. A tool that none of these match is being listed for the
    /// first time, and so is accepted. Any other has appeared later.
    pub listed_under: Vec<Glob>,
    /// The tools of the last listing that a rule names, though they cannot be called. They show that the
    /// rule has no typo.
    pub ruled_tools: BTreeSet<ToolName>,
    /// Its tools whose names a wildcard tool of another source had already. Neither can be called, since
    /// only the order in which the servers answered would say which is meant.
    pub contested_tools: BTreeSet<ToolName>,
    pub repeats: Repeats,
}

impl ToolName {
    /// The name in lower case, with `_` for each character that is no letter or digit.
    pub fn in_action_spelling(&self) -> String {
        in_action_spelling(self.as_str())
    }

    /// Whether the pattern matches the tool under its own name or its action's.
    pub fn is_named_by(&self, pattern: &Glob) -> bool {
        pattern.matches_in_any_case(self.as_str())
            || pattern.matches_in_any_case(&self.in_action_spelling())
    }
}

pub(crate) fn in_action_spelling(tool: &str) -> String {
    tool.to_ascii_lowercase().replace(|mark: char| !mark.is_ascii_alphanumeric(), "_")
}

impl WildcardSource {
    /// Whether `tools` matches this tool.
    pub fn exposes(&self, tool: &ToolName) -> bool {
        self.tools.iter().any(|pattern| tool.is_named_by(pattern))
    }

    /// The target of one of the server's tools.
    pub fn target(&self, tool: ToolName) -> McpTarget {
        let read_only = self.read_only.iter().any(|pattern| tool.is_named_by(pattern));
        McpTarget { tool, read_only, ..self.template.clone() }
    }

    /// The action for one of its tools, before the server has given its schema.
    pub fn action(&self, tool: ToolName) -> Action {
        let target = Target::Mcp(self.target(tool));
        let definition = Definition { schema: String::new(), non_material: Vec::new(), target };
        Action { repeats: self.repeats, is_wildcard: true, ..Action::new(definition) }
    }
}

impl Agent {
    /// The targets of the agent's MCP tools, and the templates of its sources.
    pub fn mcp_targets_mut(&mut self) -> impl Iterator<Item = &mut McpTarget> {
        let of_actions =
            self.actions.values_mut().filter_map(|action| match &mut action.definition.target {
                Target::Mcp(target) => Some(target),
                _ => None,
            });
        of_actions.chain(self.sources.values_mut().map(|source| &mut source.template))
    }

    /// Whether an action's definition maps this tool of a source. Such a tool is never a wildcard tool too,
    /// or it could be called past the rules on that action.
    pub fn has_definition_for(&self, source: &WildcardSource, tool: &ToolName) -> bool {
        let is_that_tool =
            |target: &McpTarget| target.tool == *tool && target.url == source.template.url;
        let mut definitions = self.actions.values().filter(|action| !action.is_wildcard);
        definitions.any(|action| action.mcp_target().is_some_and(is_that_tool))
    }

    /// Takes over from an earlier version of the agent what its MCP servers said, which no file holds.
    pub(crate) fn keep_pins(&mut self, earlier: &Self) {
        self.keep_listings(earlier);
        for (name, action) in &mut self.actions {
            if action.definition.schema.is_empty()
                && let Some(pinned) = earlier.actions.get(name)
                && pinned.definition.target.id() == action.definition.target.id()
            {
                action.definition.schema.clone_from(&pinned.definition.schema);
                action.source_description.clone_from(&pinned.source_description);
                action.withdrawn_schema.clone_from(&pinned.withdrawn_schema);
            }
        }
    }

    /// A source keeps its accepted tools for as long as it has the same name and the same URL.
    fn keep_listings(&mut self, earlier: &Self) {
        for (label, earlier_source) in &earlier.sources {
            let Some(mut source) = self.sources.get(label).cloned() else { continue };
            if source.template.url != earlier_source.template.url {
                continue;
            }
            source.listed_under.clone_from(&earlier_source.listed_under);
            let mut ruled_tools = earlier_source.ruled_tools.clone();
            ruled_tools.retain(|tool| !self.has_definition_for(&source, tool));
            source.ruled_tools = ruled_tools;
            let mut contested_tools = earlier_source.contested_tools.clone();
            contested_tools
                .retain(|tool| source.exposes(tool) && !self.has_definition_for(&source, tool));
            source.contested_tools = contested_tools;
            for (name, action) in &earlier.actions {
                if let Some(McpTarget { tool, source: Some(its_source), .. }) = action.mcp_target()
                    && its_source == label
                    && name.as_str() == tool.in_action_spelling()
                    && source.exposes(tool)
                    && !self.has_definition_for(&source, tool)
                {
                    self.actions.entry(name.clone()).or_insert_with(|| source.action(tool.clone()));
                }
            }
            self.sources.insert(label.clone(), source);
        }
    }
}
