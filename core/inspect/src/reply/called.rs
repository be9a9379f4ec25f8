//! Records and judges the tools that a reply calls.

use std::collections::BTreeSet;

use talon_domain::call::{ReplyFacts, ReplyFault};
use talon_domain::denial::Denial;
use talon_domain::ids::ToolName;
use talon_domain::policy::List;

use super::ReplyReader;

/// A garbled name is recorded as this prefix and its first word. The rest is left out, since it can hold
/// any of the reply's text.
const GARBLED_PREFIX: &str = "garbled:";
const FIRST_WORD_BYTES_MAX: usize = 64;
/// The marks that a valid name may have between its parts.
const SEPARATORS: [char; 5] = ['.', ':', '/', '@', '+'];

impl ReplyReader<'_> {
    /// The first forbidden call is recorded however many came before it, and whatever their names.
    pub(super) fn note_call(&mut self, tool: &ToolName, provider_tool: Option<&ToolName>) {
        let implied = self.toolset_that_allows(tool);
        let provider_tool = provider_tool.or(implied.as_ref());
        let cannot_be_held = !self.can_rewrite
            && self.rules.flow().is_some_and(|flow| flow.enforced_on(tool.as_str()).is_some());
        let is_forbidden = cannot_be_held || self.rules.judge_call(tool, provider_tool).is_some();
        let is_first_forbidden = self.facts.denial.is_none() && is_forbidden;
        let is_new = !self.facts.tools.contains(tool);
        let has_room = self.facts.tools.len() < ReplyFacts::TOOLS_MAX;
        let is_recorded = is_first_forbidden || (is_new && has_room);
        if !is_recorded {
            return;
        }
        if is_new {
            self.facts.tools.push(tool.clone());
        }
        match provider_tool {
            Some(provider_tool) => {
                self.facts.provider_tools.insert(tool.clone(), provider_tool.clone())
            }
            None => self.facts.provider_tools.remove(tool),
        };
        self.judge();
    }

    /// The caller may have a function of the same name, so such a toolset never forbids a call.
    fn toolset_that_allows(&self, tool: &ToolName) -> Option<ToolName> {
        let toolset = self.format.toolset_with(tool.as_str())?.parse().ok()?;
        let is_needed = self.rules.judge_tool(tool).is_some();
        (is_needed && self.rules.judge_call(tool, Some(&toolset)).is_none()).then_some(toolset)
    }

    /// Notes a call by the name that the model wrote, whatever that holds.
    pub(super) fn note_call_by(&mut self, name: &str, provider_tool: Option<&ToolName>) {
        if name.is_empty() {
            return;
        }
        if self.detectors.finds_in(name) {
            return self.fail(ReplyFault::Malformed);
        }
        let tool = name.parse().ok().or_else(|| self.blocked_tool_in(name));
        match tool.or_else(|| recorded_name(name)) {
            Some(tool) => self.note_call(&tool, provider_tool),
            None => self.fail(ReplyFault::Malformed),
        }
    }

    /// Some models let their own markup into a name, as in `lookup<|channel|>commentary`. A client may
    /// clean that up and run the tool, so a blocked name anywhere in it counts as a call of that tool.
    fn blocked_tool_in(&self, garbled: &str) -> Option<ToolName> {
        let is_blocked = |tool: &ToolName| {
            let denial = self.rules.judge_tool(tool);
            matches!(denial, Some(Denial::ReplyCallsTool { list: List::Blocked, .. }))
        };
        names_in_garbled(garbled).into_iter().find(is_blocked)
    }
}

/// The valid names that a client could make of a garbled one.
pub(super) fn names_in_garbled(garbled: &str) -> Vec<ToolName> {
    let only_ascii: String = garbled.chars().filter(char::is_ascii).collect();
    let words = [garbled, &only_ascii].into_iter().flat_map(words_of);
    // A client may also take off a namespace, as in `functions.lookup`.
    let with_parts = words.flat_map(|word| [word].into_iter().chain(word.split(SEPARATORS)));
    let mut seen = BTreeSet::new();
    with_parts.filter(|word| seen.insert(*word)).filter_map(|word| word.parse().ok()).collect()
}

/// The runs of the characters that a valid name may have.
fn words_of(name: &str) -> impl Iterator<Item = &str> {
    name.split(|character: char| {
        let is_in_a_part = character.is_ascii_alphanumeric() || matches!(character, '_' | '-');
        !is_in_a_part && !SEPARATORS.contains(&character)
    })
}

/// The prefix also keeps a garbled name from passing an allow list by its first word.
fn recorded_name(garbled: &str) -> Option<ToolName> {
    let first_word = words_of(garbled).next().filter(|word| word.len() <= FIRST_WORD_BYTES_MAX);
    format!("{GARBLED_PREFIX}{}", first_word.unwrap_or_default()).parse().ok()
}
