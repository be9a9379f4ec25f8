//! The rules on what of a provider's reply may reach the caller.

use std::collections::BTreeSet;

use super::name_rules::{NameRules, ToolRule};
use super::pricing::Pricing;
use super::{Ending, ReplyFacts, ReplyFault};
use crate::content::{Finding, Zone};
use crate::denial::Denial;
use crate::detection::DetectorRun;
use crate::flow::{FlowRules, ReplyFlow};
use crate::ids::{AgentName, Digest, ModelName, ProviderName, ToolName};
use crate::policy::{
    Agent, Generation, NamedTool, Organization, Permission, PiiAction, Provider, ToolContent,
    Unpriced, stored_id,
};

/// The rules on what comes back to one agent from one provider.
#[derive(Clone, Copy)]
pub struct ReplyRules<'a> {
    organization: &'a Organization,
    agent: &'a Agent,
    provider: Option<&'a Provider>,
    generation: Digest,
    salt: Digest,
    flow: Option<FlowRules<'a>>,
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
        let agent = self.agent(agent)?;
        Some(ReplyRules {
            organization: &policy.organization,
            agent,
            flow: FlowRules::of(&policy.organization, agent),
            provider,
            generation: self.id(),
            salt: self.salt(),
        })
    }
}

impl<'a> ReplyRules<'a> {
    /// The agent's flow rules, if it has a flow policy.
    pub fn flow(&self) -> Option<FlowRules<'a>> {
        self.flow
    }

    /// The facts of a reply of which only the status is known yet.
    pub fn begin(&self, status: u16) -> ReplyFacts {
        let ending = if status < 300 { Ending::Completed } else { Ending::ProviderError };
        ReplyFacts {
            status: Some(status),
            generation: Some(self.generation),
            ..ReplyFacts::ended(ending)
        }
    }

    /// The digest by which the log names an object that the provider stores.
    pub fn stored_id(&self, id: &str) -> Digest {
        stored_id(self.salt, id)
    }

    /// Whether a finding can keep text from the caller.
    pub fn guard_text(&self) -> bool {
        let shared = self.organization.rules.response_pii_action;
        let own = self.agent.rules.response_pii_action;
        shared.max(own) >= PiiAction::Redact
    }

    /// Whether a model or a scanner reads the replies that come whole, other than on trial.
    pub fn has_extra_detector(&self) -> bool {
        let mut detectors = self.organization.detectors.iter();
        detectors.any(|detector| detector.reads_replies && !detector.on_trial)
    }

    /// Whether a reply's tool calls must be checked, against a list of tools or a flow rule that does more
    /// than warn.
    pub fn guard_tools(&self) -> bool {
        self.flow.is_some_and(FlowRules::are_enforced)
            || !self.organization.rules.tools.is_empty()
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
        let judge_call = |tool| self.judge_call(tool, facts.provider_tools.get(tool));
        if let Some(denial) = facts.tools.iter().find_map(judge_call) {
            return Some(denial);
        }
        self.against_unread(facts).or_else(|| self.against_flow(facts, can_rewrite))
    }

    fn against_unread(&self, facts: &ReplyFacts) -> Option<Denial> {
        match facts.unread {
            // The tool calls were read all the same.
            Some(ReplyFault::DetectorFailed) if !self.guard_text() => None,
            Some(fault) if self.guard_text() || self.guard_tools() => {
                Some(Denial::ReplyUnreadable(fault))
            }
            _ => None,
        }
    }

    /// Records what has come of a reply's ruled calls, and stops the reply if they may not reach the agent.
    pub fn note_flow(&self, facts: &mut ReplyFacts, flow: Option<Box<ReplyFlow>>, can_hold: bool) {
        facts.flow = flow;
        if facts.denial.is_none()
            && let Some(denial) = self.against_flow(facts, can_hold)
        {
            facts.stop(denial);
        }
    }

    fn against_flow(&self, facts: &ReplyFacts, can_hold: bool) -> Option<Denial> {
        let rules = self.flow?;
        let denial = if can_hold {
            rules.against_reply(facts.flow.as_ref()?)?
        } else {
            facts.tools.iter().find_map(|tool| rules.against_unheld(tool))?
        };
        Some(Denial::Flow(Box::new(denial)))
    }

    /// The reason to keep an MCP server's reply from a sandbox, if there is one. Tool lists are enforced
    /// on the requests, so they are no reason to withhold a reply that was not read.
    pub fn judge_mcp(&self, facts: &ReplyFacts) -> Option<Denial> {
        match self.judge(facts, facts.could_change_in_a_sandbox()) {
            Some(Denial::ReplyUnreadable(_)) if !self.guard_text() => None,
            denial => denial,
        }
    }

    /// Records how the model and the scanner fared with a whole reply, and stops the reply if one that
    /// could have kept text from the caller has failed.
    pub fn note_detectors(&self, facts: &mut ReplyFacts, runs: Vec<DetectorRun>) {
        if !facts.streamed {
            self.note_runs(facts, runs);
        }
    }

    /// Does the same for any text that they have read whole, such as one event of an MCP server's.
    pub fn note_runs(&self, facts: &mut ReplyFacts, runs: Vec<DetectorRun>) {
        if runs.iter().any(|run| run.binding_fault().is_some()) {
            facts.unread.get_or_insert(ReplyFault::DetectorFailed);
            if self.guard_text() && facts.denial.is_none() {
                facts.stop(Denial::ReplyUnreadable(ReplyFault::DetectorFailed));
            }
        }
        facts.detectors = runs;
    }

    /// The denial of a reply that calls this function of the caller's, if any layer forbids it.
    pub fn judge_tool(&self, tool: &ToolName) -> Option<Denial> {
        self.judge_call(tool, None)
    }

    /// The denial of a reply that calls this tool, if any layer forbids it. `provider_tool` is the
    /// provider's tool or toolset that it is, or is a member of.
    pub fn judge_call(&self, name: &ToolName, provider_tool: Option<&ToolName>) -> Option<Denial> {
        let tool = NamedTool { name, provider_tool, is_called: true };
        let ToolRule { layer, list } = self.name_rules().against_tool(tool)?;
        Some(Denial::ReplyCallsTool { layer, list, tool: name.clone() })
    }

    /// Whether some models may be refused, so that a list of models must be filtered.
    pub fn guard_models(&self) -> bool {
        self.name_rules().has_model_lists() || self.organization.unpriced == Unpriced::Deny
    }

    /// Whether the agent may call this model, as far as its name decides that.
    pub fn allows_model(&self, model: &ModelName) -> bool {
        let organization = self.organization;
        let has_a_price = self.provider.is_none_or(|provider| {
            Pricing { organization, provider, primary: None, settles: true }.accepts(model)
        });
        has_a_price
            && self
                .name_rules()
                .against_models(std::slice::from_ref(model), super::RULES_VERSION)
                .is_empty()
    }

    fn name_rules(&self) -> NameRules<'_> {
        NameRules { organization: self.organization, provider: self.provider, agent: self.agent }
    }
}
