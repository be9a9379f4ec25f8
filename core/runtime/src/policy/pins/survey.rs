//! Works out what a server's listing means for one agent: the changes to its catalog that need no one's
//! consent, those that wait for an operator, and what is wrong. It does no I/O.

use talon_domain::action::{ACTIONS_MAX, Action, WildcardSource};
use talon_domain::ids::{ActionName, AgentName, Digest, Label, ToolName};
use talon_domain::mcp::McpServer;
use talon_domain::policy::{Agent, Organization};

use super::wording::with_accepted_wording;
use crate::destinations::mcp::listing::{Pin, ToolList};

/// The schemas of one source's wildcard tools, accepted or not, have at most so many bytes together.
const SCHEMAS_BYTES_MAX: usize = 8 * 1024 * 1024;

/// Something that a server lists, and that no model is shown until an operator accepts it.
#[derive(Clone)]
pub struct ToolChange {
    pub agent: AgentName,
    pub action: ActionName,
    pub tool: ToolName,
    /// The source of a tool that has appeared. There is none if an action's wording has changed.
    pub new_in: Option<Label>,
    pub description: String,
    pub schema: String,
}

impl ToolChange {
    /// Names this very wording, so that an operator can accept what they have read and nothing later.
    pub fn digest(&self) -> Digest {
        // A schema is one JSON value, so it is clear where it ends.
        Digest::truncated(blake3::hash(
            [self.schema.as_str(), &self.description].concat().as_bytes(),
        ))
    }

    /// Changes the agent's catalog. It does nothing if the catalog has no place for the tool any more.
    pub(super) fn apply(&self, agent: &mut Agent) {
        if let Some(source) = self.new_in.as_ref().and_then(|label| agent.sources.get(label))
            && agent.actions.len() < ACTIONS_MAX
            && source.exposes(&self.tool)
            && agent.definition_of(source, &self.tool).is_none()
        {
            let action = source.action(self.tool.clone());
            agent.actions.entry(self.action.clone()).or_insert(action);
        }
        if let Some(action) = agent.actions.get_mut(&self.action)
            && action.mcp_target().is_some_and(|target| target.tool == self.tool)
        {
            set_pin(action, self.schema.clone(), self.description.clone());
        }
    }
}

/// What a problem is about.
#[derive(Clone, PartialEq, Eq)]
pub(super) enum Troubled {
    Action(ActionName),
    Source(Label),
}

#[derive(Clone, PartialEq, Eq)]
pub(super) struct Problem {
    pub(super) agent: AgentName,
    pub(super) troubled: Troubled,
    pub(super) words: String,
}

/// What the last listing of one server has left for an operator.
#[derive(Default)]
pub(super) struct Findings {
    pub(super) changes: Vec<ToolChange>,
    pub(super) problems: Vec<Problem>,
}

pub(super) struct Survey<'a> {
    pub(super) organization: &'a Organization,
    pub(super) name: &'a AgentName,
    pub(super) agent: &'a mut Agent,
    pub(super) tools: &'a ToolList,
    pub(super) findings: &'a mut Findings,
}

