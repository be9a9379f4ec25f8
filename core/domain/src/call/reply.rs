//! What came back from a provider: the facts, and the rules on what may reach the caller.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::screen::refused_tool;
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

/// No text of the reply is held here.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ReplyFacts {
    pub ending: Ending,
    /// `None` if no reply began.
    #[serde(skip_serializing_if = "is_default")]
    pub status: Option<u16>,
    /// The generation whose rules judged it.
    #[serde(skip_serializing_if = "is_default")]
    pub generation: Option<Digest>,
    #[serde(skip_serializing_if = "is_default")]
    pub streamed: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub usage: Option<Usage>,
    /// The stream ended before the final count.
    #[serde(skip_serializing_if = "is_default")]
    pub usage_is_partial: bool,
    /// Of the text and tool arguments that the model wrote.
    #[serde(skip_serializing_if = "is_default")]
    pub output_bytes: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub findings: Vec<(Finding, PiiAction)>,
    /// The first distinct tools that it calls.
    #[serde(skip_serializing_if = "is_default")]
    pub tools: Vec<ToolName>,
    #[serde(skip_serializing_if = "is_default")]
    pub placeholder_in_tool_call: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub pseudonyms_restored: bool,
    /// Some of it, or all, was not inspected.
    #[serde(skip_serializing_if = "is_default")]
    pub unread: Option<ReplyFault>,
    #[serde(skip_serializing_if = "is_default")]
    pub denial: Option<Denial>,
    /// Bytes had reached the caller before the denial.
    #[serde(skip_serializing_if = "is_default")]
    pub partly_delivered: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub first_byte_ms: Option<u32>,
}

impl ReplyFacts {
    pub const TOOLS_MAX: usize = 64;

    pub fn ended(ending: Ending) -> Self {
        Self { ending, ..Self::default() }
    }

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

    /// A denial is no failure, nor is a provider's refusal of what the caller wrote.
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
        let (shared, own) = (&self.organization.rules, &self.agent.rules);
        shared.response_pii_action.max(own.response_pii_action) >= PiiAction::Redact
    }

    pub fn guard_tools(&self) -> bool {
        let lists = [&self.organization.rules.tools, &self.agent.rules.tools];
        lists.into_iter().chain(self.provider.map(|it| &it.tools)).any(|it| !it.is_empty())
    }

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

    /// `can_rewrite` is false where bytes pass as they are or not at all.
    pub fn judge(&self, facts: &ReplyFacts, can_rewrite: bool) -> Option<Denial> {
        let stops = if can_rewrite { PiiAction::Block } else { PiiAction::Redact };
        let stopping = facts.findings.iter().filter(|(it, _)| self.action(it) >= stops);
        let entities: BTreeSet<_> = stopping.map(|(it, _)| it.entity.clone()).collect();
        let unread = facts.unread.filter(|_| self.guard_text() || self.guard_tools());
        (!entities.is_empty())
            .then_some(Denial::ReplyHoldsPii { entities })
            .or_else(|| facts.tools.iter().find_map(|tool| self.judge_tool(tool)))
            .or(unread.map(Denial::ReplyUnreadable))
    }

    pub fn judge_tool(&self, tool: &ToolName) -> Option<Denial> {
        let (layer, list) = refused_tool(self.organization, self.provider, self.agent, tool)?;
        Some(Denial::ReplyCallsTool { layer, list, tool: tool.clone() })
    }
}
