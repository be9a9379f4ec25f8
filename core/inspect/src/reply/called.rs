//! Records and judges the tools that a reply calls.

use talon_domain::call::{ReplyFacts, ReplyFault};
use talon_domain::denial::Denial;
use talon_domain::ids::ToolName;
use talon_domain::policy::List;

use super::ReplyReader;

/// A garbled name is recorded by this many of its characters.
const GARBLED_CHARACTERS_MAX: usize = 128;

impl ReplyReader<'_> {
    /// A forbidden tool is recorded however many came before it.
    pub(super) fn note_call(&mut self, tool: &ToolName, provider_tool: Option<&ToolName>) {
        let has_room = self.facts.tools.len() < ReplyFacts::TOOLS_MAX
            || (self.facts.denial.is_none()
                && self.rules.judge_call(tool, provider_tool).is_some());
        if !has_room || self.facts.tools.contains(tool) {
            return;
        }
        self.facts.tools.push(tool.clone());
        if let Some(provider_tool) = provider_tool {
            self.facts.provider_tools.insert(tool.clone(), provider_tool.clone());
        }
        self.judge();
    }

    /// Notes a call by the name that the model wrote, whatever that holds.
    pub(super) fn note_call_by(&mut self, name: &str) {
        if name.is_empty() {
            return;
        }
        if self.detectors.finds_in(name) {
            return self.fail(ReplyFault::Malformed);
        }
        match name.parse() {
            Ok(tool) => self.note_call(&tool, None),
            Err(_) => self.note_garbled_call(name),
        }
    }

    /// Some models let their own markup into a name, as in `lookup<|channel|>commentary`. A client may
    /// clean that up and run the tool, so a blocked name anywhere in it counts as a call of that tool.
    fn note_garbled_call(&mut self, name: &str) {
        let is_plain =
            |character: char| character.is_ascii_alphanumeric() || "_-.:/@+".contains(character);
        for word in name.split(|character| !is_plain(character)) {
            if let Ok(tool) = word.parse()
                && let Some(Denial::ReplyCallsTool { list: List::Blocked, .. }) =
                    self.rules.judge_tool(&tool)
            {
                return self.note_call(&tool, None);
            }
        }
        let characters = name.chars().take(GARBLED_CHARACTERS_MAX);
        let recorded: String =
            characters.map(|character| if is_plain(character) { character } else { '.' }).collect();
        match recorded.parse() {
            Ok(tool) if !self.detectors.finds_in(&recorded) => self.note_call(&tool, None),
            _ => self.fail(ReplyFault::Malformed),
        }
    }
}