impl Survey<'_> {
    /// Brings an action of the catalog up to the listing.
    pub(super) fn update_action(&mut self, name: &ActionName) {
        let Some(action) = self.agent.actions.get_mut(name) else { return };
        let Some(tool) = action.mcp_target().map(|target| target.tool.clone()) else { return };
        match self.tools.pin(&tool) {
            Ok(listed) => {
                if pin_as_far_as_accepted(action, &listed) == Accepted::InPart {
                    self.hold(name.clone(), tool, None, listed);
                }
            }
            Err(words) => {
                if !action.definition.schema.is_empty() {
                    action.withdrawn_schema = std::mem::take(&mut action.definition.schema);
                }
                // No file asks for a wildcard tool, so it is no fault that one has gone.
                if !action.is_wildcard || self.tools.names().any(|listed| *listed == tool) {
                    self.report(Troubled::Action(name.clone()), words);
                }
            }
        }
    }

    /// Adds the tools that `tools` matches for the first time, and holds those that have appeared since.
    pub(super) fn update_source(&mut self, label: &Label) {
        let Some(source) = self.agent.sources.get(label).cloned() else { return };
        let mut new_tools = 0;
        let mut schemas_bytes = 0;
        for tool in self.tools.names().filter(|tool| source.exposes(tool)) {
            if self.agent.definition_of(&source, tool).is_some() || self.has_action_for(label, tool)
            {
                continue;
            }
            new_tools += 1;
            if new_tools > ACTIONS_MAX || schemas_bytes > SCHEMAS_BYTES_MAX {
                let words = format!(
                    "it has over {ACTIONS_MAX} new tools, or 8 MiB of their schemas; narrow `tools`"
                );
                self.report(Troubled::Source(label.clone()), words);
                break;
            }
            match self.add_tool(label, &source, tool) {
                Ok(bytes) => schemas_bytes += bytes,
                Err(why) => self.report(Troubled::Source(label.clone()), format!("{tool}: {why}")),
            }
        }
        self.note_ruled_tools(label, source);
    }

    fn has_action_for(&self, label: &Label, tool: &ToolName) -> bool {
        let action = self.agent.actions.get(tool.in_action_spelling().as_str());
        let target = action.and_then(Action::mcp_target);
        target.is_some_and(|target| target.tool == *tool && target.source.as_ref() == Some(label))
    }

    /// Gives the size of the tool's schema, or says why it cannot become an action.
    fn add_tool(
        &mut self,
        label: &Label,
        source: &WildcardSource,
        tool: &ToolName,
    ) -> Result<usize, String> {
        let name = self.free_name(tool)?;
        let listed = self.tools.pin(tool)?;
        let bytes = listed.schema.len();
        let has_appeared_later =
            source.listed_under.iter().any(|pattern| tool.is_named_by(pattern));
        if has_appeared_later {
            self.hold(name, tool.clone(), Some(label.clone()), listed);
        } else {
            let mut action = source.action(tool.clone());
            set_pin(&mut action, listed.schema, listed.description);
            self.agent.actions.insert(name, action);
        }
        Ok(bytes)
    }

    fn free_name(&self, tool: &ToolName) -> Result<ActionName, String> {
        let advice = "give it a definition under another name";
        let name: ActionName = match tool.in_action_spelling().parse() {
            Ok(name) => name,
            Err(error) => return Err(format!("{error}; {advice}")),
        };
        let server = name.as_str().split_once(McpServer::SEPARATOR).map(|(server, _)| server);
        let is_reserved = name.as_str().starts_with("talon_")
            || server.is_some_and(|server| self.organization.mcp_servers.contains_key(server));
        if is_reserved || self.agent.actions.contains_key(&name) {
            return Err(format!("the name {name} is taken; {advice}"));
        }
        if self.agent.actions.len() >= ACTIONS_MAX {
            return Err(format!("an agent has at most {ACTIONS_MAX} actions"));
        }
        Ok(name)
    }

    /// Keeps one listed tool for each pattern that would otherwise look like a typo. A tool that a definition
    /// has renamed does not count, since a rule on its own name would not hold it.
    fn note_ruled_tools(&mut self, label: &Label, mut source: WildcardSource) {
        source.listed_under.clone_from(&source.tools);
        source.ruled_tools.clear();
        self.agent.sources.insert(label.clone(), source.clone());
        let rules = self.agent.rules.approvals.rules.values();
        let unmatched = rules
            .flat_map(|rule| &rule.actions)
            .filter(|pattern| !self.agent.knows_a_match(pattern));
        for pattern in unmatched {
            let is_ruled = |tool: &&ToolName| {
                tool.is_named_by(pattern) && self.agent.definition_of(&source, tool).is_none()
            };
            let ruled = self.tools.names().find(is_ruled).cloned();
            source.ruled_tools.extend(ruled);
        }
        self.agent.sources.insert(label.clone(), source);
    }

    fn hold(&mut self, action: ActionName, tool: ToolName, new_in: Option<Label>, listed: Pin) {
        let Pin { schema, description } = listed;
        let agent = self.name.clone();
        self.findings.changes.push(ToolChange { agent, action, tool, new_in, description, schema });
    }

    fn report(&mut self, troubled: Troubled, words: String) {
        self.findings.problems.push(Problem { agent: self.name.clone(), troubled, words });
    }
}

/// How much of a listed tool is in force.
#[derive(PartialEq, Eq)]
enum Accepted {
    Wholly,
    /// Its shape is, and its new wording waits for an operator.
    InPart,
}

fn pin_as_far_as_accepted(action: &mut Action, listed: &Pin) -> Accepted {
    let accepted_schema = match action.definition.schema.as_str() {
        "" => action.withdrawn_schema.as_str(),
        in_force => in_force,
    };
    if accepted_schema.is_empty() {
        set_pin(action, listed.schema.clone(), listed.description.clone());
        return Accepted::Wholly;
    }
    let schema = if accepted_schema == listed.schema {
        listed.schema.clone()
    } else {
        with_accepted_wording(&listed.schema, accepted_schema)
    };
    // The operator's own description takes the place of the server's, whatever that says.
    let is_described_alike =
        !action.description.is_empty() || action.source_description == listed.description;
    let is_whole = is_described_alike && schema == listed.schema;
    set_pin(action, schema, action.source_description.clone());
    if is_whole { Accepted::Wholly } else { Accepted::InPart }
}

fn set_pin(action: &mut Action, schema: String, description: String) {
    action.definition.schema = schema;
    action.source_description = description;
    action.withdrawn_schema.clear();
}
