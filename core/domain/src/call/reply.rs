//! What came back from a provider: the facts, and the rules on what may reach the caller.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::screen::{ToolRule, rule_against_tool};
use crate::choices::choices;
use crate::content::{Finding, Zone};
use crate::denial::Denial;
use crate::encoding::is_default;
use crate::ids::{AgentName, Digest, ProviderName, ToolName};
use crate::money::Usage;
use crate::policy::{
    Agent, Generation, Organization, Permission, PiiAction, Provider, ToolContent,
};

choices! {
    /// How one try at a call ended, as far as Talon saw.
    Ending {
        #[default]
        Completed = "completed",
        /// An error status, or an error inside a stream.
        ProviderError = "provider_error",
        /// No connection was made.
        NotSent = "not_sent",
        TimedOut = "timeout",
        ConnectionLost = "connection_lost",
        /// The caller had gone before anything was sent.
        Withdrawn = "withdrawn",
        CallerLeft = "client_disconnected",
        /// Talon stopped the reply.
        Stopped = "stopped",
        /// Talon itself stopped or crashed.
        Interrupted = "interrupted",
        /// No response was shown to Talon within `settlement_timeout`.
        Overdue = "no_response",
    }
    /// Why a reply cannot be inspected.
    ReplyFault {
        #[default]
        Malformed = "malformed",
        Compressed = "compressed",
        TooLarge = "too_large",
        /// OpenShell offers its head alone.
        BodyNotOffered = "body_not_offered",
        /// The agent's share of memory or of inspection was used up for too long.
        NoRoom = "no_room",
        /// Bytes followed a stream's last event.
        AfterLastEvent = "after_last_event",
    }
}

/// What Talon observed of one reply. No text of the reply is held here.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ReplyFacts {
    pub ending: Ending,
    /// The HTTP status, or `None` if no reply began.
    #[serde(skip_serializing_if = "is_default")]
    pub status: Option<u16>,
    /// The generation whose rules judged the reply.
    #[serde(skip_serializing_if = "is_default")]
    pub generation: Option<Digest>,
    #[serde(skip_serializing_if = "is_default")]
    pub streamed: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub usage: Option<Usage>,
    /// The stream ended before the final count.
    #[serde(skip_serializing_if = "is_default")]
    pub usage_is_partial: bool,
    /// The size of the text and tool arguments that the model wrote.
    #[serde(skip_serializing_if = "is_default")]
    pub output_bytes: u64,
    /// The personal data in the reply, each with what policy did about it.
    #[serde(skip_serializing_if = "is_default")]
    pub findings: Vec<(Finding, PiiAction)>,
    /// The first distinct tools that the reply calls.
    #[serde(skip_serializing_if = "is_default")]
    pub tools: Vec<ToolName>,
    /// A tool call's arguments hold a placeholder that stands for redacted data.
    #[serde(skip_serializing_if = "is_default")]
    pub placeholder_in_tool_call: bool,
    /// Keyed placeholders were replaced with the values that they stood for.
    #[serde(skip_serializing_if = "is_default")]
    pub pseudonyms_restored: bool,
    /// Why some or all of the reply was not inspected.
    #[serde(skip_serializing_if = "is_default")]
    pub unread: Option<ReplyFault>,
    /// Why Talon stopped the reply.
    #[serde(skip_serializing_if = "is_default")]
    pub denial: Option<Denial>,
    /// Bytes had reached the caller before the denial.
    #[serde(skip_serializing_if = "is_default")]
    pub partly_delivered: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub first_byte_ms: Option<u32>,
}

impl ReplyFacts {
    /// The most tools that the facts of one reply name.
    pub const TOOLS_MAX: usize = 64;

    /// The facts of a try of which only the ending is known.
    pub fn ended(ending: Ending) -> Self {
        Self { ending, ..Self::default() }
    }

    /// Notes that Talon denied the reply. An ending that was already bad is kept.
    pub fn stop(&mut self, denial: Denial) {
        self.denial = Some(denial);
        if self.ending == Ending::Completed {
            self.ending = Ending::Stopped;
        }
    }

    /// Whether another try could go better.
    pub fn is_transient(&self) -> bool {
        match self.ending {
            Ending::NotSent | Ending::TimedOut | Ending::ConnectionLost => true,
            Ending::ProviderError => matches!(self.status, Some(429 | 500..)),
            _ => false,
        }
    }

    /// Whether the try failed. A denial is no failure, nor is a provider's refusal of what the
    /// caller wrote.
    pub fn is_failure(&self) -> bool {
        let blames_the_caller = matches!(self.status, Some(400 | 404..=407 | 409..500));
        self.is_transient()
            || self.ending == Ending::Interrupted
            || (self.ending == Ending::ProviderError && !blames_the_caller)
    }
}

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
