//! Works out what a server's listing means for one agent: the changes to its catalog that need no one's
//! consent, those that wait for an operator, and what is wrong. It does no I/O.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use talon_domain::action::{ACTIONS_MAX, Action, WildcardSource};
use talon_domain::ids::{ActionName, AgentName, Label, ToolName};
use talon_domain::mcp::McpServer;
use talon_domain::policy::{Agent, Organization};

use super::findings::{Findings, SourceProblem, ToolChange};
use super::wording::with_accepted_wording;
use crate::destinations::mcp::listing::{Pin, PinnedTools};
use crate::support::allowance::Allowance;

/// Each change that a server makes by itself logs a generation, so it may make only so many at once, and
/// then one in each interval.
const CHANGES_AT_ONCE: u32 = 10;
const CHANGE_INTERVAL: Duration = Duration::from_secs(600);

/// How many more changes servers may make to each action, and to each source's ruled tools.
#[derive(Default)]
pub(super) struct ChangeAllowances {
    of_actions: BTreeMap<(AgentName, ActionName), Allowance>,
    of_sources: BTreeMap<(AgentName, Label), Allowance>,
}

fn take_one<K: Ord>(allowances: &mut BTreeMap<K, Allowance>, key: K) -> bool {
    allowances.entry(key).or_insert_with(|| Allowance::new(CHANGES_AT_ONCE, CHANGE_INTERVAL)).take()
}

impl ToolChange {
    /// Changes the agent's catalog. It does nothing if the catalog has no place for the tool any more.
    pub(super) fn apply(&self, agent: &mut Agent) {
        if let Some(source) = self.new_in.as_ref().and_then(|label| agent.sources.get(label))
            && agent.actions.len() < ACTIONS_MAX
            && source.exposes(&self.tool)
            && !agent.has_definition_for(source, &self.tool)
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

pub(super) struct Survey<'a> {
    pub(super) organization: &'a Organization,
    pub(super) name: &'a AgentName,
    pub(super) agent: &'a mut Agent,
    pub(super) tools: &'a PinnedTools,
    pub(super) allowances: &'a mut ChangeAllowances,
    pub(super) findings: &'a mut Findings,
}

impl Survey<'_> {
    /// Brings an action of the catalog up to the listing.
    pub(super) fn update_action(&mut self, name: &ActionName) {
        let rival = self.rival_for(name);
        let Some(action) = self.agent.actions.get_mut(name) else { return };
        let Some(tool) = action.mcp_target().map(|target| target.tool.clone()) else { return };
        let key = (self.name.clone(), name.clone());
        let problem = match self.tools.get(&tool) {
            _ if let Some(rival) = rival => Some(format!(
                "the source {rival} has a tool of this name too; narrow one source's `tools`, or give one \
                 of the two a definition under another name"
            )),
            Some(Ok(listed)) => {
                let mut updated = action.clone();
                let accepted = pin_as_far_as_accepted(&mut updated, listed);
                if updated == *action || take_one(&mut self.allowances.of_actions, key.clone()) {
                    *action = updated;
                    if accepted == Accepted::InPart {
                        self.hold(name.clone(), tool, None, listed);
                    }
                    return;
                }
                Some("its server changes its arguments too often, so it is withdrawn for some minutes".into())
            }
            Some(Err(problem)) => Some(problem.clone()),
            // No file asks for a wildcard tool, so it is no fault that one has gone.
            None if action.is_wildcard => None,
            None => Some(format!("its server has no tool named {tool}")),
        };
        withdraw(action);
        self.findings.action_problems.extend(problem.map(|problem| (key, problem)));
    }

    /// The other source that has a wildcard tool with this wildcard action's name.
    fn rival_for(&self, name: &ActionName) -> Option<Label> {
        self.agent.actions.get(name).filter(|action| action.is_wildcard)?;
        let contests = |source: &WildcardSource| {
            source.contested_tools.iter().any(|tool| tool.in_action_spelling() == name.as_str())
        };
        self.agent
            .sources
            .iter()
            .find(|(_, source)| contests(source))
            .map(|(label, _)| label.clone())
    }

