//! The rules on what of a provider's reply may reach the caller.

use std::collections::BTreeSet;

use super::screen::{ToolRule, rule_against_tool};
use super::{Ending, ReplyFacts};
use crate::content::{Finding, Zone};
use crate::denial::Denial;
use crate::ids::{AgentName, Digest, ProviderName, ToolName};
use crate::policy::{
    Agent, Generation, Organization, Permission, PiiAction, Provider, ToolContent,
};

/// The rules on what comes back to one agent from one provider.
#[derive(Clone, Copy)]
pub struct ReplyRules<'a> {
    organization: &'a Organization,
    agent: &'a Agent,
    provider: Option<&'a Provider>,
    generation: Digest,
}

impl Generation {
    /// The rules on an agent's replies, or `None` if there is no such agent. Without a known
    /// provider, only the organization's and the agent's rules apply.
    pub fn reply_rules(
        &self,
        agent: &AgentName,
        provider: Option<&ProviderName>,
    ) -> Option<ReplyRules<'_>> {
        let policy = self.policy();
        let provider = provider.and_then(|name| policy.providers.get(name));
        Some(ReplyRules {
            organization: &policy.organization,
            agent: self.agent(agent)?,
            provider,
            generation: self.id(),
        })
    }
}

impl ReplyRules<'_> {
    /// The facts of a reply of which only the status is known yet.
    pub fn begin(&self, status: u16) -> ReplyFacts {
        let ending = if status < 300 { Ending::Completed } else { Ending::ProviderError };
        ReplyFacts {
            status: Some(status),
            generation: Some(self.generation),
            ..ReplyFacts::ended(ending)
        }
    }

    /// Whether a finding can keep text from the caller.
    pub fn guard_text(&self) -> bool {
        let shared = self.organization.rules.response_pii_action;
        let own = self.agent.rules.response_pii_action;
        shared.max(own) >= PiiAction::Redact
    }

    /// Whether any layer has a list of tools, so that a reply's tool calls must be checked.
    pub fn guard_tools(&self) -> bool {
        !self.organization.rules.tools.is_empty()
            || !self.agent.rules.tools.is_empty()
            || self.provider.is_some_and(|provider| !provider.tools.is_empty())
    }

    /// What policy does about one finding in a reply.
    pub fn action(&self, finding: &Finding) -> PiiAction {
        let organization = self.organization;
        match (organization.response_action(self.agent, finding), finding.zone) {
            (_, Zone::ToolContent) if organization.tool_content != ToolContent::Enforce => {
                PiiAction::Allow
            }
            (PiiAction::Redact, Zone::Signed) => match organization.unredactable {
                Permission::Allow => PiiAction::Warn,
                Permission::Deny => PiiAction::Block,
            },
            (action, _) => action,
        }
    }

    /// The reason to keep a reply from the caller, if there is one.
    ///
    /// `can_rewrite` is false where bytes pass as they are or not at all. A finding that should be
    /// redacted then stops the reply.
    pub fn judge(&self, facts: &ReplyFacts, can_rewrite: bool) -> Option<Denial> {
        let mildest_that_stops = if can_rewrite { PiiAction::Block } else { PiiAction::Redact };
        let mut entities = BTreeSet::new();
        for (finding, _) in &facts.findings {
            if self.action(finding) >= mildest_that_stops {
                entities.insert(finding.entity.clone());
            }
        }
        if !entities.is_empty() {
            return Some(Denial::ReplyHoldsPii { entities });
        }
        if let Some(denial) = facts.tools.iter().find_map(|tool| self.judge_tool(tool)) {
            return Some(denial);
        }
        match facts.unread {
            Some(fault) if self.guard_text() || self.guard_tools() => {
                Some(Denial::ReplyUnreadable(fault))
            }
            _ => None,
        }
    }

    /// The denial of a reply that calls this tool, if any layer forbids it.
    pub fn judge_tool(&self, tool: &ToolName) -> Option<Denial> {
        let ToolRule { layer, list } =
            rule_against_tool(self.organization, self.provider, self.agent, tool)?;
        Some(Denial::ReplyCallsTool { layer, list, tool: tool.clone() })
    }
}
