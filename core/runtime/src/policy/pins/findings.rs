//! What the servers' last listings have left for an operator: changes to accept, and problems.
//!
//! It is kept in memory only. A server can change it at every listing, and the log must not grow for that.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;

use talon_domain::ids::{ActionName, AgentName, Digest, Label, ToolName};

use super::service::Server;
use crate::destinations::mcp::unavailable::McpUnavailable;
use crate::support::locked;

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
}

/// Why a source with `tools` cannot be used, or one of its tools cannot become an action.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct SourceProblem {
    pub agent: AgentName,
    pub source: Label,
    pub problem: String,
}

/// What one server's listing has left.
#[derive(Default)]
pub(super) struct Findings {
    pub(super) changes: BTreeMap<(AgentName, ActionName), ToolChange>,
    pub(super) action_problems: BTreeMap<(AgentName, ActionName), String>,
    pub(super) source_problems: BTreeSet<SourceProblem>,
}

#[derive(Default)]
pub(crate) struct FindingsByServer(Mutex<BTreeMap<Server, Findings>>);

impl FindingsByServer {
    pub(crate) fn action_problem(&self, agent: &AgentName, action: &ActionName) -> Option<String> {
        let key = (agent.clone(), action.clone());
        locked(&self.0).values().find_map(|findings| findings.action_problems.get(&key).cloned())
    }

    pub(crate) fn source_problems(&self) -> Vec<SourceProblem> {
        locked(&self.0).values().flat_map(|findings| &findings.source_problems).cloned().collect()
    }

    pub(crate) fn changes(&self) -> Vec<ToolChange> {
        locked(&self.0).values().flat_map(|findings| findings.changes.values()).cloned().collect()
    }

    pub(crate) fn agents_with_changes(&self) -> BTreeSet<AgentName> {
        let all = locked(&self.0);
        all.values()
            .flat_map(|findings| findings.changes.keys())
            .map(|(agent, _)| agent.clone())
            .collect()
    }

    pub(super) fn remove_accepted(&self, accepted: &[ToolChange]) {
        for findings in locked(&self.0).values_mut() {
            for change in accepted {
                findings.changes.remove(&(change.agent.clone(), change.action.clone()));
            }
        }
    }

    pub(super) fn keep_only(&self, servers: &BTreeSet<Server>) {
        locked(&self.0).retain(|server, _| servers.contains(server));
    }

    /// Replaces a server's findings, and warns of those that are new. One that has not answered keeps its
    /// waiting changes.
    pub(super) fn replace(
        &self,
        server: &Server,
        mut findings: Findings,
        failure: Option<&McpUnavailable>,
    ) {
        let mut all = locked(&self.0);
        let earlier = all.remove(server).unwrap_or_default();
        let mut has_new_problem = false;
        for (key @ (agent, action), problem) in &findings.action_problems {
            if earlier.action_problems.get(key) != Some(problem) {
                has_new_problem = true;
                tracing::warn!(%agent, %action, "{problem}");
            }
        }
        for SourceProblem { agent, source, problem } in
            findings.source_problems.difference(&earlier.source_problems)
        {
            has_new_problem = true;
            tracing::warn!(%agent, %source, "{problem}");
        }
        if has_new_problem && let Some(McpUnavailable::ProgramFailed { output }) = failure {
            tracing::warn!("the output of {server} was {output:?}");
        }
        for (agent, action) in
            findings.changes.keys().filter(|key| !earlier.changes.contains_key(key))
        {
            tracing::warn!(%agent, %action, "it is new or reworded; see `talon actions changes`");
        }
        if failure.is_some() {
            findings.changes = earlier.changes;
        }
        all.insert(server.clone(), findings);
    }
}