    /// Adds the tools that `tools` matches for the first time, and holds those that have appeared since.
    pub(super) fn update_source(&mut self, label: &Label) {
        let Some(mut source) = self.agent.sources.get(label).cloned() else { return };
        let mut contested_tools = BTreeSet::new();
        let mut new_tools = 0;
        for (tool, listed) in self.tools.iter().filter(|(tool, _)| source.exposes(tool)) {
            if self.has_action_for(label, tool) || self.agent.has_definition_for(&source, tool) {
                continue;
            }
            new_tools += 1;
            if new_tools > ACTIONS_MAX {
                self.report(label, format!("it has over {ACTIONS_MAX} new tools; narrow `tools`"));
                break;
            }
            // A tool that appears later must not be able to stop another source's.
            let is_of_a_first_listing = source.contested_tools.contains(tool)
                || !source.listed_under.iter().any(|pattern| tool.is_named_by(pattern));
            if is_of_a_first_listing
                && let Some(held) = self.wildcard_of_another_source(label, tool)
            {
                withdraw(held);
                contested_tools.insert(tool.clone());
            }
            match (self.free_name(tool), listed) {
                (Ok(name), Ok(listed)) if is_of_a_first_listing => {
                    let mut action = source.action(tool.clone());
                    set_pin(&mut action, listed.schema.clone(), listed.description.clone());
                    self.agent.actions.insert(name, action);
                }
                (Ok(name), Ok(listed)) => {
                    self.hold(name, tool.clone(), Some(label.clone()), listed)
                }
                (Err(why), _) => self.report(label, format!("{tool}: {why}")),
                (_, Err(why)) => self.report(label, format!("{tool}: {why}")),
            }
        }
        source.contested_tools = contested_tools;
        self.report_idle_patterns(label, &source);
        self.note_listing(label, source);
    }

    fn wildcard_of_another_source(
        &mut self,
        label: &Label,
        tool: &ToolName,
    ) -> Option<&mut Action> {
        let action = self.agent.actions.get_mut(tool.in_action_spelling().as_str())?;
        let is_anothers =
            action.mcp_target().is_some_and(|target| target.source.as_ref() != Some(label));
        (action.is_wildcard && is_anothers).then_some(action)
    }

    fn report_idle_patterns(&mut self, label: &Label, source: &WildcardSource) {
        let mut problems = Vec::new();
        // A pattern with a `*` may be there for tools to come.
        let names = source
            .tools
            .iter()
            .chain(&source.read_only)
            .filter(|pattern| !pattern.as_str().contains('*'));
        for name in names.filter(|name| !self.tools.keys().any(|tool| tool.is_named_by(name))) {
            problems.push(format!("its server lists no tool named `{name}`"));
        }
        for (entry, action) in self.agent.suspect_forbidden_tools() {
            if self.agent.actions[action]
                .mcp_target()
                .is_some_and(|target| target.source.as_ref() == Some(label))
            {
                problems
                    .push(format!("forbidden_tools has `{entry}`, which does not forbid {action}"));
            }
        }
        for problem in problems {
            self.report(label, problem);
        }
    }

    fn has_action_for(&self, label: &Label, tool: &ToolName) -> bool {
        let action = self.agent.actions.get(tool.in_action_spelling().as_str());
        let target = action.and_then(Action::mcp_target);
        target.is_some_and(|target| target.tool == *tool && target.source.as_ref() == Some(label))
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

    fn note_listing(&mut self, label: &Label, mut source: WildcardSource) {
        let earlier = std::mem::take(&mut source.ruled_tools);
        source.listed_under.clone_from(&source.tools);
        self.agent.sources.insert(label.clone(), source.clone());
        source.ruled_tools = self.ruled_tools(&source);
        let key = (self.name.clone(), label.clone());
        if !source.ruled_tools.is_subset(&earlier)
            && !take_one(&mut self.allowances.of_sources, key)
        {
            source.ruled_tools.retain(|tool| earlier.contains(tool));
        }
        self.agent.sources.insert(label.clone(), source);
    }

    /// One listed tool for each pattern that would otherwise look like a typo. A tool that another source's
    /// definition has renamed does not count, since a rule on its own name would not hold it.
    fn ruled_tools(&self, source: &WildcardSource) -> BTreeSet<ToolName> {
        let mut ruled_tools = BTreeSet::new();
        let patterns = self.agent.rules.approvals.rules.values().flat_map(|rule| &rule.actions);
        for pattern in patterns.filter(|pattern| !self.agent.knows_a_match(pattern)) {
            let is_ruled = |tool: &&ToolName| {
                tool.is_named_by(pattern) && !self.agent.has_definition_for(source, tool)
            };
            ruled_tools.extend(self.tools.keys().find(is_ruled).cloned());
        }
        ruled_tools
    }

    fn hold(&mut self, action: ActionName, tool: ToolName, new_in: Option<Label>, listed: &Pin) {
        let Pin { schema, description } = listed.clone();
        let key = (self.name.clone(), action.clone());
        let change =
            ToolChange { agent: self.name.clone(), action, tool, new_in, description, schema };
        self.findings.changes.insert(key, change);
    }

    fn report(&mut self, source: &Label, problem: String) {
        let found = SourceProblem { agent: self.name.clone(), source: source.clone(), problem };
        self.findings.source_problems.insert(found);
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

fn withdraw(action: &mut Action) {
    if !action.definition.schema.is_empty() {
        action.withdrawn_schema = std::mem::take(&mut action.definition.schema);
    }
}

fn set_pin(action: &mut Action, schema: String, description: String) {
    action.definition.schema = schema;
    action.source_description = description;
    action.withdrawn_schema.clear();
}
